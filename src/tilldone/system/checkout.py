"""A folder of files that we track with an index of our own, whatever anyone does with git in it.

An agent may commit, reset, switch branch or delete `.git`, so nothing here trusts that folder.
Our git commands name three places themselves: the user's repository, into which objects go through
their settings and filters; the checkout's files; and our index, which lies outside the checkout.
The `.git` that the agent sees is a stand-in, made by `private_git`.

The work is whatever `git add --all` finds, with these exceptions:

- Pinned paths, such as `.ralph`, keep the content that they had.
- Leftovers, the files that verify and setup wrote, stay out until a worker rewrites them.
- A Python environment stays out, whatever it is called.
- So does a temporary file of ours, which a kill can leave half written.
- An ignored file is in if the worker added it with `git add --force`.
- A repository that the worker made inside the checkout counts as plain files.

With `--in-place` the checkout is the user's own folder (`is_users`). Its files and its `.git`
are then only read.
"""

import os
import shutil
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tilldone.system import excludes, own_index, private_git
from tilldone.system.files import ASIDE_SUFFIX, is_file_in, read_tail, remove
from tilldone.system.git import Git, nul_joined
from tilldone.system.leftovers import Leftovers, group_by_folder
from tilldone.system.repository import SUBMODULE, Change, Repository, set_entries

NESTING_LIMIT = 5  # how many repositories, one inside the other, are turned into plain files


class Staged(NamedTuple):
    """The tree that a checkout's files make, and the paths in which it differs from another."""

    tree: str
    changed: list[str]
    warnings: list[str]


