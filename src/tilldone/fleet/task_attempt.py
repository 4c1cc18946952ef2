"""One attempt at one task: the loop runs on this worker, and its journal goes to the remote."""

import contextlib
import copy
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tilldone.engine.plan.tasks import work_on
from tilldone.fleet.mirror import POLL_SECONDS, Superseded, new_logs
from tilldone.fleet.remote import Unreachable
from tilldone.fleet.workflow import Ticket
from tilldone.journal import log
from tilldone.journal.follow import task_run
from tilldone.rules import events as ev
from tilldone.rules.state import State
from tilldone.system.secrets import mask

if TYPE_CHECKING:
    from tilldone.fleet.activities import Clone

PUSH_SECONDS = 5
FAULTS_BEFORE_HALTING = 3  # each may have cost an iteration


class Paused(Exception):
    """The slot is given up, and Temporal offers the task again later."""


@dataclass(frozen=True)
class Attempt:
    ticket: Ticket
    turn: int  # when the server handed it out
    number: int
    given_up: threading.Event = field(default_factory=threading.Event)

    def tick(self) -> None:
        if self.given_up.is_set():
            raise Superseded


class TaskAttempt:
    """Its journal differs from the shelf's only in the first line, which names the paths."""

    def __init__(self, clone: "Clone", attempt: Attempt, task: str) -> None:
        self.clone, self.attempt, self.task = clone, attempt, task
        self.mirror, self.plan, self.shelf = clone.mirror, clone.plan, clone.shelf_of(task)
        self._first, self._pushed, self._sent = b"", 0.0, dict[str, int]()
        self._aside: threading.Thread | None = None
        self._must_hear = True

    def run(self) -> ev.TaskStopped | None:
        clone, mirror, plan = self.clone, self.mirror, self.plan
        settings = clone.settings()
        mirror.extend(self.shelf, bytes, self.attempt.turn)
        mirror.record(ev.TaskStarted(self.task), check=self._require_turn)
        with clone.scratch_run(f"{plan.numbers[self.task]}-{self.attempt.turn}") as scratch:
            self._run = run = task_run(scratch, plan.numbers[self.task])
            with mirror.lock:
                plan = copy.copy(self.plan)
                self._bring_journal()
            plan.place, plan.settings, plan.states = clone.here(plan.place, run), settings, {}
            try:
                result = work_on(plan, self.task, run, [self._observe], self._news)
            except (Superseded, Paused):
                raise
            except Exception as fault:
                if self.attempt.number < FAULTS_BEFORE_HALTING:
                    raise
                said = mask(f"On a worker: {fault}")
                result = ev.TaskStopped(self.task, "interrupted", said, halts=True)
            if self.task in plan.states:
                self._push_surely(plan.states[self.task])
        if isinstance(result, State):
            return None
        mirror.record(result, check=self._require_turn)
        return result

    def _bring_journal(self) -> None:
        self._first, _, rest = self.mirror.journal(self.shelf).read_bytes().partition(b"\n")
        if self._first:
            start = log.decode(self._first)
            assert isinstance(start, ev.RunStarted)
            start = replace(start, place=self.clone.here(start.place, self._run))
            self._run.folder.mkdir(parents=True)
            self._run.journal.write_bytes(log.encode(start) + b"\n" + rest)

    def _require_turn(self) -> None:
        self.attempt.tick()
        ours = self.mirror.shelf(self.shelf).turn == self.attempt.turn
        if not ours or self.plan.stop or self.plan.resumes != self.attempt.ticket.resumes:
            raise Superseded

    def _observe(self, state: State, event: ev.Event) -> None:
        began = isinstance(event, ev.StepStarted) and event.step in ("work", "rest")
        if isinstance(event, ev.Decided) and not event.stop_reason:
            self._push_surely(state)
            with contextlib.suppress(Unreachable):  # for the latest steering, and what is spent
                self.mirror.pull()
        elif began or isinstance(event, ev.Checkpointed | ev.Waiting | ev.FellBack):
            self._push_surely(state)
        if began and state.step == "rest":
            raise Paused
        self._must_hear = not isinstance(event, ev.Progress | ev.StepStarted | ev.SpentElsewhere)

    def _news(self, state: State) -> list[ev.Event]:
        """Within a step nothing waits for the remote, since the agent must be watched."""
        self.attempt.tick()
        if not self.mirror.lock.acquire(blocking=self._must_hear):
            return []
        try:
            self._require_turn()
            self._must_hear, news = False, list(self.clone.sharing.news_for(state))
        finally:
            self.mirror.lock.release()
        if state.step and not (self._aside and self._aside.is_alive()):
            if time.time() - self._pushed > PUSH_SECONDS:
                self._do_aside(self._packed(state, whole=False))
            elif time.time() - self.mirror.pulled > POLL_SECONDS:
                self._do_aside(lambda: self.mirror.pull(unless_younger=POLL_SECONDS))
        return news

    def _do_aside(self, errand: Callable[[], None]) -> None:
        def attempt() -> None:
            with contextlib.suppress(Exception):  # the next `_push_surely` meets the same trouble
                errand()

        self._aside = threading.Thread(target=attempt, daemon=True)
        self._aside.start()

    def _push_surely(self, state: State) -> None:
        """What was paid for waits here for the remote, and nothing more is spent meanwhile."""
        if self._aside:
            self._aside.join()
        push = self._packed(state, whole=True)
        while True:
            with contextlib.suppress(Unreachable):
                return push()
            self.attempt.given_up.wait(POLL_SECONDS)

    def _packed(self, state: State, *, whole: bool) -> Callable[[], None]:
        """What pushes the journal and the logs as they are now."""
        self._pushed, sent, head = time.time(), dict(self._sent), state.head.commit
        if state.undecided and not state.undecided.checkpoint:
            return self._require_turn  # else its claims would be judged without its files
        if not self._first:
            ours = state.place
            place = replace(self.plan.place, base=ours.base, origin=ours.origin, branch=ours.branch)
            self._first = log.encode(replace(state.start, place=place))
        journal = self._first + b"\n" + self._run.journal.read_bytes().partition(b"\n")[2]
        logs = new_logs(self._run.folder, sent, whole=whole)

        def piece() -> bytes:
            return journal[self.mirror.shelf(self.shelf).size :]

        def push() -> None:
            self._require_turn()
            if logs or piece():
                self.mirror.extend(self.shelf, piece, self.attempt.turn, [head], logs)
            self._sent = sent

        return push
