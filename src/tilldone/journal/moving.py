"""Find a repository's runs again after its folder was moved or renamed.

Runs are filed by the repository's path, and each journal's first line names that path. Moving them
is the one time that a journal is rewritten. Each rewrite is atomic and the runs' folder is renamed
last, so after a kill the next command finishes the job.
"""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from tilldone.errors import BrokenEnvironment
from tilldone.journal import log
from tilldone.journal.store import CHECKOUTS_LINK, Run, Store
from tilldone.rules import events as ev
from tilldone.system.files import write_atomic
from tilldone.system.repository import Repository


def store_for(repo: Repository) -> Store:
    """Return a repository's store, with the runs that it had at an earlier path."""
    store = Store(repo)
    if store.folder.exists():
        return store
    for folder in sorted(store.folder.parent.glob("*/")):
        with contextlib.suppress(BrokenEnvironment, OSError):  # others' runs must not stop ours
            runs = list(Store(repo, folder.name).runs())
            if runs and _were_left_by(repo, runs):
                for run in runs:
                    _point_at(repo, run)
                folder.rename(store.folder)
                break
    return store


def _were_left_by(repo: Repository, runs: list[Run]) -> bool:
    """Tell whether the runs' checkout is gone, and this repository has a branch of theirs.

    A new clone of the same project has their base commit, but not their branch.
    """
    places = [run.start().place for run in runs]
    if not all(_is_gone(place, repo) for place in places):
        return False
    if any(run.is_live() for run in runs if not run.chat.exists()):
        return False
    return any(
        repo.is_ancestor(place.base.commit, f"refs/heads/{place.branch}") for place in places
    )


def _is_gone(place: ev.Place, repo: Repository) -> bool:
    already_moved = place.root == str(repo.root)
    return already_moved or not os.path.lexists(Path(place.root, ".git"))


def _point_at(repo: Repository, run: Run) -> None:
    """Make a run belong to the repository's new path. Its checkouts stay where they are."""
    link = run.folder / CHECKOUTS_LINK
    if not link.is_symlink():
        link.symlink_to(run.checkouts)
    if run.is_on_a_fleet():  # its journal must stay the same as the one on the remote
        return
    for journal in (*run.folder.glob("tasks/*/journal.jsonl"), run.journal):
        first, newline, rest = journal.read_bytes().partition(b"\n")
        if not newline:
            continue
        start = log.decode(first)
        assert isinstance(start, ev.RunStarted | ev.PlanStarted)
        moved = replace(start, place=_moved(start.place, repo.root))
        write_atomic(journal, log.encode(moved) + b"\n" + rest)


def _moved(place: ev.Place, root: Path) -> ev.Place:
    worktree = place.worktree
    if worktree == place.root:
        worktree = str(root)
    task_file = place.task_file
    if task_file and Path(task_file).is_relative_to(place.root):
        task_file = str(root / Path(task_file).relative_to(place.root))
    return replace(place, root=str(root), worktree=worktree, task_file=task_file)
