"""Read a run of either kind, a task's or a plan's, and keep up with it."""

import re
from collections.abc import Callable, Iterator

from tilldone.errors import BadInput, BrokenEnvironment
from tilldone.journal import log
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State

AnyState = State | PlanState
# Is called with each event, and the state that it was applied to. An observer of a plan is also
# called for the plan's tasks, one call at a time.
Observer = Callable[[AnyState, ev.Event], None]

_TASK_OF_A_PLAN = re.compile(r"(?P<plan>.+)\.(?P<number>\d{1,9})")


class Follower:
    """Folds a run's journal as it grows, and for a plan its tasks' journals too."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.reader = log.Reader(run.journal)
        self._state: AnyState | None = None
        self._plan: PlanState | None = None  # the same as the state, if that is a plan's
        self._tasks: dict[str, Follower] = {}
        self._unread: set[str] = set()  # tasks whose journals may have grown

    @property
    def state(self) -> AnyState:
        """The state after the events that have been read so far."""
        if self._state is None:
            raise BrokenEnvironment(f"{self.run.journal} does not begin with the start of a run.")
        return self._state

    def news(self) -> Iterator[tuple[AnyState, ev.Event]]:
        """Yield each new event, with the state that it has just been applied to."""
        for event in self.reader.events():
            if self._state is None:
                self._begin(event)
            else:
                yield from self._what_led_to(event)
                self._state.apply(event)
            if isinstance(event, ev.TaskStarted):
                self._unread.add(event.task)
            yield self.state, event
        if self._plan:
            for task in sorted(self._unread):
                yield from self._news_of(self._plan, task)
            self._unread &= self._plan.running

    def current(self) -> AnyState:
        """Read all that is new, and return the state."""
        for _ in self.news():
            pass
        return self.state

    def _begin(self, event: ev.Event) -> None:
        if isinstance(event, ev.RunStarted):
            self._state = State(event)
        elif isinstance(event, ev.PlanStarted):
            self._plan = PlanState(event)
            self._state = self._plan
        else:
            raise BrokenEnvironment(f"{self.run.journal} does not begin with the start of a run.")

    def _what_led_to(self, event: ev.Event) -> Iterator[tuple[AnyState, ev.Event]]:
        """Yield a task's own events before the plan's event that says how it ended."""
        if self._plan and isinstance(event, ev.TaskStopped | ev.Merged | ev.Returned):
            yield from self._news_of(self._plan, event.task)

    def _news_of(self, plan: PlanState, task: str) -> Iterator[tuple[AnyState, ev.Event]]:
        run = task_run(self.run, plan.numbers[task])
        if not run.journal.exists():
            return
        follower = self._tasks.setdefault(task, Follower(run))
        for state, event in follower.news():
            assert isinstance(state, State)
            plan.states[task] = state
            yield state, event


def load(run: Run) -> AnyState:
    """Return a run's state as it is now."""
    return Follower(run).current()


def load_plan(run: Run) -> PlanState:
    """Return the state of a run that is known to be a plan's."""
    state = load(run)
    assert isinstance(state, PlanState)
    return state


def task_run(plan: Run, number: int) -> Run:
    """Return the run of one of a plan's tasks. They are RALPH-007.1, RALPH-007.2 and so on."""
    return Run(
        id=f"{plan.id}.{number}",
        folder=plan.folder / "tasks" / str(number),
        checkouts=plan.checkouts / "tasks" / str(number),
        plan=plan,
    )


def find(store: Store, name: str | None) -> Run:
    """Find a run as `Store.find` does, or one task of a plan."""
    named_task = _TASK_OF_A_PLAN.fullmatch(name or "")
    if not named_task:
        return store.find(name)
    plan = named_task["plan"]
    run = task_run(store.find(plan), int(named_task["number"]))
    if not run.first_event():
        raise BadInput(f"There is no {run.id}. `tilldone status {plan}` lists its tasks.")
    return run
