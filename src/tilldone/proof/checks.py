"""Which files are the user's checks, and why.

No reading of a project can settle this, so the answer is worked out once, from the base, and is
shown to the user, who can correct it with --protect and --allow.
"""

import posixpath
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import Enum
from functools import cached_property

from tilldone.proof import conventions, manifests
from tilldone.proof.ecosystems import homes
from tilldone.proof.globs import matcher
from tilldone.proof.reach import Reach
from tilldone.proof.report import Report
from tilldone.proof.trees import LINK, Tree
from tilldone.rules.evidence import CheckGroup
from tilldone.rules.text import printable

MOST_PATHS = 30  # of a group, in the journal


class Reason(Enum):
    """Why a file is a check. The value is what the user reads."""

    SCRIPT = "scripts that verify runs"
    SETTINGS = "settings of the test runner"
    OBEYED = "files that verify's tools obey"
    FIXTURE = "named like fixtures or expected results"
    TEST = "named like tests, or in a folder of tests"
    REPORTED = "a runner reported tests in them"
    NAMED = "verify names them as tests or compares with them"
    REFERRED_TO = "a check's link or the runner's settings lead to them"
    PROTECTED = "--protect covers them"
    # Only a part of these files is a check.
    MANIFEST = "only their test settings, and the scripts that verify runs"
    MAKEFILE = "only the targets that check"
    SOURCE = "only the tests inside them"


