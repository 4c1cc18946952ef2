"""Accept a run's work. This is the one way to do so, for every kind of run and every caller."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tilldone.engine.handover.commits import Commits, PerTask
from tilldone.engine.handover.delivery import Delivery
from tilldone.engine.handover.destination import Destination, ToBranch, ToFiles
from tilldone.engine.lifecycle.open_run import OpenRun
from tilldone.engine.lifecycle.opening import open_run
from tilldone.errors import BadInput, Refused
from tilldone.formats.guardrails import GUARDRAILS, append_signs
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.text import counted, listed
from tilldone.system.repository import ABSENT


class Acceptance(NamedTuple):
    state: AnyState
    notes: Sequence[str]  # for the user


def accept(
    run: Run, destination: Destination, *, force: bool = False, commits: Commits | None = None
) -> Acceptance:
    """Deliver a run's work, mark its tasks as done, and keep what it learned.

    `force` takes the work of a task that did not complete. An accept that was killed can be done
    again: the journal names the commit before anything of the user's moves.
    """
    with open_run(run) as opened, Store(opened.workspace.repo).checkout_lock():
        state = opened.state
        if state.accepted:
            opened.remove_accepted_checkouts()
            return Acceptance(state, [f"{run.id} was accepted before."])
        if state.discarded:
            raise Refused(f"{run.id} was discarded, so there is nothing to accept.")
        delivery = Delivery(
            opened, opened.work_to_accept(force=force), destination, commits or PerTask()
        )
        commit = _deliver(opened, delivery)
        branch = destination.name if isinstance(destination, ToBranch) else None
        accepted = ev.Accepted(commit, state.completed, branch, delivery.was_empty(commit))
        notes = _keep_signs(opened)
        notes += opened.settle_accept(accepted)
        opened.record(accepted)
        run.chat.unlink(missing_ok=True)
        opened.remove_accepted_checkouts()
        return Acceptance(state, notes)


def _deliver(opened: OpenRun, delivery: Delivery) -> str | None:
    """Bring the work to its destination. Return the commit that holds it, if any does."""
    destination = delivery.destination
    if isinstance(destination, ToBranch):
        return delivery.to_branch(destination.name)
    announced = delivery.announced
    if announced and opened.workspace.repo.is_ancestor(announced, "HEAD"):
        return announced  # an earlier accept was killed with only its record left to write
    in_place = opened.state.settings.in_place
    if isinstance(destination, ToFiles):
        if not in_place:  # else the files have the work already
            delivery.to_files()
        return None
    if in_place:
        _require_added_files(opened)
    return delivery.to_head()


def _require_added_files(opened: OpenRun) -> None:
    """Refuse if the user has removed a file that the work added in their checkout.

    Against HEAD that is no edit at all, so nothing else would notice, and the file would return.
    """
    state = opened.state
    repo = opened.workspace.repo
    gone = []
    for change in repo.changes(state.base.tree, state.head.tree):
        if change.old.mode == ABSENT and not os.path.lexists(repo.root / change.path):
            gone.append(change.path)
    if gone:
        raise Refused(
            f"You removed {listed(gone)}, which the work added. Nothing was changed. "
            f"`tilldone accept {state.id} --no-commit` keeps your files as they are."
        )


def _keep_signs(opened: OpenRun) -> list[str]:
    """Add the run's signs to the user's. The work is in by now, so trouble is only a note."""
    try:
        added = append_signs(Path(opened.state.place.root, GUARDRAILS), opened.signs())
    except BadInput as trouble:
        return [str(trouble)]
    if not added:
        return []
    return [f"{counted(len(added), 'sign')} joined {GUARDRAILS}."]
