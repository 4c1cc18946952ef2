"""A folder of files that we track with an index of our own, whatever anyone does with git in it.

Objects go straight into the user's repository, through their settings and filters.
"""

import contextlib
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tilldone.system import private_git
from tilldone.system.files import is_file_in, read_tail, remove
from tilldone.system.git import Git, nul_joined
from tilldone.system.leftovers import Leftovers
from tilldone.system.process import MARK
from tilldone.system.repository import (
    ABSENT,
    RAW,
    SUBMODULE,
    Change,
    Repository,
    read_changes,
    set_entries,
)

NEVER_WORK = ("/.ralph/", "__pycache__/", ".pytest_cache/", "node_modules/", ".venv/")
MANY_LEFTOVERS = 50  # files in a new folder, before the folder as a whole counts as left behind
_SETTINGS = (
    "core.bare=false", "core.splitIndex=false", "core.untrackedCache=false", "core.safecrlf=false",
    "core.ignoreStat=false", "core.trustctime=true", "core.checkStat=default", "index.sparse=false",
    "submodule.recurse=false", "advice.addEmbeddedRepo=false",
)  # fmt: skip


class Staged(NamedTuple):
    tree: str
    changed: list[str]
    warnings: list[str]


class Checkout:
    """`own` is a folder for our files. `pinned` paths are never part of the work."""

    def __init__(self, repo: Repository, root: Path, own: Path, pinned: Sequence[str] = ()) -> None:
        self.repo, self.root, self.own = repo, root, own
        self.pinned = (".ralph", *pinned)
        self.is_users = root == repo.root
        self.index = own / "index"
        own.mkdir(parents=True, exist_ok=True)
        (own / "index.lock").unlink(missing_ok=True)  # only the holder of the run's lock is here
        self.leftovers = Leftovers(root, own)
        self.reclaimed = False  # by the last `tidy`, so the index is ahead of the checkpoint
        self._lent: tuple[int, ...] | None = None
        self._users_excludes = _users_excludes(repo)
        self._write_excludes()
        # The user's settings describe their disk and their choice of files, not ours.
        has_modes = not (own / "excludes").stat().st_mode & 0o100
        ours = ("core.sparseCheckout=false", f"core.fileMode={has_modes}")
        self.git = Git(root).using(
            *_SETTINGS,
            *(() if self.is_users else ours),
            f"core.excludesFile={own / 'excludes'}",
            GIT_DIR=str(repo.git_dir),
            GIT_WORK_TREE=str(root),
            GIT_INDEX_FILE=str(self.index),
            LC_ALL="C",
            **{MARK: str(own)},  # so that a resume can end a git that outlived its runner
        )

    @property
    def exists(self) -> bool:
        return self.root.is_dir() and not self.root.is_symlink()

    def adopt_users_index(self) -> None:
        """Start from what the user's index knows, without the flags that hide edits."""
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(self.repo.git_dir / "index", self.index)
        flagged = [line[2:] for line in self.git.split("ls-files", "-z", "-v") if line[0] in "hsS"]
        if present := [path for path in flagged if os.path.lexists(self.root / path)]:
            for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                self.git("update-index", flag, "-z", "--stdin", stdin=nul_joined(present))

    def reset(self, tree: str, commit: str, keep: Sequence[str] = ()) -> list[str]:
        """Make the files exactly `tree`, apart from the paths to keep. Returns warnings."""
        assert not self.is_users
        if not self.exists:
            remove(self.root)
            self.index.unlink(missing_ok=True)
            self.root.mkdir(parents=True)
        self.git("read-tree", "--reset", "-u", tree)
        self.git("clean", "-ffdxq", *(f"--exclude={_pattern(path)}" for path in keep))
        self.renew_git(commit)
        entries = (line.split("\t", 1) for line in self.git.split("ls-files", "-z", "--stage"))
        submodules = [(path, facts.split()[1]) for facts, path in entries if facts[:6] == SUBMODULE]
        return [text for path, pinned in submodules for text in self._fill(path, pinned)]

    def renew_git(self, commit: str) -> None:
        if not self.is_users:
            private_git.renew(self.repo, self.root, self.own, commit)
            self._lent = _stamp(self.root / ".git/index")

    def stage(self, before: str) -> Staged:
        """The tree that the files make now, and how it differs from the tree `before`."""
        warnings = self._add_all()
        self._add_forced()
        changes = self._staged_changes(before)
        for _ in range(0 if self.is_users else 5):  # one repository may lie inside another
            if not self._flatten_new_repositories(changes, warnings):
                break
            warnings = self._add_all()
            changes = self._staged_changes(before)
        if not self.is_users and any(change.path.endswith(".gitignore") for change in changes):
            new = [change.path for change in changes if change.old.mode == ABSENT]
            self._leave_behind(self.leftovers.written_by_checks(new))
        unwanted = {change for change in changes if self._is_unwanted(change)}
        if unwanted:
            set_entries(self.git, [(change.path, change.old) for change in unwanted])
        edited = [c.path for c in unwanted if c.new.mode == SUBMODULE == c.old.mode]
        if (self.own / "submodules").exists():
            edited = self.git.split("diff-files", "-z", "--name-only", "--ignore-submodules=none")
        warnings += [
            f"Changes in the submodule {path} are not part of the work."
            for path in edited
            if not self._is_pinned(path)
        ]
        changed = [change.path for change in changes if change not in unwanted]
        return Staged(self.git("write-tree") if changed else before, changed, warnings)

    def tidy(self, since: int) -> None:
        """After verify or setup: keep what it left behind out of the work, from now on."""
        if not self.exists:
            return
        # Twice as fast as ls-files on a big tree. Its second column compares files with our index.
        lines = self.git.split("status", "-z", "-uall", "--no-renames", "--ignore-submodules=all")
        self._restore([line[3:] for line in lines if line[1] not in " ?"])
        found = self._by_folder([line[3:] for line in lines if line[1] == "?"])
        reclaimed = self.reclaim(since)
        self.reclaimed = bool(reclaimed)
        self._leave_behind({*found, *self.leftovers.paths}.difference(reclaimed))
        self.leftovers.note_check(since)

    def undo_edits(self, aside: Path) -> list[str]:
        """Put the tracked files back as they were staged, keeping copies of those that differ."""
        edited = [] if self.is_users else self.git.split("ls-files", "-z", "-m")
        copied = [path for path in edited if is_file_in(self.root, path)]
        for path in copied:
            (aside / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.root / path, aside / path, follow_symlinks=False)
        self._restore(edited)
        return copied

    def reclaim(self, before: float) -> list[str]:
        """Stage the leftovers that a worker has since made its own."""
        if paths := self.leftovers.rewritten(before):
            self._add(paths)
            self._leave_behind(without=paths)
        return paths

    def _restore(self, paths: list[str]) -> None:
        if paths and not self.is_users:
            self.git("checkout-index", "-fu", "-z", "--stdin", stdin=nul_joined(paths))

    def _leave_behind(self, found: Iterable[str] = (), without: Iterable[str] = ()) -> None:
        self.leftovers.update(found, without)
        self._write_excludes()

    def _add_all(self) -> list[str]:
        done = self.git.attempt("add", "--all", "--sparse", "--ignore-errors")
        said = done.stderr.decode(errors="replace")
        skipped = re.findall(
            r"^error: (.*(?:commit checked out|denied|nvalid path.*))$", said, re.M
        )
        if done.returncode and (not skipped or re.search("No space left|quota|^fatal", said, re.M)):
            self.git.fail(done)
        return [f"Left out: {reason}" for reason in skipped[:5]]

    def _add_forced(self) -> None:
        """An ignored file is work if the worker says so, with `git add --force`."""
        index = (self.repo.git_dir if self.is_users else self.root / ".git") / "index"
        if _stamp(index) == self._lent:  # nobody has used it since we wrote it
            return
        listed = self.git.using(GIT_INDEX_FILE=str(index)).maybe(
            "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"
        )
        paths = (listed or "").split("\0")[:-1]
        forced = [p for p in paths if not any(name in f"/{p}" for name in NEVER_WORK)]
        self._add([p for p in forced if not (self._is_pinned(p) or p in self.leftovers.paths)])

    def _add(self, paths: list[str]) -> None:
        if files := [path for path in paths if is_file_in(self.root, path)]:
            self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_joined(files))

    def _staged_changes(self, before: str) -> list[Change]:
        return read_changes(self.git.split("diff-index", "--cached", *RAW, before))

    def _flatten_new_repositories(self, changes: list[Change], warnings: list[str]) -> bool:
        """A repository that the worker made inside ours would hide its files from the work."""
        linked = [c for c in changes if c.new.mode == SUBMODULE != c.old.mode]
        others = self.git.split("ls-files", "-zo", "--exclude-standard") if warnings else []
        nested = [change.path for change in linked] + [path for path in others if path[-1] == "/"]
        for path in nested:
            inner = self.root / path / ".git"
            if "/worktrees/" in read_tail(inner, 4096):  # a second copy of the project
                self._leave_behind([f"{path.rstrip('/')}/"])
            elif os.path.lexists(inner):
                inner.rename(self.own / f"nested-git-{time.time_ns()}")
        if linked:
            paths = nul_joined([change.path for change in linked])
            self.git("update-index", "--force-remove", "-z", "--stdin", stdin=paths)
        return bool(nested)

    def _is_pinned(self, path: str) -> bool:
        return any(path == pinned or path.startswith(f"{pinned}/") for pinned in self.pinned)

    def _is_unwanted(self, change: Change) -> bool:
        if change.new.mode == SUBMODULE == change.old.mode:  # to a commit that only we have?
            theirs = Git(self.repo.root / change.path)
            return theirs.maybe("cat-file", "-e", change.new.id) is None
        # Excluding it is not enough: a "!" in a .gitignore wins over our excludes.
        left = change.old.mode == ABSENT and change.path in self.leftovers.paths
        return left or self._is_pinned(change.path)

    def _fill(self, path: str, commit: str) -> list[str]:
        """Check a submodule out from the user's copy of it, with no network."""
        source = self.repo.root / path
        inner = Repository.around(source) if (source / ".git").exists() else None
        if inner is None or inner.resolve(f"{commit}^{{commit}}") is None:
            return [f"The submodule {path} is empty. If it is needed: git submodule update --init"]
        own = self.own / "submodules" / path
        warnings = Checkout(inner, self.root / path, own).reset(inner.tree_of(commit), commit)
        if inner.git("status", "--porcelain"):
            warnings.append(f"Uncommitted edits in the submodule {path} are not part of the run.")
        return warnings

    def _by_folder(self, paths: list[str]) -> list[str]:
        """Name a build folder once, not each of its files."""
        if len(paths) < MANY_LEFTOVERS:
            return paths
        listed = self.git.split("ls-files", "-zo", "--directory", "--exclude-standard")
        new_folders = {path for path in listed if path.endswith("/")}

        def folder_of(path: str) -> str:
            parents = (f"{parent}/" for parent in Path(path).parents)
            return next((parent for parent in parents if parent in new_folders), path)

        sizes = Counter(map(folder_of, paths))
        return list({folder_of(p) if sizes[folder_of(p)] >= MANY_LEFTOVERS else p for p in paths})

    def _write_excludes(self) -> None:
        ours = [*NEVER_WORK, *map(_pattern, (*self.pinned[1:], *self.leftovers.paths))]
        text = self._users_excludes + b"\n" + os.fsencode("\n".join(ours)) + b"\n"
        (self.own / "excludes").write_bytes(text)


def snapshot(repo: Repository, own: Path, pinned: Sequence[str]) -> Staged:
    """What the user sees, uncommitted and untracked files included. Their index is only read."""
    remove(own)
    files = Checkout(repo, repo.root, own, pinned)
    files.adopt_users_index()
    return files.stage(repo.tree_of(repo.resolve("HEAD")))


def _users_excludes(repo: Repository) -> bytes:
    """Git reads only one excludes file, so ours starts with theirs."""
    named = repo.git.maybe("config", "--type=path", "core.excludesFile")
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    try:
        return (repo.root / named if named else config / "git/ignore").read_bytes()
    except OSError:
        return b""


def _stamp(path: Path) -> tuple[int, ...]:
    with contextlib.suppress(OSError):
        facts = path.stat()
        return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
    return ()


def _pattern(path: str) -> str:
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")
