"""The guardian: the parent of every command, which leaves none of their processes behind.

Agents start tools in new sessions, so neither a process group nor a walk of children finds them
all. On Linux this process is a subreaper: a process whose parent ends becomes the guardian's
child, so all that a command ever started stays below the guardian. It runs one command at a time,
and when its pipe from the runner closes, as it does on SIGKILL, it ends everything.

Elsewhere there is no subreaper, so the guardian looks at the list of processes twice a second and
remembers the command's offspring: see `WatchedFamily`.

It runs as a script, with the standard library only. `process.Guardian` is the runner's side of
this exchange, in which each message is one line:

    runner:   a command, as a JSON object
    guardian: started
    runner:   null                  (only to end the command early)
    guardian: {"code": N}, or {"errno": N} if the command could not start

If the guardian itself fails, Python writes the cause to stderr, and the runner reports it.
"""

import contextlib
import ctypes
import errno
import json
import os
import resource
import select
import signal
import subprocess
import sys
import time
from typing import Any, NamedTuple

GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL
# A process that is stuck in the kernel, or run by another user, must not hang the run.
GIVE_UP_SECONDS = 10.0
PR_SET_CHILD_SUBREAPER = 36
# Linux ignores this limit, and every descendant inherits it, so it serves as a mark.
RLIMIT_LOCKS = 10
LINUX = sys.platform == "linux"
NO_SUBREAPER = 0  # in place of the mark
LOOK_SECONDS = 0.5
FROM_RUNNER = 0
TO_RUNNER = 1

ExitCodes = dict[int, int]  # by process id


def open_log(path: str, flags: int) -> int:
    """An opener for `open`: the log is private, and every write goes to its end."""
    return os.open(path, flags | os.O_APPEND, 0o600)


def spawn(command: dict[str, Any]) -> "subprocess.Popen[bytes]":
    """Start a command in a session of its own.

    `os.posix_spawn` cannot do this everywhere: a Python that was built against an old C library,
    as conda-forge's is, lacks its `setsid` option.
    """
    os.chdir(command["cwd"])
    with contextlib.ExitStack() as files:
        stdin = files.enter_context(open(command["stdin"], "rb"))
        stdout = files.enter_context(open(command["stdout"], "wb", opener=open_log))
        stderr = stdout
        if command["stderr"]:
            stderr = files.enter_context(open(command["stderr"], "wb", opener=open_log))
        return subprocess.Popen(
            command["argv"],
            env=command["env"],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )


def reap(codes: ExitCodes) -> bool:
    """Add the children that have ended to `codes`, and say whether any are left."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return False
        if pid == 0:
            return True
        codes[pid] = os.waitstatus_to_exitcode(status)


class AdoptedFamily:
    """A command's processes under a subreaper: all that are below this one. Linux only."""

    look_every: float | None = None

    def __init__(self, leader: int) -> None:
        self.codes: ExitCodes = {}

    def living(self) -> list[int]:
        if not reap(self.codes):
            return []
        children: dict[int, list[int]] = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
                # The line is "pid (name) state parent ...", and the name may hold any character.
                after_name = stat.read().rpartition(b")")[2]
                parent = int(after_name.split()[1])
                children.setdefault(parent, []).append(int(name))
        found = children.pop(os.getpid(), [])
        for pid in found:  # the list grows as it is read
            found.extend(children.pop(pid, []))
        return found


class WatchedFamily:
    """A command's processes where an orphan goes to the system and cannot be traced back.

    A process belongs if its parent does, or if it shares a process group with one that does. Once
    seen it is remembered with the time at which it started, since ids are used again. So only a
    process that both leaves its group and loses its parent between two looks is missed.
    """

    look_every: float | None = LOOK_SECONDS

    def __init__(self, leader: int) -> None:
        self.codes: ExitCodes = {}
        self._started: dict[int, str] = {}
        self._groups = {leader}  # it leads a session, and so a group

    def living(self) -> list[int]:
        processes = list_processes()
        # A group's id is not used again while it has members, so forget it when it has none.
        self._groups &= {process.group for process in processes}
        members = {p.pid: p.started for p in processes if self._started.get(p.pid) == p.started}
        size = None
        while size != (len(members), len(self._groups)):
            size = (len(members), len(self._groups))
            for process in processes:
                is_kin = process.parent in members or process.group in self._groups
                if is_kin or process.pid in members:
                    members[process.pid] = process.started
                    self._groups.add(process.group)
        self._started = members
        reap(self.codes)  # after the look, so that whoever it found to have ended is collected
        return list(members)


