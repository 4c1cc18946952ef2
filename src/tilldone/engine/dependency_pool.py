"""Give a run's checkouts their dependencies, with as few copies as a plan can do with.

Making a copy is slow and moving one is not, so a plan moves its copies to where they are needed:

- A task lends its copy to its spare checkout for a proof or a judge. If the worker or the setup has
  installed something there, the worker keeps it, and the spare checkout gets another.
- A task that completes puts its copies on a shelf, in the plan's `pool` folder.
- A task that stops keeps its copy, so that the user can look into it, but marks it as idle.
- A checkout that lacks a copy takes one from a shelf, else an idle one, and only else makes one.

A plan so has one copy for each job, and one for its merge queue. Nothing here is trusted: wherever
a copy comes from, `Copies.bring` makes it true before any command sees it.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from tilldone.journal.store import Run
from tilldone.project.copies import Copies
from tilldone.project.dependencies import CACHES
from tilldone.system import locks
from tilldone.system.files import remove, write_atomic

# Files beside our index of a worker's checkout.
IDLE = "work-git/dependencies-idle"  # any other task may take its copies
RELEASED = "work-git/dependencies-released"  # given up or renewed after the last setup
UNFINISHED = "work-git/dependencies-unfinished"  # lists the paths that are being brought


class DependencyPool:
    """`paths` are the dependencies in the user's checkout, `source`."""

    def __init__(self, run: Run, source: Path, paths: Sequence[str]) -> None:
        self._checkouts = run.checkouts
        self._is_task = run.plan is not None
        self._all_tasks = run.whole.checkouts / "tasks"
        self._shelves = run.whole.checkouts / "pool"
        self._source = source
        self._paths = paths
        # Where the copies are that were compared with the user's files since the run was opened.
        self._refreshed: set[Path] = set()

    @property
    def was_released(self) -> bool:
        """Whether the worker's copies were given up or renewed after its last setup."""
        return (self._checkouts / RELEASED).exists()

    def note_set_up(self) -> None:
        (self._checkouts / RELEASED).unlink(missing_ok=True)

    def supply_worker(self) -> None:
        """Give the worker's checkout a true copy of every dependency."""
        self._supply_worker(self._paths)

    def resupply_worker(self) -> None:
        """Give the worker's checkout the copies that it lacks, and leave its others as they are."""
        wanted = set()
        with contextlib.suppress(FileNotFoundError, ValueError):
            wanted.update(json.loads((self._checkouts / UNFINISHED).read_bytes()))
        for path in self._paths:
            place = self._checkouts / "work" / path
            if not place.exists() and place.parent.is_dir():
                wanted.add(path)
        self._supply_worker([path for path in self._paths if path in wanted])

    def catch_up_worker(self) -> None:
        """Renew the worker's copies of what the user has changed while the run was stopped."""
        work = self._copies("work")
        unseen = [path for path in self._paths if work.root / path not in self._refreshed]
        held = [path for path in self._present(unseen) if work.holds(path)]
        behind = [path for path in held if work.is_behind(path, CACHES)]
        if behind:
            (self._checkouts / RELEASED).touch()
            self._supply_worker(behind)
        self._refreshed.update(work.root / path for path in held)

    def supply_spare(self, *, after_setup: bool) -> None:
        """Give the spare checkout a true copy of every dependency.

        `after_setup` says that a setup command has run in the worker's checkout.
        """
        spare = self._copies("spare")
        paths = self._present(self._paths)
        if self._is_task:
            dispensable: Collection[str] = CACHES
            if after_setup:  # it may have put a download or a build into a cache
                dispensable = ["__pycache__"]
            work = self._copies("work")
            for path in paths:
                if not spare.holds(path) and work.holds(path) and work.is_intact(path, dispensable):
                    self._move(path, work, spare)
        self._supply(spare, paths)

    @contextlib.contextmanager
    def in_use(self, is_completed: Callable[[], bool]) -> Iterator[None]:
        """Keep a task's copies while it runs, and then release them to the other tasks."""
        if not self._is_task or not self._paths:
            yield
            return
        with self._lock():
            (self._checkouts / IDLE).unlink(missing_ok=True)
        try:
            yield
        except Exception:  # not a signal: after one, this task is among the first to go on
            self._release(completed=False)
            raise
        self._release(completed=is_completed())

    def _release(self, *, completed: bool) -> None:
        with contextlib.suppress(OSError):  # a copy that stays behind only costs space
            (self._checkouts / RELEASED).touch()
            if completed:
                self._shelve(self._copies("work"))
            else:
                self._take_back_loans()
                (self._checkouts / IDLE).touch()
            self._shelve(self._copies("spare"))

    def _take_back_loans(self) -> None:
        work = self._copies("work")
        spare = self._copies("spare")
        lent = [path for path in self._paths if spare.holds(path) and not work.holds(path)]
        if work.root.is_dir():
            self._supply_worker(lent)

    def _supply_worker(self, paths: Sequence[str]) -> None:
        paths = self._present(paths)
        if not paths:
            return
        # After a kill, a copy that is half made or still holds another task's changes would
        # otherwise pass for one that this worker had changed.
        unfinished = self._checkouts / UNFINISHED
        write_atomic(unfinished, json.dumps(paths).encode(), sync=False)
        work = self._copies("work")
        if self._is_task:
            spare = self._copies("spare")
            for path in paths:
                if not work.holds(path):
                    self._move(path, spare, work)
        self._supply(work, paths)
        unfinished.unlink()

    def _supply(self, copies: Copies, paths: Sequence[str]) -> None:
        lacking = [path for path in paths if not copies.holds(path)]
        if lacking and self._shelves.is_dir():
            self._take_unused(copies, lacking)
        unseen = [path for path in paths if copies.root / path not in self._refreshed]
        copies.bring(paths, refresh={*unseen, *lacking})
        self._refreshed.update(copies.root / path for path in paths)

    def _move(self, path: str, giver: Copies, taker: Copies) -> None:
        """Move a copy between the task's two checkouts."""
        if taker.take(giver, path) and giver.root / path in self._refreshed:
            self._refreshed.add(taker.root / path)

    def _take_unused(self, copies: Copies, lacking: Sequence[str]) -> None:
        with self._lock():
            shelves = sorted(self._shelves.glob("shelf-*"))
            idle = [marker.parents[1] for marker in sorted(self._all_tasks.glob(f"*/{IDLE}"))]
            for folder in (*shelves, *idle):
                giver = self._copies("work", folder)
                lacking = [path for path in lacking if not copies.take(giver, path)]
                if folder in shelves and not any(map(giver.holds, self._paths)):
                    remove(folder)

    def _shelve(self, copies: Copies) -> None:
        held = [path for path in self._paths if copies.holds(path)]
        if not held:
            return
        with self._lock():
            shelf = self._copies("work", Path(tempfile.mkdtemp(prefix="shelf-", dir=self._shelves)))
            for path in held:
                shelf.take(copies, path)
            shelf.save()

    def _copies(self, name: str, folder: Path | None = None) -> Copies:
        """The copies in one of this run's checkouts, or in those of another task or a shelf."""
        folder = folder or self._checkouts
        return Copies(self._source, folder / name, folder / f"{name}-git/copies")

    def _present(self, paths: Sequence[str]) -> list[str]:
        return [path for path in paths if os.path.exists(self._source / path)]

    def _lock(self) -> contextlib.AbstractContextManager[None]:
        """Return the lock that is held to touch a shelf or an idle copy."""
        self._shelves.mkdir(parents=True, exist_ok=True)
        return locks.awaited(self._shelves / "lock")
