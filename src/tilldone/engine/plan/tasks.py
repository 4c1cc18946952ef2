"""Run one task of a plan through the loop, from the queue's tip or from where it was left."""

import contextlib
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from tilldone.agents.registry import adapter_for
from tilldone.engine.loop import Loop, Observer
from tilldone.engine.request import Adapters
from tilldone.errors import BadInput, SetupFailed
from tilldone.journal import log
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.system.process import end_leftovers


def work_on(
    plan: PlanState,
    task: str,
    run: Run,
    observers: Sequence[Observer],
    news: Callable[[State], Iterable[ev.Event]],
    adapters: Adapters = adapter_for,
) -> State | ev.TaskStopped:
    """The completed task, or why it stopped. `news` is polled for what the plan has to tell it."""
    run.folder.mkdir(parents=True, exist_ok=True)
    with run.lock():
        if is_new := run.first_event() is None:
            with contextlib.closing(log.Writer(run.journal)) as journal:
                journal.append(_start_of(plan, task, run))
        else:
            end_leftovers(run.folder, run.checkouts)

        def inbox() -> Iterable[ev.Event]:
            yield from run.received()
            yield from news(loop.state)

        with Loop(run, observers, inbox, adapters) as loop:
            state = plan.states[task] = loop.state
            if is_new:
                for observe in observers:
                    observe(state, state.start)
            else:
                _take_up(loop, plan, task)
            try:
                loop.advance()
            except (BadInput, SetupFailed) as error:  # its own verify or setup cannot run
                return ev.TaskStopped(task, "blocked", str(error))
            finally:
                state = plan.states[task] = loop.state
    if state.completed or not state.stop:
        return state
    reason = state.stop.reason
    halts = reason in ("budget_exhausted", "interrupted") or (
        reason == "agent_error" and state.fault is not None
    )
    return ev.TaskStopped(task, reason, state.stop.detail, halts)


def _start_of(plan: PlanState, task: str, run: Run) -> ev.RunStarted:
    place = replace(
        plan.place,
        base=plan.tip,
        branch=plan.place.branch.replace(plan.id, run.id),
        worktree=str(run.worktree),
    )
    return ev.RunStarted(
        format=ev.FORMAT,
        id=run.id,
        task=plan.tasks[task],
        settings=plan.settings_of(task),
        place=place,
        texts=plan.start.texts,
    )


def _take_up(loop: Loop, plan: PlanState, task: str) -> None:
    state, returned = loop.state, plan.returned.get(task)
    moved = returned and returned.moved
    if moved and state.completed and not _holds(loop, moved.version.commit):
        loop.record(moved)
    if not state.completed:
        loop.record(ev.Resumed(plan.settings_of(task)))


def _holds(loop: Loop, commit: str) -> bool:
    return loop.workspace.repo.is_ancestor(commit, loop.state.head.commit)
