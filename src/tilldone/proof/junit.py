"""Find and read the JUnit XML files that a command wrote."""

import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tilldone.proof.report import Event

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

MOST_ENTRIES = 20_000  # of folders, that one search looks at
MOST_BYTES = 64 * 2**20
DEPTH = 5
_LIKELY = re.compile(r"report|result|junit|xunit|artifact|^\.?(build|target|out|tests?|tmp)", re.I)
_DID_NOT_LOAD = re.compile(
    r"collection failure|initializationError|_FailedTest|(build|setup) failed|failed to run"
)


class Stamp(NamedTuple):
    """One version of a file."""

    path: str
    modified_ns: int
    size: int


def recent(start: float, folder: Path, command: str) -> set[Stamp]:
    """Find the XML files that changed since `start`: those the command names, and likely others."""
    words = re.split(r"[\s'\"=;&|<>()]+", command)
    paths = {os.path.join(folder, word) for word in words if word.endswith(".xml")}
    paths.update(_xml_files(str(folder), start))
    stamps = set()
    for path in paths:
        try:
            found = os.stat(path)
        except OSError:
            continue
        if found.st_mtime >= start and 0 < found.st_size <= MOST_BYTES:
            stamps.add(Stamp(path, found.st_mtime_ns, found.st_size))
    return stamps


def read(stamps: set[Stamp]) -> Iterator[list[Event]]:
    """Yield the tests of each file. One that is not XML is passed over."""
    for stamp in sorted(stamps):
        try:
            yield _read(stamp.path)
        except (OSError, SyntaxError, ValueError, LookupError):
            continue


def _xml_files(top: str, start: float) -> Iterator[str]:
    """Search only folders that changed or are likely to hold reports, since every verify pays."""
    folders = deque([(top, 0)])
    seen = 0
    while folders and seen < MOST_ENTRIES:
        folder, depth = folders.popleft()
        entries = _entries(folder)
        seen += len(entries)
        # Maven and Gradle keep reports in each module, and modules can have any name.
        has_modules = any(
            entry.name.startswith(("pom.xml", "settings.gradle")) for entry in entries
        )
        search_all = has_modules or "result" in folder.removeprefix(top)
        for entry in entries:
            if entry.name.endswith(".xml"):
                yield entry.path
            elif depth < DEPTH and _is_worth_searching(entry, start, search_all):
                folders.append((entry.path, depth + 1))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except OSError:
        return []


def _is_worth_searching(entry: os.DirEntry[str], start: float, search_all: bool) -> bool:
    try:
        if entry.name == ".git" or not entry.is_dir(follow_symlinks=False):
            return False
        if search_all or _LIKELY.search(entry.name):
            return True
        return entry.stat().st_mtime >= start
    except OSError:
        return False


def _read(path: str) -> list[Event]:
    from xml.etree.ElementTree import iterparse  # late, since few commands write XML

    events = []
    for _, element in iterparse(path):
        if element.tag == "testcase":
            events.append(_event(element))
        if element.tag in ("testcase", "system-out", "system-err"):
            element.clear()  # keeps memory flat
    return events


def _event(case: "Element") -> Event:
    name = "::".join(filter(None, (case.get("classname"), case.get("name"))))
    for child in case:
        if child.tag in ("failure", "error"):
            return _failure(name, child.get("message") or child.text or "")
    if case.get("status") in ("notrun", "disabled", "skipped") or case.find("skipped") is not None:
        return Event("JUnit", "skipped", name=name)
    return Event("JUnit", "passed", name=name)


def _failure(name: str, message: str) -> Event:
    kind = "failed"
    if _DID_NOT_LOAD.search(f"{name} {message[:100]}"):
        kind = "broken"
    return Event("JUnit", kind, name=name, detail=message[:2000])
