"""What the test runners of one verify run said, test by test."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tilldone.rules.evidence import Tally

MOST_EVENTS = 500_000
EVENT_BYTES = 65536
MOST_MESSAGES = 1000
MESSAGE_LENGTH = 4000


class Event(NamedTuple):
    """One line from a probe.

    A test has `passed`, `failed` or been `skipped`. A file was `loaded` or is `broken`. A runner
    has `started` or `ended`, or was `narrowed` to some of the tests by its arguments.
    """

    runner: str
    kind: str
    file: str = ""
    name: str = ""
    detail: str = ""  # a failure's message, or the file that asked for a skip


class Test(NamedTuple):
    """A test; or, with no name, a file; or, with no file either, a whole runner."""

    runner: str
    file: str  # from the root; a package for Go; empty where the runner does not say
    name: str

    def __str__(self) -> str:
        return "::".join(filter(None, (self.file, self.name))) or self.runner


class Report(Struct):
    """The events of one run, sorted by kind. A test that ran twice may be in two sets."""

    runners: set[str] = set()
    narrowed: set[str] = set()  # runners that were told to run only some tests
    passed: set[Test] = set()
    failed: set[Test] = set()
    skipped: set[Test] = set()
    loaded: set[Test] = set()
    broken: set[Test] = set()  # files and fixtures that failed before their tests could run
    unfinished: set[Test] = set()  # runners and files that began and did not come to their end
    skippers: set[str] = set()  # files that raised a skip
    messages: dict[str, str] = {}  # of what failed or is broken

    @property
    def tests(self) -> set[Test]:
        return self.passed | self.failed | self.skipped

    @property
    def tally(self) -> Tally:
        return Tally(
            passed=len(self.passed - self.failed),
            failed=len(self.failed | self.broken),
            skipped=len(self.skipped - self.passed),
        )

    def save(self, log: Path) -> None:
        """Keep the report in a file beside the run's log."""
        if self.runners:
            _beside(log).write_bytes(msgspec.json.encode(self))
        else:
            _beside(log).unlink(missing_ok=True)

    @classmethod
    def load(cls, log: Path) -> "Report":
        path = _beside(log)
        if not path.exists():
            return cls()
        return msgspec.json.decode(path.read_bytes(), type=cls)


def gather(events: Iterable[Event], root: str) -> Report:
    """Make a report. Paths become relative to `root`, so that two checkouts give the same names."""
    report = Report()
    running: Counter[Test] = Counter()
    for event in events:
        test = Test(event.runner, _portable(event.file, root), _portable(event.name, root))
        report.runners.add(event.runner)
        if event.kind == "started":
            running[test] += 1
        elif event.kind == "ended":
            running[test] = max(0, running[test] - 1)
        elif event.kind == "narrowed":
            report.narrowed.add(event.runner)
        else:
            _add_result(report, test, event.kind, _portable(event.detail, root))
    report.unfinished = {test for test, count in running.items() if count}
    return report


def _add_result(report: Report, test: Test, kind: str, detail: str) -> None:
    if kind == "passed":
        report.passed.add(test)
    elif kind == "loaded":
        report.loaded.add(test)
    elif kind == "skipped":
        report.skipped.add(test)
        if detail:
            report.skippers.add(detail)
    elif kind == "failed":
        report.failed.add(test)
        _add_message(report, test, detail)
    elif kind == "broken":
        report.broken.add(test)
        _add_message(report, test, detail)


def _add_message(report: Report, test: Test, message: str) -> None:
    if len(report.messages) < MOST_MESSAGES:
        earlier = report.messages.get(str(test), "")
        report.messages[str(test)] = (earlier + message)[:MESSAGE_LENGTH]


def _portable(text: str, root: str) -> str:
    """Take the checkout's path out, and replace the characters that JSON cannot hold."""
    return text.replace(root + "/", "").encode(errors="replace").decode()


def read_events(path: Path) -> Iterator[Event]:
    """Read what the probes wrote. A line that a kill tore, or that is no event, is passed over."""
    if not path.is_file():
        return
    with path.open("rb") as lines:
        for _ in range(MOST_EVENTS):
            line = lines.readline(EVENT_BYTES)
            if not line:
                return
            try:
                yield msgspec.convert(json.loads(line), Event)
            except (ValueError, RecursionError, msgspec.ValidationError):
                continue


def _beside(log: Path) -> Path:
    return log.with_name(log.name + ".tests.json")
