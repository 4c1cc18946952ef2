"""Bring finished work to the user's repository.

The work is merged, proven and committed off to the side, where a refusal or a kill costs nothing.
Only then does anything of the user's move, and their own edits are never overwritten or committed.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from tilldone.engine.handover.commits import Commits, drafts
from tilldone.engine.handover.destination import Destination, ToFiles
from tilldone.engine.lifecycle.open_run import OpenRun, Piece, Work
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


class _Made(NamedTuple):
    """The commits that were made for the work, to which nothing points yet."""

    tip: str | None  # their parent, if there are none
    by_task: dict[str, str]


class Delivery:
    """Each `to_` method returns the event that says where the work is, for the caller to record."""

    def __init__(
        self, opened: OpenRun, work: Work, destination: Destination, commits: Commits
    ) -> None:
        self.opened = opened
        self.work = work
        self.destination = destination
        self.commits = commits
        self.repo = opened.workspace.repo
        self._spans = _spans(work.pieces)
        self._has_work = any(before != after for before, after in self._spans)
        self._reflog_message = f"tilldone: accept {opened.run.id}"

    def to_head(self, branch: str | None = None) -> ev.Accepted:
        """Commit the work on the current branch, which the user may have named as `branch`."""
        repo = self.repo
        _require_nothing_unfinished(repo)
        head = repo.resolve("HEAD")
        old = repo.tree_of(head)
        trees = self._merge_onto(old, head, "what is committed")
        new = trees[-1]
        changes = repo.changes(old, new)
        self._require_no_edits_in_the_way(changes, old, new)
        self._prove(old, trees, head)
        tip, by_task = self._make_commits(head, old, trees)

        # A proof or a passphrase can take minutes, in which the user may have gone on working.
        _wait_for_git(repo)
        self._require_no_edits_in_the_way(changes, old, new)
        if repo.resolve("HEAD") != head:
            raise Refused("HEAD moved while the work was being prepared. Accept again.")
        if not tip or tip == head:
            return self._with_no_commit(head if self._has_work else None, branch)

        accepted = self._announce(tip, by_task, branch)
        apply.write_files(repo, changes, new)
        set_entries(repo.git, [(change.path, change.new) for change in changes])
        repo.git("update-ref", "-m", self._reflog_message, "HEAD", tip, head or "")
        repo.git.attempt("update-index", "-q", "--refresh")
        return accepted

    def to_branch(self, name: str, start: str | None = None) -> ev.Accepted:
        """Commit the work to a new branch, or on top of one that this run was accepted to."""
        repo = self.repo
        ref = f"refs/heads/{name}"
        earlier = [each for each in self.opened.state.acceptances if each.branch == name]
        existing = repo.resolve(ref)
        if earlier and existing:
            if _current_ref(repo) == ref:
                return self.to_head(name)
            _require_not_checked_out(repo, name)
            parent: str | None = existing
        else:
            _require_free_branch_name(repo, name)
            parent = self._branch_point(start, earlier)
        old = repo.tree_of(parent)
        trees = self._merge_onto(old, parent, "what is committed")
        self._prove(old, trees, parent)
        tip, by_task = self._make_commits(parent, old, trees)
        if existing and tip == existing:
            return self._with_no_commit(existing, name)
        if not tip or tip == parent:
            raise Refused("The work changes nothing, so there is nothing for a branch to hold.")
        accepted = self._announce(tip, by_task, name)
        repo.git("update-ref", "-m", self._reflog_message, ref, tip, existing or "")
        return accepted

    def to_files(self) -> ev.Accepted:
        """Merge the work into the user's files as they are, and commit nothing."""
        if not self.opened.state.settings.in_place:  # else the files have the work already
            self._write_to_files()
        return self._with_no_commit(None, None)

    def _write_to_files(self) -> None:
        files = self._users_files()
        head = self.repo.resolve("HEAD")
        trees = self._merge_onto(files, head, "your files")
        new = trees[-1]
        changes = self.repo.changes(files, new)
        self._prove(files, trees, head)
        blocked = apply.in_the_way(self.repo, changes, self._users_files(), new)
        if blocked:
            raise Refused(f"{listed(blocked)} would be overwritten. Move that aside, then accept.")
        apply.write_files(self.repo, changes, new)

    def _announce(self, tip: str, by_task: dict[str, str], branch: str | None) -> ev.Accepted:
        """Name the commits in the journal, before any ref or file of the user's is moved."""
        tasks = {task: by_task.get(task, tip) for task in self._tasks()}
        self.opened.record(ev.Accepting(tip, branch, tasks))
        return ev.Accepted(tip, self.opened.state.completed, branch, tasks=tasks)

    def _with_no_commit(self, holder: str | None, branch: str | None) -> ev.Accepted:
        """Say that no commit was made. `holder` is a commit that had the work already."""
        empty = holder is not None or not self._has_work
        tasks = dict.fromkeys(self._tasks(), holder or "")
        return ev.Accepted(holder, self.opened.state.completed, branch, empty, tasks)

    def _tasks(self) -> list[str]:
        return [piece.task for piece in self.work.pieces if piece.task]

    def _branch_point(self, start: str | None, earlier: Sequence[ev.Accepted]) -> str | None:
        """Return where a new branch begins.

        That is HEAD, or the run's base where the user's later commits conflict with the work.
        """
        repo = self.repo
        if earlier:  # the user has deleted their copy of the branch
            return earlier[-1].commit
        if start:
            return repo.resolve(start)
        head = repo.resolve("HEAD")
        base = self.opened.state.base.commit
        if head is None or not repo.is_ancestor(base, head):
            return head
        tree = repo.tree_of(head)
        for before, after in self._spans:
            tree, conflicts = repo.merge(before, tree, after)
            if conflicts:
                return base
        return head

    def _users_files(self) -> str:
        """Return the tree of what the user sees now, committed or not."""
        scratch = self.opened.run.checkouts / "snapshot"
        return snapshot(self.repo, scratch, self.opened.workspace.borrowed).tree

    def _changed_paths(self, old: str, new: str) -> set[str]:
        return {change.path for change in self.repo.changes(old, new)}

    def _merge_onto(self, start: str, commit: str | None, its_name: str) -> list[str]:
        """Merge the pieces onto a tree one after another, and return the tree after each.

        `commit` has that tree, or is the one beneath the user's uncommitted files.
        """
        self._require_earlier_work(start, commit)
        trees = []
        tree = start
        for piece in self.work.pieces:
            tree, conflicts = self.repo.merge(piece.before, tree, piece.after)
            if conflicts:
                self._require_no_task_left_behind(piece, conflicts)
                needed = self._uncommitted_edits_needed(piece, start, conflicts)
                if needed:
                    self._refuse(f"The work builds on uncommitted edits in {listed(needed)}.")
                self._refuse(f"The work conflicts with {its_name} in {listed(conflicts)}.")
            trees.append(tree)
        return trees

    def _require_earlier_work(self, tree: str, commit: str | None) -> None:
        """Refuse a destination that lacks what the work needs of an earlier accept.

        That work may have come by another way, as in a squashed pull request. So it counts as
        missing only if merging it would cleanly add something.
        """
        for piece, accepted in self.work.builds_on:
            if commit and accepted.commit and self.repo.is_ancestor(accepted.commit, commit):
                continue
            merge = self.repo.merge(piece.before, tree, piece.after)
            if merge.conflicts or merge.tree == tree:
                continue
            what = f"task {piece.task}" if piece.task else "its first version"
            advice = "Commit that here first."
            if accepted.branch:
                advice = f"Merge {accepted.branch} first, or add to it: --branch {accepted.branch}"
            raise Refused(
                f"The work builds on {what}, which was accepted but is not here. "
                f"Nothing was changed. {advice}"
            )

    def _require_no_task_left_behind(self, piece: Piece, conflicts: list[str]) -> None:
        """Name the tasks that the user left out, if it may be their lack that makes a conflict."""
        missing = []
        for other in self.work.left:
            if self._changed_paths(other.before, other.after).intersection(conflicts):
                missing.append(other.task)
        if missing:
            raise Refused(
                f"Task {piece.task} does not merge alone, since {listed(missing)} also changed "
                f"{listed(conflicts)}. Nothing was changed. Take that too, with one more --task."
            )

    def _uncommitted_edits_needed(
        self, piece: Piece, committed: str, conflicts: Sequence[str]
    ) -> list[str]:
        """List the user's uncommitted files, if it is the lack of those that makes a conflict."""
        files = self._users_files()
        uncommitted = self._changed_paths(committed, files)
        needed = uncommitted.intersection(conflicts)
        base = self.work.pieces[0].before
        if not needed and not self.repo.merge(base, files, piece.after).conflicts:
            # Git names a renamed file's conflict after its new path.
            needed = uncommitted & self._changed_paths(piece.before, piece.after)
        return sorted(needed)

    def _prove(self, old: str, trees: Sequence[str], head: str | None) -> None:
        """Prove the merged tree, unless it is the very tree that the run proved."""
        new = trees[-1]
        if new == self.work.proven_tree:
            return
        base = self.repo.commit(old, [head], "Before accepting")
        commit = self.repo.commit(new, [base], "After accepting")
        by_task = {piece.task: tree for piece, tree in zip(self.work.pieces, trees, strict=True)}
        objections = self.opened.objections(base, commit, by_task)
        if objections and self.work.left:
            left = listed([piece.task for piece in self.work.left])
            raise Refused(
                f"Without {left}, the work fails. {objections[0]}\n"
                "Nothing was changed. Take more of it with --task, or all of it without."
            )
        if objections:
            self._refuse(
                f"The result is not the tree that was proven, and it fails. {objections[0]}"
            )

    def _require_no_edits_in_the_way(self, changes: Sequence[Change], old: str, new: str) -> None:
        files = self._users_files()
        blocked = apply.in_the_way(self.repo, changes, files, new)
        # Work that undoes an uncommitted edit is no change to HEAD, so a commit cannot deliver it.
        work: set[str] = set()
        for before, after in self._spans:
            work |= self._changed_paths(before, after)
        in_no_commit = work - {change.path for change in changes}
        blocked += sorted(in_no_commit & self._changed_paths(files, new))
        if not blocked:
            blocked = apply.staged_otherwise(self.repo, changes, old)
        if blocked:
            self._refuse(
                f"You have uncommitted edits in {listed(blocked)}, which the work changes."
            )

    def _make_commits(self, parent: str | None, old: str, trees: Sequence[str]) -> _Made:
        """Make the commits in the user's name, given the tree after each piece."""
        tip = parent
        by_task: dict[str, str] = {}
        for draft in drafts(self.repo, self.commits, old, self.work.pieces, trees):
            try:
                tip = self.repo.commit_as_user(draft.tree, tip, draft.message)
            except GitFailed as failure:
                self._refuse(f"The commit could not be made or signed. {failure}")
            by_task |= dict.fromkeys(draft.tasks, tip)
        return _Made(tip, by_task)

    def _refuse(self, cause: str) -> NoReturn:
        """Refuse, and name the other destinations that might work."""
        accept = f"tilldone accept {self.opened.run.id}"
        ways = f"`{accept} --branch NAME` puts it on a branch for you to merge."
        if not isinstance(self.destination, ToFiles):
            ways = f"`{accept} --no-commit` applies the work to your files as they are, and {ways}"
        raise Refused(f"{cause}\nNothing was changed. {ways}")


def _spans(pieces: Sequence[Piece]) -> list[tuple[str, str]]:
    """Return the trees before and after each unbroken run of pieces. All the work is one run."""
    spans: list[tuple[str, str]] = []
    for piece in pieces:
        before = piece.before
        if spans and spans[-1][1] == before:
            before = spans.pop()[0]
        spans.append((before, piece.after))
    return spans


def _current_ref(repo: Repository) -> str | None:
    """Return the ref of the branch that the user is on, or None if HEAD is detached."""
    return repo.git.maybe("symbolic-ref", "--quiet", "HEAD")


def _require_not_checked_out(repo: Repository, branch: str) -> None:
    folder = repo.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
    if folder:
        raise Refused(f"{branch} is checked out in {folder}. Switch branch there, then accept.")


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
    if _current_ref(repo) == ref:  # and it has no commit yet
        raise Refused(f"You are on {name}. Leave out --branch, or choose another name.")


def _wait_for_git(repo: Repository) -> None:
    """Wait until no other git holds the index or the current branch."""
    branch = _current_ref(repo) or "HEAD"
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
