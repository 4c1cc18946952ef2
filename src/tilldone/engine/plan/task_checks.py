"""The checks of a plan's task. They take turns with other tasks', and share what they find."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tilldone.engine.loop import Loop
from tilldone.engine.plan.checker import forget_trials
from tilldone.engine.plan.jobs import Jobs
from tilldone.engine.plan.results import Question, Result
from tilldone.engine.steps import checking
from tilldone.rules import events as ev
from tilldone.rules.evidence import VerifyResult

Checked = TypeVar("Checked", ev.Baselined, ev.Verified, ev.Proved)


class TaskChecks:
    def __init__(self, loop: Loop, jobs: Jobs) -> None:
        self._loop = loop
        self._state = loop.state
        self._workspace = loop.workspace
        self._jobs = jobs
        self._results = jobs.results

    def baseline(self) -> ev.Baselined:
        """Take what is known of the task's base, or else run verify there for all who need it."""
        question = self._question(self._state.base)
        log = checking.baseline_log(self._workspace)
        with self._results.asking(question, self._loop.tick):
            known = self._results.recall(question)
            if known is None:
                return self._shared_baseline(question, log)
        # Only a run in the worker's own checkout keeps what verify leaves there out of the work.
        if known.check.timed_out or known.left_files:
            return self._own_baseline()
        known.write(log)
        return checking.baselined(self._state, self._workspace, known.check)

    def verify(self) -> ev.Verified:
        def share(check: VerifyResult, log: Path) -> None:
            result = Result.read(check, log, left_files=checking.left_files(self._workspace))
            self._results.keep(self._question(self._state.head), result)

        return self._in_turn(
            lambda: checking.verify(self._state, self._workspace, self._loop.record, share)
        )

    def prove(self) -> ev.Proved:
        return self._in_turn(lambda: checking.prove_work(self._state, self._workspace))

    def _own_baseline(self) -> ev.Baselined:
        return self._in_turn(lambda: checking.baseline(self._state, self._workspace))

    def _shared_baseline(self, question: Question, log: Path) -> ev.Baselined:
        event = self._own_baseline()
        state = self._state
        if not (state.touched or state.resumes):  # or the files may not have been fresh
            left_files = bool(self._workspace.work.leftovers.paths)
            self._results.keep(question, Result.read(event.check, log, left_files=left_files))
        return event

    def _question(self, version: ev.Version) -> Question:
        settings = self._state.settings
        return Question.of(version.tree, settings.verify or "", settings)

    def _in_turn(self, step: Callable[[], Checked]) -> Checked:
        return self._jobs.check(
            step,
            _has_passed,
            self._loop.tick,
            ev.Crowded(self._state.task.id, self._state.settings.verify or ""),
            before_retry=lambda: forget_trials(self._workspace),
        )


def _has_passed(event: ev.Baselined | ev.Verified | ev.Proved) -> bool:
    if isinstance(event, ev.Proved):
        return event.proof.holds
    return event.check.passed
