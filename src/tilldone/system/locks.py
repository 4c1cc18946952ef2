"""Locks that the kernel frees when their holder dies, however it dies."""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path

from tilldone.errors import Refused


@contextlib.contextmanager
def held(path: Path, refusal: str) -> Iterator[None]:
    with open(path, "ab") as file:
        for _ in range(25):  # `is_held` takes it for an instant
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.02)
        else:
            raise Refused(refusal)
        yield


def is_held(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
