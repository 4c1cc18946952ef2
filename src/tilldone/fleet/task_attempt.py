"""One attempt at one task: the loop runs on this worker, and its journal goes to the remote."""

import contextlib
import copy
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from tilldone.engine.plan.tasks import work_on
from tilldone.fleet.clone import Clone
from tilldone.fleet.mirror import POLL_SECONDS, LogParts, Superseded, new_logs
from tilldone.fleet.remote import Unreachable
from tilldone.fleet.workflow import Ticket
from tilldone.journal import log
from tilldone.journal.follow import task_run
from tilldone.rules import events as ev
from tilldone.rules import landing
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.system.secrets import mask

PUSH_SECONDS = 5
FAULTS_BEFORE_FAILING = 3  # each may have cost an iteration


class Paused(Exception):
    """The slot is given up, and Temporal offers the task again later."""


@dataclass(frozen=True)
class Attempt:
    """One time that Temporal handed out an activity."""

    ticket: Ticket
    turn: int  # when the server handed it out
    number: int  # 1 for the first time
    given_up: threading.Event = field(default_factory=threading.Event)

    def tick(self) -> None:
        """Raise if Temporal has taken the activity away."""
        if self.given_up.is_set():
            raise Superseded

    def is_outdated(self, plan: PlanState) -> bool:
        """Tell whether the run has stopped, or was resumed with another workflow."""
        return plan.stop is not None or plan.resumes != self.ticket.resumes


