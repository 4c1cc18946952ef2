"""Let a new run hear what an earlier, failed run of the same task learned."""

import contextlib
import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from tilldone.errors import BrokenEnvironment
from tilldone.journal.follow import load
from tilldone.journal.store import Store
from tilldone.rules import events as ev
from tilldone.rules.lessons import of_failed_run
from tilldone.rules.state import State

RUNS_SEARCHED = 30  # the newest, so that a long history does not slow a start

Start = ev.RunStarted | ev.PlanStarted


def with_lessons(store: Store, start: ev.Event) -> ev.Event:
    """Return a run's first event with the lessons for its task, or for each of its plan's."""
    if isinstance(start, ev.RunStarted):
        return replace(start, lessons=_lessons_of(next(_earlier_tries(store, start), None)))
    assert isinstance(start, ev.PlanStarted)
    titles = {task.id: task.title for task in start.tasks}
    latest: dict[str, State] = {}
    for state in _earlier_tries(store, start):
        if titles.get(state.task.id) == state.task.title:
            latest.setdefault(state.task.id, state)
    return replace(start, lessons={task: _lessons_of(state) for task, state in latest.items()})


def _lessons_of(latest: State | None) -> ev.Lessons:
    """A try that completed makes the failures before it old news."""
    if latest is None or latest.completed:
        return ev.Lessons()
    return of_failed_run(latest)


def _earlier_tries(store: Store, start: Start) -> Iterator[State]:
    """Yield the tasks that had a worker in earlier runs of this task or plan, the newest first."""
    for run in itertools.islice(store.runs(), RUNS_SEARCHED):
        states: list[State] = []
        with contextlib.suppress(BrokenEnvironment):  # a damaged run must not hold up new ones
            if _is_same_work(start, run.first_event()) and not run.is_live():
                earlier = load(run)
                if isinstance(earlier, State):
                    states = [earlier]
                else:
                    states = list(earlier.states.values())
        yield from (state for state in states if state.iterations)


def _is_same_work(new: Start, old: ev.Event | None) -> bool:
    if isinstance(new, ev.PlanStarted):
        return isinstance(old, ev.PlanStarted) and old.place.task_file == new.place.task_file
    if not isinstance(old, ev.RunStarted) or old.settings.until != new.settings.until:
        return False
    if old.task.goal == new.task.goal:
        return True
    # A task file is often corrected after a failure, and as often used again for another task.
    same_file = new.place.task_file is not None and old.place.task_file == new.place.task_file
    return same_file and old.task.title == new.task.title
