"""The loop: ask the rules for the next step, perform it, record what came of it.

A first run and a resumed one are the same code, and every step can be done twice safely.
"""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from tilldone.agents.registry import adapter_for
from tilldone.engine.agent_call import Adapters
from tilldone.engine.steps import (
    checking,
    checkpointing,
    judging,
    listing,
    measuring,
    preparing,
    waiting,
    working,
)
from tilldone.engine.steps.calling import Caller
from tilldone.engine.workspace import Workspace
from tilldone.errors import Interrupted, TilldoneError
from tilldone.journal import log
from tilldone.journal.masking import with_secret_places
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.state import State
from tilldone.rules.steps import next_step
from tilldone.system.files import require_space, trim_logs

HEARTBEAT_SECONDS = 10  # the most time that a kill can hide from the time limit

Observer = Callable[[State, ev.Event], None]
Inbox = Callable[[], Iterable[ev.Event]]  # polled several times a second; may raise Interrupted


class Loop:
    """One task's run, open for writing. The caller holds the run's lock."""

    def __init__(
        self,
        run: Run,
        observers: Sequence[Observer] = (),
        inbox: Inbox | None = None,
        adapters: Adapters = adapter_for,
    ) -> None:
        self.run = run
        self.observers = observers
        self.adapters = adapters
        self._inbox = inbox or run.received
        self._open_journal()
        self.workspace = Workspace(run, self.state.place, lambda: self.state.settings, self.tick)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.workspace.guardian.close()
        self._journal.close()

    def record(self, event: ev.Event) -> None:
        """Write an event to the journal, fold it into the state, and tell the observers."""
        event = with_secret_places(event, self.workspace.repo.git, self.state.base.tree)
        event = self._journal.append(event)
        self.state.apply(event)
        for observe in self.observers:
            observe(self.state, event)

    def advance(self, until: ev.Step | None = None) -> State:
        """Go on until the run stops, or until the next step is `until`."""
        try:
            self._take_steps(until)
        except (Interrupted, KeyboardInterrupt):
            self._abandon("")
            raise
        except (TilldoneError, OSError) as error:
            self._abandon(str(error))
            raise
        return self.state

    def tick(self) -> None:
        """Record what other commands have sent, and a heartbeat if the journal has been quiet."""
        for event in self._inbox():
            self.record(event)
        if self.state.step in (None, "rest"):  # that time is not charged to the run
            return
        if time.time() - self.state.now > _heartbeat_seconds(self.state.settings.max_time):
            self.record(ev.Progress())

    def _take_steps(self, until: ev.Step | None) -> None:
        while True:
            if not self.state.stop:
                self.tick()
            step = next_step(self.state)
            if step is None or step == until:
                return
            if isinstance(step, ev.Event):
                self.record(step)
            else:
                self._take(step)

    def _take(self, step: ev.Step) -> None:
        """Perform one step, and record its start and what came of it."""
        number = self.state.number
        require_space(self.run.folder)
        self.record(ev.StepStarted(step))
        try:
            preparing.mend(self.state, self.workspace, self.record)
            event = self.perform(step)
            require_space(self.run.folder)  # a failure on a full disk says nothing of the work
        finally:
            trim_logs(self.run.logs(0))
            trim_logs(self.run.logs(number))
        if event:
            self.record(event)

    def perform(self, step: ev.Step) -> ev.Event | None:
        """Do a step, and return what came of it. A plan overrides this to have checks queue."""
        state = self.state
        workspace = self.workspace
        caller = Caller(state, workspace, self.record, self.adapters)
        steps: dict[ev.Step, Callable[[], ev.Event | None]] = {
            "prepare": lambda: preparing.prepare(state, workspace),
            "baseline": lambda: checking.baseline(state, workspace),
            "work": lambda: working.work(state, workspace, caller),
            "checkpoint": lambda: checkpointing.checkpoint(state, workspace),
            "list": lambda: listing.read_list(state, workspace),
            "verify": lambda: checking.verify(state, workspace, self.record),
            "measure": lambda: measuring.measure(state, workspace, self.record),
            "restore": lambda: measuring.restore(state, workspace),
            "review": lambda: judging.review(state, workspace, caller),
            "prove": lambda: checking.prove_work(state, workspace),
            "gate": lambda: judging.gate(state, workspace, caller),
            "wait": lambda: waiting.wait(state, self.tick),
            "rest": lambda: waiting.rest(state, self.tick),
        }
        return steps[step]()

    def _open_journal(self) -> None:
        reader = log.Reader(self.run.journal)
        self.state = self.run.state(reader)
        self._journal = log.Writer(self.run.journal, reader.offset)

    def _abandon(self, error: str) -> None:
        """Stop in good order where that can be done. Where not, it is as if we were killed.

        `error` is empty after a signal.
        """
        self.workspace.guardian.close()
        stale = self._journal
        self._open_journal()  # a signal may have come between writing an event and applying it
        stale.close()
        if not error:
            with contextlib.suppress(TilldoneError, OSError):
                checkpointing.keep_unfinished_work(self.state, self.workspace)
        if not self.state.stop:
            with contextlib.suppress(OSError):
                self.record(ev.Stopped("interrupted", error))


def _heartbeat_seconds(max_time: float | None) -> float:
    """Return the time between heartbeats, so that a kill hides little even of a short limit."""
    if not max_time:
        return HEARTBEAT_SECONDS
    return min(HEARTBEAT_SECONDS, max(max_time / 50, 0.25))
