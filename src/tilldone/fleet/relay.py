"""The relay: a process on the submitter's machine that makes a fleet's run look like a local one.

It holds the run's lock, copies the journals in, passes the user's words on, and ends with the run.
The fleet does not need it, and the next command starts it again if it is missing.
"""

import asyncio
import contextlib
import sys
import time
from pathlib import Path

from tilldone.engine.plan.marks import Marks
from tilldone.engine.workspace import Workspace
from tilldone.errors import Refused, TilldoneError
from tilldone.fleet.mirror import PLAN, Mirror, Superseded
from tilldone.fleet.remote import Remote
from tilldone.formats.guardrails import GUARDRAILS, read_people_text
from tilldone.journal.follow import task_run
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.system.files import write_atomic
from tilldone.system.repository import Repository
from tilldone.views.plans import PlanFiles

ASK_SECONDS = 4
PATIENCE_SECONDS = 30 * 60  # with a remote or a server that does not answer


def notice_of(run: Run) -> Path:
    """It exists until the relay has seen the run end, and holds what the user should be told."""
    return run.folder.parent / "fleet" / run.id


def mirror_of(repo: Repository, run: Run) -> Mirror:
    start = run.first_event()
    assert isinstance(start, ev.PlanStarted)
    remote = Remote((run.folder / "remote").read_text(encoding="utf-8"))
    mirror = Mirror(repo, remote, start.fleet["key"], run, for_people=True)
    mirror.follower.current()
    return mirror


def hand_in(mirror: Mirror) -> None:
    """Push what was written here while the fleet did not have the run: its start, or a resume."""
    mirror.pull()
    if mirror.run.journal.stat().st_size > mirror.shelf(PLAN).size:
        signs = read_people_text(Path(mirror.plan.place.root, GUARDRAILS))
        mirror.extend(
            PLAN,
            lambda: mirror.run.journal.read_bytes()[mirror.shelf(PLAN).size :],
            commits=[mirror.plan.base.commit],
            files={GUARDRAILS: signs.encode(errors="replace")},
        )


class Relay:
    def __init__(self, repo: Repository, run: Run) -> None:
        self.run, self.mirror = run, mirror_of(repo, run)
        self.plan = plan = self.mirror.plan
        self._marks, self._files = Marks(plan), PlanFiles(plan)
        self.mirror.watchers += [self._marks, self._files]
        self._head, self._note, self._idle = "", "", 0
        self._live: dict[str, contextlib.ExitStack] = {}

    def attend(self) -> None:
        self._marks.catch_up()
        run, asked, well = self.run, 0.0, time.time()
        while run.journal.exists() and time.time() - well < PATIENCE_SECONDS:
            try:
                with contextlib.suppress(Superseded):  # it has just stopped
                    self._exchange()
                    if not self.plan.stop and time.time() - asked > ASK_SECONDS:
                        asked = time.time()
                        self._ask_server()
                well = time.time()
            except (TilldoneError, OSError) as trouble:
                self._note, asked = f"{trouble}\nThis is the last known state.", 0
            if self.plan.stop:
                self._finish()
                return
            write_atomic(notice_of(run), self._note.encode(errors="replace"), sync=False)
            for _ in range(10):
                time.sleep(0.1)
                if not self._note and any((run.folder / "inbox").glob("*.json")):
                    break

    def _exchange(self) -> None:
        hand_in(self.mirror)
        for event in self.run.received():
            self.mirror.record(event)
        for inbox in self.run.folder.glob("tasks/*/inbox"):
            number = int(inbox.parent.name)
            for event in task_run(self.run, number).received():
                if isinstance(event, ev.Steered):
                    task = self.plan.start.tasks[number - 1].id
                    self.mirror.record(ev.Steered(event.text, event.now, task))
        self._hold_tasks()
        self._files(self.plan, ev.Progress())
        if self._head != self.plan.head.commit:
            self._head = self._point(self.plan.place, self.plan.head)

    def _hold_tasks(self) -> None:
        """A task whose lock is held shows as running."""
        for task in self._live.keys() - self.plan.running:
            self._live.pop(task).close()
        for task in self.plan.running - self._live.keys():
            self._live[task] = contextlib.ExitStack()
            self._live[task].enter_context(task_run(self.run, self.plan.numbers[task]).lock())

    def _ask_server(self) -> None:
        from tilldone.fleet import server, workflow

        plan, fleet = self.plan, self.plan.start.fleet
        ticket = workflow.Ticket(fleet["key"], self.mirror.remote.digest, plan.resumes)
        # With no worker left to stop a run, it is stopped from here.
        end = bool(plan.asked and not plan.paused and self._idle >= 2)
        standing = asyncio.run(server.look_after(fleet, ticket, end=end))
        quiet = time.time() - plan.now > ASK_SECONDS
        self._idle = self._idle + 1 if quiet and not standing.busy else 0
        waits = f"Waiting for a free worker on the task queue {fleet['task_queue']}."
        self._note = standing.trouble or (waits if self._idle >= 2 and not plan.asked else "")
        if standing.ended:
            why = "Stopped as you asked." if end else "Its workflow was ended on the server."
            reason: ev.StopReason = "agent_error" if standing.trouble else "interrupted"
            self.mirror.record(ev.Stopped(reason, standing.trouble or why))

    def _finish(self) -> None:
        plan = self.plan
        self._hold_tasks()
        self._point(plan.place, plan.head)
        for task in plan.states.keys() - plan.merged.keys():
            self._point(plan.states[task].place, plan.states[task].head)
        self._files(plan, plan.start)
        notice_of(self.run).unlink(missing_ok=True)

    def _point(self, place: ev.Place, version: ev.Version) -> str:
        Workspace(self.run, place, lambda: self.plan.settings).point_branch_at(version.commit)
        return version.commit


def main(root: str, name: str) -> None:
    store = Store(Repository.around(Path(root)))
    run = store.find(name)
    with contextlib.suppress(Refused), run.lock():
        Relay(store.repo, run).attend()


if __name__ == "__main__":
    main(*sys.argv[1:])
