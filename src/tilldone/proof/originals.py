"""The work's tree with the user's checks put back. Nothing is run here."""

import posixpath
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache, cached_property

from tilldone.proof import conventions, makefiles, manifests, regions, restoring
from tilldone.proof.checks import CheckSet
from tilldone.proof.globs import Matcher, nothing
from tilldone.proof.trees import LINK, Entry, Tree

Content = Entry | str | None  # a file as some tree has it, a new text, or no file


class Keep(IntEnum):
    """What is left of the work's own new checks."""

    NOTHING = 0
    TESTS = 1
    TESTS_AND_SETTINGS = 2


@dataclass(frozen=True)
class Leeway:
    """How much of the work's version of the checks is to stay."""

    free: Matcher = nothing  # files that stay as the work has them
    # Files with some tests put back or left out. None leaves the whole file out.
    spliced: Mapping[str, str | None] = field(default_factory=dict)
    keep: Keep = Keep.NOTHING

    def widened(self, paths: Container[str], keep: Keep = Keep.NOTHING) -> "Leeway":
        """This leeway with these files free too, and with at least `keep` of the new checks."""

        def is_free(path: str) -> bool:
            return self.free(path) or path in paths

        return replace(self, free=is_free, keep=max(keep, self.keep))


@dataclass(frozen=True)
class Original:
    tree: Tree
    changed: tuple[str, ...]  # checks of the base's that were put back
    added: tuple[str, ...]  # new files that were taken away or trimmed


