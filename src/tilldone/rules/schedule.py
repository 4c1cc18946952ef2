"""Which of a plan's tasks may start. Pure, so that a local runner and a workflow drive it alike."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

# merged: tasks that need it may start. again: it is to be run once more. failed: it is over.
TaskOutcome = Literal["merged", "again", "failed"]


class _Rank(NamedTuple):
    """Of the tasks that are ready, the one with the lowest rank starts first."""

    group: int
    position: int
    task: str


class Schedule:
    """Tasks start in the order of `needs`. One that needs a task outside it never starts.

    No task starts while one of an earlier group is running; a failure there holds nothing back.
    """

    def __init__(
        self, needs: Mapping[str, Sequence[str]], groups: Iterable[Sequence[str]] = ()
    ) -> None:
        group_of: dict[str, int] = {}
        for number, group in enumerate(groups):
            group_of |= dict.fromkeys(group, number)
        self._status: dict[str, TaskOutcome | Literal["running"]] = dict.fromkeys(needs, "again")
        self._rank: dict[str, _Rank] = {}
        self._unmet: dict[str, int] = {}  # how many of the tasks that each needs are not merged
        self._needed_by: dict[str, list[str]] = {}
        self._running: Counter[int] = Counter()  # by group
        # A heap. A task that is no longer ready stays in it, and is dropped when it comes up.
        self._ready: list[_Rank] = []
        for position, (task, needed) in enumerate(needs.items()):
            self._rank[task] = _Rank(group_of.get(task, 0), position, task)
            self._unmet[task] = len(set(needed))
            for other in dict.fromkeys(needed):
                self._needed_by.setdefault(other, []).append(task)
            self._offer(task)

    @property
    def running(self) -> int:
        return self._running.total()

    def take(self, jobs: int) -> list[str]:
        """Return the tasks to start now, so that at most `jobs` are running."""
        taken = []
        while self._ready and self.running < jobs:
            group, _, task = self._ready[0]
            if not self._is_ready(task):
                heapq.heappop(self._ready)
                continue
            if group > min(self._running, default=group):  # an earlier group is still running
                break
            heapq.heappop(self._ready)
            self._status[task] = "running"
            self._running[group] += 1
            taken.append(task)
        return taken

    def settle(self, task: str, outcome: TaskOutcome) -> None:
        """Note what came of a task. One that was merged may come again, after a roll-back."""
        before = self._status[task]
        self._status[task] = outcome
        if before == "running":
            self._running -= Counter([self._rank[task].group])  # which drops a group at zero
        if before != "merged" and outcome == "merged":
            self._change_unmet(task, -1)
        if before == "merged" and outcome != "merged":
            self._change_unmet(task, +1)
        self._offer(task)

    def _change_unmet(self, needed: str, change: int) -> None:
        for task in self._needed_by.get(needed, ()):
            self._unmet[task] += change
            self._offer(task)

    def _is_ready(self, task: str) -> bool:
        return self._status[task] == "again" and self._unmet[task] == 0

    def _offer(self, task: str) -> None:
        if self._is_ready(task):
            heapq.heappush(self._ready, self._rank[task])
