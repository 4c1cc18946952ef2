"""The journal file: JSON Lines, only ever appended to. A torn last line is dropped."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tilldone.errors import BrokenEnvironment
from tilldone.journal.masking import learn_secrets, masked
from tilldone.rules import events as ev
from tilldone.rules.events import FORMAT, Event, RunEvent
from tilldone.rules.text import encodable
from tilldone.system.clock import SleepMeter
from tilldone.system.files import sync_to_disk

LINE_LIMIT = 64 * 2**20

# These cost no tokens to do again, and reach the disk with the next event that is synced.
_REDONE_IF_LOST = (ev.StepStarted, ev.Progress, ev.Checkpointed, ev.Verified)

E = TypeVar("E", bound=Event)
_decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(RunEvent)


class Reader:
    """Each call of `events` gives those that are new, so it can follow a live run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0  # the end of the last whole line that was read
        self._lines = 0

    def events(self) -> Iterator[Event]:
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            while True:
                line = file.readline(LINE_LIMIT)
                if not line.endswith(b"\n") and len(line) < LINE_LIMIT:
                    return  # the end of the file, or a line that is not yet whole
                try:
                    event = self._decode(line)
                except msgspec.ValidationError as error:  # whole JSON, so it is not torn
                    raise self._unreadable(error) from None
                except (ValueError, RecursionError) as error:
                    if file.read(1):
                        raise self._unreadable(error) from None
                    return  # a power cut can leave a last line that ends well but holds rubbish
                learn_secrets(event)
                self.offset += len(line)
                self._lines += 1
                yield event

    def _decode(self, line: bytes) -> Event:
        if self._lines == 0:
            # The number is looked for in the bytes, since a newer format may not decode at all.
            found = re.search(rb'"format":\s?(\d{1,9})', line[:200])
            if found and int(found[1]) > FORMAT:
                raise BrokenEnvironment(f"{self.path} was written by a newer tilldone. Upgrade.")
        return decode(line)

    def _unreadable(self, error: Exception) -> BrokenEnvironment:
        return BrokenEnvironment(
            f"Line {self._lines + 1} of {self.path} cannot be read ({error}). If a "
            "newer tilldone wrote it, upgrade. The work is still on the run's branch."
        )


class Writer:
    """For the holder of the run's lock. `length` is how much of the file is whole."""

    def __init__(self, path: Path, length: int = 0) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.ftruncate(self._file, length)
        self._sleep = SleepMeter()

    def append(self, event: E) -> E:
        """Write an event, and return it as written: with its time, and its secrets masked."""
        learn_secrets(event)
        at = round(time.time(), 3)
        event = msgspec.structs.replace(masked(event), at=at, slept=self._sleep.take())
        self._write_whole(encode(event) + b"\n")
        if not isinstance(event, _REDONE_IF_LOST):
            sync_to_disk(self._file)
        return event

    def close(self) -> None:
        os.close(self._file)

    def _write_whole(self, data: bytes) -> None:
        """Write all of the data or none of it. A full disk would take a part."""
        length = os.fstat(self._file).st_size
        try:
            while data:
                written = os.write(self._file, data)
                data = data[written:]
        except OSError:
            os.ftruncate(self._file, length)
            raise


def decode(line: bytes) -> Event:
    event: Event = _decoder.decode(line)
    return event


def encode(value: object) -> bytes:
    """Encode a value as JSON. A character that UTF-8 cannot hold becomes U+FFFD.

    Python holds a file name that is not UTF-8 with lone surrogates in it. Such a name cannot be
    cleaned where it enters, because git and the file system need it back exactly in order to
    stage, restore or delete the file. By the time that it is stored it may be inside any warning,
    objection or error message. So it is cleaned here, where it leaves. No encoding is guessed.
    """
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # rare, so other values are spared the walk
        return msgspec.json.encode(_without_surrogates(msgspec.to_builtins(value)))


def _without_surrogates(value: object) -> object:
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, dict):
        return {key: _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(item) for item in value]
    return value
