"""Free the disk that a run takes. Its journal and its branches stay."""

from pathlib import Path

from tilldone.engine.lifecycle.loose_edits import keep_loose_edits
from tilldone.engine.lifecycle.open_task import OpenTask
from tilldone.engine.lifecycle.opening import open_as
from tilldone.errors import Refused
from tilldone.journal.follow import AnyState, load, task_run
from tilldone.journal.store import Run
from tilldone.rules.plan_state import PlanState
from tilldone.system.files import remove

BULKY_FOLDERS = ("logs", "memo")


def clean(run: Run, *, force: bool = False) -> bool:
    """Remove a run's worktrees and logs. Return False if there were none left.

    Without `force`, a run that has work which is neither accepted nor discarded is refused.
    """
    if run.is_live():
        raise Refused(f"{run.id} is running.")
    state = load(run)
    unaccepted = _unaccepted_parts(run, state)
    paths = _bulky_folders(run)
    needs_our_index = bool(unaccepted) and state.settings.in_place  # to go on, if it is resumed
    if not needs_our_index:
        paths.append(run.checkouts)
    if not any(path.exists() for path in paths):
        return False
    if unaccepted and not force:
        raise Refused(f"{run.id} has work that is not accepted. Accept or discard it, or --force.")
    for part in unaccepted:
        _save_worktree(part)
    with run.lock():
        for path in paths:
            remove(path)
    return True


def _bulky_folders(run: Run) -> list[Path]:
    paths = []
    for folder in (run.folder, *run.folder.glob("tasks/*")):
        paths += [folder / name for name in BULKY_FOLDERS]
    return paths


def _unaccepted_parts(run: Run, state: AnyState) -> list[Run]:
    """List the run if it is still open, and those of a plan's tasks that no accept would take."""
    if state.discarded:
        return []
    parts = [] if state.accepted else [run]
    if isinstance(state, PlanState):
        landed = {merged.task for merged in state.landings}
        for task in state.states.keys() - landed:
            parts.append(task_run(run, state.numbers[task]))
    return parts


def _save_worktree(run: Run) -> None:
    """Put on the run's branch whatever only its worktree holds."""
    if not run.worktree.is_dir():
        return
    with open_as(OpenTask, run) as opened:
        state = opened.state
        workspace = opened.workspace
        workspace.repo.require_own_branch(state.place.branch, state.place.base.commit)
        if not state.completed:
            keep_loose_edits(opened.loop)
        if workspace.work.stage(state.head.tree).changed:
            workspace.checkpoint(state.head, f"{state.id}: edits that were in the worktree")
