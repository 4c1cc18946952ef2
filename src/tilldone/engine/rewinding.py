"""Go on from an earlier checkpoint. It is committed anew on top, so the later ones stay."""

import contextlib

from tilldone.engine.running import taken_over
from tilldone.engine.steering import deliver, require_open
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput, Refused
from tilldone.journal.follow import Follower, load
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.views.ralph_files import RalphFiles


def rewind(run: Run, whole: Run, number: int) -> tuple[State, str]:
    """`whole` is the run itself, or its plan. Returns the commit of the later work too."""
    state = _rewindable(run, whole)
    if run.is_live() and state.step == "rest" and state.asked:
        # Its runner is idle. Asked again, it makes the worktree ready before it rests on.
        moved, kept = _move(state, Workspace(run, state.place, lambda: state.settings), number)
        deliver(run, moved, ev.Asked(state.asked.action))
        return state, kept.commit
    if whole.is_live():
        raise Refused(
            f"{whole.id} is running. `tilldone {'stop' if state.task.id else 'pause'} {whole.id}` "
            "holds it once the current iteration is over; rewind then."
        )
    with (
        contextlib.nullcontext() if run == whole else whole.lock(),
        taken_over(run, [RalphFiles()] if run == whole else []) as loop,
    ):
        state = loop.state
        moved, kept = _move(state, loop.workspace, number)
        if state.undecided and not state.undecided.checkpoint:
            changes = loop.workspace.repo.changes(state.head.tree, kept.tree)
            loop.record(ev.Checkpointed(kept, tuple(change.path for change in changes)))
        loop.record(moved)
        if not state.stop:
            loop.record(ev.Stopped("interrupted", moved.remark))
        loop.record(ev.Prepared(tuple(loop.workspace.prepare(state.head, state.notes))))
        return state, kept.commit


def _rewindable(run: Run, whole: Run) -> State:
    state, outer = load(run), require_open(load(whole))
    if isinstance(state, PlanState):
        raise BadInput(f"A plan's iterations are its tasks'. Name one, such as {run.id}.1.")
    if state.settings.in_place:
        raise Refused(
            f"{run.id} works in your checkout, and a rewind would overwrite your files. "
            f"Take what you want from its checkpoints: git log {state.place.branch}"
        )
    if isinstance(outer, PlanState) and (state.task.id in outer.merged or outer.start.fleet):
        why = "runs on a fleet" if outer.start.fleet else "is merged, and other tasks build on it"
        raise Refused(f"{run.id} {why}, so it cannot be rewound.")
    return state


def _move(state: State, workspace: Workspace, number: int) -> tuple[ev.Moved, ev.Version]:
    """Commit all that the worktree holds, and then the earlier tree."""
    tree, base = _checkpoint(workspace.run, number)
    repo, kept = workspace.repo, state.head
    repo.require_own_branch(state.place.branch, state.place.base.commit)
    if state.prepared and workspace.work.exists:
        message = f"{state.id}: edits before a rewind"
        loose = workspace.work.stage(kept.tree)
        if loose.changed:
            kept = ev.Version(repo.commit(loose.tree, [kept.commit], message), loose.tree)
    when = f"after iteration {number}" if number else "at the start"
    parents = dict.fromkeys([kept.commit, repo.resolve(f"refs/heads/{state.place.branch}")])
    commit = repo.commit(tree, parents, f"{state.id}: back to the files {when}")
    workspace.point_branch_at(commit)
    remark = f"The user put the files back as they were {when}. Later work is undone."
    return ev.Moved(ev.Version(commit, tree), remark, None if base == state.base else base), kept


def _checkpoint(run: Run, number: int) -> tuple[str, ev.Version]:
    """Its tree, and the base that it was built on: a plan's task may have a newer one by now."""
    found = {}
    for state, event in Follower(run).news():
        assert isinstance(state, State)
        if isinstance(event, ev.RunStarted | ev.Checkpointed):
            found[len(state.iterations)] = state.head.tree, state.base
    if number not in found:
        raise BadInput(f"{run.id} has no checkpoint {number}. Give one from 0 to {max(found)}.")
    return found[number]
