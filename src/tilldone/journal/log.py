"""The journal file: JSON Lines, only ever appended to. A torn last line is dropped."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tilldone.errors import BrokenEnvironment
from tilldone.rules import events as ev
from tilldone.rules.events import FORMAT, Event, RunEvent
from tilldone.rules.settings import notify_urls
from tilldone.rules.text import encodable
from tilldone.system import secrets

LINE_LIMIT = 64 * 2**20
# The fields that agents and commands write. What the user wrote stays whole, for a resume.
_MASKED = {
    "activity", "summary", "detail", "notes", "blocked", "near_miss", "reads", "name", "trigger",
    "instruction", "warnings", "excerpt", "failing", "objections", "evidence", "next", "blockers",
    "why", "message", "reason", "remarks", "remark",
}  # fmt: skip

# These cost no tokens to do again, and reach the disk with the next event that is synced.
_REDONE_IF_LOST = (ev.StepStarted, ev.Progress, ev.Checkpointed, ev.Verified)

E = TypeVar("E", bound=Event)
_decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(RunEvent)


class Reader:
    """Each call of `events` gives those that are new, so it can follow a live run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = self._lines = 0

    def events(self) -> Iterator[Event]:
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            while (line := file.readline(LINE_LIMIT)).endswith(b"\n") or len(line) == LINE_LIMIT:
                try:
                    if not self._lines:
                        self._require_known_format(line)
                    event = decode(line)
                except (ValueError, RecursionError) as error:
                    # A power cut can leave a last line that ends well but holds rubbish.
                    torn = not isinstance(error, msgspec.ValidationError) and not file.read(1)
                    if torn:
                        return
                    raise BrokenEnvironment(
                        f"Line {self._lines + 1} of {self.path} cannot be read ({error}). If a "
                        "newer tilldone wrote it, upgrade. The work is still on the run's branch."
                    ) from None
                _learn_secrets(event)
                self.offset += len(line)
                self._lines += 1
                yield event

    def _require_known_format(self, line: bytes) -> None:
        found = re.search(rb'"format":\s?(\d{1,9})', line[:200])
        if found and int(found[1]) > FORMAT:
            raise BrokenEnvironment(f"{self.path} was written by a newer tilldone. Upgrade.")


class Writer:
    """For the holder of the run's lock. `length` is how much of the file is whole."""

    def __init__(self, path: Path, length: int = 0) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.ftruncate(self._file, length)

    def append(self, event: E) -> E:
        event = msgspec.structs.replace(_masked(event), at=round(time.time(), 3))
        data, length = encode(event) + b"\n", os.fstat(self._file).st_size
        try:
            while data:
                data = data[os.write(self._file, data) :]
        except OSError:
            os.ftruncate(self._file, length)  # a full disk takes part of a line
            raise
        if not isinstance(event, _REDONE_IF_LOST):
            os.fsync(self._file)
        return event

    def close(self) -> None:
        os.close(self._file)


def decode(line: bytes) -> Event:
    event: Event = _decoder.decode(line)
    return event


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a file name that is not UTF-8
        return msgspec.json.encode(_mended(msgspec.to_builtins(value)))


def _masked(event: E) -> E:
    _learn_secrets(event)
    if isinstance(event, ev.RunStarted | ev.PlanStarted) or not secrets.known():
        return event
    fields = _MASKED if isinstance(event, ev.Waiting) else _MASKED - {"reason"}
    facts = secrets.masked(msgspec.to_builtins(event), fields.__contains__)
    return msgspec.convert(facts, type(event))


def _learn_secrets(event: Event) -> None:
    """Whoever reads or writes a run comes to know the secrets that are the run's own."""
    if isinstance(event, ev.RunStarted | ev.PlanStarted | ev.Resumed):
        secrets.learn(notify_urls(event.settings, os.environ))
    if isinstance(event, ev.RunStarted | ev.PlanStarted):
        root, settings = Path(event.place.root), event.settings
        if settings.copy or settings.in_place:
            named = [root / name.lstrip("/") for name in settings.copy]
            for path in {*named, *root.glob(".env*"), *(root / event.place.subdir).glob(".env*")}:
                if ".env" in path.name and path.suffix not in (".example", ".sample"):
                    secrets.learn_file(path)


def _mended(value: object) -> object:
    if isinstance(value, dict):
        return {key: _mended(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mended(item) for item in value]
    return encodable(value) if isinstance(value, str) else value
