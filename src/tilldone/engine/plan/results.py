"""What commands have said of a plan's latest trees, so that no task or merge asks again.

A merged tree is the next task's base, and tasks that start together have the same one. So most
baselines are known before they are asked for.

All this is kept in memory. No worker can reach it, a kill cannot tear it, and a resume, which may
follow the mending of a machine, starts without it. Only a run on fresh files belongs here.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from tilldone.proof.report import Report
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.settings import Settings
from tilldone.system.files import read_tail
from tilldone.system.process import TICK_SECONDS

MOST_TREES = 16  # a large suite's report takes megabytes
OUTPUT_BYTES = 2**18


class Question(NamedTuple):
    """A run of a command, with all that shapes it. A plan's folder and variables never change."""

    tree: str
    command: str
    settings: tuple[object, ...]

    @classmethod
    def of(cls, tree: str, command: str, settings: Settings) -> Self:
        checkout = settings.setup, settings.copy, settings.sandbox, settings.holdout
        return cls(tree, command, (settings.verify_timeout, *checkout))


class Result(NamedTuple):
    check: VerifyResult
    report: Report
    output: str  # the end of its log
    left_files: bool  # that git would add

    @classmethod
    def read(cls, check: VerifyResult, log: Path, *, left_files: bool) -> "Result":
        return cls(check, Report.load(log), read_tail(log, OUTPUT_BYTES), left_files)

    def write(self, log: Path) -> None:
        """Leave the log and the report where a run of the command would have."""
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(self.output, encoding="utf-8")
        self.report.save(log)


class Results:
    """It is shared by the threads of a plan's tasks and of its queue."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._by_tree: dict[str, dict[Question, Result]] = {}  # the most recently kept come last
        self._being_asked: set[Question] = set()

    def recall(self, question: Question) -> Result | None:
        with self._changed:
            return self._by_tree.get(question.tree, {}).get(question)

    def keep(self, question: Question, result: Result) -> None:
        with self._changed:
            results = self._by_tree.pop(question.tree, {})
            results[question] = result
            self._by_tree[question.tree] = results
            if len(self._by_tree) > MOST_TREES:
                del self._by_tree[next(iter(self._by_tree))]

    @contextlib.contextmanager
    def asking(self, question: Question, tick: Callable[[], None]) -> Iterator[None]:
        """Wait until nobody else is asking this question, and have others wait meanwhile."""
        while not self._try_to_ask(question):
            tick()
        try:
            yield
        finally:
            with self._changed:
                self._being_asked.remove(question)
                self._changed.notify_all()

    def _try_to_ask(self, question: Question) -> bool:
        with self._changed:
            if not self._changed.wait_for(lambda: question not in self._being_asked, TICK_SECONDS):
                return False
            self._being_asked.add(question)
            return True