class CheckSet:
    """The user's checks. `path in checks` tells whether the whole of a file is one.

    It also answers for a path that the base does not have, since a new file can steer a runner.
    """

    def __init__(
        self,
        base: Tree,
        command: str,
        subdir: str,
        protect: Iterable[str],
        report: Report,
        output: str = "",
    ) -> None:
        """`report` and `output` are the baseline's, and are empty where it has not been run."""
        self.base = base
        self.subdir = subdir
        self.protected = matcher(protect)
        self.reach = Reach(base, command, subdir)
        self.reach.words |= report.runners
        self._report = report
        self._output = output
        # The files in which a runner reported tests, or tried to.
        self.hosts = {test.file for test in report.tests | report.broken}

    def __contains__(self, path: str) -> bool:
        return self.reason(path) is not None

    def reason(self, path: str) -> Reason | None:
        """Say why the whole of a file is a check; None if it is not."""
        if path in self.reach.scripts and path not in self.hosts:
            return Reason.SCRIPT
        if self.is_runner_setting(path):
            return Reason.SETTINGS
        if self._is_obeyed(path):
            return Reason.OBEYED
        if reason := self._reason_as_test(path):
            return reason
        if self.reach.covers(path):
            return Reason.NAMED
        if path in self._referred_to:
            return Reason.REFERRED_TO
        if self.protected(path):
            return Reason.PROTECTED
        return None

    def groups(self) -> tuple[CheckGroup, ...]:
        """List the base's checks by reason, in a size that does not grow with the repository."""
        by_reason = defaultdict(list)
        partial = self._partial_checks()
        for path in self.base.files:
            reason = self.reason(path) or partial.get(path)
            if reason:
                by_reason[reason].append(path)
        sizes = _folder_sizes(self.base.files)
        groups = []
        for reason in Reason:
            if paths := _as_folders(by_reason[reason], sizes):
                shown = tuple(map(printable, paths[:MOST_PATHS]))
                groups.append(CheckGroup(reason.value, shown, len(paths) - len(shown)))
        return tuple(groups)

    @cached_property
    def has_tests(self) -> bool:
        """Whether the base has any. If not, new settings cannot change how they are run."""
        return bool(self.hosts or self.reach.scripts) or any(map(self.is_test, self.base.files))

    def is_test(self, path: str) -> bool:
        """Whether a file is a test, or serves tests as a helper, a fixture or an answer."""
        return self._reason_as_test(path) is not None

    def is_runner_setting(self, path: str) -> bool:
        return conventions.sets_up_tests(self.near(path), self.reach.words)

    def steers(self, path: str) -> bool:
        """Whether a file decides how verify runs, or is held fixed by the command or the user."""
        if self.is_runner_setting(path) or self._is_obeyed(path):
            return True
        return self.protected(path) or self.reach.covers(path)

    def shadows(self, path: str) -> bool:
        """Whether a new Python module takes the place of a library that the checks use."""
        if path in self.base:
            return False
        if conventions.shadows_tools(self.near(path)):
            return True
        module = re.fullmatch(r"(?:src/)?(\w+)(\.py|/__init__\.py)", self.near(path))
        return module is not None and module[1] in self._libraries

    def is_run(self, path: str) -> bool:
        """Whether verify runs this very file, or tests in it."""
        return path in self.hosts or path in self.reach.programs

    def near(self, path: str) -> str:
        """The path without the folder that commands run in, whose name says nothing of a file."""
        return path.removeprefix(self.subdir + "/")

    def _is_obeyed(self, path: str) -> bool:
        return conventions.overrides_tools(self.near(path), self.reach.words) or self.shadows(path)

    def _reason_as_test(self, path: str) -> Reason | None:
        near = self.near(path)
        if path in self._misnamed_source:
            return None
        if conventions.is_test(near):
            return Reason.TEST
        if conventions.supports_tests(near):
            return Reason.FIXTURE
        if path in self.hosts and not conventions.is_also_source(path, self.base.text(path)):
            return Reason.REPORTED
        return None

    @cached_property
    def _misnamed_source(self) -> set[str]:
        """Files such as `ab_test.py`, in which neither the runner nor a reader finds a test."""
        if not self._report.runners:
            return set()
        with_tests = {test.file for test in self._report.tests}
        candidates = [
            path
            for path in self.base.files
            if path not in with_tests and conventions.only_ends_like_a_test(self.near(path))
        ]
        texts = self.base.texts(candidates)
        return {path for path, text in texts.items() if not conventions.speaks_of_tests(text)}

    @cached_property
    def _libraries(self) -> set[str]:
        """What the checks import from outside the project, unless the task is to supply it."""
        paths = [path for path in self.base.files if path.endswith(".py")]
        own = {part for path in paths for part in path.removesuffix(".py").split("/")}
        names = self._imported_by(path for path in paths if path in self) - own
        complaints = "".join((self._output, *self._report.messages.values()))
        return {name for name in names if f"'{name}'" not in complaints}

    def _imported_by(self, paths: Iterable[str]) -> set[str]:
        loaded = {test.file for test in self._report.tests if test.name}
        names: set[str] = set()
        for path, text in self.base.texts(paths).items():
            imported = set(re.findall(r"(?m)^(?:from|import) (\w+)", text))
            if path not in loaded:  # it may be what is missing that keeps the file from loading
                imported &= sys.stdlib_module_names
            names |= imported
        return names

    @cached_property
    def _referred_to(self) -> set[str]:
        """Where checks that are links lead, and the set-up files that test settings name."""
        found = set()
        for path, entry in self.base.files.items():
            names = []
            if entry.mode == LINK and (self.is_test(path) or self.steers(path)):
                names = [self.base.text(path)]
            elif self.is_runner_setting(path) or path in self.reach.npm:
                names = conventions.set_up_files_named_in(self.base.text(path))
            for name in names:
                found.add(posixpath.normpath(posixpath.join(path, "..", name)))
        return found & self.base.files.keys()

    def _partial_checks(self) -> dict[str, Reason]:
        """The files of which only a part is a check."""
        found = {}
        for path in self.base.files:
            if posixpath.basename(path) in manifests.NAMES:
                found[path] = Reason.MANIFEST
            elif path in self.reach.make:
                found[path] = Reason.MAKEFILE
        for paths in homes(self.base, self._report.tests).values():
            found |= dict.fromkeys(paths, Reason.SOURCE)
        found |= dict.fromkeys(self.reach.doctests, Reason.SOURCE)
        return found


def _folder_sizes(paths: Iterable[str]) -> Counter[str]:
    """Count the files beneath each folder."""
    return Counter(folder for path in paths for folder in _folders_above(path))


def _folders_above(path: str) -> list[str]:
    """The outermost first, each with its closing slash."""
    return [path[: slash.end()] for slash in re.finditer("/", path)]


def _as_folders(paths: list[str], sizes: Counter[str]) -> list[str]:
    """Put a folder in the place of its files, where all of them are listed."""
    listed = _folder_sizes(paths)
    found = set()
    for path in paths:
        whole = [one for one in _folders_above(path) if listed[one] == sizes[one] > 1]
        found.add(whole[0] if whole else path)
    return sorted(found)
