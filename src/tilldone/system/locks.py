"""Locks that the kernel frees when their holder dies, however it dies."""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tilldone.errors import Refused

RETRY_SECONDS = 0.02


@contextlib.contextmanager
def held(path: Path, refusal: str) -> Iterator[None]:
    """Hold the lock on a file. If another process has it, refuse with this message."""
    with open(path, "ab") as file:
        if not acquire(file, seconds=0.5):  # `is_held` takes it for an instant
            raise Refused(refusal)
        yield


@contextlib.contextmanager
def awaited(path: Path) -> Iterator[None]:
    """Hold the lock on a file, waiting as long as another process or thread has it."""
    with open(path, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def acquire(file: IO[bytes], seconds: float) -> bool:
    """Try for about this long to lock a file, and say if that worked. Closing it unlocks it."""
    for _ in range(round(seconds / RETRY_SECONDS)):
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(RETRY_SECONDS)
        else:
            return True
    return False


def is_held(path: Path) -> bool:
    """Whether a living process holds the lock on a file."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