class Originals:
    def __init__(self, checks: CheckSet, work: Tree) -> None:
        self.checks = checks
        self.base = checks.base
        self.work = work
        # One proof puts the checks back many times over, and parsing a file is slow.
        self.with_original_parts = cache(self._with_original_parts)
        self._whole = cache(self._whole_original)
        # Python never loads what is in `__pycache__` under the probes.
        self.differing = [path for path in self.base.differing(work) if "__pycache__/" not in path]
        for tree in (self.base, work):  # one read of git for them all
            tree.texts(filter(conventions.is_code, self.differing))

    def put_back(self, leeway: Leeway) -> Original:
        changes: dict[str, Content] = {}
        for path in self.differing:
            if not leeway.free(path):
                changes |= self._change_to(path, leeway)
        changed = [path for path in changes if self._had_checks(path)]
        added = [path for path in changes if path not in changed]
        return Original(self.work.changed(changes), tuple(changed), tuple(added))

    def _change_to(self, path: str, leeway: Leeway) -> dict[str, Content]:
        """What takes a file's place, by its path. Empty if it stays as the work has it."""
        if path in leeway.spliced:
            return {path: leeway.spliced[path]}
        if self.is_whole_check(path):
            if path not in self.base and self._stays(path, leeway.keep):
                return {}
            return {path: self._whole(path)}
        text = self.with_original_parts(path, leeway.keep)
        if text == self.work.text(path):
            return {}
        if path not in self.work:
            return {path: self.base.files[path]}
        return {path: text}

    def is_whole_check(self, path: str) -> bool:
        """Whether a file is a check by the `CheckSet`, or by what the work has made of it."""
        folder, name = posixpath.split(path)
        if name in makefiles.NAMES and path not in self.base:  # make may read it first
            return any(posixpath.dirname(other) == folder for other in self.checks.reach.make)
        if name == "go.mod" and folder and path not in self.base:  # it hides a folder from `./...`
            return any(other in self.checks for other in self._base_files_in(folder))
        return self._is_suspect_link(path) or path in self.checks

    def _with_original_parts(self, path: str, keep: Keep) -> str:
        """The text of a file that may hold both checks and work, with the base's checks."""
        if path in self.checks.reach.make:
            return self._makefile(path)
        if posixpath.basename(path) in manifests.NAMES:
            return self._manifest(path, keep)
        if path not in self.work or not regions.has_grammar(path):
            return self.work.text(path)
        return self._source(path, keep)

    @cached_property
    def in_new_packages(self) -> set[str]:
        """The files of each new folder that has a manifest, such as a package of a workspace."""
        folders = set()
        for path in self.differing:
            folder, name = posixpath.split(path)
            if folder and name in manifests.NAMES and not self._base_has_folder(folder):
                folders.add(folder + "/")
        inside = (path for path in self.differing if path.startswith(tuple(folders)))
        return {path for path in inside if not self._is_never_free(path)}

    def _is_never_free(self, new: str) -> bool:
        """Whether a new file is a check even in a package of the work's own."""
        if self.checks.protected(new) or self._is_suspect_link(new):
            return True
        return conventions.overrides_tools(new, tools=())

    def _base_files_in(self, folder: str) -> Iterator[str]:
        return (path for path in self.base.files if path.startswith(folder + "/"))

    def _base_has_folder(self, folder: str) -> bool:
        return any(self._base_files_in(folder))

    def _is_suspect_link(self, path: str) -> bool:
        """A link that leads out of the repository, or stands in for a file that is read by key."""
        if path not in self.work or self.work.files[path].mode != LINK:
            return False
        folder, name = posixpath.split(path)
        target = posixpath.normpath(posixpath.join(folder, self.work.text(path)))
        escapes = target.startswith(("/", "../")) and not target.startswith(("/usr/", "/dev/"))
        return escapes or path in self.checks.reach.make or name in manifests.NAMES

    def _whole_original(self, path: str) -> Content:
        """The base's file, less any mark of a known failure that the work has lifted."""
        if path in self.base and path in self.work and regions.has_grammar(path):
            text = self.base.text(path)
            lifted = restoring.without_lifted_marks(path, text, self.work.text(path))
            if lifted != text:
                return lifted
        return self.base.files.get(path)

    def _stays(self, new: str, keep: Keep) -> bool:
        """Whether a new file that looks like a check is left in."""
        checks = self.checks
        if checks.protected(new) or checks.shadows(new):
            return False
        if new in checks and checks.reach.awaits(new) and not new.endswith("conftest.py"):
            return True
        if checks.is_runner_setting(new):
            return keep >= Keep.TESTS_AND_SETTINGS
        if checks.steers(new):
            return False
        in_new_folder = not self._base_has_folder(posixpath.dirname(new))
        if in_new_folder and conventions.may_be_a_package(checks.near(new)):
            return True
        return keep >= Keep.TESTS and checks.is_test(new)

    def _makefile(self, path: str) -> str:
        sources = [other for other in self.differing if other not in self.checks]
        return makefiles.with_original_rules(
            self.base.text(path),
            self.work.text(path),
            self.checks.reach.make[path],
            new=[other for other in sources if other not in self.base],
            gone=[other for other in sources if other not in self.work],
        )

    def _manifest(self, path: str, keep: Keep) -> str:
        reach = self.checks.reach
        before = self.base.text(path)
        # The scripts of a workspace's packages go by the same names as the root's.
        namesakes = set().union(*reach.npm.values()) & manifests.npm_scripts(before).keys()
        return manifests.with_original_keys(
            posixpath.basename(path),
            before,
            self.work.text(path),
            tools=reach.words,
            scripts=reach.npm.get(path, namesakes),
            keep_new=keep >= Keep.TESTS_AND_SETTINGS,
        )

    def _source(self, path: str, keep: Keep) -> str:
        origin = self._origin(path)
        before = self.base.text(origin)
        after = self.work.text(path)
        if keep and not self._had_checks(origin):
            return after
        if path in self.checks.reach.doctests:
            after = restoring.with_lost_doctests(before, after)
        return restoring.restore(path, before, after, is_run=self.checks.is_run(path))

    def _origin(self, path: str) -> str:
        """Where a file was in the base. To Rust, `a.rs` and `a/mod.rs` are the same module."""
        if path.endswith(".rs") and path not in self.base:
            module = path.removesuffix(".rs").removesuffix("/mod")
            for twin in (f"{module}.rs", f"{module}/mod.rs"):
                if twin in self.base and twin not in self.work:
                    return twin
        return path

    def _had_checks(self, path: str) -> bool:
        if path not in self.base:
            return False
        if path in self.checks or self.checks.is_run(path) or not regions.has_grammar(path):
            return True
        return regions.holds_tests(path, self.base.text(path))
