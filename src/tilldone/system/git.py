"""The one door to git.

Every git command of ours starts here, so that none follows an inherited variable to another
repository, runs a hook, waits at a prompt, or is killed while it holds a lock.
"""

import contextlib
import errno
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, NoReturn

from tilldone.errors import BrokenEnvironment
from tilldone.system.files import require_space

# Inherited from a hook or a script, these would point git at another repository.
_LOCATIONS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_CONFIG",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
)

# No hook runs, and what the journal names is on the disk first.
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.fsync=objects,reference",
    "core.fsyncMethod=batch",
    "gc.auto=0",
    "maintenance.auto=false",
    "color.ui=false",
)
_VARIABLES = {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}


class GitFailed(BrokenEnvironment):
    """A git command failed or ran out of time."""


def plain_environment() -> dict[str, str]:
    """Our environment, without the variables that tell git where a repository is."""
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
        """The output as text, without its last newline. Raises if the command fails."""
        return os.fsdecode(self.output(*args, stdin=stdin)).removesuffix("\n")

    def split(self, *args: str, stdin: bytes = b"") -> list[str]:
        """The fields of a command that was given -z."""
        return os.fsdecode(self.output(*args, stdin=stdin)).split("\0")[:-1]

    def maybe(self, *args: str) -> str | None:
        """The output, or None if the command fails."""
        done = self.attempt(*args)
        if done.returncode:
            return None
        return os.fsdecode(done.stdout).removesuffix("\n")

    def output(self, *args: str, stdin: bytes = b"") -> bytes:
        """The output as bytes. Raises if the command fails."""
        done = self.attempt(*args, stdin=stdin)
        if done.returncode:
            self.fail(done)
        return done.stdout

    def fail(self, done: "subprocess.CompletedProcess[bytes]") -> NoReturn:
        """Raise the error for a failed command. Git does not always say that a disk is full."""
        if done.returncode == -signal.SIGXFSZ:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), f"git {done.args[0]}")
        for folder in filter(Path.is_dir, (self.cwd, Path(self.env.get("GIT_DIR", self.cwd)))):
            require_space(folder)
        said = done.stderr.decode(errors="replace").strip()[-1000:]
        raise GitFailed(f"git {done.args[0]} failed in {self.cwd}: {said}")

    def attempt(self, *args: str, stdin: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        """Run a command, and leave it to the caller to judge its exit status."""
        with _input_file(stdin) as given:
            process = self._start(args, given)
        with process:
            try:
                output, errors = process.communicate(timeout=self.timeout)
            except subprocess.TimeoutExpired:
                self._terminate(process.pid)
                raise GitFailed(f"git {args[0]} ran out of time in {self.cwd}.") from None
            except BaseException:
                self._terminate(process.pid)
                raise
        return subprocess.CompletedProcess(args, process.returncode, output, errors)

    def using(self, *settings: str, **env: str) -> "Git":
        """The same git, with further `name=value` settings and environment variables."""
        return replace(self, env={**self.env, **env}, settings=(*self.settings, *settings))

    def _terminate(self, pid: int) -> None:
        """Send SIGTERM, which unlike SIGKILL lets git remove its locks."""
        with contextlib.suppress(OSError):
            if self.may_ask:  # then it shares our process group
                os.kill(pid, signal.SIGTERM)
            else:
                os.killpg(pid, signal.SIGTERM)

    def _start(self, args: tuple[str, ...], stdin: IO[bytes]) -> "subprocess.Popen[bytes]":
        options = []
        for setting in (*_SETTINGS, *self.settings):
            options += ["-c", setting]
        try:
            return subprocess.Popen(
                ["git", "-C", str(self.cwd), *options, *args],
                env={**plain_environment(), **_VARIABLES, **self.env},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # A kill aimed at our group must not strand git's locks.
                start_new_session=not self.may_ask,
            )
        except FileNotFoundError:
            raise BrokenEnvironment("git is not installed. Install git 2.38 or later.") from None


def is_ignored(root: Path, path: str) -> bool:
    """Whether git ignores this path in the checkout `root`."""
    git = Git(root, {"GIT_LITERAL_PATHSPECS": "0"})  # check-ignore refuses literal paths
    return bool(git.maybe("check-ignore", "--", path))


def nul_joined(paths: Iterable[str]) -> bytes:
    """The input for a command that was given -z and --stdin."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


@contextlib.contextmanager
def _input_file(data: bytes) -> Iterator[IO[bytes]]:
    """A file that holds git's input. From a pipe, git would act on half of it if we were killed."""
    if not data:
        with open(os.devnull, "rb") as nothing:
            yield nothing
        return
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file
