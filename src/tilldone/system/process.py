"""Start commands through a guardian, time them out, and end all their processes.

This is the runner's side. `guardian.py` is the other process, and describes their messages.
"""

import contextlib
import enum
import errno
import fcntl
import json
import os
import resource
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from tilldone.errors import BrokenEnvironment
from tilldone.system import locks, strays
from tilldone.system.clock import awake
from tilldone.system.guardian import LINUX, NO_SUBREAPER

GUARDIAN_SCRIPT = Path(__file__).with_name("guardian.py")
GUARDIAN_LOCK = "guardian.lock"  # in the run's folder; each living guardian holds a share of it
OLD_GUARDIAN_SECONDS = 15  # more than a guardian takes to end its processes
TICK_SECONDS = 0.05
OUTPUT_LIMIT = 4 * 2**30  # a command that prints without end must not fill the disk

Watch = Callable[[], bool]  # called every tick while a command runs; True ends the command


class Exit(Struct, frozen=True):
    """How a command ended."""

    code: int  # 128 plus the signal if one ended it; 127 or 126 if it could not start
    seconds: float
    timed_out: bool = False
    stopped: bool = False  # by the watch


class _Ending(enum.Enum):
    FINISHED = enum.auto()
    TIMED_OUT = enum.auto()
    STOPPED = enum.auto()


class Guardian:
    """Runs one command at a time. `folder` names the run that its processes belong to.

    The guardian's process starts with the first command, and again after a `close`.
    """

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
        """Run a command, and return when it and all that it started have ended.

        Output goes to files, since a pipe stays open while any grandchild holds it.
        """
        stdout.parent.mkdir(parents=True, exist_ok=True)
        stdout.write_bytes(b"")  # so that a watch never reads an earlier attempt's output
        command = {
            "argv": list(argv),
            "cwd": str(cwd),
            "env": {**env, "PWD": str(cwd), strays.MARK: str(self.folder)},
            "stdin": str(stdin or os.devnull),
            "stdout": str(stdout),
            "stderr": None,
        }
        logs = [stdout]
        if stderr:
            command["stderr"] = str(stderr)
            logs.append(stderr)

        start = awake()
        try:
            self._send(command)
            self._receive()  # "started"
            ending = self._wait(start + timeout, logs, watch)
            if ending is not _Ending.FINISHED:
                self._send(None)
            answer = json.loads(self._receive())
        except BaseException:
            self.close()
            raise
        if not LINUX:  # no subreaper there, so orphans are found by their mark
            strays.end_marked(self.folder)
        _require_whole(logs)
        return Exit(
            code=_exit_code(answer, argv[0], stderr or stdout),
            seconds=awake() - start,
            timed_out=ending is _Ending.TIMED_OUT,
            stopped=ending is _Ending.STOPPED,
        )

    def close(self) -> None:
        """End the guardian, and with it whatever is running."""
        process = self._process
        self._process = None
        if process:
            self._finish(process)

    def _finish(self, process: "subprocess.Popen[bytes]") -> str:
        """Close the guardian's pipe and wait for it to go. Returns what it wrote to stderr."""
        _, errors = process.communicate()
        if process.returncode or not LINUX:
            strays.end_marked(self.folder)
        return errors.decode(errors="replace")

    def _wait(self, deadline: float, logs: Sequence[Path], watch: Watch) -> _Ending:
        """Wait until the command has finished or must be ended."""
        while not self._has_answered():
            if watch():
                return _Ending.STOPPED
            flooded = any(log_size(log) > OUTPUT_LIMIT for log in logs)
            if flooded or awake() > deadline:
                return _Ending.TIMED_OUT
        return _Ending.FINISHED

    def _started(self) -> "subprocess.Popen[bytes]":
        """The guardian's process, which is started if there is none."""
        if self._process is None:
            mark = strays.limit_mark(self.folder) if LINUX else NO_SUBREAPER
            # The guardian inherits the lock, so it is held from before its first instant.
            with open(self.folder / GUARDIAN_LOCK, "ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH)
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", GUARDIAN_SCRIPT, str(lock.fileno()), str(mark)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    bufsize=0,
                    start_new_session=True,
                    pass_fds=[lock.fileno()],
                )
        return self._process

    def _send(self, message: object) -> None:
        pipe = self._started().stdin
        assert pipe
        data = json.dumps(message).encode() + b"\n"
        with contextlib.suppress(BrokenPipeError):  # `_receive` reports it
            while data:
                written = pipe.write(data)
                data = data[written:]

    def _has_answered(self) -> bool:
        """Wait up to one tick for a line from the guardian."""
        pipe = self._started().stdout
        assert pipe
        ready, _, _ = select.select([pipe], [], [], TICK_SECONDS)
        return bool(ready)

    def _receive(self) -> bytes:
        """The guardian's next line. If the guardian is gone, the error says why."""
        process = self._started()
        assert process.stdout
        line = process.stdout.readline()
        if line:
            return line
        self._process = None
        errors = self._finish(process)
        raise BrokenEnvironment(_why_guardian_ended(process.returncode, errors))


def end_leftovers(folder: Path, *others: Path) -> None:
    """End what a killed runner left running, and what is marked with a path in `others`.

    Call it only while holding the run's lock.
    """
    # The old guardian knows of processes that carry no mark, so let it finish first.
    with open(folder / GUARDIAN_LOCK, "ab") as lock:
        locks.acquire(lock, OLD_GUARDIAN_SECONDS)
    strays.end_marked(folder, others)


def _why_guardian_ended(returncode: int, errors: str) -> str:
    """The cause and the fix, from the guardian's exit status and its stderr."""
    subject = "The process that guards the run"
    if returncode == -signal.SIGKILL:
        return f"{subject} was killed. Resume the run."
    lines = errors.strip().splitlines()
    if returncode < 0:
        cause = f"signal {-returncode} ({signal.strsignal(-returncode)})"
    elif lines:
        cause = lines[-1][:500]  # the last line of a traceback names the error
    else:
        cause = f"exit status {returncode}"
    return (
        f"{subject} failed: {cause}\n"
        f"It ran on {sys.executable}. Mend that, or install tilldone with another Python. "
        "Then resume the run."
    )


def _require_whole(logs: Sequence[Path]) -> None:
    """Raise if a log reached `ulimit -f`: the command then failed through no fault of the work."""
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    if limit == resource.RLIM_INFINITY:
        return
    for log in logs:
        if log_size(log) >= limit:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), str(log))


def _exit_code(answer: dict[str, int], program: str, log: Path) -> int:
    """The status that a shell would give. If the program could not start, `log` is told why."""
    if "code" in answer:
        code = answer["code"]
        if code < 0:  # minus the number of a signal
            return 128 - code
        return code
    number = answer["errno"]
    if number in (errno.ENOSPC, errno.EDQUOT):
        raise OSError(number, os.strerror(number), str(log))
    log.write_text(f"{program}: {os.strerror(number)}\n")
    if number == errno.ENOENT:
        return 127
    return 126


def log_size(path: Path) -> int:
    """The bytes in a command's log, which may not exist yet."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
