"""Tests from the JUnit XML files that a command wrote."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tilldone.proof.report import Event

Stamp = tuple[str, int, int]  # a path, with its modification time and size

MOST_ENTRIES = 20_000
MOST_BYTES = 64 * 2**20
DEPTH = 5
_LIKELY = re.compile(r"report|result|junit|xunit|artifact|^\.?(build|target|out|tests?|tmp)", re.I)
_DID_NOT_LOAD = re.compile(
    r"collection failure|initializationError|_FailedTest|(build|setup) failed|failed to run"
)


def recent(start: float, folder: Path, command: str) -> set[Stamp]:
    """XML files changed since `start`. Only likely places are searched, as every verify pays."""
    words = re.split(r"[\s'\"=;&|<>()]+", command)
    paths = {os.path.join(folder, word) for word in words if word.endswith(".xml")}
    stamps = set()
    for path in paths.union(_xml_files(str(folder), start)):
        with contextlib.suppress(OSError):
            found = os.stat(path)
            if found.st_mtime >= start and 0 < found.st_size <= MOST_BYTES:
                stamps.add((path, found.st_mtime_ns, found.st_size))
    return stamps


def read(stamps: set[Stamp]) -> Iterator[list[Event]]:
    """The tests of each file."""
    for path, _, _ in sorted(stamps):
        with contextlib.suppress(OSError, SyntaxError, ValueError, LookupError):  # not JUnit
            yield _read(path)


def _xml_files(top: str, start: float) -> Iterator[str]:
    folders, seen = [(top, 0)], 0
    while folders and seen < MOST_ENTRIES:
        folder, depth = folders.pop(0)
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            entries = list(listing)
            seen += len(entries)
            modules = any(e.name.startswith(("pom.xml", "settings.gradle")) for e in entries)
            for entry in entries:
                if entry.name.endswith(".xml"):
                    yield entry.path
                elif depth < DEPTH and entry.is_dir(follow_symlinks=False):
                    likely = modules or _LIKELY.search(entry.name) or "result" in folder[len(top) :]
                    if entry.name != ".git" and (likely or entry.stat().st_mtime >= start):
                        folders.append((entry.path, depth + 1))


def _read(path: str) -> list[Event]:
    from xml.etree.ElementTree import iterparse

    events = []
    for _, element in iterparse(path):
        if element.tag == "testcase":
            name = "::".join(filter(None, (element.get("classname"), element.get("name"))))
            problem = next((e for e in element if e.tag in ("failure", "error")), None)
            if problem is not None:
                message = problem.get("message") or problem.text or ""
                kind = "broken" if _DID_NOT_LOAD.search(f"{name} {message[:100]}") else "failed"
                events.append(Event("JUnit", kind, "", name, message[:2000]))
            else:
                unrun = element.get("status") in ("notrun", "disabled", "skipped")
                skipped = unrun or element.find("skipped") is not None
                events.append(Event("JUnit", "skipped" if skipped else "passed", "", name))
        if element.tag in ("testcase", "system-out", "system-err"):
            element.clear()
    return events
