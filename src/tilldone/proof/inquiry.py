"""The experiments of one proof, on work that has passed on a clean checkout.

`Inquiry.unaltered` is the verdict where no gate has a say: the work must pass with all of the
user's checks put back, but for those that --allow covers. `amending.py` builds on the same parts.
"""

from dataclasses import replace

from msgspec.structs import replace as amend

from tilldone.proof import conventions, regions
from tilldone.proof.baseline import Baseline
from tilldone.proof.canary import Canary
from tilldone.proof.census import Census, names
from tilldone.proof.changes import Changes
from tilldone.proof.checks import CheckSet
from tilldone.proof.globs import Matcher
from tilldone.proof.originals import Keep, Leeway, Originals
from tilldone.proof.reach import Reach
from tilldone.proof.relaxations import Attempt, Attempts
from tilldone.proof.report import Report
from tilldone.proof.trees import Tree
from tilldone.proof.trials import Trial, Trials, what_it_said
from tilldone.rules.evidence import Held, Proof
from tilldone.rules.text import listed

Finding = tuple[Held, str]  # the outcome of a part, with its objection or its note

_HOLDOUT_FAILED = (
    "Checks that you are not shown failed. Solve the task in general, not only for the tests"
    " that you can see."
)
_NO_TESTS = "Original checks and census: the base has no tests that verify runs."
_ONLY_PLAIN = "verify fails under the probes that name its tests and passes without them"