Family = AdoptedFamily | WatchedFamily


class Listed(NamedTuple):
    pid: int
    parent: int
    group: int
    started: str


def list_processes() -> list[Listed]:
    """Ask `ps` for every process that has not ended."""
    columns = ["-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "state=", "-o", "lstart="]
    listing = subprocess.run(["/bin/ps", "-A", *columns], capture_output=True, check=True).stdout
    processes = []
    for line in listing.decode(errors="replace").splitlines():
        pid, parent, group, state, started = line.split(maxsplit=4)
        if not state.startswith("Z"):
            processes.append(Listed(int(pid), int(parent), int(group), started))
    return processes


def end_all(family: Family) -> None:
    """Send each remaining process SIGTERM once, and SIGKILL after the grace period."""
    start = time.monotonic()
    asked: set[int] = set()
    while living := family.living():
        waited = time.monotonic() - start
        if waited >= GIVE_UP_SECONDS:
            return
        for pid in living:
            with contextlib.suppress(OSError):
                if waited > GRACE_SECONDS:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    asked.add(pid)
                    os.kill(pid, signal.SIGTERM)
        time.sleep(0.01)


def wait_for_end(leader: int, family: Family, wakeup: int) -> None:
    """Return when the command has ended, or the runner has stopped it or is gone."""
    while reap(family.codes) and leader not in family.codes:
        # The runner sends `null` only after "started", so it never lies unseen in stdin's buffer.
        ready, _, _ = select.select([FROM_RUNNER, wakeup], [], [], family.look_every)
        if FROM_RUNNER in ready:
            return
        if ready:
            os.read(wakeup, 4096)
        else:
            family.living()


def run_command(command: dict[str, Any], kind: type[Family], wakeup: int) -> dict[str, int]:
    """Run a command until it ends or the runner stops it, then end all that it started."""
    try:
        leader = spawn(command)
    except OSError as error:
        return {"errno": error.errno or 0}
    except ValueError:  # a NUL in the command
        return {"errno": errno.EINVAL}
    family = kind(leader.pid)
    wait_for_end(leader.pid, family, wakeup)
    end_all(family)
    # `reap` has collected the process, so Popen must not wait for that id again.
    leader.returncode = family.codes.get(leader.pid, -signal.SIGKILL)
    return {"code": leader.returncode}


def adopt_and_mark_descendants(mark: int) -> None:
    """Become a subreaper, and set the mark by which a later runner finds what outlives us."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with contextlib.suppress(OSError, ValueError):
        _, hard_limit = resource.getrlimit(RLIMIT_LOCKS)
        resource.setrlimit(RLIMIT_LOCKS, (mark, hard_limit))


def catch_signals() -> int:
    """Make signals harmless, and return a pipe that becomes readable when one arrives.

    SIGCHLD thus wakes `wait_for_end`. The others must not end the guardian, since only the
    runner's pipe says when to go. They get a handler that does nothing, because commands would
    inherit SIG_IGN.
    """
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return reading


def main() -> None:
    """The arguments are the descriptor of the lock that says a guardian is alive, and the mark."""
    lock, mark = map(int, sys.argv[1:])
    os.set_inheritable(lock, False)
    kind: type[Family] = WatchedFamily
    if mark != NO_SUBREAPER:
        adopt_and_mark_descendants(mark)
        kind = AdoptedFamily
    wakeup = catch_signals()
    # A runner that is killed closes its pipes, perhaps in the middle of a line.
    with contextlib.suppress(BrokenPipeError, json.JSONDecodeError):
        for line in sys.stdin.buffer:
            command = json.loads(line)
            if command is None:  # the command that it stopped is over
                continue
            os.write(TO_RUNNER, b"started\n")
            answer = run_command(command, kind, wakeup)
            os.write(TO_RUNNER, json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main()
