"""Accept a run's work. This is the one way to do so, for every kind of run and every caller."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from tilldone.engine.handover.commits import Commits, PerTask
from tilldone.engine.handover.delivery import Delivery
from tilldone.engine.handover.destination import Destination, ToBranch, ToFiles
from tilldone.engine.lifecycle.open_run import OpenRun
from tilldone.engine.lifecycle.opening import open_run, tasks_named
from tilldone.engine.lifecycle.settling import settle, settle_killed_accept
from tilldone.errors import Refused
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.text import listed
from tilldone.system.repository import ABSENT


class Acceptance(NamedTuple):
    state: AnyState  # the last of its `acceptances` says where the work went
    notes: Sequence[str]  # for the user


def accept(
    run: Run,
    destination: Destination,
    *,
    force: bool = False,
    commits: Commits | None = None,
    tasks: Sequence[str] = (),
) -> Acceptance:
    """Deliver a run's work, mark its tasks as done, and keep what it learned.

    `force` takes the work of a task that did not complete. Of a plan, `tasks` takes only these and
    what they depend on, and so does a `run` that is one of its tasks. An accept that was killed can
    be done again: the journal names the commit before anything of the user's moves.
    """
    with open_run(run.whole) as opened, Store(opened.workspace.repo).checkout_lock():
        state = opened.state
        tasks = tasks_named(opened, run, tasks)
        if state.fate == "discarded":
            raise Refused(f"{state.id} was discarded, so there is nothing to accept.")
        notes = settle_killed_accept(opened)
        work = opened.work_to_accept(tasks, force=force)
        if work.pieces:
            delivery = Delivery(opened, work, destination, commits or PerTask())
            notes = [*(notes or ()), *settle(opened, _deliver(opened, delivery))]
        if notes is None:
            opened.remove_accepted_checkouts()
            return Acceptance(state, [f"{listed(tasks) or state.id} was accepted before."])
        return Acceptance(state, notes)


def _deliver(opened: OpenRun, delivery: Delivery) -> ev.Accepted:
    """Bring the work to its destination, and return the event that says where it is."""
    destination = delivery.destination
    if isinstance(destination, ToBranch):
        return delivery.to_branch(destination.name, destination.start)
    if isinstance(destination, ToFiles):
        return delivery.to_files()
    if opened.state.settings.in_place:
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
