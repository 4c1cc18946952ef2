"""The jobs of a plan on one machine: their numbers, and the turns that their checks take.

Checks run side by side until one fails beside others and passes alone. They then seem to share a
port, a database or a lock, and run one at a time for the rest of the plan.
"""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from tilldone.engine.plan.results import Results
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.system.process import TICK_SECONDS

JOB_VARIABLE = "TILLDONE_JOB"
QUEUE_JOB = 0  # the merge queue's number; those of tasks begin at 1
Tick = Callable[[], None]  # called while waiting; may raise
T = TypeVar("T")


@dataclass(eq=False)
class Turn:
    alone: bool
    had_company: bool = False


class Jobs:
    def __init__(self, plan: PlanState, record: Callable[[ev.Event], None]) -> None:
        self.results = Results()  # what the jobs' checks have found, for one another
        self._plan = plan
        self._record = record
        self._changed = threading.Condition()
        self._numbers: set[int] = set()
        self._waiting: list[Turn] = []  # first come, first served
        self._running: list[Turn] = []

    @contextlib.contextmanager
    def number(self) -> Iterator[int]:
        """Lend the lowest number that no running task has."""
        with self._changed:
            number = next(n for n in itertools.count(1) if n not in self._numbers)
            self._numbers.add(number)
        try:
            yield number
        finally:
            with self._changed:
                self._numbers.remove(number)

    @contextlib.contextmanager
    def turn(self, tick: Tick, *, alone: bool = False) -> Iterator[Turn]:
        """Wait until a check may run, and hold its turn meanwhile."""
        turn = Turn(alone)
        with self._changed:
            self._waiting.append(turn)
        try:
            while not self._try_to_begin(turn):
                tick()
            yield turn
        finally:
            with self._changed:
                self._waiting = [other for other in self._waiting if other is not turn]
                self._running = [other for other in self._running if other is not turn]
                self._changed.notify_all()

    def check(
        self,
        run: Callable[[], T],
        passed: Callable[[T], bool],
        tick: Tick,
        crowded: ev.Crowded,
        before_retry: Callable[[], None] = lambda: None,
    ) -> T:
        """Run a check in its turn. If it fails beside others, its result alone is what counts.

        `crowded` is recorded if it then passes.
        """
        with self.turn(tick) as turn:
            result = run()
        if passed(result) or not turn.had_company:
            return result
        with self.turn(tick, alone=True):
            before_retry()
            result = run()
            if passed(result):
                self.note(crowded)
        return result

    def note(self, crowded: ev.Crowded) -> None:
        """Have checks run one at a time from now on."""
        if self._plan.crowded is None:
            self._record(crowded)

    def _try_to_begin(self, turn: Turn) -> bool:
        with self._changed:
            if not self._changed.wait_for(lambda: self._may_begin(turn), TICK_SECONDS):
                return False
            self._waiting.remove(turn)
            self._running.append(turn)
            if len(self._running) > 1:
                for each in self._running:
                    each.had_company = True
            self._changed.notify_all()
            return True

    def _may_begin(self, turn: Turn) -> bool:
        if self._waiting[0] is not turn:
            return False
        if not self._running:
            return True
        must_be_alone = self._plan.crowded or any(each.alone for each in (turn, *self._running))
        return not must_be_alone
