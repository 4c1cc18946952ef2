"""The copy of the plan in a task's worktree: its true marks, and the items that a worker adds.

The plan is never part of the work. Before each worker, the copy is made to show the plan as it
stands. Afterwards it is put back, so that verify runs on the checkpoint's files. Both versions are
kept in the run's folder, so a checkpoint that is killed finds the same items when it is done again.

The copy only guides a worker, so one that cannot be read or written stops nothing.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tilldone.engine.steps.ticks import name_in_worktree
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput
from tilldone.formats import reader, source
from tilldone.rules.state import State
from tilldone.rules.task import Task
from tilldone.system.files import write_atomic

MOST_ADDED = 20  # by one worker
_AS_SHOWN = "plan-as-shown"
_AS_LEFT = "plan-as-left"


class Edits(NamedTuple):
    """What a worker did to its copy."""

    added: tuple[str, ...] = ()  # the titles of new open items
    warnings: tuple[str, ...] = ()


def name_of(state: State) -> Path | None:
    """Return the plan's path from the root, if this is a plan's task that can have a copy."""
    if not state.task.id:
        return None
    return name_in_worktree(state.place)


def show(state: State, workspace: Workspace, merged: Iterable[Task]) -> None:
    """Give the next worker the user's plan. That lacks the marks of a batch that is only merged."""
    name = name_of(state)
    if name is None:
        return
    copy = workspace.work.root / name
    folder = workspace.run.folder
    with contextlib.suppress(BadInput, OSError):
        (folder / _AS_SHOWN).unlink(missing_ok=True)
        (folder / _AS_LEFT).unlink(missing_ok=True)
        plan = source.load(workspace.repo.root / name).data
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(plan)
        with contextlib.suppress(BadInput):
            reader.mark_copy(copy, [(task, "done") for task in merged])
        write_atomic(folder / _AS_SHOWN, copy.read_bytes(), sync=False)


def take_back(state: State, workspace: Workspace) -> Edits | None:
    """Put the copy back, and return the worker's edits. Returns None if no copy was shown."""
    name = name_of(state)
    shown = workspace.run.folder / _AS_SHOWN
    left = workspace.run.folder / _AS_LEFT
    if name is None or not shown.exists():
        return None
    copy = workspace.work.root / name
    with contextlib.suppress(BadInput, OSError):
        if not left.exists():
            write_atomic(left, source.load(copy).data, sync=False)
    with contextlib.suppress(OSError):
        blob = workspace.repo.git.attempt("cat-file", "--filters", f"{state.head.tree}:{name}")
        if blob.returncode:
            copy.unlink(missing_ok=True)
        else:
            copy.write_bytes(blob.stdout)
    if not left.exists() or left.read_bytes() == shown.read_bytes():
        return Edits()
    try:
        return _edits(name, _items(shown, name), _items(left, name))
    except BadInput:
        return Edits(warnings=(f"The worker left its copy of {name} unreadable. Yours is whole.",))


def _items(file: Path, name: Path) -> tuple[Task, ...]:
    return reader.items_in(source.load(file).text, str(name))


def _edits(name: Path, before: tuple[Task, ...], after: tuple[Task, ...]) -> Edits:
    """Only a new item's title is taken, so no command of a worker's can reach the user's plan."""
    known = {task.title for task in before}
    new = dict.fromkeys(task.title for task in after if not task.is_closed)
    added = [title for title in new if title not in known]
    warnings = [
        f"The worker proposes a task for a later run: {each}" for each in added[:MOST_ADDED]
    ]
    if len(added) > MOST_ADDED:
        warnings.append(f"{len(added) - MOST_ADDED} more that it added to {name} are left out.")
    if not added and [task.goal for task in before] != [task.goal for task in after]:
        warnings.append(f"{name} is the plan, so the worker's edit to it is not part of the work.")
    return Edits(tuple(added[:MOST_ADDED]), tuple(warnings))
