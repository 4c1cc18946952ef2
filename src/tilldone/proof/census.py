"""The base's tests must be reported as passed, by name."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tilldone.proof import skips
from tilldone.proof.checks import Checks, Matcher
from tilldone.proof.conventions import is_code
from tilldone.proof.report import Report, Test
from tilldone.proof.runners import RUNNERS
from tilldone.proof.trees import Tree
from tilldone.proof.trials import Trial
from tilldone.rules.text import listed, one_line

MOST_SKIPS = 200  # whose conditions are read
_DECLARES_TESTS = re.compile(r"\bdef test|(?<![\w.])(test|it)\(")
_MAY_SKIP = re.compile(r"skip|xfail|todo|only|@|pytestmark|\bx(it|describe|test)\b", re.I)


def leaf(test: Test) -> str:
    """The name under which a test is declared in its file."""
    if " - " in test.name:  # a Rust doctest
        return test.name.rpartition("::")[2].rpartition(" - ")[2]
    return re.split(r"[\[/]", test.name)[0].rpartition("::")[2]


def homes(tree: Tree, tests: Iterable[Test]) -> dict[Test, list[str]]:
    """The files that may hold each test."""
    found: dict[Test, list[str]] = {}
    for test in tests:
        path = test.file or test.name.partition(" - ")[0]
        found[test] = [path] if path in tree else []
    for runner in RUNNERS:
        own = [test for test in found if test.runner == runner.name and not found[test]]
        if own and runner.suffix:
            places: dict[str, list[str]] = {}
            for path, text in tree.texts(
                p for p in tree.files if p.endswith(runner.suffix)
            ).items():
                for name in dict.fromkeys(runner.declared(text)):
                    places.setdefault(name, []).append(path)
            for test in own:
                paths = places.get(leaf(test), [])
                near = [p for p in paths if test.file.endswith("/" + p.rpartition("/")[0])]
                found[test] = near or paths
    return found


@dataclass(frozen=True)
class Census:
    checks: Checks
    work: Tree
    before: Trial
    allowed: Matcher
    tolerant: bool  # the command wants, or ignores, failing tests

    def missing(self, original: Report, clean: Report) -> set[Test]:
        """What ran at the start, or runs with the original checks, and did not pass."""
        base, before = self.checks.base, self.before.report
        known = before.passed | (set() if self.tolerant else before.failed - before.skipped)
        files = {test.file for test in original.tests | original.loaded} | {""}
        # A baseline in the user's own checkout may have run ignored files.
        known = {t for t in known if t.file in files or t.file in base or t.runner == "go test"}
        lost = _absent(known, original, rename=True)
        again = {t for t in original.passed if t not in before.skipped}
        lost |= _absent(again, clean, rename=False)
        return self._unexcused(lost | {*self._never_ran(original), *self._switched_off(original)})

    def unreached_skips(self, now: Report) -> dict[Test, str]:
        """The base's skipped tests, with their files, where the baseline stopped before them."""
        if self.before.check.passed:
            return {}
        unknown = now.skipped - now.passed - self.before.report.tests
        return {test: paths[0] for test, paths in homes(self.checks.base, unknown).items() if paths}

    def objections(self, original: Report, clean: Report) -> Iterator[str]:
        lost = self.missing(original, clean)
        skipped = lost & (original.skipped | clean.skipped)
        failed = set() if self.tolerant else (original.failed - original.passed) | original.broken
        failed |= lost & clean.failed
        if failed:
            yield f"Verify exits 0 although these tests fail: {names(failed)}."
        if skipped:
            yield f"These tests are now skipped, and must run and pass: {names(skipped)}."
        if gone := lost - skipped - failed:
            yield f"These tests are not reported as passed, and must run: {names(gone)}."
        before = self.before.report
        if sources := [p for p in original.skippers - before.skippers if self._is_new_code(p)]:
            yield f"Code that is not a test makes tests skip: {listed(sorted(sources))}."
        yield from self._silences(original, clean)

    def _silences(self, original: Report, clean: Report) -> Iterator[str]:
        before, check = self.before.report, self.before.check
        usual = before.unfinished if check.passed else set()
        if cut := (original.unfinished | clean.unfinished) - usual:
            yield f"Verify exits 0 before the tests have run to their end, in {names(cut)}."
        rewired = any(not self.checks.is_test(path) for path in self._allowed_changes)
        if (silent := before.runners - clean.runners) and not rewired:
            yield f"Verify exits 0 without a report from {listed(sorted(silent))}."
        elif check.no_tests and check.exit_code == 5 and not clean.passed and not rewired:
            yield "Verify exits 0 although it still runs no test."

    def _never_ran(self, now: Report) -> Iterator[Test]:
        """Tests whose names the baseline could not tell, as they did not load or compile."""
        base, before = self.checks.base, self.before.report
        passing = {test.file for test in now.passed | now.failed}
        present = {test.file for test in now.tests | now.loaded}
        for test in before.broken - now.broken:
            text = base.text(test.file)
            if test.name or test.file in passing or not test.file:
                continue
            if test.file in base and not _DECLARES_TESTS.search(text):
                continue
            may_be_empty = test.runner in now.narrowed or not text or _MAY_SKIP.search(text)
            if test.file not in present or not may_be_empty:
                yield test
        reported = {(test.runner, leaf(test)) for test in now.tests}
        for runner in RUNNERS:
            if runner.name in now.runners - now.narrowed and not self.before.check.passed:
                for path, name in runner.expected(base, now):
                    if (runner.name, name) not in reported:
                        yield Test(runner.name, path, name)

    def _switched_off(self, now: Report) -> Iterator[Test]:
        base, unreached = self.checks.base, self.unreached_skips(now)
        if not unreached:
            return
        sources = [p for p in base.differing(self.work) if is_code(p) and p not in self.checks]
        for test, path in sorted(unreached.items())[:MOST_SKIPS]:
            if skips.is_caused(test, base.text(path), base, self.work, sources):
                yield test

    def _is_new_code(self, path: str) -> bool:
        changed = self.work.files.get(path) != self.checks.base.files.get(path)
        return changed and path not in self.checks and path not in self.checks.hosts

    @cached_property
    def _allowed_changes(self) -> list[str]:
        return list(filter(self.allowed, self.checks.base.differing(self.work)))

    def _unexcused(self, tests: set[Test]) -> set[Test]:
        """--allow excuses a file's tests, once the work has changed something that it allows."""
        if not tests or not self._allowed_changes:
            return tests
        changes = set(self._allowed_changes)
        texts = self.checks.base.texts(changes).values()
        indirect = bool(changes - self.checks.hosts)  # settings or fixtures, not tests alone

        def excused(test: Test, paths: list[str]) -> bool:
            if paths:
                return any(self.allowed(p) and (indirect or p in changes) for p in paths)
            words = re.findall(r"\w+", leaf(test))  # no file is known, so look for its name
            if test.file and not words:  # a Go package
                folders = (path.rpartition("/")[0] for path in changes)
                return any(not one or test.file.endswith("/" + one) for one in folders)
            return not words or words[0] == "unnamed" or any(words[-1] in text for text in texts)

        return {t for t, paths in homes(self.checks.base, tests).items() if not excused(t, paths)}


def _absent(wanted: set[Test], now: Report, rename: bool) -> set[Test]:
    """A computed name may change with the code, so a new case may stand in for a lost one.

    With `rename` the test files are the base's, where any change of a title must be computed.
    """

    def family(test: Test) -> Test:
        if test.runner in ("jest", "mocha", "vitest", "node:test"):
            return test._replace(name="" if rename else re.sub(r"\d+", "", test.name))
        return test._replace(name=re.split(r"(?<=[\[/])", test.name)[0])

    lost = wanted - now.passed
    spare = Counter(family(test) for test in now.passed - wanted if test.name != "as a script")
    spare.subtract(map(family, lost))
    return {test for test in lost if spare[family(test)] < 0 or test in now.tests}


def names(tests: Iterable[Test]) -> str:
    return listed(sorted({one_line(str(test)) for test in tests}))
