"""What the work changes in the user's checks, going by the text of the files."""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cached_property

from tilldone.proof import amendments, conventions, directives, manifests, regions
from tilldone.proof.amendments import Change
from tilldone.proof.checks import Reason
from tilldone.proof.originals import Keep, Originals
from tilldone.proof.reach import Reach
from tilldone.proof.syntax import Region
from tilldone.proof.trees import LINK, TEXT_BYTES
from tilldone.rules.evidence import Amendment, AmendmentKind

_KINDS: dict[Reason | None, AmendmentKind] = {
    Reason.SCRIPT: "script",
    Reason.SETTINGS: "setting",
    Reason.OBEYED: "setting",
    None: "setting",  # a check by what the work made of it, such as a new makefile or a link
}
# These hold one entry for each test, so that a new test only adds lines to them.
_SNAPSHOTS_BY_TEST = (".snap", ".ambr")


class Changes:
    def __init__(self, originals: Originals, works_reach: Reach) -> None:
        """`works_reach` is what verify leads to in the work."""
        self._originals = originals
        self._checks = originals.checks
        self._base = originals.base
        self._work = originals.work
        self._works_reach = works_reach

    @cached_property
    def amendments(self) -> list[Amendment]:
        found = [one for one in amendments.of_tests(self._code) if self._is_near_tests(one.path)]
        compared = {change.path for change in self._code}
        for path in self._originals.differing:
            if path not in compared and path not in self._originals.in_new_packages:
                found += self._of_file(path)
        found += self._of_awaited_scripts({one.path for one in found})
        return found + amendments.of_directives(self._code, self._tools())

    @cached_property
    def new_tests(self) -> list[tuple[str, Region]]:
        """The whole new tests, with their files."""
        return amendments.new_tests(self._code)

    @cached_property
    def unamended(self) -> set[str]:
        """The base's files that differ only in what is free, such as new tests and their needs."""
        amended = {one.path for one in self.amendments if one.kind != "directive"}
        both = (path for path in self._originals.differing if path in self._base)
        return {path for path in both if path in self._work and path not in amended}

    def whole_file(self, path: str) -> Amendment:
        """Describe a file's change by its lines."""
        kind = _KINDS.get(self._checks.reason(path))
        if kind is None:
            kind = "fixture"
            if conventions.is_snapshot(path):
                kind = "snapshot"
        return amendments.of_file(path, kind, self._base.text(path), self._work.text(path))

    @cached_property
    def _code(self) -> list[Change]:
        """The changed files that are compared test by test: tests, helpers and plain source."""
        found = []
        for path in self._originals.differing:
            if not conventions.is_code(path) or not self._is_readable(path):
                continue
            is_test_file = self._is_test_code(path)
            if is_test_file or not self._originals.is_whole_check(path):
                before = self._base.text(path)
                after = self._work.text(path)
                is_run = is_test_file or self._checks.is_run(path)
                found.append(Change(path, before, after, is_test_file, is_run))
        return found

    def _is_near_tests(self, path: str) -> bool:
        """A new `conftest.py` or `TestMain` changes nothing where the base has no test beneath."""
        if path in self._base:
            return True
        folder = path.removesuffix(posixpath.basename(path))
        beneath = (other for other in self._base.files if other.startswith(folder))
        return any(other in self._checks.hosts or self._checks.is_test(other) for other in beneath)

    def _is_test_code(self, path: str) -> bool:
        reason = self._checks.reason(path)
        if reason is Reason.SCRIPT:
            return regions.holds_tests(path, self._base.text(path)) and self._checks.is_test(path)
        if reason is Reason.NAMED:
            return regions.holds_tests(path, self._base.text(path) or self._work.text(path))
        return reason in (Reason.TEST, Reason.FIXTURE, Reason.REPORTED)

    def _is_readable(self, path: str) -> bool:
        entries = [tree.files[path] for tree in (self._base, self._work) if path in tree]
        return all(entry.mode != LINK and entry.size < TEXT_BYTES for entry in entries)

    def _of_file(self, path: str) -> Iterator[Amendment]:
        if not self._originals.is_whole_check(path):
            yield from self._of_shared_file(path)
        elif path in self._base:
            if not self._only_gains_snapshots(path):
                yield self.whole_file(path)
        elif self._checks.has_tests and self._checks.reason(path) in _KINDS:
            yield self.whole_file(path)

    def _of_shared_file(self, path: str) -> Iterator[Amendment]:
        """A manifest or a makefile. Its diff shows the checks in it, and nothing else."""
        keep = Keep.NOTHING if self._checks.has_tests else Keep.TESTS_AND_SETTINGS
        before = self._originals.with_original_parts(path, keep)
        after = self._work.text(path)
        if before == after:
            return
        kind: AmendmentKind = "setting"
        scripts_differ = manifests.npm_scripts(before) != manifests.npm_scripts(after)
        if scripts_differ or path in self._checks.reach.make:
            kind = "script"
        after = manifests.in_one_layout(posixpath.basename(path), after)
        yield amendments.of_file(path, kind, before, after)

    def _only_gains_snapshots(self, path: str) -> bool:
        if not path.endswith(_SNAPSHOTS_BY_TEST) or not self._is_readable(path):
            return False
        remaining = iter(self._work.text(path).splitlines())
        return all(line in remaining for line in self._base.text(path).splitlines())

    def _of_awaited_scripts(self, listed: set[str]) -> Iterable[Amendment]:
        """An npm script or make target that verify calls, and that the work had to write."""
        missing = self._checks.reach.missing
        paths = {path for path, name in self._works_reach.followed if name and name in missing}
        for path in sorted(paths - listed):
            yield amendments.of_file(path, "script", self._base.text(path), self._work.text(path))

    def _tools(self) -> set[str]:
        """The tools that verify runs, by its commands and by the runner's settings."""
        settings = [
            path
            for path in self._work.files
            if self._checks.is_runner_setting(path) or posixpath.basename(path) in manifests.NAMES
        ]
        configured = directives.tools_in_settings(self._work.texts(settings).values())
        return self._checks.reach.words | self._works_reach.words | configured