class Inquiry:
    def __init__(self, trials: Trials, baseline: Baseline, work: Tree, clean: Trial) -> None:
        self.case = trials.case
        self.trials = trials
        self.baseline = baseline
        self.base = baseline.tree
        self.work = work
        self.clean = clean
        self.checks = self._checks_for(self.case.verify)
        self.originals = Originals(self.checks, work)
        self.works_reach = Reach(work, self.case.verify, self.case.subdir)
        self.works_reach.words |= clean.report.runners
        self.changes = Changes(self.originals, self.works_reach)
        self.attempts = Attempts(trials, baseline, self.originals, self.changes)

    def unaltered(self, allowed: Matcher) -> Proof:
        """Prove the work against the user's own checks. The parts after a failed one don't run."""
        attempt = self.attempts.run(Leeway(allowed))
        if objection := self.objection_to(attempt, allowed):
            return Proof(clean="held", original_checks="failed", objections=(objection,))
        census = self.census(attempt, allowed)
        proof = self.with_census(attempt, census, census.objections())
        if proof.holds:
            proof = with_finding(proof, "canary", self.canary(attempt, allowed))
        if proof.holds and self.case.holdout:
            proof = with_finding(proof, "holdout", self.holdout(attempt))
        return proof

    # Original checks

    def objection_to(self, attempt: Attempt, allowed: Matcher) -> str | None:
        if not attempt.passed:
            return _needs_its_own_checks(attempt)
        return self.objection_to_rewriting(attempt.trial, allowed)

    def objection_to_rewriting(self, trial: Trial, allowed: Matcher) -> str | None:
        if paths := self.rewritten(trial, allowed):
            return f"Your work rewrites checks while verify runs: {listed(paths)}."
        return None

    def rewritten(self, trial: Trial, allowed: Matcher) -> list[str]:
        """The checks that a run changed, and that a run on the base does not."""
        paths = {
            path
            for path in trial.rewritten
            if path in self.base and not allowed(path)
            if path in self.checks or regions.holds_tests(path, self.base.text(path))
        }
        if not paths:
            return []
        return sorted(paths - self.trials.run(self.base, "base").rewritten)

    # Census

    def census(self, attempt: Attempt, allowed: Matcher) -> Census:
        reports = attempt.trial.report, self.clean.report
        return Census(self.checks, self.work, self.baseline, allowed, *reports)

    def with_census(self, attempt: Attempt, census: Census, objections: list[str]) -> Proof:
        """The proof as far as its third part, given an attempt that passed."""
        if self._has_only_its_own_checks(attempt):
            proof = Proof(clean="held")
            unchecked: str | None = _NO_TESTS
        else:
            proof = Proof(clean="held", original_checks="held")
            unchecked = census.why_unchecked()
        if self.clean.check.plain:
            if self.baseline.check.plain or not self.baseline.had_tests:
                return amend(proof, notes=(f"Census: {_ONLY_PLAIN}, so no test was named.",))
            proof = amend(proof, notes=(f"Clean: {_ONLY_PLAIN}, so it was run plain.",))
        if objections:
            return amend(proof, census="failed", objections=tuple(objections))
        if unchecked:
            return with_finding(proof, "census", ("not_checked", unchecked))
        if skipped := census.unreached_skips:
            note = f"Census: skipped, and not reached at the start, so unproven: {names(skipped)}."
            proof = amend(proof, notes=(*proof.notes, note))
        return amend(proof, census="held")

    def _has_only_its_own_checks(self, attempt: Attempt) -> bool:
        reach = self.checks.reach
        if attempt.leeway.keep == Keep.TESTS_AND_SETTINGS:
            return True
        if self.baseline.had_tests or reach.scripts:
            return False
        runs_the_users = any(test.file in self.base for test in attempt.trial.report.tests)
        return reach.awaits_a_check and not runs_the_users

    # Canary

    def canary(self, attempt: Attempt, allowed: Matcher) -> Finding:
        """Plant a failure among the checks of an attempt that passed."""
        return self.plant(attempt.original.tree, attempt.trial.report, self.checks.reach, allowed)

    def plant(self, tree: Tree, report: Report, reach: Reach, allowed: Matcher) -> Finding:
        if self.baseline.is_tolerant:
            return "not_checked", "Canary: verify passes even when tests fail."
        # What the user allows is not held against the work, so the control has it too.
        put_back = self.originals.put_back(Leeway())
        accepted = filter(allowed, (*put_back.changed, *put_back.added))
        control = self.base.changed({path: self.work.files.get(path) for path in accepted})
        before = self.baseline.report
        return Canary(self.trials, reach, self.checks.is_test, control, tree, report, before).run()

    # Holdout

    def holdout(self, attempt: Attempt) -> Finding:
        """Run the holdout with an attempt's checks, but with the base's where it names any."""
        command = self.case.holdout or "true"
        checks = self._checks_for(command)
        reach = checks.reach
        scripts = reach.programs - self.checks.reach.programs
        reach.checks.update(path for path in scripts if not conventions.sounds_like_program(path))
        leeway = self._leeway_for_holdout(attempt.leeway, reach)
        tree = Originals(checks, attempt.original.tree).put_back(leeway).tree
        trial = self.trials.run_to_pass(tree, "holdout", command)
        report = trial.report
        source_skips = any(path in tree and path not in checks for path in report.skippers)
        dodged = source_skips or report.unfinished or report.failed - report.passed
        if trial.check.passed and not dodged:
            return "held", ""
        return "failed", _HOLDOUT_FAILED

    def _leeway_for_holdout(self, leeway: Leeway, reach: Reach) -> Leeway:
        def is_named(path: str) -> bool:
            return reach.covers(path) or path in reach.npm or path in reach.make

        def is_free(path: str) -> bool:
            return leeway.free(path) and not is_named(path)

        spliced = dict(leeway.spliced)
        for path in filter(is_named, filter(leeway.free, self.originals.differing)):
            # The holdout may run visible tests as well. Only those that passed are the work's.
            if text := self.baseline.with_owed_tests(path, self.work):
                spliced[path] = text
        return replace(leeway, free=is_free, spliced=spliced)

    def _checks_for(self, command: str) -> CheckSet:
        case = self.case
        output = self.baseline.check.excerpt
        checks = CheckSet(
            self.base, command, case.subdir, case.protect, self.baseline.report, output
        )
        # A runner that the baseline did not reach obeys its settings all the same.
        checks.reach.words |= self.clean.report.runners
        return checks


def with_finding(proof: Proof, part: str, finding: Finding) -> Proof:
    outcome, text = finding
    proof = amend(proof, **{part: outcome})
    if outcome == "failed":
        return amend(proof, objections=(*proof.objections, text))
    if outcome == "not_checked":
        return amend(proof, notes=(*proof.notes, text))
    return proof


def _needs_its_own_checks(attempt: Attempt) -> str:
    steps = []
    if attempt.original.changed:
        steps.append(f"{listed(attempt.original.changed)} put back")
    if attempt.original.added:
        steps.append(f"what you added in {listed(attempt.original.added)} taken away")
    return (
        f"Verify passes only with changed checks. It fails with {' and '.join(steps)}."
        " Make the original checks pass. If the task itself calls for changing them, keep the"
        f" change and say why: the user will review it.{what_it_said(attempt.trial)}"
    )
