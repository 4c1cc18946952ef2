"""What the user can do about a run that has stopped: a remedy, higher limits and commands."""

import math
import shlex
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tilldone.rules import budget
from tilldone.rules.plan_state import PlanState
from tilldone.rules.quantities import show_duration
from tilldone.rules.state import State


class Command(NamedTuple):
    line: str  # the user puts their own words in place of TEXT
    purpose: str


class Remedy(NamedTuple):
    """What to do about one kind of stop, and the commands that help before a resume."""

    text: str
    helps: tuple[Command, ...] = ()  # with {run} for the run's name

    def commands(self, run_id: str) -> list[Command]:
        return [Command(line.format(run=run_id), purpose) for line, purpose in self.helps]


_SEE_VERIFY = Command("tilldone logs {run} --verify", "see how verify fails")
_SEE_WORKER = Command("tilldone logs {run} --transcript", "see what the agent did")
_STEER = Command('tilldone steer "TEXT" {run}', "tell the next worker")
_SIGN = Command('tilldone sign "TEXT"', "tell the workers of every run")

REMEDIES = {
    "completed": Remedy("Review the work, then accept it."),
    "verify_mismatch": Remedy("See why verify fails, then resume.", (_SEE_VERIFY,)),
    "blocked": Remedy("Clear what blocks the worker, or answer it, then resume.", (_STEER,)),
    "needs_review": Remedy("Read the changes to your checks. If they are right, allow them."),
    "gate_rejected": Remedy("Say how to clear the gate's blockers, then resume.", (_STEER,)),
    "stuck": Remedy(
        "Read what the worker said, give it what it lacks, then resume.", (_SEE_WORKER, _STEER)
    ),
    "stagnation": Remedy("Narrow the task or add a sign, then resume.", (_STEER, _SIGN)),
    "gutter": Remedy(
        "Add a sign about this failure and resume, perhaps with a stronger --model.",
        (_SEE_VERIFY, _SIGN),
    ),
    "budget_exhausted": Remedy("Resume with a higher limit."),
    "max_iterations": Remedy("Resume with more iterations."),
    "agent_error": Remedy("Fix the agent's problem and resume, or resume with another --agent."),
    "interrupted": Remedy("Resume to go on from where it stopped."),
}
AFTER_MAX_WAIT = Remedy(
    "Resume with a longer --max-wait, with --fallback AGENT, or with another --model."
)
AFTER_THE_MERGE_QUEUE = Remedy(
    "Say how the work should fit with the tasks that landed, then resume.", (_STEER,)
)
AFTER_FINAL_WORK = REMEDIES["completed"]
AFTER_MANY_MISSES = Remedy("Give the workers a new idea, then resume.", (_STEER,))
AFTER_NO_WORKER = Remedy("Clear what kept the task from starting, then resume.")
_KEEP_THE_CHECKS = "Make my checks pass as I wrote them."
_FLAGS = {
    "max_wait": "--max-wait",
    "max_iterations": "--max-iter",
    "budget": "--budget",
    "max_cost": "--max-cost",
    "max_time": "--max-time",
}


def resume_command(run_id: str, limits: Mapping[str, str]) -> Command:
    return Command(shlex.join(["tilldone", "resume", run_id, *_as_flags(limits)]), "go on")


def revise_command(run_id: str, whole: State | PlanState) -> Command:
    """`whole` is the run whose budgets count. Work can finish with one of them spent."""
    settings = whole.settings
    limits = budget.Amount(
        tokens=settings.budget or math.inf,
        cost=settings.max_cost or math.inf,
        seconds=settings.max_time or math.inf,
    )
    words = [run_id]
    if not limits.covers(whole.usage, whole.seconds):
        words += _as_flags(_renewed_budgets(whole))
    return Command(f'tilldone revise "TEXT" {shlex.join(words)}', "ask for one more change")


def _as_flags(limits: Mapping[str, str]) -> list[str]:
    words = []
    for name, value in limits.items():
        words += [_FLAGS[name], value]
    return words


def allowing(resume: Command, globs: Iterable[str], *, in_plan: bool) -> Command:
    """Return a resume that lets the work change these checks."""
    words = []
    for glob in dict.fromkeys(globs):
        words += ["--allow", glob]
    purpose = "if they are right, allow them"
    if in_plan:
        purpose += " for every task"
    return Command(f"{resume.line} {shlex.join(words)}", purpose)


def refusing(resume: Command, run_id: str) -> Command:
    """Return the answer no to changed checks. A bare resume would come to the same question."""
    steer = f'tilldone steer "{_KEEP_THE_CHECKS}" {run_id}'
    return Command(f"{steer} && {resume.line}", "refuse the changes")


def discard_command(run_id: str) -> Command:
    return Command(f"tilldone discard {run_id}", "throw it away")


def task_limits(state: State) -> dict[str, str]:
    """Raise the limits that would stop a task at once if it were resumed."""
    raised = _limits_of_loops([state])
    left = budget.left(state)
    spent = {
        "budget": left.tokens <= 0,
        "max_cost": left.cost <= 1e-9,
        "max_time": left.seconds <= 0,
    }
    # A run also stops before a wait or a judge that would overrun a budget. None is spent then.
    stopped_early = _stopped_for_budget(state) and not budget.exhausted(state)
    for name, value in _renewed_budgets(state).items():
        if spent[name] or stopped_early:
            raised[name] = value
    return raised


def plan_limits(plan: PlanState) -> dict[str, str]:
    """Raise the limits that would stop any of a plan's tasks at once if it were resumed.

    A task that stopped for another reason may have reached a limit as well.
    """
    unmerged = [state for name, state in plan.states.items() if name not in plan.merged]
    raised = _limits_of_loops(unmerged)
    if _stopped_for_budget(plan) or any(map(budget.exhausted, unmerged)):
        raised |= _renewed_budgets(plan)
    return raised


def _limits_of_loops(states: list[State]) -> dict[str, str]:
    """Raise the limits that each task has for itself, far enough for all of these."""
    caps = []
    hours = []
    for state in states:
        count = len(state.iterations)
        if count >= state.iteration_cap:
            caps.append(count + state.iteration_cap)
        if state.stop and state.stop.cause == "max_wait":
            hours.append(_hours_to_wait(state))
    raised = {}
    if caps:
        raised["max_iterations"] = str(max(caps))
    if hours:
        raised["max_wait"] = f"{max(hours)}h"
    return raised


def _hours_to_wait(state: State) -> int:
    """Wait twice as long, or as long as the agent's limit is to last."""
    seconds = 2 * state.settings.max_wait
    if state.fault and state.fault.fault.until:
        seconds = max(seconds, state.fault.fault.until - state.now)
    return math.floor(seconds / 3600) + 1


def _stopped_for_budget(state: State | PlanState) -> bool:
    return state.stop is not None and state.stop.reason == "budget_exhausted"


def _renewed_budgets(state: State | PlanState) -> dict[str, str]:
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
