"""Start commands through a guardian, time them out, and end all their processes."""

import contextlib
import errno
import fcntl
import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from tilldone.errors import BrokenEnvironment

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
        if sys.platform != "linux":  # no subreaper there, so orphans are found by their mark
            _end_marked(self.folder)
        code = _exit_code(answer, argv[0], stderr or stdout)
        return Exit(code, time.monotonic() - start, timed_out, stopped)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.communicate()  # closes its pipe, and waits while it ends what is running
            if process.returncode or sys.platform != "linux":
                _end_marked(self.folder)

    def _started(self) -> "subprocess.Popen[bytes]":
        if self._process is None:
            script = Path(__file__).with_name("guardian.py")
            with open(self.folder / "guardian.lock", "ab") as alive:
                fcntl.flock(alive, fcntl.LOCK_SH)
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", script, str(alive.fileno())],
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


def end_leftovers(folder: Path) -> None:
    """End what a killed runner left running. Call it only while holding the run's lock."""
    with open(folder / "guardian.lock", "ab") as alive:
        for _ in range(300):  # the old guardian knows processes that carry no mark: let it finish
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(TICK_SECONDS)
    _end_marked(folder)


def _end_marked(folder: Path) -> None:
    import psutil  # slow to import, and most runs never come here

    for end in (psutil.Process.terminate, psutil.Process.kill, psutil.Process.kill):
        marked = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(MARK) == str(folder)
            and process.pid != os.getpid()
        ]
        if not marked:
            return
        for process in marked:
            with contextlib.suppress(psutil.Error):
                end(process)
        psutil.wait_procs(marked, timeout=1)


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
