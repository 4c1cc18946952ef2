"""Edits that are in a task's worktree but in no checkpoint: a killed worker's, or the user's."""

from tilldone.engine.loop import Loop
from tilldone.rules import events as ev
from tilldone.rules.state import State
from tilldone.system.repository import Repository


def has_loose_edits(loop: Loop) -> bool:
    """Tell whether a worktree of the run's own differs from the last checkpoint."""
    work = loop.workspace.work
    if work.is_users or not work.exists:
        return False
    return bool(work.stage(loop.state.head.tree).changed)


def keep_loose_edits(loop: Loop) -> None:
    """Commit the loose edits and go on from them, before anything tidies them away."""
    state = loop.state
    workspace = loop.workspace
    between_iterations = state.prepared and state.touched and not state.undecided
    if not (between_iterations and workspace.work.exists):
        return
    if not workspace.work.stage(state.head.tree).changed:
        return
    as_left = workspace.repo.resolve(f"refs/heads/{state.place.branch}") or state.head.commit
    version = workspace.checkpoint(state.head, f"{state.id}: edits between iterations").version
    base = None
    if workspace.work.is_users and state.stop:  # after a kill, the edits may be the worker's
        base = _base_with_users_edits(workspace.repo, state, as_left, version.tree)
    remark = "The files were edited after the last iteration."
    loop.record(ev.Moved(version, remark, base, edited=True))


def _base_with_users_edits(
    repo: Repository, state: State, as_left: str, now: str
) -> ev.Version | None:
    """Return the base with the files that the user changed beside the work, if there are any.

    In place, the run and the user share one set of files. What joins the base is not part of the
    work, so accepting the run does not commit it.
    """
    work = {change.path for change in repo.changes(state.base.tree, as_left)}
    theirs = []
    for change in repo.changes(as_left, now):
        if change.path not in work:
            theirs.append((change.path, change.new))
    if not theirs:
        return None
    tree = repo.with_entries(state.base.tree, theirs)
    commit = repo.commit(tree, [state.base.commit], f"{state.id}: your edits")
    return ev.Version(commit, tree)
