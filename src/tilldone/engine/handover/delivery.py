"""Bring finished work to the user's repository.

The work is merged, proven and committed off to the side, where a refusal or a kill costs nothing.
Only then does anything of the user's move, and their own edits are never overwritten or committed.
"""

import time
from collections.abc import Sequence
from typing import NoReturn

from tilldone.engine.handover.commits import Commits, drafts
from tilldone.engine.handover.destination import Destination, ToFiles
from tilldone.engine.lifecycle.open_run import OpenRun, Piece
from tilldone.errors import BadInput, Refused
from tilldone.rules import events as ev
from tilldone.rules.text import listed
from tilldone.system import apply
from tilldone.system.checkout import snapshot
from tilldone.system.git import GitFailed
from tilldone.system.repository import Change, Repository, set_entries

# The files by which git marks a merge, a rebase or the like that is not finished.
UNFINISHED = ("MERGE_HEAD", "rebase-merge", "rebase-apply", "CHERRY_PICK_HEAD", "REVERT_HEAD")
LOCK_WAIT_SECONDS = 2  # an editor's own `git status` holds the index for a moment


class Delivery:
    def __init__(
        self, opened: OpenRun, pieces: Sequence[Piece], destination: Destination, commits: Commits
    ) -> None:
        self.opened = opened
        self.pieces = pieces
        self.destination = destination
        self.commits = commits
        self.repo = opened.workspace.repo
        self.base_tree = pieces[0].before
        self.proven_tree = pieces[-1].after
        self._reflog_message = f"tilldone: accept {opened.run.id}"

    @property
    def has_work(self) -> bool:
        return self.base_tree != self.proven_tree

    @property
    def announced(self) -> str | None:
        """The commit that the journal names as the one being accepted."""
        accepting = self.opened.state.accepting
        return accepting.commit if accepting else None

    def was_empty(self, commit: str | None) -> bool:
        """Tell whether there was no work, or `commit` held it without our doing."""
        if commit:
            return commit != self.announced
        return not self.has_work

    def to_head(self) -> str | None:
        """Commit the work on the current branch. Return the new HEAD, or None with no work."""
        repo = self.repo
        _require_nothing_unfinished(repo)
        head = repo.resolve("HEAD")
        old = repo.tree_of(head)
        trees = self._merge_onto(old, "what is committed")
        new = trees[-1]
        changes = repo.changes(old, new)
        self._require_no_edits_in_the_way(changes, old, new)
        self._prove(old, new, head)
        tip = self._make_commits(head, old, trees)

        # A proof or a passphrase can take minutes, in which the user may have gone on working.
        _wait_for_git(repo)
        self._require_no_edits_in_the_way(changes, old, new)
        if repo.resolve("HEAD") != head:
            raise Refused("HEAD moved while the work was being prepared. Accept again.")
        if not tip or tip == head:
            return head if self.has_work else None

        self.opened.record(ev.Accepting(tip))
        apply.write_files(repo, changes, new)
        set_entries(repo.git, [(change.path, change.new) for change in changes])
        repo.git("update-ref", "-m", self._reflog_message, "HEAD", tip, head or "")
        repo.git.attempt("update-index", "-q", "--refresh")
        return tip

    def to_branch(self, name: str) -> str:
        """Commit the work to a new branch, and return its tip."""
        repo = self.repo
        ref = f"refs/heads/{name}"
        if self.announced and repo.resolve(ref) == self.announced:
            return self.announced  # an earlier accept was killed with only its record left to write
        _require_free_branch_name(repo, name)
        parent = self._branch_point()
        old = repo.tree_of(parent)
        trees = self._merge_onto(old, "what is committed")
        self._prove(old, trees[-1], parent)
        tip = self._make_commits(parent, old, trees)
        if not tip or tip == parent:
            raise Refused("The work changes nothing, so there is nothing for a branch to hold.")
        self.opened.record(ev.Accepting(tip))
        repo.git("update-ref", "-m", self._reflog_message, ref, tip, "")
        return tip

    def to_files(self) -> None:
        """Merge the work into the user's files as they are, and commit nothing."""
        files = self._users_files()
        new = self._merge_onto(files, "your files")[-1]
        changes = self.repo.changes(files, new)
        self._prove(files, new, self.repo.resolve("HEAD"))
        blocked = apply.in_the_way(self.repo, changes, self._users_files(), new)
        if blocked:
            raise Refused(f"{listed(blocked)} would be overwritten. Move that aside, then accept.")
        apply.write_files(self.repo, changes, new)

    def _branch_point(self) -> str | None:
        """Return HEAD, or the run's base where the user's later commits conflict with the work."""
        repo = self.repo
        head = repo.resolve("HEAD")
        base = self.opened.state.base.commit
        if head is None or not repo.is_ancestor(base, head):
            return head
        if repo.merge(self.base_tree, repo.tree_of(head), self.proven_tree).conflicts:
            return base
        return head

    def _users_files(self) -> str:
        """Return the tree of what the user sees now, committed or not."""
        scratch = self.opened.run.checkouts / "snapshot"
        return snapshot(self.repo, scratch, self.opened.workspace.borrowed).tree

    def _changed_paths(self, old: str, new: str) -> set[str]:
        return {change.path for change in self.repo.changes(old, new)}

    def _merge_onto(self, start: str, its_name: str) -> list[str]:
        """Merge the pieces onto a tree one after another, and return the tree after each."""
        trees = []
        tree = start
        for piece in self.pieces:
            tree, conflicts = self.repo.merge(piece.before, tree, piece.after)
            if conflicts:
                needed = self._uncommitted_edits_needed(piece, start, conflicts)
                if needed:
                    self._refuse(f"The work builds on uncommitted edits in {listed(needed)}.")
                self._refuse(f"The work conflicts with {its_name} in {listed(conflicts)}.")
            trees.append(tree)
        return trees

    def _uncommitted_edits_needed(
        self, piece: Piece, committed: str, conflicts: Sequence[str]
    ) -> list[str]:
        """List the user's uncommitted files, if it is the lack of those that makes a conflict."""
        files = self._users_files()
        uncommitted = self._changed_paths(committed, files)
        needed = uncommitted.intersection(conflicts)
        if not needed and not self.repo.merge(self.base_tree, files, piece.after).conflicts:
            # Git names a renamed file's conflict after its new path.
            needed = uncommitted & self._changed_paths(piece.before, piece.after)
        return sorted(needed)

    def _prove(self, old: str, new: str, head: str | None) -> None:
        """Prove the merged tree, unless it is the very tree that the run proved."""
        if new == self.proven_tree:
            return
        base = self.repo.commit(old, [head], "Before accepting")
        commit = self.repo.commit(new, [base], "After accepting")
        objections = self.opened.objections(base, commit)
        if objections:
            self._refuse(
                f"The result is not the tree that was proven, and it fails. {objections[0]}"
            )

    def _require_no_edits_in_the_way(self, changes: Sequence[Change], old: str, new: str) -> None:
        files = self._users_files()
        blocked = apply.in_the_way(self.repo, changes, files, new)
        # Work that undoes an uncommitted edit is no change to HEAD, so a commit cannot deliver it.
        work = self._changed_paths(self.base_tree, self.proven_tree)
        in_no_commit = work - {change.path for change in changes}
        blocked += sorted(in_no_commit & self._changed_paths(files, new))
        if not blocked:
            blocked = apply.staged_otherwise(self.repo, changes, old)
        if blocked:
            self._refuse(
                f"You have uncommitted edits in {listed(blocked)}, which the work changes."
            )

    def _make_commits(self, parent: str | None, old: str, trees: Sequence[str]) -> str | None:
        """Make the commits in the user's name, given the tree after each piece. Return the tip."""
        merged = [(piece.work, tree) for piece, tree in zip(self.pieces, trees, strict=True)]
        tip = parent
        for draft in drafts(self.repo, self.commits, old, merged):
            try:
                tip = self.repo.commit_as_user(draft.tree, tip, draft.message)
            except GitFailed as failure:
                self._refuse(f"The commit could not be made or signed. {failure}")
        return tip

    def _refuse(self, cause: str) -> NoReturn:
        """Refuse, and name the other destinations that might work."""
        accept = f"tilldone accept {self.opened.run.id}"
        ways = f"`{accept} --branch NAME` puts it on a branch for you to merge."
        if not isinstance(self.destination, ToFiles):
            ways = f"`{accept} --no-commit` applies the work to your files as they are, and {ways}"
        raise Refused(f"{cause}\nNothing was changed. {ways}")


