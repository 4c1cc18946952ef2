"""The checkpoint step: commit what the worker left in its checkout."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from tilldone.engine.steps import plan_copy, ticks
from tilldone.engine.workspace import Workspace
from tilldone.rules import events as ev
from tilldone.rules.state import State
from tilldone.system.repository import Repository

PARTING_SECONDS = 1  # for git, after a signal; the worktree keeps the files either way

# Ticking a box, or changing the line endings, is not an edit of the task.
_NO_EDIT = re.compile(rb"\[[ xX]\]|\r")


def checkpoint(state: State, workspace: Workspace) -> ev.Checkpointed:
    """Commit the worker's files, keep its ticks, and warn once if it edited the task file."""
    version, changed, warnings = workspace.checkpoint(state.head, _message(state))
    edits = plan_copy.take_back(state, workspace)
    if edits is not None:
        warnings += edits.warnings
        return ev.Checkpointed(version, tuple(changed), tuple(warnings), added=edits.added)
    left_out = _task_file_warning(state, workspace)
    if left_out and not _was_warned(state):
        warnings.append(left_out)
    claimed = ticks.read(state)
    ticks.take_back(state, workspace, claimed)
    return ev.Checkpointed(version, tuple(changed), tuple(warnings), left_out, claimed)


def checkpoint_again(state: State, workspace: Workspace) -> ev.Checkpointed:
    """Replace the last iteration's checkpoint with one of the files as they are now."""
    before = state.iterations[-1].before
    version, changed, warnings = workspace.checkpoint(before, _message(state))
    return ev.Checkpointed(version, tuple(changed), tuple(warnings), claimed=state.claimed)


def keep_unfinished_work(state: State, workspace: Workspace) -> None:
    """After a signal, put what an interrupted worker left on the run's branch."""
    if state.step != "work" or state.undecided or not workspace.work.exists:
        return
    ticks.take_back(state, workspace, state.claimed)
    workspace.work.git = replace(workspace.work.git, timeout=PARTING_SECONDS)
    workspace.checkpoint(state.head, f"{state.id}: unfinished work")


def _message(state: State) -> str:
    now = state.iterations[-1]
    return f"{state.id}, iteration {now.number}\n\n{now.worked.summary}"


def _was_warned(state: State) -> bool:
    return any(each.checkpoint and each.checkpoint.left_out for each in state.iterations)


def _task_file_warning(state: State, workspace: Workspace) -> str:
    """Return what to tell the user if the worker changed more of the task file than its boxes."""
    file = Path(state.place.task_file or "")
    if not file.is_relative_to(workspace.repo.root):
        return ""
    name = file.relative_to(workspace.repo.root)
    original = _without_boxes(workspace.repo, state.base.tree, name)
    if original is None or _is_unedited(workspace.work.root / name, original):
        return ""
    return (
        f"{name} is the task file, so the edit to it is not part of the work. "
        "To have it changed, give the task as a goal or in another file."
    )


def _is_unedited(copy: Path, original: bytes) -> bool:
    if copy.is_symlink():  # git holds the link and not the text, so there is nothing to compare
        return True
    try:
        return copy.is_file() and _NO_EDIT.sub(b"", copy.read_bytes()) == original
    except OSError:
        return False


@lru_cache(maxsize=8)  # or each iteration would start one more git
def _without_boxes(repo: Repository, tree: str, name: Path) -> bytes | None:
    """Read a file from a tree, less its boxes. Returns None if the tree has no such file."""
    done = repo.git.attempt("cat-file", "--filters", f"{tree}:{name}")
    if done.returncode:
        return None
    return _NO_EDIT.sub(b"", done.stdout)
