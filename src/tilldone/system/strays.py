"""Find and end a run's processes by their marks, when no guardian is there to do it.

Each command carries two marks, which its descendants inherit: the run's folder in an environment
variable, and on Linux a number in a resource limit, which outlasts a cleared environment.
"""

import contextlib
import hashlib
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tilldone.system.guardian import GIVE_UP_SECONDS, GRACE_SECONDS, LINUX, RLIMIT_LOCKS

if TYPE_CHECKING:
    import psutil

MARK = "TILLDONE_MARK"


def limit_mark(folder: Path) -> int:
    """The number that marks a run's processes. It is far above any limit that a person sets."""
    digest = hashlib.sha256(os.fsencode(folder)).hexdigest()
    return 2**61 + int(digest[:15], 16)


def end_marked(folder: Path, others: Sequence[Path] = ()) -> None:
    """End the processes that are marked with `folder`, or with a path in one of `others`."""
    import psutil  # slow to import, and most runs never come here

    start = time.monotonic()
    asked = set()
    while True:
        waited = time.monotonic() - start
        marked = [each for each in psutil.process_iter() if _is_marked(each, folder, others)]
        if not marked or waited >= GIVE_UP_SECONDS:
            return
        for process in marked:
            with contextlib.suppress(psutil.Error):
                if waited > GRACE_SECONDS:
                    process.kill()
                elif process not in asked:
                    asked.add(process)
                    process.terminate()
        time.sleep(0.01)


def _is_marked(process: "psutil.Process", folder: Path, others: Sequence[Path]) -> bool:
    import psutil

    if process.pid == os.getpid():
        return False
    try:
        if LINUX and process.rlimit(RLIMIT_LOCKS)[0] == limit_mark(folder):
            return process.status() != psutil.STATUS_ZOMBIE
        mark = Path(process.environ().get(MARK, ""))
    except psutil.Error:  # it has ended, or it is another user's
        return False
    return mark == folder or any(map(mark.is_relative_to, others))
