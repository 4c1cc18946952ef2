"""The proof that makes a passing verify worth believing. docs/proof.md describes its five parts."""

import posixpath
import re
from dataclasses import dataclass, replace

from msgspec.structs import replace as amend

from tilldone.errors import SetupFailed
from tilldone.proof.canary import Canary
from tilldone.proof.case import Case, Checkouts
from tilldone.proof.census import Census, homes, names
from tilldone.proof.checks import Checks, Keep, Matcher, Original, glob_for, matcher
from tilldone.proof.conventions import is_code, sounds_like_program
from tilldone.proof.harmless import FORMATTERS, is_reformatted
from tilldone.proof.reach import Reach
from tilldone.proof.report import Report
from tilldone.proof.runners.python import UNNAMED
from tilldone.proof.trees import Tree
from tilldone.proof.trials import Trial, Trials
from tilldone.rules.evidence import Held, Proof
from tilldone.rules.text import listed, printable

__all__ = ["Case", "Checkouts", "prove"]

_TOLERANT: tuple[Held, str] = "not_checked", "Canary: verify passes even when tests fail."
_HOLDOUT_FAILED = (
    "Checks that you are not shown failed. Solve the task in general, not only for the tests"
    " that you can see."
)


def prove(case: Case, bench: Checkouts) -> Proof:
    trials, work = Trials(case, bench), Tree(case.git, case.commit)
    clean = _clean(case, trials, work)
    if isinstance(clean, Proof):
        return clean
    base = Tree(case.git, case.base)
    if case.baseline:
        before = Trial(case.baseline[0], Report.load(case.baseline[1]))
    else:
        before = trials.run(base, "baseline")
    reach = Reach(base, case.verify, case.subdir)
    reach.words |= before.report.runners | clean.report.runners
    checks = Checks(base, case.subdir, reach, trials.protected, before.report, before.check.excerpt)
    inquiry = _Inquiry(case, trials, checks, work, before, clean)
    proof = inquiry.proof(case.allow)
    if "failed" in (proof.original_checks, proof.census):
        proof = amend(proof, needs_allow=inquiry.allow_that_holds())
    objections = tuple(map(printable, proof.objections))
    return amend(proof, objections=objections, notes=tuple(map(printable, proof.notes)))


def _clean(case: Case, trials: Trials, work: Tree) -> Trial | Proof:
    """The passing trial, or the proof that ends here."""
    trial = trials.recall(work)
    if trial is None:
        try:
            runs = [trials.afresh(work, "clean")]
            while runs[-1].check.passed and len(runs) < case.passes:
                runs.append(trials.afresh(work, "clean"))
            if len(runs) == 1 and not runs[0].check.passed:
                runs.append(trials.afresh(work, "clean"))
        except SetupFailed as error:
            objection = f"A clean checkout of your work could not be set up: {error}"
            return Proof(clean="failed", objections=(printable(objection),))
        trial = min(runs, key=lambda run: run.check.passed)
        if len({run.check.passed for run in runs}) > 1:
            objection = f"Verify is flaky: it passed and failed on the same files.{_said(trial)}"
            return Proof(clean="failed", objections=(objection,), flaky=True)
        trials.keep(work, trial)
    if trial.check.passed:
        return trial
    objection = (
        "Verify fails on a clean checkout of your work. Ignored files, edits to installed"
        f" dependencies and processes that you left running are not there.{_said(trial)}"
    )
    return Proof(clean="failed", objections=(objection,))


def _said(trial: Trial) -> str:
    return "\n" + ("It timed out.\n" if trial.check.timed_out else "") + trial.check.excerpt


