"""Go on from an earlier checkpoint. It is committed anew on top, so the later ones stay."""

import contextlib
from typing import NamedTuple

from tilldone.engine.lifecycle.open_task import OpenTask
from tilldone.engine.lifecycle.opening import open_as
from tilldone.engine.lifecycle.steering import deliver
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput, Refused
from tilldone.journal.follow import load, load_plan
from tilldone.journal.log import Reader
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.lifecycle import require_open
from tilldone.rules.state import State


class Rewound(NamedTuple):
    state: State
    later_work: str  # the commit that keeps what was undone


def rewind(run: Run, number: int) -> Rewound:
    """Put a task's files back as they were after iteration `number`. The start is 0."""
    state = _rewindable_state(run)
    if run.is_live() and state.step == "rest" and state.asked:
        # Its runner is idle. Asked to pause again, it makes the worktree ready and then rests on.
        workspace = Workspace(run, state.place, lambda: state.settings)
        moved, later = _commit_rewind(state, workspace, number)
        deliver(run, moved, ev.Asked(state.asked.action))
        return Rewound(state, later.commit)
    if run.whole.is_live():
        command = "stop" if run.plan else "pause"
        raise Refused(
            f"{run.whole.id} is running. `tilldone {command} {run.whole.id}` "
            "holds it once the current iteration is over; rewind then."
        )
    plans_lock = run.plan.lock() if run.plan else contextlib.nullcontext()
    with plans_lock, open_as(OpenTask, run) as opened:
        return _rewind_stopped(opened, number)


def _rewind_stopped(opened: OpenTask, number: int) -> Rewound:
    state = opened.state
    workspace = opened.workspace
    moved, later = _commit_rewind(state, workspace, number)
    if state.undecided and not state.undecided.checkpoint:  # it was killed just after its worker
        changes = workspace.repo.changes(state.head.tree, later.tree)
        opened.record(ev.Checkpointed(later, tuple(change.path for change in changes)))
    opened.record(moved)
    if not state.stop:
        opened.record(ev.Stopped("interrupted", moved.remark))
    warnings = workspace.prepare(state.head, state.notes)
    opened.record(ev.Prepared(tuple(warnings)))
    return Rewound(state, later.commit)


def _rewindable_state(run: Run) -> State:
    require_open(load(run.whole))
    state = load(run)
    if not isinstance(state, State):
        raise BadInput(f"A plan's iterations are its tasks'. Name one, such as {run.id}.1.")
    if state.settings.in_place:
        raise Refused(
            f"{run.id} works in your checkout, and a rewind would overwrite your files. "
            f"Take what you want from its checkpoints: git log {state.place.branch}"
        )
    if run.plan:
        plan = load_plan(run.plan)
        if plan.fleet:
            raise Refused(f"{run.id} runs on a fleet, so it cannot be rewound.")
        if state.task.id in plan.merged:
            raise Refused(
                f"{run.id} is merged, and other tasks build on it, so it cannot be rewound."
            )
    return state


def _commit_rewind(state: State, workspace: Workspace, number: int) -> tuple[ev.Moved, ev.Version]:
    """Commit all that the worktree holds, and the earlier tree on top of that.

    Return the event that says so, and the version that holds the later work.
    """
    tree, base = _find_checkpoint(workspace.run, number)
    repo = workspace.repo
    repo.require_own_branch(state.place.branch, state.place.base.commit)
    later = _with_loose_edits(state, workspace)
    when = f"after iteration {number}" if number else "at the start"
    parents = dict.fromkeys([later.commit, repo.resolve(f"refs/heads/{state.place.branch}")])
    commit = repo.commit(tree, parents, f"{state.id}: back to the files {when}")
    workspace.point_branch_at(commit)
    remark = f"The user put the files back as they were {when}. Later work is undone."
    new_base = None if base == state.base else base
    return ev.Moved(ev.Version(commit, tree), remark, new_base), later


def _with_loose_edits(state: State, workspace: Workspace) -> ev.Version:
    if not (state.prepared and workspace.work.exists):
        return state.head
    staged = workspace.work.stage(state.head.tree)
    if not staged.changed:
        return state.head
    message = f"{state.id}: edits before a rewind"
    return ev.Version(workspace.repo.commit(staged.tree, [state.head.commit], message), staged.tree)


def _find_checkpoint(run: Run, number: int) -> tuple[str, ev.Version]:
    """Return a checkpoint's tree and its base. A plan's task may have a newer base by now."""
    start, *events = Reader(run.journal).events()
    assert isinstance(start, ev.RunStarted)
    state = State(start)
    found = {0: (state.head.tree, state.base)}
    for event in events:
        state.apply(event)
        if isinstance(event, ev.Checkpointed):
            found[len(state.iterations)] = (state.head.tree, state.base)
    if number not in found:
        raise BadInput(f"{run.id} has no checkpoint {number}. Give one from 0 to {max(found)}.")
    return found[number]
