"""Whether a gate may approve the work's changes to the checks.

The rule is: what failed at the baseline must pass as the user wrote it; what passed there may be
changed if the gate agrees. A test that the baseline never reached counts as one that failed. Call
those two sorts *owed*.

Where the baseline passed, nothing is owed, and any check but a protected one may change. Whatever
the baseline, a protected test must pass with the user's own fixtures and settings.

Where it failed, the proof looks for a tree on which verify passes and on which the owed tests are
the user's. It lets the work's changes in by steps, and goes on only while what still fails is not
owed:

0. Nothing. This is the user's checks, unaltered.
1. The tests that passed at the baseline, as the work has them. In a file that also holds owed
   tests, those are put back. Without this step, one old call to a renamed function would keep a
   whole file or package from loading.
2. Fixtures, helpers, snapshots and new tests too.
3. Settings and scripts too.

From the second step on, what was let in could be the very reason that an owed test passes. So each
owed test must also have passed, by name, at an earlier step. A runner that names no tests cannot
show this, and never gets past step 0.

What the first step lets in could tamper with the owed tests too. So if step 0 did not get as far as
those, they are run once more without the amended tests, and must not fail.

Where verify runs only linters, the tests are just code that it reads, and may change.

Last, the work's own checks must still notice a planted failure.
"""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace as amend

from tilldone.proof import regions, restoring
from tilldone.proof.census import Census, names
from tilldone.proof.checks import Reason
from tilldone.proof.ecosystems import UNNAMED, homes
from tilldone.proof.globs import Matcher
from tilldone.proof.inquiry import Finding, Inquiry, with_finding
from tilldone.proof.originals import Keep, Leeway
from tilldone.proof.relaxations import Attempt
from tilldone.proof.report import Test
from tilldone.proof.trials import what_it_said
from tilldone.rules.evidence import Amendment, Proof
from tilldone.rules.text import listed

_WIRING = ("script", "setting")  # the kinds of amendment that decide how the tests are run
_IF_WRONG = " If the task calls for this change, keep it and say why: the user will review it."


