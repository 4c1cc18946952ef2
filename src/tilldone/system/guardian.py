"""The guardian: the parent of every command, which leaves none of their processes behind.

Agents start tools in new sessions, so neither a process group nor a walk of children finds them
all. On Linux this process is a subreaper, so orphans come back to it. It runs one command at a
time, and when its pipe from the runner closes, as it does on SIGKILL, it ends everything.

Run as a script, with the standard library only. Each line on stdin is a command as JSON, or
`null` to end the current one; each line on stdout is how a command ended.
"""

import contextlib
import ctypes
import errno
import json
import os
import resource
import select
import signal
import sys
import time
from typing import Any

GRACE_SECONDS = 1.0
PR_SET_CHILD_SUBREAPER = 36
# Linux ignores this limit, and every descendant inherits it, so it serves as a mark.
RLIMIT_LOCKS = 10
LINUX = sys.platform == "linux"


def spawn(command: dict[str, Any]) -> int:
    writing = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
    files: list[tuple[Any, ...]] = [
        (os.POSIX_SPAWN_OPEN, 0, command["stdin"], os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, command["stdout"], writing, 0o600),
        (os.POSIX_SPAWN_OPEN, 2, command["stderr"], writing, 0o600)
        if command["stderr"]
        else (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    os.chdir(command["cwd"])
    os.environ["PATH"] = command["env"].get("PATH", os.defpath)  # where posix_spawnp looks
    inherited = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGHUP, signal.SIGTERM)
    argv = command["argv"]
    return os.posix_spawnp(
        argv[0], argv, command["env"], file_actions=files, setsid=True, setsigdef=inherited
    )


def reap(ended: dict[int, int]) -> bool:
    """Collect the children that have ended, and say whether any are left."""
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    except ChildProcessError:
        return False
    return True


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            parent = int(stat.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def end_all(leader: int, ended: dict[int, int]) -> None:
    start = time.monotonic()
    asked: set[int] = set()
    # A process stuck in the kernel, or run by another user, must not hang the run.
    while reap(ended) and (waited := time.monotonic() - start) < 10 * GRACE_SECONDS:
        for pid in descendants() if LINUX else [-leader]:
            with contextlib.suppress(OSError):
                if waited > GRACE_SECONDS:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    asked.add(pid)
                    os.kill(pid, signal.SIGTERM)
        time.sleep(0.01)


def attend(command: dict[str, Any], wakeup: int) -> dict[str, int]:
    try:
        leader = spawn(command)
    except OSError as error:
        return {"errno": error.errno or 0}
    except ValueError:  # a NUL in the command
        return {"errno": errno.EINVAL}
    ended: dict[int, int] = {}
    while reap(ended) and leader not in ended:
        if 0 in select.select([0, wakeup], [], [])[0]:
            break
        os.read(wakeup, 4096)
    end_all(leader, ended)
    return {"code": ended.get(leader, -signal.SIGKILL)}


def main() -> None:
    alive, mark = map(int, sys.argv[1:])
    os.set_inheritable(alive, False)  # the lock that says a guardian is alive
    if LINUX:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(RLIMIT_LOCKS, (mark, resource.getrlimit(RLIMIT_LOCKS)[1]))
    wakeup, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # only the runner's pipe says when to go
    # A `null` comes only after "started", so it is never hidden in this buffer from `select`.
    with contextlib.suppress(BrokenPipeError, ValueError):
        for line in sys.stdin.buffer:
            if command := json.loads(line):
                os.write(1, b"started\n")
                os.write(1, json.dumps(attend(command, wakeup)).encode() + b"\n")


if __name__ == "__main__":
    main()
