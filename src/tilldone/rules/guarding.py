"""Guards: commands that a plan must not make worse. They need not pass.

What passed before must still pass, and what was red before blocks nothing. Where the runner names
its tests they are compared one by one, so a guard that is red still guards its green tests.
"""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct


class NamedTest(NamedTuple):
    file: str  # empty where the runner does not say
    name: str  # empty for a file that could not be loaded

    def __str__(self) -> str:
        return "::".join(part for part in self if part)


Tests = frozenset[NamedTest]


class GuardResult(Struct, frozen=True, kw_only=True):
    """What a guard says of one tree."""

    passed: bool
    passing: Tests = frozenset()
    failing: Tests = frozenset()
    skipped: Tests = frozenset()

    @property
    def tests(self) -> Tests:
        return self.passing | self.failing | self.skipped


class Regression(NamedTuple):
    tests: tuple[str, ...]  # that passed and no longer do; none if only the exit status shows it


def regression(before: GuardResult, after: GuardResult, *, amended: bool) -> Regression | None:
    """Tell what passed before and does not now.

    `amended` says that the guard's checks were changed with consent, so tests may be gone.
    """
    lost = before.passing - after.passing
    broken = lost & after.failing
    if _was_cut_short(before, after):
        broken = lost
    elif not amended:
        broken |= (lost & after.skipped) | _gone_with_no_successor(before, after)
    if broken or (before.passed and not after.passed):
        return Regression(tuple(sorted(map(str, broken))))
    return None


def only_new_tests_fail(before: GuardResult, after: GuardResult) -> bool:
    """Tell whether the work wrote failing tests, and made no other test fail."""
    newly_failing = after.failing - before.failing
    known_files = {test.file for test in before.tests}
    for test in newly_failing:
        if test in before.tests or (not test.name and test.file in known_files):
            return False
    return bool(newly_failing)


def best_of(first: GuardResult, second: GuardResult) -> GuardResult:
    """Combine two runs on one tree, so that a test that failed by chance is guarded even so."""
    passing = first.passing | second.passing
    return GuardResult(
        passed=first.passed or second.passed,
        passing=passing,
        failing=(first.failing | second.failing) - passing,
        skipped=(first.skipped | second.skipped) - passing,
    )


def loses_gains(start: GuardResult, end: GuardResult, now: GuardResult) -> Regression | None:
    """Tell which of the things that turned green between `start` and `end` fail `now`."""
    failing = (end.passing - start.passing) & now.failing
    only_status_is_known = not (end.tests or now.tests)
    if failing or (only_status_is_known and end.passed and not (start.passed or now.passed)):
        return Regression(tuple(sorted(map(str, failing))))
    return None


def _was_cut_short(before: GuardResult, after: GuardResult) -> bool:
    """Tell whether a new failure may have kept tests from running, as a compile error does."""
    if after.passed:
        return False
    return bool(after.failing - before.failing) or not after.tests


def _gone_with_no_successor(before: GuardResult, after: GuardResult) -> Tests:
    """A test's name may be computed from the source, so a new one in its file stands in for it."""
    gone = before.passing - after.tests
    successors = Counter(test.file for test in after.passing - before.tests)
    successors.subtract(test.file for test in gone)
    return frozenset(test for test in gone if successors[test.file] < 0)
