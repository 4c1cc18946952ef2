"""The user's repository: reading it, and adding objects and branches of our own to it."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tilldone.errors import BadInput, BrokenEnvironment, Refused
from tilldone.rules.text import encodable, printable
from tilldone.system.git import Git
from tilldone.system.secrets import mask

OLDEST_GIT = (2, 38)  # merge-tree --write-tree
OUR_NAME = "tilldone"
OUR_EMAIL = "tilldone@localhost"
OUR_IDENTITY = {
    "GIT_AUTHOR_NAME": OUR_NAME,
    "GIT_AUTHOR_EMAIL": OUR_EMAIL,
    "GIT_COMMITTER_NAME": OUR_NAME,
    "GIT_COMMITTER_EMAIL": OUR_EMAIL,
}
# The modes that git gives to a path that is not there, and to a submodule.
ABSENT = "000000"
SUBMODULE = "160000"
# The options of a diff that `read_changes` can read.
RAW = ("--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=dirty")


class TreeEntry(NamedTuple):
    """What a tree holds at one path: a mode, and the id of an object."""

    mode: str
    id: str


class Change(NamedTuple):
    """One path in which two trees differ."""

    path: str
    old: TreeEntry
    new: TreeEntry

    @property
    def adds(self) -> bool:
        return self.old.mode == ABSENT

    @property
    def deletes(self) -> bool:
        return self.new.mode == ABSENT

    @property
    def adds_submodule(self) -> bool:
        return self.new.mode == SUBMODULE and self.old.mode != SUBMODULE

    @property
    def moves_submodule(self) -> bool:
        """Whether it points an existing submodule at another commit."""
        return self.new.mode == SUBMODULE and self.old.mode == SUBMODULE


class Merge(NamedTuple):
    tree: str  # with conflict markers, if there are conflicts
    conflicts: list[str]


@dataclass(frozen=True)
class Repository:
    root: Path
    subdir: str  # where the user is, from the root
    git_dir: Path
    common_dir: Path  # differs from `git_dir` in a linked worktree

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        """The repository that holds this folder."""
        asked = ("--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-prefix")
        done = Git(folder, {"LC_ALL": "C"}).attempt("rev-parse", *asked)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            if "not a git repository" in said or "work tree" in said:
                said = "Go to your project's folder, or run `git init` here first."
            raise BadInput(f"{folder} is not in a git repository that can be used. {said}")
        answers = os.fsdecode(done.stdout).split("\n")[:-1]
        if len(answers) != len(asked):  # a folder's name holds a newline
            answers = [Git(folder)("rev-parse", question) for question in asked]
        root, git_dir, common_dir, prefix = answers
        if encodable(root + prefix) != root + prefix:
            raise BadInput(f"The name of {folder} is not UTF-8. Rename the folder.")
        return cls(Path(root), prefix.rstrip("/"), Path(git_dir), (folder / common_dir).resolve())

    @property
    def git(self) -> Git:
        return Git(self.root)

    def require_recent_git(self) -> str:
        """Refuse a git that is too old. Returns its version, as git words it."""
        version = self.git("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
            raise BrokenEnvironment(f"{version} is too old. Install git 2.38 or later.")
        return version

    def resolve(self, name: str) -> str | None:
        """The object id that a name stands for; None if there is none."""
        return self.git.maybe("rev-parse", "--quiet", "--verify", name)

    def tree_of(self, commit: str | None) -> str:
        """A commit's tree, or the empty tree if there is no commit."""
        if not commit:
            return self.git("mktree")
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.git.maybe("merge-base", "--is-ancestor", older, newer) is not None

    def changes(self, old: str, new: str) -> list[Change]:
        """The paths in which two trees differ. A rename is a deletion and an addition."""
        return read_changes(self.git.split("diff-tree", "-r", *RAW, old, new))

    def big_files(self, old: str, new: str, size: int) -> dict[str, int]:
        """The files that differ in the tree `new` and have more bytes than `size`, with theirs."""
        changes = [c for c in self.changes(old, new) if c.new.mode not in (ABSENT, SUBMODULE)]
        ids = "".join(f"{change.new.id}\n" for change in changes).encode()
        answers = self.git("cat-file", "--batch-check=%(objectsize)", stdin=ids).splitlines()
        found = {}
        for change, answer in zip(changes, answers, strict=True):
            if answer.isdigit() and int(answer) > size:
                found[change.path] = int(answer)
        return found

    def commit(self, tree: str, parents: Iterable[str | None], message: str) -> str:
        """A commit of our own: unsigned, and in our name whatever the user's settings."""
        git = self.git.using(**OUR_IDENTITY)
        return _commit_tree(git, tree, parents, message, "--no-gpg-sign")

    def commit_as_user(self, tree: str, parent: str | None, message: str) -> str:
        """A commit in the user's name where they have one, and signed if they sign."""
        git = self.git
        if not (git.maybe("var", "GIT_AUTHOR_IDENT") and git.maybe("var", "GIT_COMMITTER_IDENT")):
            git = git.using(**OUR_IDENTITY)
        if git.maybe("config", "--type=bool", "commit.gpgsign") == "true":
            return _commit_tree(replace(git, may_ask=True), tree, [parent], message, "-S")
        return _commit_tree(git, tree, [parent], message, "--no-gpg-sign")

    def merge(self, base: str, ours: str, theirs: str) -> Merge:
        """Merge two trees that came from `base`, without touching any file or index."""
        if base == ours:
            return Merge(theirs, [])
        if base == theirs:
            return Merge(ours, [])
        # Before git 2.40 the merge base cannot be named, so it is made the only ancestor.
        ancestor = self.commit(base, [], "base")
        sides = [self.commit(tree, [ancestor], "side") for tree in (ours, theirs)]
        done = self.git.attempt("merge-tree", "--write-tree", "--name-only", "-z", *sides)
        if done.returncode > 1 or not done.stdout:
            self.git.fail(done)
        # Git prints the tree, the paths in conflict, an empty field, and then its messages.
        fields, _, _ = os.fsdecode(done.stdout).partition("\0\0")
        tree, *conflicts = fields.rstrip("\0").split("\0")
        if done.returncode and not conflicts:  # the one conflict for which git names no file
            conflicts = ["a folder that was renamed"]
        return Merge(tree, conflicts)

    def with_entries(self, tree: str, entries: Sequence[tuple[str, TreeEntry]]) -> str:
        """The tree that results from setting these paths in `tree`."""
        if not entries:
            return tree
        with self.scratch_index() as git:
            git("read-tree", tree)
            set_entries(git, entries)
            return git("write-tree")

    @contextlib.contextmanager
    def scratch_index(self) -> Iterator[Git]:
        """A git with an empty, temporary index."""
        with tempfile.TemporaryDirectory(prefix="tilldone-") as folder:
            settings = ("core.splitIndex=false", "core.sparseCheckout=false")
            yield self.git.using(*settings, GIT_INDEX_FILE=f"{folder}/index")

    def require_own_branch(self, branch: str, base: str) -> None:
        """Refuse to move or remove a run's branch that the user has checked out or added to."""
        form = "--format=%(objectname)%00%(committeremail)%00%(worktreepath)"
        found = self.git("for-each-ref", form, f"refs/heads/{branch}")
        if not found:
            return
        tip, email, checked_out = found.split("\n")[0].split("\0")
        if checked_out:
            raise Refused(f"{branch} is checked out in {checked_out}. Switch branch there.")
        if tip != base and email != f"<{OUR_EMAIL}>":
            raise Refused(
                f"{branch} has commits of yours. Keep them under another name first: "
                f"git branch -m {branch} NEW-NAME"
            )


def read_changes(fields: Sequence[str]) -> list[Change]:
    """Parse the output of a diff that had the RAW options."""
    changes = []
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = facts[1:].split()
        changes.append(Change(path, TreeEntry(old_mode, old), TreeEntry(new_mode, new)))
    return changes


def set_entries(git: Git, entries: Iterable[tuple[str, TreeEntry]]) -> None:
    """Set paths in an index; an ABSENT mode removes one."""
    lines = (f"{entry.mode} {entry.id}\t{path}\0" for path, entry in entries)
    git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(lines)))


def _commit_tree(git: Git, tree: str, parents: Iterable[str | None], text: str, sign: str) -> str:
    options = []
    for parent in filter(None, parents):
        options += ["-p", parent]
    message = f"{mask(printable(text)).strip()}\n"
    return git("commit-tree", sign, *options, tree, stdin=message.encode())
