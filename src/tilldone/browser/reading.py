"""Read runs again and again at little cost. All that is kept here can be dropped at any time."""

import contextlib
import functools
import os
import re
from typing import NamedTuple

from tilldone.errors import BadInput, BrokenEnvironment, TilldoneError
from tilldone.journal.follow import AnyState, Follower
from tilldone.journal.store import Run, Store
from tilldone.rules.usage import Usage
from tilldone.views.run_view import RunView, current_view

PAGE = 50
TROUBLE = (TilldoneError, OSError)
_WATCHED = ("journal.jsonl", "inbox", "tasks/*/journal.jsonl", "tasks/*/inbox")


class Row(NamedTuple):
    id: str
    status: str
    title: str
    size: str = ""
    began: float = 0
    usage: Usage = Usage()
    seconds: float = 0


def view_of_run(run: Run) -> RunView:
    return current_view(run, state_of)


def state_of(run: Run) -> AnyState:
    """Read what is new in the journal, and return the state. For one thread at a time."""
    first = run.first_event()
    try:
        return _follower(run, first and first.at).current()
    except Exception as error:
        _follower.cache_clear()  # or the next reading would go on after the fault
        if isinstance(error, TROUBLE):
            raise
        raise BrokenEnvironment(f"Lines are missing from {run.journal}.") from error


@functools.lru_cache(maxsize=16)
def _follower(run: Run, began: float | None) -> Follower:
    """`began` tells a run from an earlier one that had its number."""
    return Follower(run)


def stamp(run: Run) -> int:
    """Return a number that changes whenever the run's page would."""
    facts: list[object] = [run.id]
    with contextlib.suppress(OSError):
        whole = run.whole  # a task's page also tells how it stands in its plan
        for pattern in _WATCHED:
            for path in whole.folder.glob(pattern):
                found = path.stat()
                facts.append((found.st_size, found.st_mtime_ns))
        facts.append(whole.is_live())
    return hash(tuple(facts))


def names(store: Store) -> list[str]:
    """List the runs, newest first. No journal is opened, so it is quick among thousands."""
    found = os.listdir(store.folder) if store.folder.is_dir() else []
    runs = [name for name in found if re.fullmatch(r"RALPH-[0-9]{1,9}", name)]
    return sorted(runs, key=lambda name: -int(name.removeprefix("RALPH-")))


def rows(store: Store, page: int) -> list[Row]:
    found = []
    for name in names(store)[page * PAGE :][:PAGE]:
        try:
            run = store.find(name)
            found.append(_row(run, stamp(run)))
        except BadInput:  # it has not begun
            continue
        except TROUBLE as error:
            found.append(Row(name, "unreadable", str(error)))
    return found


@functools.lru_cache(maxsize=4 * PAGE)
def _row(run: Run, _stamp: int) -> Row:
    view = view_of_run(run)
    state = view.state
    return Row(
        run.id, view.standing, view.title, view.size, state.start.at, state.usage, state.seconds
    )