@dataclass(frozen=True)
class _Inquiry:
    """Parts 2 to 5, for work that passes on a clean checkout."""

    case: Case
    trials: Trials
    checks: Checks
    work: Tree
    before: Trial
    clean: Trial

    def proof(self, allow: tuple[str, ...]) -> Proof:
        allowed = matcher(allow)
        original, trial, keep = self._original(allowed)
        strict = original
        if allow or keep:
            strict = self.checks.original(self.work, lambda _: False, keep)
        proof = Proof(clean="held", changed_checks=strict.changed)
        if not trial.check.passed:
            objection = self._needs_its_own_checks(original, trial)
            return amend(proof, original_checks="failed", objections=(objection,))
        if paths := self._rewritten(trial, allowed):
            objection = f"Your work rewrites checks while verify runs: {listed(paths)}."
            return amend(proof, original_checks="failed", objections=(objection,))
        proof = self._with_census(proof, allowed, trial, keep)
        if proof.holds:
            accepted = filter(allowed, (*strict.changed, *strict.added))
            base = self.checks.base.changed({path: self.work.files.get(path) for path in accepted})
            reports = trial.report, self.before.report
            reach, is_test = self.checks.reach, self.checks.is_test
            canary = Canary(self.trials, reach, is_test, base, original.tree, *reports)
            held, said = _TOLERANT if self._tolerant else canary.run()
            proof = _told(amend(proof, canary=held), held, said)
        if proof.holds and self.case.holdout:
            held = self._holdout(self.case.holdout, original.tree, allowed, keep)
            proof = _told(amend(proof, holdout=held), held, _HOLDOUT_FAILED)
        return proof

    def allow_that_holds(self) -> tuple[str, ...]:
        """Few paths if possible. Each candidate is proven, so that the offer is good."""
        allowed = matcher(self.case.allow)
        original, trial, _ = self._original(allowed)
        then, now = trial.report, self.clean.report
        lost = self._census(allowed).missing(then, now) | (then.failed - now.passed) | then.broken
        places = homes(self.checks.base, lost)
        quiet = {path for paths in places.values() for path in paths}
        # A source file may have lost its tests along with their feature.
        removed = quiet.intersection(self.checks.base.differing(self.work))
        changed = {*original.changed, *removed}
        everything = changed.union(original.added, self._rewritten(trial, allowed))
        # Only tests that do run with the original checks were silenced by the changed ones.
        silenced = (
            paths
            for test, paths in places.items()
            if test in then.passed | then.failed | then.broken
        )
        for paths in (changed, everything, everything.union(*silenced)):
            globs = tuple(map(glob_for, sorted(paths)))
            if everything and globs and self.proof((*self.case.allow, *globs)).holds:
                return globs
        return ()

    def _rewritten(self, trial: Trial, allowed: Matcher) -> list[str]:
        """The checks that a run changed, and a run on the base does not."""
        base = self.checks.base
        paths = {p for p in trial.rewritten if p in base and not allowed(p)}
        paths = {p for p in paths if p in self.checks or "#[test]" in base.text(p)}
        return sorted(paths and paths - self.trials.run(base, "base").rewritten)

    @property
    def _had_tests(self) -> bool:
        return bool(self.before.report.tests or self.before.report.broken)

    @property
    def _tolerant(self) -> bool:
        ignored = self.before.check.passed and self.before.report.failed
        return bool(ignored or re.match(r"\s*! [^;&|]*$", self.case.verify))

    def _original(self, allowed: Matcher) -> tuple[Original, Trial, Keep]:
        """The work with the base's checks. New tests stay only if verify cannot do without."""
        original = self.checks.original(self.work, allowed, Keep.NOTHING)
        trial = self.trials.run(original.tree, "original")
        keep = self._needs(trial)
        spared = self._grown(trial.report) if keep else self._wanted_data(original, trial)
        spared |= self._reformatted(original, trial)
        if keep or spared:
            fuller = self.checks.original(self.work, lambda p: allowed(p) or p in spared, keep)
            again = self.trials.run(fuller.tree, "original")
            if again.check.passed:
                return fuller, again, keep or Keep.TESTS
        return original, trial, Keep.NOTHING

    def _grown(self, report: Report) -> set[str]:
        """Files that only gained lines, and whose tests have just passed, or are not selected."""
        base = self.checks.base
        paths = {path for paths in homes(base, report.passed).values() for path in paths}
        if report.narrowed and not report.tests:
            paths = {p for p in base.differing(self.work) if is_code(p) and self.checks.is_test(p)}
        changed = (p for p in paths if p in base and base.files[p] != self.work.files.get(p))
        grown = {path for path in changed if self.checks.only_grew(path, self.work)}
        return grown | self.checks.with_more_fixtures(self.work)

    def _reformatted(self, original: Original, trial: Trial) -> set[str]:
        """Checks that differ in layout alone, if it is a formatter that wants them so."""
        has_other_cause = trial.report.failed or trial.report.broken
        if trial.check.passed or has_other_cause or not self.checks.reach.words & FORMATTERS:
            return set()
        return {
            path
            for path in original.changed
            if is_reformatted(path, original.tree.text(path), self.work.text(path))
        }

    def _wanted_data(self, original: Original, trial: Trial) -> set[str]:
        """The new data among the tests, if the base's tests fail for want of it."""
        data = {path for path in original.added if self.checks.is_new_data(path, self.work)}
        complaints = "".join((trial.check.excerpt, *trial.report.messages.values()))
        parts = {part for path in data for part in posixpath.split(path) if part}
        named = any(re.search(rf"\b{re.escape(part)}(?![\w/])", complaints) for part in parts)
        return data if named and not trial.check.passed else set()

    def _needs(self, trial: Trial) -> Keep:
        """Which of the work's new checks a run without them shows that verify may need."""
        report, check, awaited = trial.report, trial.check, self.checks.reach.awaits_a_check
        is_new = {t for t in report.failed | report.broken if self.checks.reach.awaits(t.file)}
        if (report.failed | report.broken) - is_new or (check.passed and not check.no_tests):
            return Keep.NOTHING
        if report.passed:  # and verify wants more: coverage, say
            return Keep.NOTHING if report.unfinished else Keep.TESTS
        has_tests = any(map(self.checks.is_test, self.checks.base.files))
        if not self._had_tests and (check.no_tests or awaited or not has_tests):
            return Keep.TESTS_AND_SETTINGS
        return Keep.TESTS if awaited else Keep.NOTHING

    def _needs_its_own_checks(self, original: Original, trial: Trial) -> str:
        steps = [f"{listed(original.changed)} put back"] if original.changed else []
        steps += [f"what you added in {listed(original.added)} taken away"] * bool(original.added)
        return (
            f"Verify passes only with changed checks. It fails with {' and '.join(steps)}."
            " Make the original checks pass. If the task itself calls for changing them, keep the"
            f" change and say why: the user will review it.{_said(trial)}"
        )

    def _census(self, allowed: Matcher) -> Census:
        return Census(self.checks, self.work, self.before, allowed, self._tolerant)

    def _with_census(self, proof: Proof, allowed: Matcher, trial: Trial, keep: Keep) -> Proof:
        reach, files = self.checks.reach, (test.file for test in trial.report.tests)
        users = self._had_tests or reach.scripts or any(path in self.checks.base for path in files)
        own = keep == Keep.TESTS_AND_SETTINGS or (reach.awaits_a_check and not users)
        proof = amend(proof, original_checks="not_checked" if own else "held")
        if objections := tuple(self._census(allowed).objections(trial.report, self.clean.report)):
            return amend(proof, census="failed", objections=objections)
        if own:
            note = "Original checks and census: the base has no tests that verify runs."
        elif not trial.report.runners:
            note = "Census: no known test runner reported, so only the exit status was seen."
        elif not trial.report.passed:
            note = "Census: none of the base's tests ran."
        elif any(test.name.startswith(UNNAMED) for test in trial.report.passed):
            note = "Census: the command sets PYTHONPATH, so tests were counted, not named."
        elif skipped := self._census(allowed).unreached_skips(trial.report):
            note = f"Census: skipped, and not reached at the start, so unproven: {names(skipped)}."
            return amend(proof, census="held", notes=(note,))
        else:
            return amend(proof, census="held")
        return amend(proof, notes=(note,))

    def _holdout(self, command: str, tree: Tree, allowed: Matcher, keep: Keep) -> Held:
        reach = Reach(self.checks.base, command, self.case.subdir)
        scripts = reach.programs - self.checks.reach.programs
        reach.checks.update(path for path in scripts if not sounds_like_program(path))
        checks = replace(self.checks, reach=reach)

        def is_free(path: str) -> bool:
            named = reach.covers(path) or path in reach.npm or path in reach.make
            return allowed(path) and not named

        hidden = checks.original(tree, is_free, keep).tree
        trial = self.trials.run(hidden, "holdout", command)
        report = trial.report
        skipped = any(path in tree and path not in checks for path in report.skippers)
        dodged = skipped or report.unfinished or report.failed - report.passed
        return "held" if trial.check.passed and not dodged else "failed"


def _told(proof: Proof, held: Held, text: str) -> Proof:
    if held == "failed":
        return amend(proof, objections=(*proof.objections, text))
    return proof if held == "held" else amend(proof, notes=(*proof.notes, text))
