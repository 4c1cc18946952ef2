"""Start commands through a guardian, time them out, and end all their processes."""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import resource
import select
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from tilldone.errors import BrokenEnvironment
from tilldone.system.guardian import GRACE_SECONDS, LINUX, RLIMIT_LOCKS

MARK = "TILLDONE_MARK"
TICK_SECONDS = 0.05
OUTPUT_LIMIT = 4 * 2**30  # a command that prints without end must not fill the disk

Watch = Callable[[], bool]  # called every tick while a command runs; True ends the command


class Exit(Struct, frozen=True):
    code: int  # 128 plus the signal if one ended it; 127 or 126 if it could not start
    seconds: float
    timed_out: bool = False
    stopped: bool = False  # by the watch


class Guardian:
    """Runs one command at a time. `folder` names the run that its processes belong to."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Guardian":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdout: Path,
        timeout: float,
        stderr: Path | None = None,
        stdin: Path | None = None,
        watch: Watch = lambda: False,
    ) -> Exit:
        """Output goes to files, since a pipe stays open while any grandchild holds it."""
        stdout.parent.mkdir(parents=True, exist_ok=True)
        stdout.write_bytes(b"")  # so that a watch never reads an earlier attempt's output
        command = {
            "argv": list(argv),
            "cwd": str(cwd),
            "env": {**env, "PWD": str(cwd), MARK: str(self.folder)},
            "stdin": str(stdin or os.devnull),
            "stdout": str(stdout),
            "stderr": stderr and str(stderr),
        }
        start = time.monotonic()
        timed_out = stopped = False
        try:
            self._send(command)
            self._receive()
            while not (timed_out or stopped or self._has_answered()):
                stopped = watch()
                flooded = any(p and _size(p) > OUTPUT_LIMIT for p in (stdout, stderr))
                timed_out = not stopped and (flooded or time.monotonic() - start > timeout)
            if timed_out or stopped:
                self._send(None)
            answer = json.loads(self._receive())
        except BaseException:
            self.close()
            raise
        if not LINUX:  # no subreaper there, so orphans are found by their mark
            _end_marked(self.folder)
        for log in filter(None, (stdout, stderr)):
            if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] <= _size(log):
                raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), str(log))
        code = _exit_code(answer, argv[0], stderr or stdout)
        return Exit(code, time.monotonic() - start, timed_out, stopped)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.communicate()  # closes its pipe, and waits while it ends what is running
            if process.returncode or not LINUX:
                _end_marked(self.folder)

    def _started(self) -> "subprocess.Popen[bytes]":
        if self._process is None:
            script, mark = Path(__file__).with_name("guardian.py"), str(_number(self.folder))
            with open(self.folder / "guardian.lock", "ab") as alive:
                fcntl.flock(alive, fcntl.LOCK_SH)
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", script, str(alive.fileno()), mark],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                    pass_fds=[alive.fileno()],
                )
        return self._process

    def _send(self, message: object) -> None:
        pipe = self._started().stdin
        assert pipe
        data = json.dumps(message).encode() + b"\n"
        with contextlib.suppress(BrokenPipeError):  # `_receive` reports it
            while data:
                data = data[pipe.write(data) :]

    def _has_answered(self) -> bool:
        pipe = self._started().stdout
        assert pipe
        return bool(select.select([pipe], [], [], TICK_SECONDS)[0])

    def _receive(self) -> bytes:
        pipe = self._started().stdout
        assert pipe
        if line := pipe.readline():
            return line
        raise BrokenEnvironment("Something killed the process that guards the run. Resume the run.")


def end_leftovers(folder: Path, *others: Path) -> None:
    """End what a killed runner left running, and what is marked with a path in `others`.

    Call it only while holding the run's lock.
    """
    with open(folder / "guardian.lock", "ab") as alive:
        for _ in range(300):  # the old guardian knows processes that carry no mark: let it finish
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(TICK_SECONDS)
    _end_marked(folder, *others)


def _end_marked(folder: Path, *others: Path) -> None:
    import psutil  # slow to import, and most runs never come here

    def is_marked(process: Any) -> bool:
        with contextlib.suppress(psutil.Error):
            if LINUX and process.rlimit(RLIMIT_LOCKS)[0] == number:
                return bool(process.status() != psutil.STATUS_ZOMBIE)
            mark = Path(process.environ().get(MARK, ""))
            return mark == folder or any(map(mark.is_relative_to, others))
        return False

    number, start, asked = _number(folder), time.monotonic(), set()
    while (waited := time.monotonic() - start) < 10 * GRACE_SECONDS:
        marked = [p for p in psutil.process_iter() if p.pid != os.getpid() and is_marked(p)]
        if not marked:
            return
        for process in marked:
            with contextlib.suppress(psutil.Error):
                if waited > GRACE_SECONDS:
                    process.kill()
                elif process not in asked:
                    asked.add(process)
                    process.terminate()
        time.sleep(0.01)


def _number(folder: Path) -> int:
    """The mark as a resource limit, which outlasts a cleared environment."""
    return 2**61 + int(hashlib.sha256(os.fsencode(folder)).hexdigest()[:15], 16)


def _exit_code(answer: dict[str, int], program: str, log: Path) -> int:
    """The status that a shell would give."""
    if "code" in answer:
        return answer["code"] if answer["code"] >= 0 else 128 - answer["code"]
    number = answer["errno"]
    if number in (errno.ENOSPC, errno.EDQUOT):
        raise OSError(number, os.strerror(number), str(log))
    log.write_text(f"{program}: {os.strerror(number)}\n")
    return 127 if number == errno.ENOENT else 126


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