def _require_nothing_unfinished(repo: Repository) -> None:
    for name in UNFINISHED:
        if (repo.git_dir / name).exists():
            raise Refused(f"A merge or rebase is under way ({name}). Finish it, then accept.")


def _require_free_branch_name(repo: Repository, name: str) -> None:
    if repo.git.maybe("check-ref-format", "--branch", name) != name:
        raise BadInput(f"{name!r} cannot be a branch's name. Choose another.")
    ref = f"refs/heads/{name}"
    for other in repo.git("for-each-ref", "--format=%(refname)", "refs/heads").split("\n"):
        # Refs are files, so neither of two can lie beneath the other.
        if f"{other}/".startswith(f"{ref}/") or ref.startswith(f"{other}/"):
            taken = other.removeprefix("refs/heads/")
            raise Refused(f"The branch {taken} exists already. Choose another name.")
    if repo.git.maybe("symbolic-ref", "--quiet", "HEAD") == ref:  # and it has no commit yet
        raise Refused(f"You are on {name}. Leave out --branch, or choose another name.")


def _wait_for_git(repo: Repository) -> None:
    """Wait until no other git holds the index or the current branch."""
    branch = repo.git.maybe("symbolic-ref", "--quiet", "HEAD") or "HEAD"
    locks = (
        repo.git_dir / "index.lock",
        repo.git_dir / "HEAD.lock",
        repo.common_dir / f"{branch}.lock",
    )
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while held := [lock for lock in locks if lock.exists()]:
        if time.monotonic() > deadline:
            raise Refused(f"{held[0]} exists. If no git is running, remove it; then accept again.")
        time.sleep(0.05)
