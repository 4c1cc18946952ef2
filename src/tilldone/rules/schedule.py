"""Which of a plan's tasks may start. Pure, so that a local runner and a workflow drive it alike."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

# merged: tasks that need it may start. again: it is to be run once more. failed: it is over.
TaskOutcome = Literal["merged", "again", "failed"]


class Schedule:
    """Tasks start in the order of `needs`. One that needs a task outside it never starts.

    No task starts while one of an earlier group is running; a failure there holds nothing back.
    """

    def __init__(
        self, needs: Mapping[str, Sequence[str]], groups: Iterable[Sequence[str]] = ()
    ) -> None:
        group_of = {task: index for index, group in enumerate(groups) for task in group}
        self._rank = {task: (group_of.get(task, 0), n, task) for n, task in enumerate(needs)}
        self._unmet = {task: len(set(needed)) for task, needed in needs.items()}
        self._needed_by: dict[str, list[str]] = {}
        for task, needed in needs.items():
            for other in dict.fromkeys(needed):
                self._needed_by.setdefault(other, []).append(task)
        self._status = dict.fromkeys(needs, "again")
        self._ready = sorted(rank for task, rank in self._rank.items() if not self._unmet[task])
        self._running: Counter[int] = Counter()  # by group

    @property
    def running(self) -> int:
        return self._running.total()

    def take(self, jobs: int) -> list[str]:
        """The tasks to start now, so that at most `jobs` are running."""
        taken = []
        while self._ready and self.running < jobs:
            group, _, task = self._ready[0]
            can_start = self._status[task] == "again" and not self._unmet[task]
            if can_start and group > min(self._running, default=group):
                break
            heapq.heappop(self._ready)
            if can_start:
                self._status[task] = "running"
                self._running[group] += 1
                taken.append(task)
        return taken

    def settle(self, task: str, outcome: TaskOutcome) -> None:
        before, self._status[task] = self._status[task], outcome
        if before == "running":
            self._running -= Counter([self._rank[task][0]])
        if change := (before == "merged") - (outcome == "merged"):
            for other in self._needed_by.get(task, ()):
                self._unmet[other] += change
                self._offer(other)
        self._offer(task)

    def _offer(self, task: str) -> None:
        if self._status[task] == "again" and not self._unmet[task]:
            heapq.heappush(self._ready, self._rank[task])
