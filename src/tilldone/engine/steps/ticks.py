"""Carry the workers' ticks in the task file from one iteration to the next.

The task file is never part of the work, so no checkpoint's tree holds a tick. The journal does.
The ticks are written into the worker's copy before each worker, and read from it afterwards. In a
run in place that copy is the user's own file, so they are taken out again once they are read.

Ticks only guide the next worker. A copy that cannot be read or written therefore stops nothing:
the claims stay as they were, and the prompt lists them.
"""

import contextlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput
from tilldone.formats import reader
from tilldone.rules.criteria import claims_among
from tilldone.rules.events import Place
from tilldone.rules.state import State
from tilldone.rules.task import Criterion, Mark


def workers_copy(state: State) -> Path | None:
    """Return the task file in the worker's checkout, if it has criteria and may be ticked."""
    if state.task.id or not state.task.criteria:  # a plan marks its own file
        return None
    name = name_in_worktree(state.place)
    if name is None:
        return None
    return state.place.worktree / name


def name_in_worktree(place: Place) -> Path | None:
    """Return the task file's path from the root, if the worker's copy of it is safe to write."""
    file = Path(place.task_file or "")
    if not file.is_relative_to(place.root):
        return None
    name = file.relative_to(place.root)
    if os.path.realpath(place.worktree / name) != str(os.path.realpath(place.worktree) / name):
        return None  # a link, which may lead to a file of the user's
    return name


def show(state: State) -> None:
    """Tick what is claimed in the next worker's copy."""
    copy = workers_copy(state)
    if copy is None:
        return
    if not copy.exists():  # git ignores the file, or a worker deleted it
        with contextlib.suppress(OSError):
            shutil.copyfile(state.place.task_file or "", copy)
    _mark(state, state.claimed, "done")


def read(state: State) -> tuple[str, ...]:
    """Return the criteria that are claimed now. A worker withdraws a claim by unticking it."""
    copy = workers_copy(state)
    if copy is None:
        return state.claimed
    try:
        task = reader.read_file(copy, like=state.task).task
    except BadInput:
        return state.claimed
    if task is None:
        return state.claimed
    ticked = [criterion.text for criterion in task.criteria if criterion.done]
    if state.resumes and state.resumes[-1].at > state.iterations[-1].worked.at:
        ticked += state.claimed  # the run was killed, perhaps just after `take_back`
    return claims_among(state.task, ticked)


def take_back(state: State, workspace: Workspace, claimed: Sequence[str]) -> None:
    """Untick these claims if the worker's copy is the user's own file."""
    if workspace.work.is_users:
        _mark(state, claimed, "open")


def _mark(state: State, texts: Sequence[str], status: Mark) -> None:
    copy = workers_copy(state)
    if copy and texts:
        only_these = replace(state.task, criteria=tuple(map(Criterion, texts)))
        with contextlib.suppress(BadInput):
            reader.mark(copy, only_these, status)
