"""Read a run of either kind, a task's or a plan's, and keep up with it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tilldone.errors import BadInput, BrokenEnvironment
from tilldone.journal import log
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State

AnyState = State | PlanState


class Follower:
    state: AnyState

    def __init__(self, run: Run) -> None:
        self.run, self.reader = run, log.Reader(run.journal)
        self._begun = False
        self._tasks: dict[str, Follower] = {}
        self._unread: set[str] = set()  # tasks whose journals may have grown

    def news(self) -> Iterator[tuple[AnyState, ev.Event]]:
        """Each new event, with the state that it has just been applied to."""
        for event in self.reader.events():
            if not self._begun:
                self.state, self._begun = self._first_state(event), True
            else:
                if isinstance(event, ev.TaskStopped | ev.Merged | ev.Returned):
                    yield from self._news_of(event.task)  # what led to it comes first
                self.state.apply(event)
            if isinstance(event, ev.TaskStarted):
                self._unread.add(event.task)
            yield self.state, event
        if self._begun and isinstance(self.state, PlanState):
            for task in sorted(self._unread):
                yield from self._news_of(task)
            self._unread &= self.state.running

    def current(self) -> AnyState:
        for _ in self.news():
            pass
        return self.state

    def _first_state(self, event: ev.Event) -> AnyState:
        if isinstance(event, ev.RunStarted):
            return State(event)
        if isinstance(event, ev.PlanStarted):
            return PlanState(event)
        raise BrokenEnvironment(f"{self.run.journal} does not begin with the start of a run.")

    def _news_of(self, task: str) -> Iterator[tuple[AnyState, ev.Event]]:
        plan = self.state
        assert isinstance(plan, PlanState)
        run = task_run(self.run, plan.numbers[task])
        if run.journal.exists():
            for state, event in self._tasks.setdefault(task, Follower(run)).news():
                assert isinstance(state, State)
                plan.states[task] = state
                yield state, event


def load(run: Run) -> AnyState:
    return Follower(run).current()


def is_plan(run: Run) -> bool:
    return isinstance(run.first_event(), ev.PlanStarted)


def task_run(plan: Run, number: int) -> Run:
    """A plan's tasks are runs too: RALPH-007.1, RALPH-007.2 and so on."""
    place = f"tasks/{number}"
    return replace(
        plan, id=f"{plan.id}.{number}", folder=plan.folder / place, checkouts=plan.checkouts / place
    )


def find(store: Store, name: str | None) -> Run:
    """For looking only: a run, or one task of a plan."""
    if not (found := re.fullmatch(r"(.+)\.(\d{1,9})", name or "")):
        return store.find(name)
    run = task_run(store.find(found[1]), int(found[2]))
    if not run.first_event():
        raise BadInput(f"There is no {run.id}. `tilldone status {found[1]}` lists its tasks.")
    return run
