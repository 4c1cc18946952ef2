"""What a run may still spend, in tokens, money and time."""

import math
from typing import NamedTuple

from tilldone.rules.quantities import show_duration, show_money, show_tokens
from tilldone.rules.state import State
from tilldone.rules.stream import Role
from tilldone.rules.usage import Usage


class Amount(NamedTuple):
    tokens: float
    cost: float
    seconds: float

    def covers(self, usage: Usage, seconds: float) -> bool:
        """Tell whether this much spending still leaves something of each kind."""
        return (
            usage.tokens < self.tokens and (usage.cost or 0) < self.cost and seconds < self.seconds
        )


# Kept back for the gate: this, or a fifth of the budget, whichever is less.
MOST_RESERVED = Amount(tokens=60_000, cost=1.0, seconds=300)
# A worker overshoots by up to a request, and a gate cut off early would be money wasted. So
# it gets this much even past the limit, though never more than the whole limit again.
LEAST_FOR_THE_GATE = Amount(tokens=60_000, cost=1.0, seconds=30)


def left(state: State, role: Role = "worker") -> Amount:
    """Return what the next agent in this role may spend. It is infinite where there is no limit."""
    settings = state.settings
    usage = state.usage + state.elsewhere.usage
    seconds = state.seconds + state.elsewhere.seconds

    def remaining(limit: float | None, used: float, most_reserved: float, least: float) -> float:
        if limit is None:
            return math.inf
        if role == "gate":
            return max(limit - used, min(least, limit))
        if state.gate_on:
            return limit - used - min(most_reserved, limit / 5)
        return limit - used

    if role != "gate":
        seconds += _kept_for_final_figure(state)
    most = MOST_RESERVED
    least = LEAST_FOR_THE_GATE
    return Amount(
        tokens=remaining(settings.budget, usage.tokens, most.tokens, least.tokens),
        cost=remaining(settings.max_cost, usage.cost or 0, most.cost, least.cost),
        seconds=remaining(settings.max_time, seconds, most.seconds, least.seconds),
    )


def _kept_for_final_figure(state: State) -> float:
    """Return the seconds that the last measurement will need, up to a quarter of the limit."""
    if state.search is None or state.settings.max_time is None:
        return 0
    return min(state.search.final_seconds, state.settings.max_time / 4)


def exhausted(state: State) -> str:
    """Say which budget is down to its reserve. The text is empty while none is."""
    settings = state.settings
    remaining = left(state)
    kept = ""
    if state.gate_on:
        kept = ", less the gate's reserve,"
    if settings.budget and remaining.tokens <= 0:
        return f"The budget of {show_tokens(settings.budget)} tokens{kept} is spent."
    if settings.max_cost and remaining.cost <= 1e-9:  # sums of prices are not exact
        return f"The budget of {show_money(settings.max_cost)}{kept} is spent."
    if settings.max_time and remaining.seconds <= 0:
        if state.search:
            kept = ", less what the last checks need,"
        return f"The time limit of {show_duration(settings.max_time)}{kept} is reached."
    return ""
