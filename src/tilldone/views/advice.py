"""What the user can do about a run that has stopped: a remedy, higher limits and commands."""

import math
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from tilldone.rules import budget
from tilldone.rules.plan_state import PlanState
from tilldone.rules.quantities import show_duration
from tilldone.rules.state import State

REMEDIES = {
    "completed": "Review the work, then accept it.",
    "verify_mismatch": "Run verify in the worktree to see why it fails, then resume.",
    "blocked": "Clear what blocks the worker, then resume.",
    "needs_review": "Read the changes to your checks. If they are right, allow them.",
    "gate_rejected": "Clear the gate's blockers or reword the task, then resume.",
    "stuck": "Read what the worker said, give it what it lacks, then resume.",
    "stagnation": "Narrow the task or add a sign, then resume.",
    "gutter": "Add a sign about this failure or try a stronger model, then resume.",
    "budget_exhausted": "Resume with a higher limit.",
    "max_iterations": "Resume with more iterations.",
    "agent_error": "Fix the agent's problem or choose another agent, then resume.",
    "interrupted": "Resume to go on from where it stopped.",
}
AFTER_MAX_WAIT = "Resume with a longer --max-wait, with --fallback AGENT, or with another --model."
_FLAGS = {
    "max_wait": "--max-wait",
    "max_iterations": "--max-iter",
    "budget": "--budget",
    "max_cost": "--max-cost",
    "max_time": "--max-time",
}


class Command(NamedTuple):
    line: str
    purpose: str


def resume_command(run_id: str, limits: Mapping[str, str]) -> Command:
    words = ["tilldone", "resume", run_id]
    for name, value in limits.items():
        words += [_FLAGS[name], value]
    return Command(shlex.join(words), "go on")


def discard_command(run_id: str) -> Command:
    return Command(f"tilldone discard {run_id}", "throw it away")


def renewed_budgets(state: State | PlanState) -> dict[str, str]:
    """Raise each budget that is set, so that all of it is left after what has been spent."""
    settings = state.settings
    usage = state.usage
    raised = {}
    if settings.budget:
        raised["budget"] = f"+{math.ceil((usage.tokens + settings.budget) / 1000)}k"
    if settings.max_cost:
        raised["max_cost"] = f"{(usage.cost or 0) + settings.max_cost + 0.005:.2f}"
    if settings.max_time:
        raised["max_time"] = show_duration(math.ceil(state.seconds + settings.max_time))
    return raised


def longer_wait(state: State) -> str:
    """Return a --max-wait that is twice as long, or as long as the agent's limit is to last."""
    seconds = 2 * state.settings.max_wait
    if state.fault and state.fault.fault.until:
        seconds = max(seconds, state.fault.fault.until - state.now)
    return f"{math.floor(seconds / 3600) + 1}h"


def higher_limits(state: State) -> dict[str, str]:
    """Raise the limits that would stop a task at once if it were resumed."""
    raised = {}
    count = len(state.iterations)
    if count >= state.iteration_cap:
        raised["max_iterations"] = str(count + state.iteration_cap)
    if state.stop and state.stop.cause == "max_wait":
        raised["max_wait"] = longer_wait(state)
    left = budget.left(state)
    spent = {
        "budget": left.tokens <= 0,
        "max_cost": left.cost <= 1e-9,
        "max_time": left.seconds <= 0,
    }
    # A run also stops before a wait or a judge that would overrun a budget. None is spent then.
    out_of_budget = state.stop is not None and state.stop.reason == "budget_exhausted"
    stopped_early = out_of_budget and not budget.exhausted(state)
    for name, value in renewed_budgets(state).items():
        if spent[name] or stopped_early:
            raised[name] = value
    return raised
