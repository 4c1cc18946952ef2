"""Run checks, guards and proofs for the merge queue, so that chance decides nothing.

A check that fails is run again as `rules/flakiness.py` says, alone and on fresh files. Every run
keeps its own log.
"""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tilldone.engine.plan.jobs import JOB_VARIABLE, QUEUE_JOB, Jobs, Tick
from tilldone.engine.plan.results import Question, Result
from tilldone.engine.steps.checking import left_files, prove_commit
from tilldone.engine.workspace import Workspace
from tilldone.proof.put_back import PutBack, globs_for, put_back
from tilldone.proof.report import Report, Test
from tilldone.proof.verify import run_verify
from tilldone.rules import chains, flakiness, guarding
from tilldone.rules import events as ev
from tilldone.rules.evidence import Proof, VerifyResult
from tilldone.rules.guarding import GuardResult, NamedTest, Regression
from tilldone.rules.landing import Failure, NeededProof
from tilldone.rules.plan_state import PlanState
from tilldone.rules.text import listed, one_line, tail
from tilldone.system.files import remove, write_atomic
from tilldone.system.workdir import Workdir

EXCERPT_LENGTH = 1500
Comparison = Callable[[GuardResult], Regression | None]


class Checker:
    """It serves one task's merge, the last batch or an accept. Methods may raise `SetupFailed`."""

    def __init__(
        self,
        plan: PlanState,
        workspace: Workspace,
        jobs: Jobs,
        record: Callable[[ev.Event], None],
        tick: Tick,
        *,
        task: str,
        logs: Path,
    ) -> None:
        self.plan = plan
        self.workspace = workspace
        self.logs = logs
        self.seconds: dict[str, float] = {}  # that each command last took
        self._jobs = jobs
        self._record = record
        self._tick = tick
        self._task = task
        self._checked_out: tuple[ev.Version, Workdir] | None = None
        workspace.extra_env[JOB_VARIABLE] = str(QUEUE_JOB)

    def first_failure(self, version: ev.Version, checks: Sequence[str]) -> Failure | None:
        """Run the checks in a clean checkout, until one fails."""
        passed = self._passing_together(version, checks)
        for check in checks:
            if check in passed:
                continue
            failed = self._failure_of(version, check)
            if failed:
                excerpt = tail(failed.excerpt, EXCERPT_LENGTH)
                return Failure(check, f"`{one_line(check)}` fails:\n{excerpt}")
        return None

    def guard_result(self, guard: str, version: ev.Version) -> GuardResult:
        """Return what a guard says of a tree that others are compared with."""
        result = self._recall(guard, version)
        if result is None:
            check, result = self._known_or_run(version, guard)
            if not result.passed:  # a failure by chance would leave something unguarded
                self._checked_out = None
                with self._jobs.turn(self._tick, alone=True):
                    result = guarding.best_of(result, self._run(version, guard)[1])
            guards_nothing = not (result.passed or result.passing)
            if guards_nothing and version == self.plan.base and guard not in self.plan.unguarded:
                self._record(ev.Unguarded(guard, check.excerpt))
            self._remember(guard, version, result)
        return result

    def guard_failure(self, guard: str, version: ev.Version, compare: Comparison) -> str | None:
        """Run a guard, and say what it shows to be broken. `compare` may not run anything."""
        known = self._recall(guard, version)
        if known and not compare(known):
            return None

        def run() -> VerifyResult:
            check, result = self._run(version, guard)
            broken = compare(result)
            if broken:
                return replace(check, exit_code=1, failing=broken.tests)
            self._remember(guard, version, result)
            return replace(check, exit_code=0, timed_out=False)

        standing: flakiness.Standing = "unknown"
        if self.plan.is_flaky(guard):  # it runs on every merge, so it would lose some short votes
            standing = "passed_before"
        failed = self._vote(guard, run, standing)
        if failed is None:
            return None
        remove(self._memo(guard, version))
        what = "passed before, and fails now"
        if failed.timed_out:
            what = "passed before, at least in part, and runs out of time now"
        elif failed.failing:
            what = f"passed these tests before, and does not now: {listed(failed.failing, 20)}"
        return f"`{one_line(guard)}` {what}.\n{tail(failed.excerpt, EXCERPT_LENGTH)}"

    def consented(self, agreed_paths: Iterable[str]) -> tuple[str, ...]:
        """Return globs for what the user allows, and for these paths that a gate agreed to."""
        return (*self.plan.settings.allow, *globs_for(agreed_paths))

    def put_back(self, command: str, base: str, work: str, allow: Sequence[str]) -> PutBack:
        """Undo the amendments to a command's checks, but for those that `allow` matches."""
        git = self.workspace.repo.git
        subdir = self.plan.place.subdir
        return put_back(git, base, work, subdir=subdir, command=command, allow=allow)

    def prove(self, needed: NeededProof, base: str, commit: str, *, name: str) -> Proof:
        """Give a proof. `name` is that of the folder for its logs."""
        settings = self.plan.settings
        # These settings are the proof's alone. The workspace keeps the plan's, so its sandbox
        # hides the holdout also from a proof that does not run it.
        allow = self.consented(needed.agreed_paths)
        settings = replace(settings, verify=needed.check, holdout=needed.holdout, allow=allow)
        flaky = self.plan.is_flaky(needed.check)
        self._checked_out = None
        return self._jobs.check(
            lambda: prove_commit(
                self.workspace, settings, base, commit, logs=self.logs / name, flaky=flaky
            ),
            lambda proof: proof.holds,
            self._tick,
            ev.Crowded(self._task, needed.check or ""),
            before_retry=lambda: forget_trials(self.workspace),
        )

    def _passing_together(self, version: ev.Version, checks: Sequence[str]) -> set[str]:
        """Run the checks that begin alike as one. Where that fails, each gets its own run."""
        passed = set()
        joinable = [check for check in checks if not self._needs_its_own_run(check)]
        for command, alike in chains.joined(joinable).items():
            with self._jobs.turn(self._tick):
                check = self._run_check(version, command)
            if check.passed:
                passed.update(alike)
                self.seconds |= dict.fromkeys(alike, check.seconds / len(alike))
            else:
                self._checked_out = None
        return passed

    def _needs_its_own_run(self, check: str) -> bool:
        return check in self.plan.guards or self.plan.is_flaky(check) or self._runs_plain(check)

    def _known_or_run(self, version: ev.Version, command: str) -> tuple[VerifyResult, GuardResult]:
        known = self._jobs.results.recall(self._question(version, command))
        if known:
            return known.check, _guard_result(known.check, known.report)
        with self._jobs.turn(self._tick):
            return self._run(version, command)

    def _question(self, version: ev.Version, command: str) -> Question:
        return Question.of(version.tree, command, self.plan.settings)

    def _failure_of(self, version: ev.Version, check: str) -> VerifyResult | None:
        failed = self._vote(check, lambda: self._run_check(version, check), "passed_before")
        if failed:
            for guard in self._guards_in(check):
                remove(self._memo(guard, version))
        return failed

    def _run_check(self, version: ev.Version, command: str) -> VerifyResult:
        """Run a check. If it passes, the guards that it includes need no run of their own."""
        check, result = self._run(version, command)
        for guard in self._guards_in(command):
            # A run without the probes names fewer tests, so it cannot stand for one with them.
            if check.passed and check.plain == self._runs_plain(guard):
                self._remember(guard, version, result)
        return check

    def _guards_in(self, command: str) -> list[str]:
        return [guard for guard in self.plan.guards if chains.includes(command, guard)]

    def _vote(
        self, command: str, run: Callable[[], VerifyResult], standing: flakiness.Standing
    ) -> VerifyResult | None:
        """Run a command until its outcome is decided. Returns a failing run if it has failed."""
        with self._jobs.turn(self._tick) as first_turn:
            runs = [run()]
        while flakiness.outcome(runs, standing) == "undecided":
            self._checked_out = None
            with self._jobs.turn(self._tick, alone=True):
                runs.append(run())
        passes = tuple(each.passed for each in runs)
        if first_turn.had_company and not passes[0] and all(passes[1:]):
            self._jobs.note(ev.Crowded(self._task, command))
        if flakiness.disagree(runs):
            self._record(ev.Flaked(self._task, command, passes, flakiness.flaky_tests(runs)))
        return flakiness.failure(runs)

    def _run(self, version: ev.Version, command: str) -> tuple[VerifyResult, GuardResult]:
        is_fresh = False
        if self._checked_out is None or self._checked_out[0] != version:
            is_fresh = True
            self._checked_out = None  # in case the setup fails halfway
            self._checked_out = version, self.workspace.clean_workdir(version.tree, version.commit)
        log = self._unused_log()
        timeout = self.plan.settings.verify_timeout
        plain = self._runs_plain(command)
        check = run_verify(self._checked_out[1], command, log, timeout, plain=plain)
        self.seconds[command] = check.seconds
        if check.passed and is_fresh:  # after another check, it may owe its pass to that one
            result = Result.read(check, log, left_files=left_files(self.workspace))
            self._jobs.results.keep(self._question(version, command), result)
        return check, _guard_result(check, Report.load(log))

    def _runs_plain(self, command: str) -> bool:
        """Tell whether a task's baseline has shown that the probes make this command fail."""
        for task in list(self.plan.states.values()):  # other threads add to it
            if task.settings.verify == command and task.baseline and task.baseline.plain:
                return True
        return False

    def _unused_log(self) -> Path:
        logs = (self.logs / f"check-{number}.log" for number in itertools.count(1))
        return next(log for log in logs if not log.exists())

    # A merged tree is the next task's tip, so its guards' results are kept for the comparison.

    def _recall(self, guard: str, version: ev.Version) -> GuardResult | None:
        try:
            return msgspec.json.decode(self._memo(guard, version).read_bytes(), type=GuardResult)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def _remember(self, guard: str, version: ev.Version, result: GuardResult) -> None:
        memo = self._memo(guard, version)
        memo.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(memo, msgspec.json.encode(result), sync=False)

    def _memo(self, guard: str, version: ev.Version) -> Path:
        # A resume may bring other settings or a mended machine, so it starts afresh.
        key = msgspec.json.encode([guard, version.tree, self.plan.resumes])
        return self.workspace.run.folder / "guards" / f"{hashlib.sha256(key).hexdigest()}.json"


def forget_trials(workspace: Workspace) -> None:
    """Have the next proof run everything anew."""
    remove(workspace.run.folder / "memo")


def _guard_result(check: VerifyResult, report: Report) -> GuardResult:
    if check.timed_out:  # how far it got is chance, so its tests cannot be compared
        return GuardResult(passed=False)
    failing = _named(report.failed | report.broken)
    passing = _named(report.passed) - failing
    skipped = _named(report.skipped) - passing
    return GuardResult(passed=check.passed, passing=passing, failing=failing, skipped=skipped)


def _named(tests: Iterable[Test]) -> guarding.Tests:
    return frozenset(NamedTest(test.file, test.name) for test in tests)
