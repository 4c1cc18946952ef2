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
    runner: str
    file: str  # from the root; a package for Go; empty where the runner does not say
    name: str

    def __str__(self) -> str:
        return "::".join(filter(None, (self.file, self.name))) or self.runner


class Report(Struct):
    runners: set[str] = set()
    narrowed: set[str] = set()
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
        failed = len(self.failed | self.broken)
        return Tally(len(self.passed - self.failed), failed, len(self.skipped - self.passed))

    def save(self, log: Path) -> None:
        if self.runners:
            _beside(log).write_bytes(msgspec.json.encode(self))
        else:
            _beside(log).unlink(missing_ok=True)

    @classmethod
    def load(cls, log: Path) -> "Report":
        path = _beside(log)
        return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls()


def gather(events: Iterable[Event], root: str) -> Report:
    """Paths are made relative to `root`, so that two checkouts give the same names."""
    report = Report()
    running: Counter[Test] = Counter()
    for runner, kind, *texts in events:
        file, name, detail = (
            text.replace(root + "/", "").encode(errors="replace").decode() for text in texts
        )
        test = Test(runner, file, name)
        report.runners.add(runner)
        if kind in ("started", "ended"):
            running[test] = max(0, running[test] + (1 if kind == "started" else -1))
        elif kind == "narrowed":
            report.narrowed.add(runner)
        elif kind in ("passed", "failed", "skipped", "loaded", "broken"):
            getattr(report, kind).add(test)
        if kind in ("failed", "broken") and len(report.messages) < MOST_MESSAGES:
            report.messages[str(test)] = (report.messages.get(str(test), "") + detail)[:4000]
        elif kind == "skipped" and detail:
            report.skippers.add(detail)
    report.unfinished = set(+running)
    return report


def read_events(path: Path) -> Iterator[Event]:
    """A line that a kill tore, or that is no event, is passed over."""
    if not path.is_file():
        return
    with path.open("rb") as lines:
        for _ in range(MOST_EVENTS):
            if not (line := lines.readline(EVENT_BYTES)):
                return
            try:
                yield msgspec.convert(json.loads(line), Event)
            except (ValueError, RecursionError, msgspec.ValidationError):
                continue


def _beside(log: Path) -> Path:
    return log.with_name(log.name + ".tests.json")
