"""Decide which commits hold accepted work, and what their messages are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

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


def drafts(
    repo: Repository, commits: Commits, start: str, merged: Sequence[tuple[State, str]]
) -> list[Draft]:
    """List the commits to make on the tree `start`. `merged` has each task, and the tree after it.

    What changes nothing gets no commit.
    """
    found = []
    before = start
    for work, after in merged:
        if after == before:
            continue
        if isinstance(commits, AsMade):
            found += _as_made(repo, work, before, after)
        else:
            found.append(Draft(after, commit_message(work)))
        before = after
    if found and isinstance(commits, Single):
        return [Draft(before, commits.message)]
    return found


def _as_made(repo: Repository, work: State, before: str, after: str) -> list[Draft]:
    """Replay a task's steps from the tree `before`, and end on exactly the tree `after`.

    A step may touch only the files that the finished work changes, so nothing enters the history
    that a worker committed but a checkpoint left out. A file that others have changed too would
    lose their changes in a step, so it waits for the last commit.
    """
    own = set(repo.changes(work.base.tree, work.head.tree))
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
