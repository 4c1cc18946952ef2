"""The loop: ask the rules for the next step, perform it, record what came of it.

A first run and a resumed one are the same code, and every step can be done twice safely.
"""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Self

from tilldone.agents.adapter import Adapter
from tilldone.agents.registry import adapter_for
from tilldone.engine.steps import checking, judging, working
from tilldone.engine.workspace import Workspace
from tilldone.errors import Interrupted, TilldoneError
from tilldone.journal import log
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.state import State
from tilldone.rules.steps import next_step
from tilldone.system.files import require_space, trim_logs
from tilldone.system.process import TICK_SECONDS

HEARTBEAT_SECONDS = 10  # the most time that a kill can hide from the time limit
PARTING_SECONDS = 1  # for git, after a signal; the worktree keeps the files either way

Observer = Callable[[State, ev.Event], None]
Inbox = Callable[[], Iterable[ev.Event]]  # polled several times a second; may raise Interrupted


class Loop:
    """One task's run, open for writing. The caller holds the run's lock."""

    def __init__(
        self,
        run: Run,
        observers: Sequence[Observer] = (),
        inbox: Inbox | None = None,
        adapters: Callable[[str], type[Adapter]] = adapter_for,
    ) -> None:
        self.run, self.observers, self.adapters = run, observers, adapters
        self._inbox = inbox or run.received
        self._open()
        self.workspace = Workspace(run, self.state.place, lambda: self.state.settings, self.tick)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.workspace.guardian.close()
        self._journal.close()

    def record(self, event: ev.Event) -> None:
        event = self._journal.append(event)
        self.state.apply(event)
        for observe in self.observers:
            observe(self.state, event)

    def advance(self, until: ev.Step | None = None) -> State:
        """Go on until the run stops, or until the next step is `until`."""
        try:
            while (step := self._next()) not in (None, until):
                if event := self._take(step) if isinstance(step, str) else step:
                    self.record(event)
        except (Interrupted, KeyboardInterrupt):
            self._abandon("")
            raise
        except (TilldoneError, OSError) as error:
            self._abandon(str(error))
            raise
        return self.state

    def tick(self) -> None:
        for event in self._inbox():
            self.record(event)
        limit = self.state.settings.max_time
        beat = min(HEARTBEAT_SECONDS, max(limit / 50, 0.25)) if limit else HEARTBEAT_SECONDS
        if time.time() - self.state.now > beat and self.state.step not in (None, "rest"):
            self.record(ev.Progress())

    def _next(self) -> ev.Step | ev.Event | None:
        if not self.state.stop:
            self.tick()
        return next_step(self.state)

    def _take(self, step: ev.Step) -> ev.Event | None:
        state, number = self.state, self.state.number
        require_space(self.run.folder)
        self.record(ev.StepStarted(step))
        try:
            if state.prepared and not self.workspace.work.exists:
                self._restore_worktree()
            elif step in ("work", "verify"):
                self.workspace.borrow_again()
            event = self._perform(step)
            require_space(self.run.folder)
            return event
        finally:
            trim_logs(self.run.logs(0))
            trim_logs(self.run.logs(number))

    def _restore_worktree(self) -> None:
        warnings = self.workspace.prepare(self.state.head, self.state.notes)
        lost = "The worktree was deleted, so it is made again from the last checkpoint."
        self.record(ev.Prepared((lost, *warnings)))

    def _verify(self) -> ev.Verified:
        state, work = self.state, self.workspace.work
        # A verify that was killed may have left files half changed; or the user changed them.
        aside = self.run.logs(state.number) / f"set-aside-{len(state.resumes)}"
        if state.resumes and work.undo_edits(aside):
            self.record(ev.Prepared((f"Edits since the checkpoint were moved to {aside}.",)))
        verified = checking.verify(state, self.workspace)
        may_differ = work.reclaimed or state.resumes
        if may_differ and work.exists and work.git("write-tree") != state.head.tree:
            # A file that verify once left behind has turned out to be this worker's work.
            now = state.iterations[-1]
            message = f"{state.id}, iteration {now.number}\n\n{now.worked.summary}"
            version, changed, warnings = self.workspace.checkpoint(now.before, message)
            self.record(ev.Checkpointed(version, tuple(changed), tuple(warnings)))
        return verified

    def _perform(self, step: ev.Step) -> ev.Event | None:
        state = self.state
        match step:
            case "prepare":
                return ev.Prepared(tuple(self.workspace.prepare(state.head, state.notes)))
            case "baseline":
                return checking.baseline(state, self.workspace)
            case "work":
                return working.work(self)
            case "checkpoint":
                return working.checkpoint(state, self.workspace)
            case "verify":
                return self._verify()
            case "prove":
                return checking.prove_work(state, self.workspace)
            case "review":
                return judging.review(self)
            case "gate":
                return judging.gate(self)
            case "wait":
                self._idle(lambda: state.waiting and time.time() < state.waiting.until)
                return None if state.asked else ev.Waited()
            case "rest":
                self._idle(lambda: True)
                return None

    def _idle(self, goes_on: Callable[[], object]) -> None:
        asked = self.state.asked
        while goes_on() and self.state.asked == asked:
            time.sleep(TICK_SECONDS)
            self.tick()

    def _open(self) -> None:
        reader = log.Reader(self.run.journal)
        self.state = self.run.state(reader)
        self._journal = log.Writer(self.run.journal, reader.offset)

    def _abandon(self, detail: str) -> None:
        """Stop in good order where that can be done. Where not, it is as if we were killed."""
        self.workspace.guardian.close()
        stale = self._journal
        self._open()  # a signal may have come between writing an event and applying it
        stale.close()
        state = self.state
        with contextlib.suppress(TilldoneError, OSError):
            work = self.workspace.work
            if state.step == "work" and not (state.undecided or detail) and work.exists:
                work.git = replace(work.git, timeout=PARTING_SECONDS)
                self.workspace.checkpoint(state.head, f"{state.id}: unfinished work")
        with contextlib.suppress(OSError):
            if not state.stop:
                self.record(ev.Stopped("interrupted", detail))
