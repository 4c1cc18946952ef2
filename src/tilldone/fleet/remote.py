"""The git remote that a fleet works through, and how it is named without its credentials."""

import contextlib
import hashlib
import os
import re
import signal
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from tilldone.errors import BadInput, BrokenEnvironment
from tilldone.system.git import Git

TRANSFER_SECONDS = 30 * 60
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_HOST = re.compile(r"[a-z+]+://|(?:[^/:]*@)?(?=[^/]*:)")


class Unreachable(BrokenEnvironment):
    """The remote or the Temporal server does not answer, or refuses."""


@dataclass(frozen=True)
class Remote:
    url: str

    @classmethod
    def named(cls, name: str, folder: Path) -> "Remote":
        """From a URL, a path, or the name of a remote of the repository around `folder`."""
        if not name.strip() or name.startswith("-"):
            raise BadInput(f"{name!r} is not a git remote. Give its URL.")
        url = Git(folder).maybe("config", f"remote.{name}.url") or name
        return cls(url if _HOST.match(url) else str((folder / os.path.expanduser(url)).resolve()))

    def __str__(self) -> str:
        return _CREDENTIALS.sub("", self.url)

    @property
    def digest(self) -> str:
        """The same over ssh and https, and whoever logs in."""
        found = _HOST.match(str(self))
        place = re.sub(":/?", "/", str(self)[found.end() if found else 0 :], count=1)
        return hashlib.sha256(os.fsencode(place.rstrip("/").removesuffix(".git"))).hexdigest()[:32]

    def git(self, folder: Path, *args: str, seconds: float = TRANSFER_SECONDS) -> None:
        git = _Stoppable(folder, settings=("http.lowSpeedLimit=1", "http.lowSpeedTime=60"))
        timer = threading.Timer(seconds, git.stop)
        timer.start()
        try:
            done = git.attempt(*args)
        finally:
            timer.cancel()
        if done.returncode:
            said = _CREDENTIALS.sub("", done.stderr.decode(errors="replace")).strip()[-600:]
            raise Unreachable(f"git {args[0]} with {self} failed: {said or 'no answer in time'}")


@dataclass(frozen=True)
class _Stoppable(Git):
    """Git itself would wait for ever on a host that stays silent."""

    started: "list[subprocess.Popen[bytes]]" = field(default_factory=list)

    def _start(self, args: tuple[str, ...], stdin: IO[bytes]) -> "subprocess.Popen[bytes]":
        self.started.append(super()._start(args, stdin))
        return self.started[-1]

    def stop(self) -> None:
        for process in self.started:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGTERM)
