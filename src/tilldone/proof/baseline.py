"""What verify said of the base, test by test.

The proof's rule turns on this: what failed here must pass as the user wrote it, and what passed
here may be changed if the gate agrees.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from tilldone.proof import regions, restoring
from tilldone.proof.ecosystems import UNNAMED, homes
from tilldone.proof.report import Report, Test
from tilldone.proof.syntax import Key
from tilldone.proof.trees import Tree
from tilldone.rules.evidence import VerifyResult


@dataclass(frozen=True)
class Baseline:
    tree: Tree
    command: str
    check: VerifyResult
    report: Report

    @property
    def had_tests(self) -> bool:
        return bool(self.report.tests or self.report.broken)

    @property
    def is_tolerant(self) -> bool:
        """Whether the command ignores failing tests, or wants them, as `! pytest` does."""
        if self.check.passed and self.report.failed:
            return True
        return bool(re.match(r"\s*! [^;&|]*$", self.command))

    @property
    def tests_explain_failure(self) -> bool:
        """Whether verify failed for its tests, or for want of them, and not for a linter, say."""
        return bool(self.report.failed or self.report.broken or self.check.no_tests)

    @cached_property
    def failed(self) -> set[Test]:
        """The tests that failed and must come to pass."""
        if self.is_tolerant:
            return set()
        return self.report.failed - self.report.skipped

    @cached_property
    def passed(self) -> set[Test]:
        """The tests that passed. One that was counted and not named cannot be known again."""
        named = {test for test in self.report.passed if not test.name.startswith(UNNAMED)}
        return named - self.report.failed

    def has_passed(self, test: Test) -> bool:
        """Whether a test passed here. A new case counts if all of its test's old cases passed."""
        if test in self._reported:
            return test in self.passed
        return _declaration(test) in self._wholly_passed

    def with_owed_tests(self, path: str, work: Tree) -> str | None:
        """Return the work's text of a file, with the tests that did not pass here put back.

        None means that the file must be put back whole. A file that may go is empty.
        """
        owed = self._tests_not_passed(path)
        if owed is None or (owed and path not in work):
            return None
        if not owed:
            return work.text(path)
        return restoring.restore(path, self.tree.text(path), work.text(path), owed, keep_new=True)

    def owes_tests_in(self, path: str) -> bool:
        return self._tests_not_passed(path) != []

    def _tests_not_passed(self, path: str) -> list[Key] | None:
        """Return the tests in a file that failed or did not run; None if none of them passed."""
        reported = self._tests_by_file.get(path, [])
        if self.passed.isdisjoint(reported):
            return None
        text = self.tree.text(path)
        keys = {test: _keys_of(test, path, text) for test in reported}
        passing = self._passing(keys)
        others = [one for one in regions.tests_in(path, text) if one.key not in passing]
        has_computed_names = not all(keys.values())
        if has_computed_names and self.failed.isdisjoint(reported):
            # The names that were not found belong to these. Only doctests run apart from the rest.
            others = [one for one in others if one.kind == "doctest"]
        return [one.key for one in others]

    def _passing(self, keys: dict[Test, set[Key]]) -> set[Key]:
        """Return the declarations of which some case passed, and none failed."""
        passed: set[Key] = set()
        failed: set[Key] = set()
        for test, declarations in keys.items():
            if test in self.passed:
                passed |= declarations
            elif test in self.failed:
                failed |= declarations
        return passed - failed

    @cached_property
    def _reported(self) -> set[Test]:
        return self.report.tests

    @cached_property
    def _wholly_passed(self) -> set[Test]:
        return set(map(_declaration, self.passed)) - set(map(_declaration, self.failed))

    @cached_property
    def _tests_by_file(self) -> dict[str, list[Test]]:
        by_file = defaultdict(list)
        for test, paths in homes(self.tree, self.report.tests).items():
            for path in paths:
                by_file[path].append(test)
        return by_file


def _keys_of(test: Test, path: str, text: str) -> set[Key]:
    return {region.key for region in regions.find(path, text, test.name)}


def _declaration(test: Test) -> Test:
    """The test without its parameters or subtest."""
    return test._replace(name=re.split(r"[\[/]", test.name)[0])
