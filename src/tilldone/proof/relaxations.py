"""Run verify with the user's checks put back, and let back in what it cannot do without.

The first run has none of the work's checks, since even a new one can tamper with the others. Some
honest work cannot pass so: verify may want more tests, or the task may be to supply a data file.
Each such case is a relaxation, which reads the first run and names the files that it explains. If
any does, verify is run once more with those files as the work has them.
"""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from tilldone.proof import conventions, regions
from tilldone.proof.baseline import Baseline
from tilldone.proof.changes import Changes
from tilldone.proof.ecosystems import homes
from tilldone.proof.harmless import FORMATTERS, is_reformatted
from tilldone.proof.originals import Keep, Leeway, Original, Originals
from tilldone.proof.trials import Trial, Trials


@dataclass(frozen=True)
class Attempt:
    """A run of verify on the work with some or all of the user's checks put back."""

    original: Original
    trial: Trial
    leeway: Leeway

    @property
    def passed(self) -> bool:
        return self.trial.check.passed

    @property
    def blames_tests(self) -> bool:
        return bool(self.trial.report.failed or self.trial.report.broken)

    @property
    def fails_apart_from_tests(self) -> bool:
        """Whether verify failed though no test did, as when a linter objects."""
        return not self.passed and not self.blames_tests


class Attempts:
    def __init__(
        self, trials: Trials, baseline: Baseline, originals: Originals, changes: Changes
    ) -> None:
        self._trials = trials
        self._baseline = baseline
        self._originals = originals
        self._changes = changes
        self._checks = originals.checks
        self._work = originals.work

    def run(self, leeway: Leeway) -> Attempt:
        first = self._run(leeway)
        keep = self._new_checks_needed(first)
        relaxations: list[Callable[[Attempt], set[str]]] = [
            self._files_asked_for,
            self._reformatted_checks,
            self._tidied_tests,
            self._new_packages,
        ]
        if keep:
            relaxations.append(self._files_that_gained_tests)
        spared = {path for relaxation in relaxations for path in relaxation(first)}
        if not keep and not spared:
            return first
        second = self._run(leeway.widened(spared, keep))
        if second.passed:
            return second
        return first

    def _run(self, leeway: Leeway) -> Attempt:
        original = self._originals.put_back(leeway)
        return Attempt(original, self._trials.run_to_pass(original.tree, "original"), leeway)

    def _new_checks_needed(self, first: Attempt) -> Keep:
        """Tell which of the work's new checks verify may be failing for want of."""
        reach = self._checks.reach
        report = first.trial.report
        if first.passed and not first.trial.check.no_tests:
            return Keep.NOTHING
        if any(not reach.awaits(test.file) for test in report.failed | report.broken):
            return Keep.NOTHING
        if report.passed and report.unfinished:
            return Keep.NOTHING
        if report.passed:  # and verify wants more, as a coverage threshold does
            return Keep.TESTS
        if self._awaits_first_tests(first):
            return Keep.TESTS_AND_SETTINGS
        if reach.awaits_a_check:
            return Keep.TESTS
        return Keep.NOTHING

    def _awaits_first_tests(self, first: Attempt) -> bool:
        """Whether the project has no tests yet, so that the work must also set their runner up."""
        checks = self._checks
        if self._baseline.had_tests:
            return False
        if first.trial.check.no_tests or checks.reach.awaits_a_check:
            return True
        return not any(map(checks.is_test, checks.base.files))

    def _files_that_gained_tests(self, first: Attempt) -> set[str]:
        """Files with new tests or fixtures, whose old tests have just passed or are not chosen."""
        checks = self._checks
        report = first.trial.report
        proven = {path for paths in homes(checks.base, report.passed).values() for path in paths}
        none_chosen = report.narrowed and not report.tests
        return {
            path
            for path in self._changes.unamended
            if none_chosen or path in proven or conventions.supports_tests(checks.near(path))
            if not checks.protected(path)
        }

    def _files_asked_for(self, first: Attempt) -> set[str]:
        """New data, and new source that is named like a test, if the failure names any of it."""
        if first.passed:
            return set()
        candidates = {path for path in first.original.added if self._may_be_asked_for(path)}
        complaints = "".join((first.trial.check.excerpt, *first.trial.report.messages.values()))
        for path in candidates:
            folder, name = posixpath.split(path)
            if conventions.is_code(name):  # an import leaves out the extension
                name = posixpath.splitext(name)[0]
            for part in filter(None, (folder, name)):
                if re.search(rf"\b{re.escape(part)}(?![\w/])", complaints):
                    return candidates
        return set()

    def _may_be_asked_for(self, path: str) -> bool:
        checks = self._checks
        if path in checks.base or self._work.files[path].mode != "100644":
            return False
        if not checks.is_test(path) or checks.steers(path):
            return False
        if conventions.only_ends_like_a_test(checks.near(path)):
            return not conventions.speaks_of_tests(self._work.text(path))
        return conventions.is_input(path)

    def _reformatted_checks(self, first: Attempt) -> set[str]:
        """Checks that differ in layout alone, if it may be a formatter that wants them so."""
        if not first.fails_apart_from_tests or not self._checks.reach.words & FORMATTERS:
            return set()
        return {
            path
            for path in first.original.changed
            if is_reformatted(path, first.original.tree.text(path), self._work.text(path))
        }

    def _tidied_tests(self, first: Attempt) -> set[str]:
        """Test files that a linter faults, and that the work mended without amending them.

        An unused import is the usual case. A file that also gained a test is not among them.
        """
        checks = self._checks
        if not first.fails_apart_from_tests or not checks.reach.lints:
            return set()
        more_than_tidied = {one.path for one in self._changes.amendments}
        more_than_tidied.update(path for path, _ in self._changes.new_tests)
        tidied = {
            path
            for path in self._changes.unamended.intersection(first.original.changed)
            if path not in more_than_tidied and regions.has_grammar(path)
            if not checks.protected(path)
        }
        complaints = first.trial.check.excerpt  # which may be too short to name them all
        if any(posixpath.basename(path) in complaints for path in tidied):
            return tidied
        return set()

    def _new_packages(self, first: Attempt) -> set[str]:
        """A new package of a workspace, whose runner may fail when its tests are taken away."""
        if not first.fails_apart_from_tests:
            return set()
        return self._originals.in_new_packages
