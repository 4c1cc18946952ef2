"""Keep the machine awake while a run goes on."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def kept_awake() -> Iterator[None]:
    """Keep a Mac from going to sleep for lack of input. A closed lid still sends it to sleep."""
    program = shutil.which("caffeinate")
    if sys.platform != "darwin" or not program:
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
