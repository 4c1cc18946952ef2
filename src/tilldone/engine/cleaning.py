"""Free the disk that a run takes. Its journal and its branches stay."""

from tilldone.engine.running import keep_loose_edits, taken_over
from tilldone.errors import Refused
from tilldone.journal.follow import load, task_run
from tilldone.journal.store import Run
from tilldone.rules.plan_state import PlanState
from tilldone.system.files import remove

_BULKY = ("logs", "memo")


def clean(run: Run, *, force: bool = False) -> bool:
    """False if nothing was left to remove."""
    if run.is_live():
        raise Refused(f"{run.id} is running.")
    state, parts = load(run), [run]
    unaccepted = [] if state.accepted or state.discarded else [run]
    if isinstance(state, PlanState):
        tasks = {task: task_run(run, state.numbers[task]) for task in state.states}
        parts += tasks.values()
        landed = {each.task for each in state.landings}
        unaccepted += [tasks[task] for task in tasks.keys() - landed if not state.discarded]
    paths = [part.folder / name for part in parts for name in _BULKY]
    if not (unaccepted and state.settings.in_place):  # it needs our index to go on
        paths.append(run.checkouts)
    if not any(path.exists() for path in paths):
        return False
    if unaccepted and not force:
        raise Refused(f"{run.id} has work that is not accepted. Accept or discard it, or --force.")
    for part in unaccepted:
        if part.worktree.is_dir():
            _save(part)
    with run.lock():
        for path in paths:
            remove(path)
    return True


def _save(run: Run) -> None:
    """Put on the branch whatever only the worktree holds."""
    with taken_over(run) as loop:
        state, workspace = loop.state, loop.workspace
        workspace.repo.require_own_branch(state.place.branch, state.place.base.commit)
        if not state.completed:
            keep_loose_edits(loop)
        if workspace.work.stage(state.head.tree).changed:
            workspace.checkpoint(state.head, f"{state.id}: edits that were in the worktree")
