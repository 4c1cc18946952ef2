"""The same few views of a run of either kind, a task's or a plan's."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from tilldone.journal.follow import AnyState
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.rules.text import one_line
from tilldone.system.git import Git
from tilldone.system.secrets import mask, masked
from tilldone.views import advice, plans
from tilldone.views import record as task_record
from tilldone.views import summary as task_summary

DIFF_LINES = 120


def title(state: AnyState) -> str:
    if isinstance(state, PlanState):
        return Path(state.place.task_file or "").name
    return one_line(mask(state.task.title or state.task.goal))


def status(state: AnyState, *, live: bool) -> str:
    if isinstance(state, PlanState):
        return plans.status_of(state, live=live)
    return task_record.status_of(state, live=live)


def record(state: AnyState, *, live: bool = False) -> Mapping[str, object]:
    if isinstance(state, PlanState):
        return dict(masked(plans.plan_record(state, live=live)))
    return dict(masked(task_record.record_of(state, live=live)))


def headline(state: AnyState, *, live: bool = False) -> str:
    if isinstance(state, PlanState):
        return plans.headline(state, live=live)
    return task_summary.headline(state, live=live)


def summary(state: AnyState, *, live: bool = False) -> Iterator[str]:
    if isinstance(state, PlanState):
        lines, tasks = plans.plan_summary(state, live=live), list(state.states.values())
        said = [event.text for event in state.steering]
    else:
        lines = task_summary.summary(state, live=live, diff=_changed_checks(state))
        tasks, said = [state], state.steering
    heard = {text for task in tasks for text in task.steering[: task.heard]}
    yield next(lines)
    yield from (
        f'No worker has been told: "{one_line(text)}"' for text in said if text not in heard
    )
    yield from lines


def narration(state: AnyState, event: ev.Event) -> Iterator[str]:
    """A plan's tasks run side by side, so each of their lines names its task."""
    if isinstance(state, PlanState):
        return plans.narration(state, event)
    label = f"[{state.task.id}] " if state.task.id else ""
    if label and isinstance(event, ev.StepStarted) and event.step == "rest":
        return iter([f"{label}Paused. Go on with: tilldone resume {state.id.partition('.')[0]}"])
    return (label + line for line in task_summary.narration(state, event))


def higher_limits(state: AnyState) -> dict[str, str]:
    return (
        plans.higher_limits(state) if isinstance(state, PlanState) else advice.higher_limits(state)
    )


def _changed_checks(state: State) -> str:
    proof = state.last and state.last.proof
    if not (proof and proof.changed_checks and state.stop and state.stop.reason == "needs_review"):
        return ""
    asked = ("diff-tree", "-p", state.base.tree, state.head.tree, "--", *proof.changed_checks[:200])
    lines = (Git(Path(state.place.root)).maybe(*asked) or "").split("\n")
    more = [f"(and {len(lines) - DIFF_LINES} more lines)"] if len(lines) > DIFF_LINES else []
    return "\n".join([line[:300] for line in lines[:DIFF_LINES]] + more)
