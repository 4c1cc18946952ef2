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
OUR_NAME, OUR_EMAIL = "tilldone", "tilldone@localhost"
OUR_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", OUR_NAME), ("EMAIL", OUR_EMAIL))
}
ABSENT, SUBMODULE = "000000", "160000"


class Entry(NamedTuple):
    mode: str
    id: str


class Change(NamedTuple):
    path: str
    old: Entry
    new: Entry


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
        version = self.git("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
            raise BrokenEnvironment(f"{version} is too old. Install git 2.38 or later.")
        return version

    def resolve(self, name: str) -> str | None:
        return self.git.maybe("rev-parse", "--quiet", "--verify", name)

    def tree_of(self, commit: str | None) -> str:
        """With no commit, the empty tree."""
        return self.git("rev-parse", f"{commit}^{{tree}}") if commit else self.git("mktree")

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.git.maybe("merge-base", "--is-ancestor", older, newer) is not None

    def changes(self, old: str, new: str) -> list[Change]:
        return read_changes(self.git.split("diff-tree", "-r", *RAW, old, new))

    def commit(self, tree: str, parents: Iterable[str | None], message: str) -> str:
        """A commit of our own: unsigned, and in our name whatever the user's settings."""
        git = self.git.using(**OUR_IDENTITY)
        return _commit_tree(git, tree, parents, message, "--no-gpg-sign")

    def commit_as_user(self, tree: str, parent: str | None, message: str) -> str:
        """In the user's name where they have one, and signed if they sign."""
        git = self.git
        if not (git.maybe("var", "GIT_AUTHOR_IDENT") and git.maybe("var", "GIT_COMMITTER_IDENT")):
            git = git.using(**OUR_IDENTITY)
        signs = git.maybe("config", "--type=bool", "commit.gpgsign") == "true"
        git = replace(git, may_ask=signs)
        return _commit_tree(git, tree, [parent], message, "-S" if signs else "--no-gpg-sign")

    def merge(self, base: str, ours: str, theirs: str) -> Merge:
        """A three-way merge of trees, off to the side."""
        if base in (ours, theirs):
            return Merge(theirs if base == ours else ours, [])
        # Before git 2.40 the merge base cannot be named, so it is made the only ancestor.
        ancestor = self.commit(base, [], "base")
        sides = [self.commit(tree, [ancestor], "side") for tree in (ours, theirs)]
        done = self.git.attempt("merge-tree", "--write-tree", "--name-only", "-z", *sides)
        if done.returncode > 1 or not done.stdout:
            self.git.fail(done)
        tree, *conflicts = os.fsdecode(done.stdout).partition("\0\0")[0].rstrip("\0").split("\0")
        return Merge(tree, conflicts or (["a folder that was renamed"] if done.returncode else []))

    def with_entries(self, tree: str, entries: Sequence[tuple[str, Entry]]) -> str:
        if not entries:
            return tree
        with self.scratch_index() as git:
            git("read-tree", tree)
            set_entries(git, entries)
            return git("write-tree")

    @contextlib.contextmanager
    def scratch_index(self) -> Iterator[Git]:
        with tempfile.TemporaryDirectory(prefix="tilldone-") as folder:
            settings = ("core.splitIndex=false", "core.sparseCheckout=false")
            yield self.git.using(*settings, GIT_INDEX_FILE=f"{folder}/index")

    def require_own_branch(self, branch: str, base: str) -> None:
        """Before a run's branch is moved or removed: the user may have made it theirs."""
        form = "--format=%(objectname)%00%(committeremail)%00%(worktreepath)"
        if found := self.git("for-each-ref", form, f"refs/heads/{branch}"):
            tip, email, checked_out = found.split("\n")[0].split("\0")
            if checked_out:
                raise Refused(f"{branch} is checked out in {checked_out}. Switch branch there.")
            if tip != base and email != f"<{OUR_EMAIL}>":
                raise Refused(
                    f"{branch} has commits of yours. Keep them under another name first: "
                    f"git branch -m {branch} NEW-NAME"
                )


RAW = ("--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=dirty")


def read_changes(fields: Sequence[str]) -> list[Change]:
    """From the output of a diff with the RAW options."""
    changes = []
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = facts[1:].split()
        changes.append(Change(path, Entry(old_mode, old), Entry(new_mode, new)))
    return changes


def set_entries(git: Git, entries: Iterable[tuple[str, Entry]]) -> None:
    """Set paths in an index; an ABSENT mode removes one."""
    lines = (f"{entry.mode} {entry.id}\t{path}\0" for path, entry in entries)
    git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(lines)))


def _commit_tree(git: Git, tree: str, parents: Iterable[str | None], text: str, sign: str) -> str:
    options = [word for parent in parents if parent for word in ("-p", parent)]
    message = f"{mask(printable(text)).strip()}\n"
    return git("commit-tree", sign, *options, tree, stdin=message.encode())
