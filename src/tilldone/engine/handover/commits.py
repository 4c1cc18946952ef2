"""Decide which commits hold accepted work, and what their messages are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilldone.engine.lifecycle.open_run import Piece
from tilldone.rules.state import State
from tilldone.system.repository import Repository
from tilldone.views.commit_message import (
    as_plain_text,
    commit_message,
    kept_iterations,
    subject,
    with_footer,
)


@dataclass(frozen=True)
class PerTask:
    """One commit for each task."""


@dataclass(frozen=True)
class AsMade:
    """A commit for each of the workers' own, and for what else an iteration changed."""


@dataclass(frozen=True)
class Single:
    """One commit for all of the work, with the user's message."""

    message: str


Commits = PerTask | AsMade | Single


class Draft(NamedTuple):
    """A commit that is still to be made."""

    tree: str
    message: str
    tasks: tuple[str, ...] = ()  # whose work it completes


def drafts(
    repo: Repository, commits: Commits, start: str, pieces: Sequence[Piece], trees: Sequence[str]
) -> list[Draft]:
    """List the commits to make on the tree `start`. `trees` has the tree after each piece.

    What changes nothing gets no commit.
    """
    groups = [[piece] for piece in pieces]
    if isinstance(commits, PerTask):
        groups, trees = _with_changes_folded(repo, start, groups, trees)
    found = []
    before = start
    for group, after in zip(groups, trees, strict=True):
        if after == before:
            continue
        first = group[0]
        if isinstance(commits, AsMade) and not first.subject:
            found += _as_made(repo, first.work, before, after)
        else:
            found.append(Draft(after, _message(group)))
        found[-1] = found[-1]._replace(tasks=tuple(piece.task for piece in group))
        before = after
    if found and isinstance(commits, Single):
        return [Draft(before, commits.message)]
    return found


def _message(group: Sequence[Piece]) -> str:
    """Write a task's message, with a last paragraph for each change that is folded into it."""
    first, *changes = group
    if first.subject:
        return with_footer(first.work, first.subject)
    message = commit_message(first.work)
    for change in changes:
        message = with_footer(change.work, message)
    return message


def _with_changes_folded(
    repo: Repository, start: str, groups: list[list[Piece]], trees: Sequence[str]
) -> tuple[list[list[Piece]], Sequence[str]]:
    """Move each change into the group of its task. Return the groups, and the tree after each.

    A change was made on top of later tasks. If it touches their lines too, it cannot come before
    them, and keeps a commit of its own. The last tree is the proven one, and never differs.
    """
    changes = [group[0] for group in groups if group[0].owner not in ("", group[0].task)]
    for change in changes:
        if not any(group[0].task == change.owner for group in groups):
            continue  # its task was accepted before
        folded = _with_change_moved(groups, change)
        new_trees = _trees_after(repo, start, folded)
        if new_trees and new_trees[-1] == trees[-1]:
            groups = folded
            trees = new_trees
    return groups, trees


def _with_change_moved(groups: list[list[Piece]], change: Piece) -> list[list[Piece]]:
    """Return the groups with a change out of its own, and at the end of its task's."""
    moved = []
    for group in groups:
        if group[0].task == change.owner:
            moved.append([*group, change])
        elif group[0].task != change.task:
            moved.append(group)
    return moved


def _trees_after(repo: Repository, tree: str, groups: list[list[Piece]]) -> list[str] | None:
    """Merge the groups onto a tree in turn. Return None if there is a conflict."""
    trees = []
    for group in groups:
        for piece in group:
            tree, conflicts = repo.merge(piece.before, tree, piece.after)
            if conflicts:
                return None
        trees.append(tree)
    return trees


def _as_made(repo: Repository, work: State, before: str, after: str) -> list[Draft]:
    """Replay a task's steps from the tree `before`, and end on exactly the tree `after`.

    A step may touch only the files that the finished work changes, so nothing enters the history
    that a worker committed but a checkpoint left out. A file that others have changed too would
    lose their changes in a step, so it waits for the last commit.
    """
    own = set(repo.changes(work.base.tree, work.result.tree))
    paths = {change.path for change in repo.changes(before, after) if change in own}
    found = []
    tree = before
    for step in _steps(work):
        if not repo.resolve(f"{step.tree}^{{tree}}"):
            continue  # git has pruned it, or it was made on another machine
        changes = [change for change in repo.changes(tree, step.tree) if change.path in paths]
        if changes:
            tree = repo.with_entries(tree, [(change.path, change.new) for change in changes])
            found.append(Draft(tree, step.message))
    if tree != after:
        found.append(Draft(after, subject(work.task)))
    return [*found[:-1], Draft(after, with_footer(work, found[-1].message))]


def _steps(work: State) -> list[Draft]:
    steps = []
    for iteration in kept_iterations(work):
        assert iteration.checkpoint
        for commit in iteration.worked.commits:
            steps.append(Draft(commit.tree, as_plain_text(work.task, commit.message)))
        message = f"{subject(work.task)}\n\nIteration {iteration.number}."
        steps.append(Draft(iteration.checkpoint.version.tree, message))
    return steps
