"""The user's last word on a run: accept its work, or discard it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tilldone.engine.handover.delivery import Handover, Piece
from tilldone.engine.loop import Loop
from tilldone.engine.running import keep_loose_edits, taken_over
from tilldone.engine.steps.checking import prove_commit
from tilldone.errors import BadInput, Refused
from tilldone.formats.guardrails import GUARDRAILS, append_signs
from tilldone.formats.reader import mark
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.state import State
from tilldone.rules.text import counted, listed
from tilldone.system.files import remove, trim_logs
from tilldone.system.repository import ABSENT
from tilldone.views.commit_message import commit_message
from tilldone.views.ralph_files import RalphFiles


class Outcome(NamedTuple):
    state: State
    notes: Sequence[str]  # for the user


def accept(
    run: Run, *, no_commit: bool = False, force: bool = False, branch: str | None = None
) -> Outcome:
    with taken_over(run, [RalphFiles()]) as loop, Store(loop.workspace.repo).checkout_lock():
        state, repo = loop.state, loop.workspace.repo
        if state.accepted:
            remove(run.checkouts)
            return Outcome(state, [f"{run.id} was accepted before."])
        if state.discarded:
            raise Refused(f"{run.id} was discarded, so there is nothing to accept.")
        if not (state.completed or force):
            raise Refused(
                f"{run.id} did not complete. Go on with `tilldone resume {run.id}`, "
                f"or take the work as it is with `tilldone accept {run.id} --force`."
            )
        done = state.completed
        handover = _handover(loop, state.head.tree if done else _unfinished_work(loop), prove=done)
        commit = state.accepting.commit if state.accepting else None
        if branch is not None:
            commit = handover.to_branch(branch, state.base.commit, commit)
        elif not (commit and repo.is_ancestor(commit, "HEAD")):  # else only the record is missing
            if not no_commit:
                _require_untouched(loop)
            elif not state.settings.in_place:  # else the files have the work already
                handover.apply_to_files()
            commit = None if no_commit else handover.commit()
        notes = [] if branch else _write_back(state, done, commit)
        if done and _has_loose_edits(loop):
            later, _, _ = loop.workspace.checkpoint(state.head, f"{run.id}: edits after the proof")
            notes.append(
                f"Later edits in the worktree are left out; they are commit {later.commit[:10]} "
                f"on {state.place.branch}."
            )
        loop.record(ev.Accepted(commit, done, branch, handover.was_empty(commit, state.accepting)))
        run.chat.unlink(missing_ok=True)
        remove(run.checkouts)
        return Outcome(state, notes)


def discard(run: Run) -> State:
    with taken_over(run, [RalphFiles()]) as loop:
        state, repo = loop.state, loop.workspace.repo
        repo.require_own_branch(state.place.branch, state.base.commit)
        if not state.stop:
            loop.record(ev.Stopped("interrupted"))
        if not (state.discarded or state.accepted):
            loop.record(ev.Discarded())
        run.chat.unlink(missing_ok=True)
        repo.git("update-ref", "-d", f"refs/heads/{state.place.branch}")
        remove(run.checkouts)
        return state


def _require_untouched(loop: Loop) -> None:
    """In place, a file of the work that the user has since removed would look unchanged."""
    state, repo = loop.state, loop.workspace.repo
    changes = repo.changes(state.base.tree, state.head.tree) if state.settings.in_place else ()
    added = (change.path for change in changes if change.old.mode == ABSENT)
    if gone := [path for path in added if not os.path.lexists(repo.root / path)]:
        raise Refused(
            f"You removed {listed(gone)}, which the work added. Nothing was changed. "
            f"`tilldone accept {state.id} --no-commit` keeps your files as they are."
        )


def _has_loose_edits(loop: Loop) -> bool:
    work, state = loop.workspace.work, loop.state
    return not work.is_users and work.exists and bool(work.stage(state.head.tree).changed)


def _unfinished_work(loop: Loop) -> str:
    """The tree of all that was done, by a worker that was killed before its checkpoint too."""
    state, workspace = loop.state, loop.workspace
    if state.undecided and not state.undecided.checkpoint and workspace.work.exists:
        return workspace.checkpoint(state.head, f"{state.id}: unfinished work")[0].tree
    if not state.settings.in_place:
        keep_loose_edits(loop)
    return state.head.tree


def _handover(loop: Loop, tree: str, *, prove: bool) -> Handover:
    state, workspace = loop.state, loop.workspace

    def objections(base: str, commit: str) -> Sequence[str]:
        if not (prove and (state.settings.verify or state.settings.holdout)):
            return ()
        logs = loop.run.folder / "logs" / "accept"
        proof = prove_commit(workspace, state.settings, base, commit, logs=logs, flaky=state.flaky)
        trim_logs(logs)
        return () if proof.holds else proof.objections or ("The proof does not hold.",)

    return Handover(
        repo=workspace.repo,
        run_id=state.id,
        pieces=[Piece(state.base.tree, tree, commit_message(state))],
        scratch=loop.run.checkouts / "snapshot",
        kept_out=workspace.borrowed,
        objections=objections,
        announce=lambda commit: loop.record(ev.Accepting(commit)),
    )


def _write_back(state: State, done: bool, commit: str | None) -> list[str]:
    """Mark the task and keep the signs. The work is in by now, so trouble here is only a note."""
    notes, file = [], state.place.task_file
    try:
        if added := append_signs(Path(state.place.root, GUARDRAILS), state.signs):
            notes.append(f"{counted(len(added), 'sign')} joined {GUARDRAILS}.")
        if done and file and not mark(Path(file), state.task, "done", (commit or "")[:7]):
            notes.append(f"{file} no longer holds this task, so nothing was marked.")
    except BadInput as trouble:
        notes.append(str(trouble))
    return notes
