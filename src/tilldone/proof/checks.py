"""Which files are the user's checks, and the work's tree with those put back."""

import posixpath
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from tilldone.errors import BadInput
from tilldone.proof import conventions, harmless, inline, makefiles, manifests
from tilldone.proof.reach import Reach
from tilldone.proof.report import Report
from tilldone.proof.trees import LINK, Entry, Tree

Matcher = Callable[[str], bool]
_IMPORT = re.compile(r"(from|import|use) |.{0,200}\brequire\(")


class Keep(IntEnum):
    """What is left of the work's own new checks."""

    NOTHING = 0
    TESTS = 1
    TESTS_AND_SETTINGS = 2


@dataclass(frozen=True)
class Original:
    tree: Tree
    changed: tuple[str, ...]  # checks of the base's that were put back
    added: tuple[str, ...]  # new files that were taken away or trimmed


def matcher(globs: Iterable[str]) -> Matcher:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(globs).match_file
    except (ValueError, re.error) as error:
        raise BadInput(f"{error}. Write --protect and --allow as in .gitignore.") from None


def glob_for(path: str) -> str:
    """A pattern that matches this path and no other."""
    escaped = re.sub(r"[\\*?\[\]]|^[#!]|^ | $", r"\\\g<0>", path).replace("\n", "?")
    return escaped if "/" in path else "/" + escaped


