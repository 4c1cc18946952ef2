"""What a run may still spend, in tokens, money and time."""

import math
from typing import NamedTuple

from tilldone.rules.quantities import show_duration, show_money, show_tokens
from tilldone.rules.state import State
from tilldone.rules.usage import Usage


class Amount(NamedTuple):
    tokens: float
    cost: float
    seconds: float

    def covers(self, usage: Usage, seconds: float) -> bool:
        return (
            usage.tokens < self.tokens and (usage.cost or 0) < self.cost and seconds < self.seconds
        )


# Kept back for the gate: this, or a fifth of the budget, whichever is less.
MOST_RESERVED = Amount(tokens=60_000, cost=1.0, seconds=300)
# A worker overshoots by up to a request, and a gate cut off early would be money wasted. So
# it gets this much even past the limit, though never more than the whole limit again.
LEAST_FOR_THE_GATE = Amount(tokens=60_000, cost=1.0, seconds=30)


def left(state: State, *, for_gate: bool = False) -> Amount:
    """What the next agent may spend."""
    settings, usage = state.settings, state.usage + state.elsewhere.usage
    limits = (settings.budget, settings.max_cost, settings.max_time)
    spent = (usage.tokens, usage.cost or 0, state.seconds + state.elsewhere.seconds)
    amounts = []
    for limit, used, most, least in zip(
        limits, spent, MOST_RESERVED, LEAST_FOR_THE_GATE, strict=True
    ):
        if limit is None:
            amounts.append(math.inf)
        elif for_gate:
            amounts.append(max(limit - used, min(least, limit)))
        else:
            amounts.append(limit - used - (min(most, limit / 5) if state.gate_on else 0))
    return Amount(*amounts)


def exhausted(state: State) -> str:
    """Which budget is down to its reserve, in words; "" while none is."""
    settings, remaining = state.settings, left(state)
    kept = ", less the gate's reserve," if state.gate_on else ""
    if settings.budget and remaining.tokens <= 0:
        return f"The budget of {show_tokens(settings.budget)} tokens{kept} is spent."
    if settings.max_cost and remaining.cost <= 1e-9:
        return f"The budget of {show_money(settings.max_cost)}{kept} is spent."
    if settings.max_time and remaining.seconds <= 0:
        return f"The time limit of {show_duration(settings.max_time)}{kept} is reached."
    return ""