class Checkout:
    """The files in `root`. `own` is a folder outside it, for our index and our notes.

    `pinned` paths are never part of the work. `unpinned` files are, even within one of those.
    """

    always_pinned: Sequence[str] = (".ralph",)  # the specs in it are the task, which is fixed

    def __init__(
        self,
        repo: Repository,
        root: Path,
        own: Path,
        pinned: Sequence[str] = (),
        unpinned: Sequence[str] = (),
    ) -> None:
        self.repo = repo
        self.root = root
        self.own = own
        self.pinned = [*self.always_pinned, *pinned]
        self.unpinned = list(unpinned)
        self.is_users = root == repo.root
        self.index = own / "index"
        own.mkdir(parents=True, exist_ok=True)
        (own / "index.lock").unlink(missing_ok=True)  # only the holder of the run's lock is here
        self.leftovers = Leftovers(root, own)
        self.reclaimed = False  # by the last `tidy`, so the index is ahead of the checkpoint
        self._agents_index_stamp: tuple[int, ...] | None = None  # as we last wrote that index
        self._users_excludes = excludes.users_excludes(repo)
        self._write_excludes()
        self.git = own_index.git_for(repo, root, own)

    @property
    def exists(self) -> bool:
        return self.root.is_dir() and not self.root.is_symlink()

    def adopt_users_index(self) -> None:
        """Start from what the user's index knows, without the flags that hide edits."""
        own_index.adopt_users(self.git, self.repo, self.index)

    def reset(self, tree: str, commit: str, keep: Sequence[str] = ()) -> list[str]:
        """Make the files exactly `tree`, apart from the paths to keep. Returns warnings."""
        assert not self.is_users
        if not self.exists:
            remove(self.root)
            self.index.unlink(missing_ok=True)
            self.root.mkdir(parents=True)
        own_index.write_files(self.git, self.root, "read-tree", "--reset", "-u", tree)
        kept = [f"--exclude={excludes.pattern_for(path)}" for path in keep]
        own_index.write_files(self.git, self.root, "clean", "-ffdxq", *kept)
        self.renew_git(commit)
        warnings = []
        for line in self.git.split("ls-files", "-z", "--stage"):
            if line.startswith(SUBMODULE):  # the line is "mode id stage<tab>path"
                facts, path = line.split("\t", 1)
                warnings += self._check_out_submodule(path, commit=facts.split()[1])
        return warnings

    def renew_git(self, commit: str) -> None:
        """Give the agent a clean `.git` whose HEAD is `commit`."""
        if not self.is_users:
            private_git.renew(self.repo, self.root, self.own, commit)
            self._agents_index_stamp = _stamp(self.root / ".git/index")

    def stage(self, before: str) -> Staged:
        """The tree that the files make now, and how it differs from the tree `before`."""
        changes, warnings = self._add_everything(before)
        if not self.is_users:
            self._note_unignored_leftovers(changes)
        self._pin_new_environments(changes)

        changed = []
        unwanted = []
        for change in changes:
            if self._is_unwanted(change):
                unwanted.append(change)
            else:
                changed.append(change.path)
        if unwanted:
            set_entries(self.git, [(change.path, change.old) for change in unwanted])
        warnings += self._submodule_warnings(unwanted)

        if not changed:
            return Staged(before, changed, warnings)
        return Staged(self.git("write-tree"), changed, warnings)

    def tidy(self, since: int) -> None:
        """Undo the edits of verify or setup, and keep its new files out of the work from now on.

        `since` is when that command began, from `leftovers.now()`.
        """
        if not self.exists:
            return
        edited, untracked = own_index.edited_and_untracked(self.git)
        self._restore(edited)
        found = group_by_folder(self.git, untracked)
        reclaimed = self.reclaim(since)
        self.reclaimed = bool(reclaimed)
        self._leave_behind({*found, *self.leftovers.paths}.difference(reclaimed))
        self.leftovers.note_check(since)

    def undo_edits(self, aside: Path) -> list[str]:
        """Put the tracked files back as they were staged. Returns those copied to `aside` first."""
        if self.is_users:
            return []
        edited = self.git.split("ls-files", "-z", "-m")
        copied = [path for path in edited if is_file_in(self.root, path)]
        for path in copied:
            (aside / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.root / path, aside / path, follow_symlinks=False)
        self._restore(edited)
        return copied

    def reclaim(self, before: float) -> list[str]:
        """Stage the leftovers that a worker rewrote before this time, and return their paths."""
        paths = self.leftovers.rewritten(before)
        if paths:
            own_index.add(self.git, self.root, paths)
            self._leave_behind(without=paths)
        return paths

    # Adding files to our index

    def _add_everything(self, before: str) -> tuple[list[Change], list[str]]:
        """Add the files. Returns the changes since `before`, and warnings of what was skipped."""
        warnings = own_index.add_all(self.git)
        self._add_forced()
        own_index.add(self.git, self.root, self.unpinned)
        changes = own_index.changes_since(self.git, before)
        if self.is_users:
            return changes, warnings
        for _ in range(NESTING_LIMIT):
            nested = self._new_repositories(changes, warnings)
            if not nested:
                break
            self._flatten(nested, changes)
            warnings = own_index.add_all(self.git)
            changes = own_index.changes_since(self.git, before)
        return changes, warnings

    def _add_forced(self) -> None:
        """Add the ignored files that the worker put in its index with `git add --force`."""
        if self.is_users:
            index = self.repo.git_dir / "index"
        else:
            index = self.root / ".git/index"
        if _stamp(index) == self._agents_index_stamp:  # nobody has used it since we wrote it
            return
        listed = self.git.using(GIT_INDEX_FILE=str(index)).maybe(
            "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"
        )
        if not listed:
            return
        forced = [path for path in listed.split("\0")[:-1] if self._may_be_work(path)]
        own_index.add(self.git, self.root, forced)

    def _may_be_work(self, path: str) -> bool:
        if excludes.is_never_work(path) or self._is_pinned(path):
            return False
        return path not in self.leftovers.paths

    def _restore(self, paths: list[str]) -> None:
        """Write these files again from our index."""
        if paths and not self.is_users:
            command = ("checkout-index", "-fu", "-z", "--stdin")
            own_index.write_files(self.git, self.root, *command, stdin=nul_joined(paths))

    # Repositories inside the checkout

    def _new_repositories(self, changes: list[Change], warnings: list[str]) -> list[str]:
        """The folders in which the worker made a repository, which hides their files from git.

        Git adds one that has a commit as a submodule. It skips one that has none, with a warning,
        and then lists it as an untracked folder.
        """
        nested = [change.path for change in changes if change.adds_submodule]
        if warnings:
            untracked = self.git.split("ls-files", "-zo", "--exclude-standard")
            nested += [path for path in untracked if path.endswith("/")]
        return nested

    def _flatten(self, nested: list[str], changes: list[Change]) -> None:
        """Make these repositories plain folders, by moving each `.git` to our own folder."""
        for path in nested:
            inner = self.root / path / ".git"
            if "/worktrees/" in read_tail(inner, 4096):  # a second copy of the project is not work
                self._leave_behind([f"{path.rstrip('/')}/"])
            elif os.path.lexists(inner):
                inner.rename(self.own / f"nested-git-{time.time_ns()}")
        linked = [change.path for change in changes if change.adds_submodule]
        own_index.update(self.git, linked, "--force-remove")

    def _check_out_submodule(self, path: str, commit: str) -> list[str]:
        """Check a submodule out from the user's copy of it, with no network. Returns warnings."""
        empty = f"The submodule {path} is empty. If it is needed: git submodule update --init"
        source = self.repo.root / path
        if not (source / ".git").exists():
            return [empty]
        inner = Repository.around(source)
        if inner.resolve(f"{commit}^{{commit}}") is None:
            return [empty]
        own = self.own / "submodules" / path
        warnings = Checkout(inner, self.root / path, own).reset(inner.tree_of(commit), commit)
        if inner.git("status", "--porcelain"):
            warnings.append(f"Uncommitted edits in the submodule {path} are not part of the run.")
        return warnings

    def _submodule_warnings(self, unwanted: list[Change]) -> list[str]:
        """A warning for each submodule in which the worker edited or committed."""
        if (self.own / "submodules").exists():
            edited = self.git.split("diff-files", "-z", "--name-only", "--ignore-submodules=none")
        else:
            edited = [change.path for change in unwanted if change.moves_submodule]
        return [
            f"Changes in the submodule {path} are not part of the work."
            for path in edited
            if not self._is_pinned(path)
        ]

    # What stays out of the work

    def _is_pinned(self, path: str) -> bool:
        if path in self.unpinned:
            return False
        return any(path == pinned or path.startswith(f"{pinned}/") for pinned in self.pinned)

    def _is_unwanted(self, change: Change) -> bool:
        """Whether a staged change must be taken out of the index again."""
        if change.moves_submodule:  # unwanted if the user's copy lacks the new commit
            theirs = Git(self.repo.root / change.path)
            return theirs.maybe("cat-file", "-e", change.new.id) is None
        # Excluding a file is not enough: a "!" in a .gitignore wins over our excludes.
        is_left_behind = change.path in self.leftovers.paths or change.path.endswith(ASIDE_SUFFIX)
        if change.adds and is_left_behind:
            return True
        return self._is_pinned(change.path)

    def _pin_new_environments(self, changes: list[Change]) -> None:
        """Keep out each Python environment that is new. A test's mock of one has no Python."""
        found = set()
        for change in changes:
            folder, marker, _ = change.path.partition("/conda-meta/")
            if not marker:
                folder, marker, _ = change.path.partition("/pyvenv.cfg")
            if change.adds and marker and os.path.lexists(self.root / folder / "bin/python"):
                found.add(folder)
        if found:
            self.pinned += sorted(found)
            self._write_excludes()

    def _note_unignored_leftovers(self, changes: list[Change]) -> None:
        """If a .gitignore changed, note the files of earlier checks that it no longer hides."""
        if any(change.path.endswith(".gitignore") for change in changes):
            added = [change.path for change in changes if change.adds]
            self._leave_behind(self.leftovers.written_by_checks(added))

    def _leave_behind(self, found: Iterable[str] = (), without: Iterable[str] = ()) -> None:
        """Add to the leftovers and take from them, and exclude them from git."""
        self.leftovers.update(found, without)
        self._write_excludes()

    def _write_excludes(self) -> None:
        paths = [*self.pinned, *self.leftovers.paths]
        (self.own / "excludes").write_bytes(excludes.file_content(self._users_excludes, paths))


class _UsersView(Checkout):
    """The user's checkout as a run's base has it: with all of `.ralph` but our own files."""

    always_pinned = excludes.OUR_FILES


def snapshot(repo: Repository, own: Path, pinned: Sequence[str]) -> Staged:
    """What the user sees, uncommitted and untracked files included. Their index is only read."""
    remove(own)
    files = _UsersView(repo, repo.root, own, pinned)
    files.adopt_users_index()
    return files.stage(repo.tree_of(repo.resolve("HEAD")))


def _stamp(path: Path) -> tuple[int, ...]:
    """A value that changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
