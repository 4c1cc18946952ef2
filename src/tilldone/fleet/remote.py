"""The git remote that a fleet works through, and how it is named without its credentials."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from tilldone.errors import BadInput, BrokenEnvironment
from tilldone.system.git import Git, GitFailed

TRANSFER_SECONDS = 30 * 60
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
# What comes before the host: a scheme, or the optional `user@` of `user@host:path`.
_HOST = re.compile(r"[a-z+]+://|(?:[^/:]*@)?(?=[^/]*:)")


class Unreachable(BrokenEnvironment):
    """The remote or the Temporal server does not answer, or refuses."""


@dataclass(frozen=True)
class Remote:
    url: str

    @classmethod
    def named(cls, name: str, folder: Path) -> "Remote":
        """Make one from a URL, a path, or a remote's name in the repository around `folder`."""
        if not name.strip() or name.startswith("-"):
            raise BadInput(f"{name!r} is not a git remote. Give its URL.")
        url = Git(folder).maybe("config", f"remote.{name}.url") or name
        if _HOST.match(url):
            return cls(url)
        return cls(str((folder / os.path.expanduser(url)).resolve()))

    def __str__(self) -> str:
        return _CREDENTIALS.sub("", self.url)

    @property
    def digest(self) -> str:
        """A hash of the host and the path: the same over ssh and https, and whoever logs in."""
        place = str(self)
        prefix = _HOST.match(place)
        if prefix:
            place = place[prefix.end() :]
        place = re.sub(":/?", "/", place, count=1)  # host:path is host/path
        place = place.rstrip("/").removesuffix(".git")
        return hashlib.sha256(os.fsencode(place)).hexdigest()[:32]

    def git(self, folder: Path, *args: str, seconds: float = TRANSFER_SECONDS) -> None:
        """Run a git command that talks to the remote. Raises `Unreachable` if it fails."""
        patience = ("http.lowSpeedLimit=1", "http.lowSpeedTime=60")
        try:
            done = Git(folder, settings=patience, timeout=seconds).attempt(*args)
        except GitFailed:
            raise Unreachable(f"{self} gave no answer in time.") from None
        if done.returncode:
            said = _CREDENTIALS.sub("", done.stderr.decode(errors="replace")).strip()[-600:]
            raise Unreachable(f"git {args[0]} with {self} failed: {said}")
