"""An iteration's prompts, transcripts and verify output, a piece at a time from the end."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tilldone.agents.registry import NAMES
from tilldone.system.files import read_tail
from tilldone.views.transcript import moments

TEXT_BYTES = 64 * 1024
STREAM_BYTES = 2**20  # most of an agent's stream is never shown
_OF_A_CALL = {"transcript.log": "transcript", "transcript.err": "stderr", "prompt.md": "prompt"}
_OF_VERIFY = {"verify.log": "Verify output", "verify-again.log": "Verify output, second run"}


class Log(NamedTuple):
    name: str  # its path in the iteration's folder
    label: str
    size: int


@dataclass
class Entry:
    kind: str  # said, fault, or the kind of a tool call
    text: str
    failure: str | None = None


class Piece(NamedTuple):
    start: int  # how many bytes come before it
    text: str = ""
    entries: list[Entry] | None = None


def logs_in(folder: Path) -> list[Log]:
    """List the logs that may be shown. The proof's are not, since they hold the holdout's."""
    found = []
    for name, label in _candidates(folder):
        path = folder / name
        # An agent may write in its folder, so a link there could point at any file of the user's.
        direct = not (path.is_symlink() or path.parent.is_symlink())
        if not (direct and path.is_file()):
            continue
        size = path.stat().st_size
        if size:
            found.append(Log(name, label, size))
    return found


def _candidates(folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each log that an iteration may have, with its label, in the order of the work."""
    yield from _of_calls(folder, "worker")
    yield from _OF_VERIFY.items()
    for path in sorted(folder.glob("measure*.log")):
        yield path.name, f"Measuring command’s output, {path.stem.removeprefix('measure-')}"
    yield from _of_calls(folder, "verifier")
    yield from _of_calls(folder, "gate")


def _of_calls(folder: Path, role: str) -> Iterator[tuple[str, str]]:
    """The call that counted is in `worker`, say, and earlier tries in `worker.1` and so on."""
    tries = {}
    for path in folder.glob(f"{role}*"):
        number = path.name.removeprefix(f"{role}.")
        if path.name == role:
            tries[math.inf] = (role, "")
        elif number.isdecimal():
            tries[float(number)] = (path.name, f", earlier try {number}")
    for latest in sorted(tries, reverse=True)[:5]:
        call, which = tries[latest]
        for name, label in _OF_A_CALL.items():
            yield f"{call}/{name}", f"{role.title()}’s {label}{which}"


def piece(path: Path, end: int) -> Piece:
    """Read the whole lines that come just before byte `end`."""
    agent = ""
    if path.name == "transcript.log":
        agent = read_tail(path.with_name("agent"), 40)
    if agent in NAMES:
        start, data = _window(path, end, STREAM_BYTES)
        with tempfile.NamedTemporaryFile(prefix="tilldone-") as copy:
            copy.write(data)
            copy.flush()
            entries = _entries(agent, Path(copy.name))
        if entries or data.startswith(b"{"):  # else it is no stream, and is shown as text
            return Piece(start, entries=entries)
    start, data = _window(path, end, TEXT_BYTES)
    return Piece(start, data.decode(errors="replace"))


def _window(path: Path, end: int, size: int) -> tuple[int, bytes]:
    start = max(0, end - size)
    with open(path, "rb") as file:
        file.seek(start)
        data = file.read(end - start)
    if start == 0:
        return 0, data
    skipped = data.find(b"\n", 0, -1) + 1  # the window may begin in the middle of a line
    return start + skipped, data[skipped:]


def _entries(agent: str, stream: Path) -> list[Entry]:
    """List what the agent said and did, with each failure under the call that it answers."""
    entries: list[Entry] = []
    calls: dict[str, Entry] = {}
    for moment in moments(agent, stream):
        if moment.kind == "call":
            calls[moment.call_id] = Entry(moment.label, moment.text)
            entries.append(calls[moment.call_id])
        elif moment.kind != "failure":
            entries.append(Entry(moment.kind, moment.text))
        elif moment.call_id in calls:
            calls[moment.call_id].failure = moment.text
    return entries
