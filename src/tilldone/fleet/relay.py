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
from tilldone.rules.lifecycle import Lifecycle
from tilldone.system.files import write_atomic
from tilldone.system.repository import Repository
from tilldone.views.plan_files import PlanFiles

ASK_SECONDS = 4  # between two looks at the workflow
IDLE_LOOKS = 2  # in a row, after which no worker is taken to be there
PATIENCE_SECONDS = 30 * 60  # with a remote or a server that does not answer


def notice_of(run: Run) -> Path:
    """Return the path of the file that holds what the user should be told of this run.

    It exists until the relay has seen the run end.
    """
    return run.folder.parent / "fleet" / run.id


def mirror_of(repo: Repository, run: Run) -> Mirror:
    """Open the submitter's mirror of a run."""
    start = run.first_event()
    assert isinstance(start, ev.PlanStarted)
    remote = Remote((run.folder / "remote").read_text(encoding="utf-8"))
    mirror = Mirror(repo, remote, start.fleet["key"], run, side="submitter")
    mirror.follower.current()
    return mirror


def hand_in(mirror: Mirror) -> None:
    """Push what was written here while the fleet did not have the run: its start, or a resume."""
    mirror.pull()
    if mirror.run.journal.stat().st_size > mirror.ref(PLAN).size:
        signs = read_people_text(Path(mirror.plan.place.root, GUARDRAILS))
        mirror.extend(
            PLAN,
            lambda: mirror.run.journal.read_bytes()[mirror.ref(PLAN).size :],
            commits=[mirror.plan.base.commit],
            files={GUARDRAILS: signs.encode(errors="replace")},
        )


class Relay:
    def __init__(self, repo: Repository, run: Run) -> None:
        self.run = run
        self.mirror = mirror_of(repo, run)
        self.plan = self.mirror.plan
        self._marks = Marks(self.plan)
        self._files = PlanFiles(self.plan)
        self.mirror.watchers += [self._marks, self._files]
        self._branch_at = ""
        self._notice = ""
        self._looked_at = 0.0
        self._idle_looks = 0
        self._task_locks: dict[str, contextlib.ExitStack] = {}

    def serve(self) -> None:
        """Relay until the run stops or is removed, or the fleet has been silent for too long."""
        self._marks.catch_up()
        answered_at = time.time()
        while self.run.journal.exists() and time.time() - answered_at < PATIENCE_SECONDS:
            try:
                with contextlib.suppress(Superseded):  # it has just stopped
                    self._exchange()
                    self._look_at_workflow()
                answered_at = time.time()
            except (TilldoneError, OSError) as trouble:
                self._notice = f"{trouble}\nThis is the last known state."
                self._looked_at = 0
            if self.plan.stop:
                self._finish()
                return
            write_atomic(notice_of(self.run), self._notice.encode(errors="replace"), sync=False)
            self._sleep()

    def _sleep(self) -> None:
        """Sleep for a second, or until the user sends something that can be passed on."""
        for _ in range(10):
            time.sleep(0.1)
            if not self._notice and any((self.run.folder / "inbox").glob("*.json")):
                return

    def _exchange(self) -> None:
        """Send what the user said, and bring this machine's files and branch up to date."""
        hand_in(self.mirror)
        for event in self.run.received():
            self.mirror.record(event)
        self._pass_on_steering_of_tasks()
        self._hold_task_locks()
        self._files(self.plan, ev.Progress())
        if self._branch_at != self.plan.head.commit:
            self._point_branch(self.plan)
            self._branch_at = self.plan.head.commit

    def _pass_on_steering_of_tasks(self) -> None:
        """Send it by the plan's journal, since only a task's worker writes to the task's own."""
        for inbox in self.run.folder.glob("tasks/*/inbox"):
            number = int(inbox.parent.name)
            task = self.plan.start.tasks[number - 1].id
            for event in task_run(self.run, number).received():
                if isinstance(event, ev.Steered):
                    self.mirror.record(ev.Steered(event.text, event.now, task))

    def _hold_task_locks(self) -> None:
        """Hold the locks of just the running tasks, since that is what shows them as running."""
        for task in self._task_locks.keys() - self.plan.running:
            self._task_locks.pop(task).close()
        for task in self.plan.running - self._task_locks.keys():
            lock = task_run(self.run, self.plan.numbers[task]).lock()
            self._task_locks[task] = contextlib.ExitStack()
            self._task_locks[task].enter_context(lock)

    def _look_at_workflow(self) -> None:
        """Ask the server how the workflow stands, if that is due. Stop the run if it has ended."""
        plan = self.plan
        if plan.stop or time.time() - self._looked_at <= ASK_SECONDS:
            return
        self._looked_at = time.time()
        from tilldone.fleet import server, workflow

        ticket = workflow.Ticket(plan.fleet["key"], self.mirror.remote.digest, plan.resumes)
        # With no worker left to stop a run, it is stopped from here.
        end = plan.asked is not None and not plan.paused and self._idle_looks >= IDLE_LOOKS
        standing = asyncio.run(server.look_after(plan.fleet, ticket, end=end))
        if standing.busy or time.time() - plan.now <= ASK_SECONDS:
            self._idle_looks = 0
        else:
            self._idle_looks += 1
        self._notice = standing.trouble or self._waiting_notice()
        if standing.ended:
            self.mirror.record(_stop_after_workflow(standing.trouble, as_asked=end))

    def _waiting_notice(self) -> str:
        if self._idle_looks < IDLE_LOOKS or self.plan.asked:
            return ""
        return f"Waiting for a free worker on the task queue {self.plan.fleet['task_queue']}."

    def _finish(self) -> None:
        """Leave the branches and files that a local run would have left."""
        plan = self.plan
        self._hold_task_locks()
        self._point_branch(plan)
        for task in plan.states.keys() - plan.merged.keys():
            self._point_branch(plan.states[task])
        self._files(plan, plan.start)
        notice_of(self.run).unlink(missing_ok=True)

    def _point_branch(self, state: Lifecycle) -> None:
        workspace = Workspace(self.run, state.place, lambda: self.plan.settings)
        workspace.point_branch_at(state.head.commit)


def _stop_after_workflow(trouble: str, *, as_asked: bool) -> ev.Stopped:
    if trouble:
        return ev.Stopped("agent_error", trouble)
    if as_asked:
        return ev.Stopped("interrupted", "Stopped as you asked.")
    return ev.Stopped("interrupted", "Its workflow was ended on the server.")


def main(root: str, name: str) -> None:
    store = Store(Repository.around(Path(root)))
    run = store.find(name)
    with contextlib.suppress(Refused), run.lock():
        Relay(store.repo, run).serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