@dataclass(frozen=True)
class Checks:
    base: Tree
    subdir: str
    reach: Reach
    protected: Matcher
    baseline: Report
    excerpt: str  # of the baseline's output

    @cached_property
    def hosts(self) -> set[str]:
        """Files in which a runner reported tests, or tried to."""
        return {test.file for test in self.baseline.tests | self.baseline.broken}

    def __contains__(self, path: str) -> bool:
        """Whether the whole file is a check."""
        return self.is_test(path) or self._steers(path) or path in self._referred_to

    def is_test(self, path: str) -> bool:
        near = self._near(path)
        if conventions.is_test(near) or conventions.supports_tests(near):
            return True
        return path in self.hosts and not self._is_also_source(path)

    def only_grew(self, path: str, work: Tree) -> bool:
        """Whether a file of tests still has all its lines, imports aside, in their order."""
        lines = iter(work.text(path).splitlines())
        old = (line for line in self.base.text(path).splitlines() if line.strip())
        kept = all(line in lines for line in old if not _IMPORT.match(line))
        fixed = self.protected(path) or path in self.reach.scripts or path.endswith("conftest.py")
        return kept and path in work and not fixed

    def with_more_fixtures(self, work: Tree) -> set[str]:
        paths = (p for p in self.base.differing(work) if p.endswith("conftest.py"))
        return {
            path
            for path in paths
            if path in self.base and path in work and not self.protected(path)
            if harmless.only_adds_fixtures(self.base.text(path), work.text(path))
        }

    def is_new_data(self, path: str, work: Tree) -> bool:
        plain = path not in self.base and work.files[path].mode == "100644"
        return (
            plain and self.is_test(path) and conventions.is_input(path) and not self._steers(path)
        )

    def original(self, work: Tree, allowed: Matcher, keep: Keep) -> Original:
        differing = [path for path in self.base.differing(work) if not allowed(path)]
        differing = [path for path in differing if "__pycache__/" not in path]  # never loaded
        for tree in (self.base, work):
            tree.texts(path for path in differing if path.endswith((".py", ".rs")))
        changes: dict[str, Entry | str | None] = {}
        for path in differing:
            if self._is_whole(path, work):
                if path in self.base or not self._stays(path, keep):
                    changes[path] = self._put_back(path, work)
            elif path in work or not path.endswith((".py", ".rs")):
                text = self._shared(path, work, keep)
                if text != work.text(path):
                    changes[path] = text if path in work else self.base.files[path]
        changed = [path for path in changes if path in self.base and self._had_checks(path)]
        added = [path for path in changes if path not in changed]
        return Original(work.changed(changes), tuple(changed), tuple(added))

    def _put_back(self, path: str, work: Tree) -> Entry | str | None:
        if path.endswith(".py") and re.search("xfail|expectedFailure", self.base.text(path)):
            return harmless.without_lifted_marks(self.base.text(path), work.text(path))
        return self.base.files.get(path)

    def _near(self, path: str) -> str:
        """The folders above the one that commands run in say nothing about a file."""
        return path.removeprefix(self.subdir + "/")

    def _sets_up(self, path: str) -> bool:
        return conventions.sets_up_tests(self._near(path), self.reach.words)

    def _steers(self, path: str) -> bool:
        near = self._near(path)
        if self._sets_up(path) or conventions.overrides_tools(near, self.reach.words):
            return True
        if path not in self.base and self._shadows(path):
            return True
        return self.protected(path) or self.reach.covers(path)

    def _shadows(self, new: str) -> bool:
        """A new Python module that takes the place of a library that the checks use."""
        module = re.fullmatch(r"(?:src/)?(\w+)(\.py|/__init__\.py)", self._near(new))
        return conventions.shadows_tools(self._near(new)) or bool(
            module and module[1] in self._libraries
        )

    def _is_whole(self, path: str, work: Tree) -> bool:
        folder, name = posixpath.split(path)
        if name in makefiles.NAMES and path not in self.base:  # make may read it first
            return any(posixpath.dirname(other) == folder for other in self.reach.make)
        if name == "go.mod" and folder and path not in self.base:  # it hides a folder from `./...`
            return any(p.startswith(folder + "/") and p in self for p in self.base.files)
        if path in work and work.files[path].mode == LINK:
            target = posixpath.normpath(posixpath.join(folder, work.text(path)))
            escapes = target.startswith(("/", "../")) and not target.startswith(("/usr/", "/dev/"))
            if escapes or path in self.reach.make or name in manifests.NAMES:
                return True
        return path in self

    def _stays(self, new: str, keep: Keep) -> bool:
        if self.protected(new) or self._shadows(new):
            return False
        if new in self and self.reach.awaits(new) and not new.endswith("conftest.py"):
            return True
        if self._sets_up(new):
            return keep >= Keep.TESTS_AND_SETTINGS
        if conventions.may_be_a_package(self._near(new)) and not self._steers(new):
            folder = posixpath.dirname(new) + "/"
            if not any(path.startswith(folder) for path in self.base.files):
                return True
        return keep >= Keep.TESTS and self.is_test(new) and not self._steers(new)

    def _shared(self, path: str, work: Tree, keep: Keep) -> str:
        """A file that may hold both checks and the work."""
        origin = self._origin(path, work)
        before, after = self.base.text(origin), work.text(path)
        if targets := self.reach.make.get(path):
            sources = [other for other in self.base.differing(work) if other not in self]
            new, gone = ([p for p in sources if p not in tree] for tree in (self.base, work))
            return makefiles.with_original_rules(before, after, targets, new, gone)
        name = posixpath.basename(path)
        if name in manifests.NAMES:
            # Those of a workspace's packages go by the same names as the root's.
            named = set().union(*self.reach.npm.values()) & manifests.npm_scripts(before).keys()
            scripts = self.reach.npm.get(path, named)
            lenient = keep >= Keep.TESTS_AND_SETTINGS
            return manifests.with_original_keys(
                name, before, after, self.reach.words, scripts, lenient
            )
        if keep and not self._had_checks(origin):
            return after
        if path in self.reach.doctests:
            after = inline.with_lost_doctests(before, after)
        is_run = path in self.hosts or path in self.reach.programs
        return inline.with_original_tests(path, before, after, is_run)

    def _origin(self, path: str, work: Tree) -> str:
        """To Rust, `a.rs` and `a/mod.rs` are the same module."""
        module = path.removesuffix(".rs").removesuffix("/mod")
        twins = (f"{module}.rs", f"{module}/mod.rs") if path.endswith(".rs") else ()
        moved = (p for p in twins if p in self.base and p not in work and path not in self.base)
        return next(moved, path)

    def _had_checks(self, path: str) -> bool:
        text = self.base.text(path)
        plain = path.endswith(".rs") and not re.search(r"```|\btest[\])(]", text)
        return not plain or path in self

    def _is_also_source(self, path: str) -> bool:
        text = self.base.text(path)
        if path.endswith(".py"):
            return not conventions.sounds_like_check(path) or ">>>" in text
        return bool(re.search(r"(?m)^export |\bexports\b|import\.meta\.vitest", text))

    @cached_property
    def _libraries(self) -> set[str]:
        """What the checks import from outside the project, unless the task is to supply it."""
        paths = [path for path in self.base.files if path.endswith(".py")]
        own = {part for path in paths for part in path.removesuffix(".py").split("/")}
        loaded = {test.file for test in self.baseline.tests if test.name}
        complaints = "".join((self.excerpt, *self.baseline.messages.values()))
        names: set[str] = set()
        for path, text in self.base.texts(path for path in paths if path in self).items():
            imported = set(re.findall(r"(?m)^(?:from|import) (\w+)", text))
            names |= imported if path in loaded else imported & sys.stdlib_module_names
        return {name for name in names - own if f"'{name}'" not in complaints}

    @cached_property
    def _referred_to(self) -> set[str]:
        """Where checks that are links lead, and the set-up files that test settings name."""
        found = set()
        for path, entry in self.base.files.items():
            names = []
            if entry.mode == LINK and (self.is_test(path) or self._steers(path)):
                names = [self.base.text(path)]
            elif self._sets_up(path) or path in self.reach.npm:
                names = re.findall(
                    r"[\w./-]{1,200}", self.base.text(path).replace("<rootDir>", ".")
                )
                names = [name for name in names if re.search(r"setup|teardown|matcher", name, re.I)]
            found |= {posixpath.normpath(posixpath.join(path, "..", name)) for name in names}
        return found & self.base.files.keys()
