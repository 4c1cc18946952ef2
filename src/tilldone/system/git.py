"""The one door to git."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tilldone.errors import BrokenEnvironment

# Inherited from a hook or a script, these would point git at another repository.
_LOCATIONS = (
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_PREFIX", "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS", "GIT_NOGLOB_PATHSPECS",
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
            said = done.stderr.decode(errors="replace").strip()[-1000:]
            raise GitFailed(f"git {args[0]} failed in {self.cwd}: {said}")
        return done.stdout

    def attempt(self, *args: str, stdin: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        options = [word for setting in (*_SETTINGS, *self.settings) for word in ("-c", setting)]
        env = {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        try:
            process = subprocess.Popen(
                ["git", "-C", str(self.cwd), *options, *args],
                env={**plain_environment(), **env, **self.env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # a kill aimed at our group must not strand git's locks
            )
        except FileNotFoundError:
            raise BrokenEnvironment("git is not installed. Install git 2.38 or later.") from None
        with process:
            try:
                output, errors = process.communicate(stdin)
            except BaseException:
                process.terminate()  # unlike SIGKILL, this lets it remove its locks
                raise
        return subprocess.CompletedProcess(args, process.returncode, output, errors)

    def using(self, *settings: str, **env: str) -> "Git":
        return replace(self, env={**self.env, **env}, settings=(*self.settings, *settings))


def nul_joined(paths: "list[str] | tuple[str, ...]") -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
