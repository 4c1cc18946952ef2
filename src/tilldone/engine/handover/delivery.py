"""Bring finished work to the user's checkout: prepared off to the side, then moved in."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

from tilldone.errors import BadInput, Refused
from tilldone.rules import events as ev
from tilldone.rules.text import listed
from tilldone.system import apply
from tilldone.system.checkout import snapshot
from tilldone.system.git import GitFailed
from tilldone.system.repository import Change, Repository, set_entries

_UNDER_WAY = ("MERGE_HEAD", "rebase-merge", "rebase-apply", "CHERRY_PICK_HEAD", "REVERT_HEAD")


class Piece(NamedTuple):
    """One task's work, which becomes one commit."""

    before: str  # trees
    after: str
    message: str


@dataclass
class Handover:
    repo: Repository
    run_id: str
    pieces: Sequence[Piece]
    scratch: Path
    kept_out: Sequence[str]  # of a snapshot of the user's files
    # Given the commit that it is built on and a commit of another tree than the proven one,
    # what is wrong with it.
    objections: Callable[[str, str], Sequence[str]]
    announce: Callable[[str], None]  # records the commit, before anything of the user's moves
    to_files: bool = False  # the user has asked for --no-commit

    @property
    def has_work(self) -> bool:
        return self.pieces[0].before != self.pieces[-1].after

    def was_empty(self, commit: str | None, announced: ev.Accepting | None) -> bool:
        """Whether there was no work, or `commit` held it before this handover."""
        if commit:
            return announced is None or announced.commit != commit
        return not self.has_work

    def commit(self) -> str | None:
        """Returns HEAD, which then holds the work; None if there is no work."""
        repo = self.repo
        if busy := [name for name in _UNDER_WAY if (repo.git_dir / name).exists()]:
            raise Refused(f"A merge or rebase is under way ({busy[0]}). Finish it, then accept.")
        head = repo.resolve("HEAD")
        old = repo.tree_of(head)
        trees = self._merged(old, "what is committed")
        changes = repo.changes(old, trees[-1])
        self._require_room(changes, old, trees[-1])
        self._prove(old, trees[-1], head)
        tip = self._commits(head, old, trees)
        self._wait_for_git()
        self._require_room(changes, old, trees[-1])  # a proof or a passphrase takes minutes
        if repo.resolve("HEAD") != head:
            raise Refused("HEAD moved while the work was being prepared. Accept again.")
        if not tip or tip == head:
            return head if self.has_work else None
        self.announce(tip)
        apply.write_files(repo, changes, trees[-1])
        set_entries(repo.git, [(change.path, change.new) for change in changes])
        repo.git("update-ref", "-m", f"tilldone: accept {self.run_id}", "HEAD", tip, head or "")
        repo.git.attempt("update-index", "-q", "--refresh")
        return tip

    def to_branch(self, name: str, start: str, announced: str | None) -> str:
        """Commit to a new branch: on HEAD, or where that conflicts, on the run's `start`."""
        repo, ref = self.repo, f"refs/heads/{name}"
        if announced and repo.resolve(ref) == announced:  # only the record is missing
            return announced
        if repo.git.maybe("check-ref-format", "--branch", name) != name:
            raise BadInput(f"{name!r} cannot be a branch's name. Choose another.")
        for other in repo.git("for-each-ref", "--format=%(refname)", "refs/heads").split("\n"):
            if f"{other}/".startswith(f"{ref}/") or ref.startswith(f"{other}/"):
                taken = other.removeprefix("refs/heads/")
                raise Refused(f"The branch {taken} exists already. Choose another name.")
        if repo.git.maybe("symbolic-ref", "--quiet", "HEAD") == ref:  # and has no commit yet
            raise Refused(f"You are on {name}. Leave out --branch, or choose another name.")
        head = repo.resolve("HEAD")
        moved_on = head is not None and repo.is_ancestor(start, head)
        before, after = self.pieces[0].before, self.pieces[-1].after
        if moved_on and repo.merge(before, repo.tree_of(head), after).conflicts:
            head = start
        old = repo.tree_of(head)
        trees = self._merged(old, "what is committed")
        self._prove(old, trees[-1], head)
        if not (tip := self._commits(head, old, trees)) or tip == head:
            raise Refused("The work changes nothing, so there is nothing for a branch to hold.")
        self.announce(tip)
        repo.git("update-ref", "-m", f"tilldone: accept {self.run_id}", ref, tip, "")
        return tip

    def apply_to_files(self) -> None:
        files, self.to_files = self._files(), True
        wanted = self._merged(files, "your files")[-1]
        changes = self.repo.changes(files, wanted)
        self._prove(files, wanted, self.repo.resolve("HEAD"))
        if blocked := apply.in_the_way(self.repo, changes, self._files(), wanted):
            raise Refused(f"{listed(blocked)} would be overwritten. Move that aside, then accept.")
        apply.write_files(self.repo, changes, wanted)

    def _files(self) -> str:
        return snapshot(self.repo, self.scratch, self.kept_out).tree

    def _paths(self, old: str, new: str) -> set[str]:
        return {change.path for change in self.repo.changes(old, new)}

    def _merged(self, tree: str, what: str) -> list[str]:
        start, trees = tree, []
        for piece in self.pieces:
            tree, conflicts = self.repo.merge(piece.before, tree, piece.after)
            if conflicts:
                files = self._files()
                uncommitted = self._paths(start, files)
                needed = uncommitted.intersection(conflicts)
                if not (
                    needed or self.repo.merge(self.pieces[0].before, files, piece.after).conflicts
                ):
                    # Git names a renamed file's conflict after its new path.
                    needed = uncommitted & self._paths(piece.before, piece.after)
                if needed:
                    self._refuse(
                        f"The work builds on uncommitted edits in {listed(sorted(needed))}."
                    )
                self._refuse(f"The work conflicts with {what} in {listed(conflicts)}.")
            trees.append(tree)
        return trees

    def _prove(self, onto: str, tree: str, head: str | None) -> None:
        if tree == self.pieces[-1].after:
            return
        base = self.repo.commit(onto, [head], "Before accepting")
        if found := self.objections(base, self.repo.commit(tree, [base], "After accepting")):
            self._refuse(f"The result is not the tree that was proven, and it fails. {found[0]}")

    def _require_room(self, changes: Sequence[Change], old: str, wanted: str) -> None:
        repo, files = self.repo, self._files()
        blocked = apply.in_the_way(repo, changes, files, wanted)
        # Work that undoes an uncommitted edit is no change to HEAD, so a commit cannot deliver it.
        work = self._paths(self.pieces[0].before, self.pieces[-1].after)
        blocked += sorted((work - {c.path for c in changes}) & self._paths(files, wanted))
        if blocked := blocked or apply.staged_otherwise(repo, changes, old):
            self._refuse(
                f"You have uncommitted edits in {listed(blocked)}, which the work changes."
            )

    def _commits(self, tip: str | None, old: str, trees: Sequence[str]) -> str | None:
        for piece, before, tree in zip(self.pieces, [old, *trees], trees, strict=False):
            try:
                tip = tip if tree == before else self.repo.commit_as_user(tree, tip, piece.message)
            except GitFailed as failure:
                self._refuse(f"The commit could not be made or signed. {failure}")
        return tip

    def _wait_for_git(self) -> None:
        branch = self.repo.git.maybe("symbolic-ref", "--quiet", "HEAD") or "HEAD"
        locks = [self.repo.git_dir / name for name in ("index.lock", "HEAD.lock")]
        locks.append(self.repo.common_dir / f"{branch}.lock")
        for _ in range(40):
            if not (lock := next(filter(Path.exists, locks), None)):
                return
            time.sleep(0.05)
        raise Refused(f"{lock} exists. If no git is running, remove it; then accept again.")

    def _refuse(self, cause: str) -> NoReturn:
        accept = f"tilldone accept {self.run_id}"
        to_files = f"`{accept} --no-commit` applies the work to your files as they are, and "
        raise Refused(
            f"{cause}\nNothing was changed. {'' if self.to_files else to_files}"
            f"`{accept} --branch NAME` puts it on a branch for you to merge."
        )