class Amending:
    def __init__(self, inquiry: Inquiry, allowed: Matcher) -> None:
        self._inquiry = inquiry
        self._allowed = allowed
        self._baseline = inquiry.baseline
        self._checks = inquiry.checks
        self._amendments = [one for one in inquiry.changes.amendments if not allowed(one.path)]
        self._with_new_helpers = {one.path for one in self._amendments if one.kind == "fixture"}
        self._unaltered = inquiry.attempts.run(Leeway(allowed))

    def prove(self, without_gate: Proof) -> tuple[Proof, Census | None]:
        """Return the proof for a gate that agrees, and the census if it came to one."""
        inquiry = self._inquiry
        attempt = self._passing_attempt()
        if isinstance(attempt, str):
            return _refused(attempt), None
        if objection := inquiry.objection_to(attempt, self._allowed):
            return _refused(objection), None
        census = inquiry.census(attempt, self._allowed)
        proof = without_gate
        if not without_gate.holds:
            proof = inquiry.with_census(attempt, census, self._census_objections(census))
            if proof.holds:
                proof = with_finding(proof, "canary", self._canary(attempt))
            if proof.holds and inquiry.case.holdout:
                proof = with_finding(proof, "holdout", self._holdout())
        if proof.holds and (objection := self._unnoticed_failure(proof, attempt)):
            proof = amend(proof, canary="failed", objections=(objection,))
        return proof, census

    # Original checks

    def _passing_attempt(self) -> Attempt | str:
        """Find the attempt that shows the rule to be kept, or else say how it is broken."""
        if objection := self._changed_protected_files():
            return objection
        if not self._inquiry.objection_to(self._unaltered, self._allowed):
            return self._unaltered
        if objection := self._failing_owed_tests(self._unaltered):
            return objection
        if objection := self._failing_protected_tests():
            return objection
        if self._baseline.check.passed:
            return self._inquiry.attempts.run(Leeway(self._is_unprotected))
        if self._checks.reach.only_lints and not self._inquiry.clean.report.runners:
            return self._inquiry.attempts.run(Leeway(self._is_only_linted))
        return self._step_by_step()

    def _changed_protected_files(self) -> str | None:
        paths = sorted({one.path for one in self._amendments if self._checks.protected(one.path)})
        if not paths:
            return None
        return f"These checks are protected, and you changed them: {listed(paths)}.{_IF_WRONG}"

    def _failing_protected_tests(self) -> str | None:
        """Object unless the protected tests pass with the user's own fixtures and settings.

        Their files may be untouched while a `conftest.py` elsewhere patches the code under them.
        """
        unaltered = self._unaltered.trial.report
        still_passing = self._baseline.passed & self._inquiry.clean.report.passed
        places = homes(self._inquiry.base, still_passing - unaltered.passed)
        unshown = {t for t, paths in places.items() if not all(map(self._is_unprotected, paths))}
        attempt = self._unaltered
        if unshown and unshown.isdisjoint(unaltered.failed):
            # They were not reached: another test, which may change, stopped the run first.
            attempt = self._inquiry.attempts.run(self._with_passed_tests())
            unshown -= attempt.trial.report.passed
        if not unshown:
            return None
        return (
            f"These tests are protected, so they must pass with the user's own checks:"
            f" {names(unshown)}. They do not without your changes to {_touched(attempt)}."
            f"{_IF_WRONG}{what_it_said(attempt.trial)}"
        )

    def _is_unprotected(self, path: str) -> bool:
        return self._allowed(path) or not self._checks.protected(path)

    def _is_only_linted(self, path: str) -> bool:
        checks = self._checks
        if self._allowed(path):
            return True
        if checks.protected(path) or not regions.has_grammar(path):
            return False
        is_source = not self._inquiry.originals.is_whole_check(path)  # it may hold tests
        return is_source or checks.reason(path) in (Reason.TEST, Reason.FIXTURE)

    def _step_by_step(self) -> Attempt | str:
        attempt = self._inquiry.attempts.run(self._with_passed_tests())
        shown = self._unaltered.trial.report.passed | self._passed_as_written(attempt)
        later_steps = self._later_steps(attempt.leeway)
        while not attempt.passed:
            if objection := self._failing_owed_tests(attempt):
                return objection
            leeway = next(later_steps, None)
            if leeway is None or not self._may_go_on(attempt):
                return self._unaltered
            attempt = self._inquiry.attempts.run(leeway)
            if attempt.passed and not _named(attempt.trial.report.passed):
                return self._unaltered
        return self._objection_to_passing(attempt, shown) or attempt

    def _objection_to_passing(self, attempt: Attempt, shown: set[Test]) -> str | None:
        """Object if what was let in may be why owed tests pass. `shown` passed by step 1."""
        owed = self._owed(attempt.trial.report.passed)
        if unshown := owed - shown:
            return _owed_objection(unshown, self._unaltered)
        if owed - self._unaltered.trial.report.passed:
            alone = self._inquiry.attempts.run(self._without_amended_tests())
            if objection := self._failing_owed_tests(alone):
                return objection
        return self._inquiry.objection_to_rewriting(self._unaltered.trial, self._allowed)

    def _with_passed_tests(self) -> Leeway:
        """Step 1. The tests that passed at the baseline are as the work has them."""
        work = self._inquiry.work
        free = set()
        spliced = {}
        for path in filter(self._is_unprotected, self._inquiry.originals.differing):
            text = self._baseline.with_owed_tests(path, work)
            if text == work.text(path):
                free.add(path)
            elif text is not None:
                spliced[path] = text
        return Leeway(self._allowed, spliced).widened(free)

    def _without_amended_tests(self) -> Leeway:
        """Step 1, less the tests that the work wrote or altered and the files that it rewired."""
        base = self._inquiry.base
        first = self._with_passed_tests()
        spliced: dict[str, str | None] = {}
        for path in self._inquiry.originals.differing:
            if self._allowed(path) or not (first.free(path) or path in first.spliced):
                continue
            owes_nothing = not self._baseline.owes_tests_in(path)
            if owes_nothing and path in self._with_new_helpers and path in self._checks:
                spliced[path] = None
            else:
                text = first.spliced.get(path) or self._inquiry.work.text(path)
                spliced[path] = restoring.without_amended_tests(path, base.text(path), text) or None
        return Leeway(self._allowed, spliced)

    def _later_steps(self, first: Leeway) -> Iterator[Leeway]:
        """Steps 2 and 3."""
        base = self._inquiry.base
        wiring = {one.path for one in self._amendments if one.kind in _WIRING}
        support = {
            path
            for path in filter(self._is_unprotected, self._inquiry.originals.differing)
            if path in self._checks and path not in wiring
            if not regions.holds_tests(path, base.text(path))
        }
        yield first.widened(support, Keep.TESTS)
        yield first.widened(support | wiring, Keep.TESTS)

    def _may_go_on(self, failed: Attempt) -> bool:
        """Whether tests are all that is at stake. A failing linter or threshold has no name."""
        did_not_compile = not failed.trial.report.tests
        return self._baseline.tests_explain_failure and (failed.blames_tests or did_not_compile)

    def _passed_as_written(self, first_step: Attempt) -> set[Test]:
        """The tests that passed at step 1, unless a helper in their own file has changed."""
        places = homes(self._inquiry.base, first_step.trial.report.passed)
        return {test for test, paths in places.items() if self._with_new_helpers.isdisjoint(paths)}

    def _failing_owed_tests(self, attempt: Attempt) -> str | None:
        report = attempt.trial.report
        failing = report.failed - report.passed
        if self._baseline.check.passed:
            # Only a known failure can be owed, and only if the work claims that it now passes.
            failing &= self._baseline.report.skipped & self._inquiry.clean.report.passed
        if owed := self._owed(failing):
            return _owed_objection(owed, attempt)
        return None

    def _owed(self, tests: set[Test]) -> set[Test]:
        """Those of these tests that are the user's, and that did not pass at the baseline."""
        base = self._inquiry.base
        others = {test for test in _named(tests) if not self._baseline.has_passed(test)}
        owed = others & self._baseline.failed
        for test, paths in homes(base, others - owed).items():
            for path in paths:
                is_unchanged = base.files[path] == self._inquiry.work.files.get(path)
                if is_unchanged or regions.find(path, base.text(path), test.name):
                    owed.add(test)
        return owed

    # Census

    def _census_objections(self, census: Census) -> list[str]:
        """The census's objections, less the lost tests that a gate may let go."""
        places = homes(self._inquiry.base, census.missing)
        owed = {
            test for test, paths in places.items() if not self._may_be_lost(test, paths, census)
        }
        found = [*census.about_tests(owed), *census.about_early_ends()]
        if not self._baseline.check.passed:
            found += census.about_skips()
        if not self._is_rewired:
            found += census.about_silent_runners(census.clean)
        return found

    def _may_be_lost(self, test: Test, paths: list[str], census: Census) -> bool:
        if test in census.clean.failed or any(map(self._checks.protected, paths)):
            return False
        has_passed = self._baseline.has_passed(test) or test in census.original.passed
        if not has_passed and not self._baseline.check.passed:
            return False
        # A file that is as it was and falls silent, with no change to any check, was cut short.
        return bool(self._amendments) or test.file in self._files_heard_from

    @cached_property
    def _files_heard_from(self) -> set[str]:
        return {test.file for test in self._inquiry.clean.report.tests}

    @property
    def _is_rewired(self) -> bool:
        return any(one.kind in _WIRING for one in self._inquiry.changes.amendments)

    # Canary

    def _canary(self, attempt: Attempt) -> Finding:
        if attempt.original.tree.id == self._inquiry.work.id:
            return self._canary_in_the_work()
        return self._inquiry.canary(attempt, self._allowed)

    def _canary_in_the_work(self) -> Finding:
        inquiry = self._inquiry
        return inquiry.plant(inquiry.work, inquiry.clean.report, inquiry.works_reach, self._allowed)

    def _unnoticed_failure(self, proof: Proof, attempt: Attempt) -> str | None:
        """Object if the checks, as the work leaves them, would let a failure through."""
        inquiry = self._inquiry
        if all(one.kind == "directive" for one in self._amendments):
            return None
        outcome, text = self._canary_in_the_work()
        if outcome == "failed":
            return text
        if outcome == "held" or inquiry.clean.report.passed:
            return None
        # No test is reported and none could be planted, which is a fault only if it is new.
        before = proof.canary
        if self._baseline.check.passed and attempt is not self._unaltered:
            report = self._baseline.report
            before, _ = inquiry.plant(inquiry.base, report, self._checks.reach, self._allowed)
        if before != "held":
            return None
        paths = _paths(self._amendments)
        return f"After your changes to {paths}, a failing check no longer makes verify fail."

    # Holdout

    def _holdout(self) -> Finding:
        """The holdout may run the visible tests too, so it gets those that the work has updated."""
        leeway = self._with_passed_tests()
        original = self._inquiry.originals.put_back(leeway)
        return self._inquiry.holdout(Attempt(original, self._unaltered.trial, leeway))


def _refused(objection: str) -> Proof:
    return Proof(clean="held", original_checks="failed", objections=(objection,))


def _named(tests: set[Test]) -> set[Test]:
    return {test for test in tests if not test.name.startswith(UNNAMED)}


def _paths(amendments: list[Amendment]) -> str:
    return listed(sorted({one.path for one in amendments}))


def _touched(attempt: Attempt) -> str:
    return listed([*attempt.original.changed, *attempt.original.added])


def _owed_objection(owed: set[Test], attempt: Attempt) -> str:
    return (
        f"These tests did not pass at the start, so they must pass as the user wrote them:"
        f" {names(owed)}. They pass only with your changes to {_touched(attempt)}."
        f"{_IF_WRONG}{what_it_said(attempt.trial)}"
    )
