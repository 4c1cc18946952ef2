"""Measure time that was really spent, and keep the machine awake to spend it."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

LONGEST_GAP_SECONDS = 5.0


class Stopwatch:
    """Counts the seconds in which this process could run. Read it at least once a second.

    No clock of the system leaves out every kind of sleep: a closed lid, a paused virtual machine
    and a stopped process each fool another. They all leave a long gap between two readings, though,
    so such a gap counts only as a short one.
    """

    def __init__(self) -> None:
        self._seconds = 0.0
        self._read_at = time.monotonic()

    def read(self) -> float:
        now = time.monotonic()
        self._seconds += min(now - self._read_at, LONGEST_GAP_SECONDS)
        self._read_at = now
        return self._seconds


@contextlib.contextmanager
def kept_awake() -> Iterator[None]:
    """Keep a Mac from going to sleep for lack of input. A closed lid still sends it to sleep."""
    program = shutil.which("caffeinate") if sys.platform == "darwin" else None
    if not program:
        yield
        return
    # With -w it ends when we do, however we are killed.
    process = subprocess.Popen(
        [program, "-i", "-w", str(os.getpid())],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        yield
    finally:
        process.terminate()
        process.wait()
