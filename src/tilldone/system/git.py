"""The one door to git."""

import contextlib
import errno
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NoReturn

from tilldone.errors import BrokenEnvironment
from tilldone.system.files import require_space

# Inherited from a hook or a script, these would point git at another repository.
_LOCATIONS = (
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_PREFIX", "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_CONFIG", "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE", "GIT_IMPLICIT_WORK_TREE",
)  # fmt: skip

# No hook runs, and what the journal names is on the disk first.
_SETTINGS = (
    "core.hooksPath=/dev/null", "core.fsmonitor=false", "core.quotePath=false",
    "core.fsync=objects,reference", "core.fsyncMethod=batch", "gc.auto=0",
    "maintenance.auto=false", "color.ui=false",
)  # fmt: skip


class GitFailed(BrokenEnvironment):
    pass


def plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _LOCATIONS}


@dataclass(frozen=True)
class Git:
    """Runs git in one folder. Paths given to it are literal, never patterns."""

    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    may_ask: bool = False  # at the terminal, for a passphrase
    timeout: float | None = None

    def __call__(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.output(*args, stdin=stdin)).removesuffix("\n")

    def split(self, *args: str, stdin: bytes = b"") -> list[str]:
        """The fields of a command that was given -z."""
        return os.fsdecode(self.output(*args, stdin=stdin)).split("\0")[:-1]

    def maybe(self, *args: str) -> str | None:
        """The output, or None where git says no."""
        done = self.attempt(*args)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def output(self, *args: str, stdin: bytes = b"") -> bytes:
        done = self.attempt(*args, stdin=stdin)
        if done.returncode:
            self.fail(done)
        return done.stdout

    def fail(self, done: "subprocess.CompletedProcess[bytes]") -> NoReturn:
        """Git does not always say so when the disk is full."""
        if done.returncode == -signal.SIGXFSZ:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), f"git {done.args[0]}")
        for folder in filter(Path.is_dir, (self.cwd, Path(self.env.get("GIT_DIR", self.cwd)))):
            require_space(folder)
        said = done.stderr.decode(errors="replace").strip()[-1000:]
        raise GitFailed(f"git {done.args[0]} failed in {self.cwd}: {said}")

    def attempt(self, *args: str, stdin: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        with tempfile.TemporaryFile() if stdin else open(os.devnull, "r+b") as given:
            given.write(stdin)  # not a pipe: if we were killed, git would act on half of it
            given.seek(0)
            process = self._start(args, given)
        with process:
            try:
                output, errors = process.communicate(timeout=self.timeout)
            except BaseException as error:
                with contextlib.suppress(OSError):  # unlike SIGKILL, this lets it remove its locks
                    (os.kill if self.may_ask else os.killpg)(process.pid, signal.SIGTERM)
                if isinstance(error, subprocess.TimeoutExpired):
                    raise GitFailed(f"git {args[0]} ran out of time in {self.cwd}.") from None
                raise
        return subprocess.CompletedProcess(args, process.returncode, output, errors)

    def using(self, *settings: str, **env: str) -> "Git":
        return replace(self, env={**self.env, **env}, settings=(*self.settings, *settings))

    def _start(self, args: tuple[str, ...], stdin: IO[bytes]) -> "subprocess.Popen[bytes]":
        options = [word for setting in (*_SETTINGS, *self.settings) for word in ("-c", setting)]
        env = {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        try:
            return subprocess.Popen(
                ["git", "-C", str(self.cwd), *options, *args],
                env={**plain_environment(), **env, **self.env},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # A kill aimed at our group must not strand git's locks.
                start_new_session=not self.may_ask,
            )
        except FileNotFoundError:
            raise BrokenEnvironment("git is not installed. Install git 2.38 or later.") from None


def nul_joined(paths: "list[str] | tuple[str, ...]") -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