class TaskAttempt:
    """Runs a task's loop in a scratch folder, and keeps the remote's journal up with it.

    The two journals differ only in their first line, which names each machine's own paths.

    Between steps, a push is waited for, however long the remote is down: what was paid for must
    not be lost. Within a step the agent must be watched, so pushes and fetches go in the
    background, and may fail.
    """

    def __init__(self, clone: Clone, attempt: Attempt, task: str) -> None:
        self.clone = clone
        self.attempt = attempt
        self.task = task
        self.mirror = clone.mirror
        self.plan = clone.plan
        self.journal_name = clone.journal_name(task)
        self._remote_first_line = b""
        self._pushed_at = 0.0
        self._sent: dict[str, int] = {}  # the size of each log when it was last pushed
        self._background: threading.Thread | None = None
        self._between_steps = True

    def run(self) -> ev.TaskStopped | None:
        """Return why the task stopped, or None if it has completed."""
        settings = self.clone.settings()
        number = self.plan.numbers[self.task]
        self.mirror.take_turn(self.journal_name, self.attempt.turn)
        self.mirror.record(ev.TaskStarted(self.task), check=self._require_turn)
        with self.clone.scratch_run(f"{number}-{self.attempt.turn}") as scratch:
            self._run = task_run(scratch, number)
            with self.mirror.lock:
                local_plan = copy.copy(self.plan)
                self._bring_journal()
            local_plan.place = self.clone.local_place(local_plan.place, self._run)
            local_plan.settings = settings
            local_plan.states = {}
            result = self._work(local_plan)
            if self.task in local_plan.states:
                self._push_and_wait(local_plan.states[self.task])
        if isinstance(result, State):
            return None
        result = landing.with_halt(self.plan, result)
        self.mirror.record(result, check=self._require_turn)
        return result

    def _work(self, local_plan: PlanState) -> State | ev.TaskStopped:
        """Run the loop. After a fault Temporal offers the task again, until that fails it."""
        jobs = self.clone.jobs
        try:
            return work_on(local_plan, self.task, self._run, jobs, [self._observe], self._news)
        except (Superseded, Paused):
            raise
        except Exception as fault:
            if self.attempt.number < FAULTS_BEFORE_FAILING:
                raise
            said = mask(f"On a worker: {fault}")
            return ev.TaskStopped(self.task, "blocked", said, outside=True)

    def _bring_journal(self) -> None:
        """Copy what earlier attempts pushed into the scratch folder, with this machine's paths."""
        stored = self.mirror.journal(self.journal_name).read_bytes()
        self._remote_first_line, _, rest = stored.partition(b"\n")
        if not self._remote_first_line:
            return
        start = log.decode(self._remote_first_line)
        assert isinstance(start, ev.RunStarted)
        start = replace(start, place=self.clone.local_place(start.place, self._run))
        self._run.folder.mkdir(parents=True)
        self._run.journal.write_bytes(log.encode(start) + b"\n" + rest)

    def _require_turn(self) -> None:
        self.attempt.tick()
        is_ours = self.mirror.ref(self.journal_name).turn == self.attempt.turn
        if not is_ours or self.attempt.is_outdated(self.plan):
            raise Superseded

    def _observe(self, state: State, event: ev.Event) -> None:
        """Push after each event that must not be lost."""
        match event:
            case ev.Decided(stop_reason=None):
                self._push_and_wait(state)
                with contextlib.suppress(Unreachable):  # for the latest steering, and what is spent
                    self.mirror.pull()
            case ev.StepStarted(step="rest"):
                self._push_and_wait(state)
                raise Paused
            case ev.StepStarted(step="work") | ev.Checkpointed() | ev.Waiting() | ev.FellBack():
                self._push_and_wait(state)
        within_step = isinstance(event, ev.Progress | ev.StepStarted | ev.SpentElsewhere)
        self._between_steps = not within_step

    def _news(self, state: State) -> list[ev.Event]:
        """List what the plan has to tell the task. Within a step, never wait for the mirror."""
        self.attempt.tick()
        if not self.mirror.lock.acquire(blocking=self._between_steps):
            return []
        try:
            self._require_turn()
            self._between_steps = False
            news = list(self.clone.sharing.news_for(state))
        finally:
            self.mirror.lock.release()
        if state.step:
            self._exchange_in_background(state)
        return news

    def _exchange_in_background(self, state: State) -> None:
        """Start a push or a fetch if one is due, and none is under way."""
        if self._background and self._background.is_alive():
            return
        if time.time() - self._pushed_at > PUSH_SECONDS:
            self._start_background(self._prepare_push(state, "start"))
        elif time.time() - self.mirror.pulled_at > POLL_SECONDS:
            self._start_background(lambda: self.mirror.pull(unless_younger=POLL_SECONDS))

    def _start_background(self, transfer: Callable[[], None]) -> None:
        def try_transfer() -> None:
            with contextlib.suppress(Exception):  # the next `_push_and_wait` meets the same trouble
                transfer()

        self._background = threading.Thread(target=try_transfer, daemon=True)
        self._background.start()

    def _push_and_wait(self, state: State) -> None:
        """Push, and try again until the remote answers. Nothing more is spent meanwhile."""
        if self._background:
            self._background.join()
        push = self._prepare_push(state, "start_and_end")
        while True:
            with contextlib.suppress(Unreachable):
                push()
                return
            self.attempt.given_up.wait(POLL_SECONDS)

    def _prepare_push(self, state: State, log_parts: LogParts) -> Callable[[], None]:
        """Read the journal and the logs as they are now, and return a function that pushes them."""
        self._pushed_at = time.time()
        if state.undecided and not state.undecided.checkpoint:
            # Push nothing yet, or another worker would judge these claims without their files.
            return self._require_turn
        head = state.head.commit
        journal = self._journal_for_remote(state)
        sent = dict(self._sent)
        logs = new_logs(self._run.folder, sent, log_parts)

        def piece() -> bytes:
            return journal[self.mirror.ref(self.journal_name).size :]

        def push() -> None:
            self._require_turn()
            if logs or piece():
                self.mirror.extend(self.journal_name, piece, self.attempt.turn, [head], logs)
            self._sent = sent

        return push

    def _journal_for_remote(self, state: State) -> bytes:
        """Read the local journal, with the submitter's paths in its first line."""
        if not self._remote_first_line:
            ours = state.place
            place = replace(self.plan.place, base=ours.base, origin=ours.origin, branch=ours.branch)
            self._remote_first_line = log.encode(replace(state.start, place=place))
        _, _, rest = self._run.journal.read_bytes().partition(b"\n")
        return self._remote_first_line + b"\n" + rest
