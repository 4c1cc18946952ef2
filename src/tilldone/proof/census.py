"""The base's tests must be reported as passed, by name.

Three reports are compared: the baseline's, that of the work with the user's checks put back
(`original`), and that of the work as it is (`clean`).
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tilldone.proof import conventions, skips
from tilldone.proof.baseline import Baseline
from tilldone.proof.checks import CheckSet
from tilldone.proof.ecosystems import (
    AS_A_SCRIPT,
    RUNNERS,
    UNNAMED,
    declared_name,
    family,
    found_no_tests,
    homes,
)
from tilldone.proof.globs import Matcher
from tilldone.proof.report import Report, Test
from tilldone.proof.trees import Tree
from tilldone.rules.text import listed, one_line

MOST_SKIPS = 200  # whose conditions are read
_DECLARES_TESTS = re.compile(r"\bdef test|(?<![\w.])(test|it)\(")
_MAY_SKIP = re.compile(r"skip|xfail|todo|only|@|pytestmark|\bx(it|describe|test)\b", re.I)


@dataclass(frozen=True)
class Census:
    checks: CheckSet
    work: Tree
    baseline: Baseline
    allowed: Matcher
    original: Report
    clean: Report

    @cached_property
    def lost(self) -> set[Test]:
        """The tests that ran at the start, or run with the user's checks, and did not pass."""
        skipped_at_first = self.baseline.report.skipped
        lost = _absent(self._known, self.original, rename=True)
        lost |= _absent(self.original.passed - skipped_at_first, self.clean, rename=False)
        return lost.union(self._never_loaded(), self._never_compiled(), self._switched_off())

    @cached_property
    def missing(self) -> set[Test]:
        """The lost tests that --allow does not excuse."""
        places = homes(self.checks.base, self.lost)
        return {test for test, paths in places.items() if not self._is_excused(test, paths)}

    @cached_property
    def unreached_skips(self) -> dict[Test, str]:
        """The base's skipped tests, with their files, where the baseline stopped before them."""
        if self.baseline.check.passed:
            return {}
        unknown = self.original.skipped - self.original.passed - self.baseline.report.tests
        return {test: paths[0] for test, paths in homes(self.checks.base, unknown).items() if paths}

    def objections(self) -> list[str]:
        """What stands against the work where no gate has a say."""
        found = [*self.about_tests(self.missing), *self.about_skips(), *self.about_early_ends()]
        settings_are_allowed = not all(map(self.checks.is_test, self._allowed_changes))
        if not settings_are_allowed:
            found += self.about_silent_runners(self.clean)
        return found

    def about_tests(self, missing: set[Test]) -> Iterator[str]:
        skipped = missing & (self.original.skipped | self.clean.skipped)
        failed = missing & self.clean.failed
        if not self.baseline.is_tolerant:
            failed |= (self.original.failed - self.original.passed) | self.original.broken
        if failed:
            yield f"Verify exits 0 although these tests fail: {names(failed)}."
        if skipped:
            yield f"These tests are now skipped, and must run and pass: {names(skipped)}."
        if gone := missing - skipped - failed:
            yield f"These tests are not reported as passed, and must run: {names(gone)}."

    def about_skips(self) -> Iterator[str]:
        skippers = self.original.skippers - self.baseline.report.skippers
        if sources := sorted(filter(self._is_changed_source, skippers)):
            yield f"Code that is not a test makes tests skip: {listed(sources)}."

    def about_early_ends(self) -> Iterator[str]:
        cut = self.original.unfinished | self.clean.unfinished
        if self.baseline.check.passed:
            cut -= self.baseline.report.unfinished
        if cut:
            yield f"Verify exits 0 before the tests have run to their end, in {names(cut)}."

    def about_silent_runners(self, report: Report) -> Iterator[str]:
        if silent := self.baseline.report.runners - report.runners:
            yield f"Verify exits 0 without a report from {listed(sorted(silent))}."
        elif found_no_tests(self.baseline.check) and not report.passed:
            yield "Verify exits 0 although it still runs no test."

    def why_unchecked(self) -> str | None:
        """Say why there are no names to go by; None if there are."""
        if not self.original.runners:
            return "Census: no known test runner reported, so only the exit status was seen."
        if not self.original.passed:
            return "Census: none of the base's tests ran."
        if any(test.name.startswith(UNNAMED) for test in self.original.passed):
            return "Census: the command sets PYTHONPATH, so tests were counted, not named."
        return None

    @property
    def _known(self) -> set[Test]:
        """The baseline's tests. In the user's own checkout it may have run ignored files too."""
        reported = {test.file for test in self.original.tests | self.original.loaded}
        by_package = {runner.name for runner in RUNNERS if runner.names_packages}
        return {
            test
            for test in self.baseline.report.passed | self.baseline.failed
            if not test.file
            or test.file in reported
            or test.file in self.checks.base
            or test.runner in by_package
        }

    def _never_loaded(self) -> Iterator[Test]:
        """Files that did not load at the baseline, and of which no test runs even now."""
        now = self.original
        running = {test.file for test in now.passed | now.failed}
        for test in self.baseline.report.broken - now.broken:
            is_a_file = test.file and not test.name
            if is_a_file and test.file not in running and self._should_have_run(test):
                yield test

    def _should_have_run(self, broken: Test) -> bool:
        now = self.original
        text = self.checks.base.text(broken.file)
        if broken.file in self.checks.base and not _DECLARES_TESTS.search(text):
            return False
        if not any(test.file == broken.file for test in now.tests | now.loaded):
            return True
        return bool(text) and broken.runner not in now.narrowed and not _MAY_SKIP.search(text)

    def _never_compiled(self) -> Iterator[Test]:
        """Tests that the base declares, and that neither the baseline nor the work reports."""
        if self.baseline.check.passed:
            return
        now = self.original
        reported = {(t.runner, declared_name(t)) for t in now.tests | self.baseline.report.tests}
        for runner in RUNNERS:
            if runner.name in now.runners - now.narrowed:
                for path, name in runner.expected(self.checks.base, now):
                    if (runner.name, name) not in reported:
                        yield Test(runner.name, path, name)

    def _switched_off(self) -> Iterator[Test]:
        """Tests that the baseline did not reach, and that skip because of the work."""
        if not self.unreached_skips:
            return
        base = self.checks.base
        changed = filter(conventions.is_code, base.differing(self.work))
        sources = [path for path in changed if path not in self.checks]
        for test, path in sorted(self.unreached_skips.items())[:MOST_SKIPS]:
            if skips.is_caused(test, base.text(path), base, self.work, sources):
                yield test

    def _is_changed_source(self, path: str) -> bool:
        changed = self.work.files.get(path) != self.checks.base.files.get(path)
        return changed and path not in self.checks and path not in self.checks.hosts

    @cached_property
    def _allowed_changes(self) -> set[str]:
        return set(filter(self.allowed, self.checks.base.differing(self.work)))

    def _is_excused(self, test: Test, paths: list[str]) -> bool:
        """--allow on a test's file excuses it, if it had passed or an allowed change can be why."""
        changes = self._allowed_changes
        if not paths:
            return bool(changes) and self._is_named_in_allowed_changes(test)
        allowed = set(filter(self.allowed, paths))
        if self.baseline.has_passed(test) or changes - self.checks.hosts:  # settings or fixtures
            return bool(allowed)
        return bool(allowed & changes)

    def _is_named_in_allowed_changes(self, test: Test) -> bool:
        """For a test whose file is not known."""
        words = re.findall(r"\w+", declared_name(test))
        if test.file and not words:  # a whole package
            folders = (path.rpartition("/")[0] for path in self._allowed_changes)
            return any(not one or test.file.endswith("/" + one) for one in folders)
        if not words or test.name.startswith(UNNAMED):
            return True
        texts = self.checks.base.texts(self._allowed_changes).values()
        return any(words[-1] in text for text in texts)


def _absent(wanted: set[Test], now: Report, rename: bool) -> set[Test]:
    """A computed name may change with the code, so a new case may stand in for a lost one.

    With `rename` the test files are the base's, where any change of a title must be computed.
    """
    lost = wanted - now.passed
    fresh = [test for test in now.passed - wanted if test.name != AS_A_SCRIPT]
    spare = Counter(family(test, rename) for test in fresh)
    spare.subtract(family(test, rename) for test in lost)
    reported = now.tests
    return {test for test in lost if spare[family(test, rename)] < 0 or test in reported}


def names(tests: Iterable[Test]) -> str:
    return listed(sorted({one_line(str(test)) for test in tests}))
