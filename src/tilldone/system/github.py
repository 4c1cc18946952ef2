"""The one door to GitHub, which is its `gh` program with the user's own login."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec

from tilldone.errors import BrokenEnvironment
from tilldone.system import programs

SECONDS = 300
# Set to anything, each of these would put colours into the JSON that `gh` prints.
_PLAIN = {"GH_FORCE_TTY": "", "CLICOLOR_FORCE": ""}

T = TypeVar("T")


class GhFailed(BrokenEnvironment):
    """`gh` failed, ran out of time, or printed something else than was asked for."""


class Address(NamedTuple):
    """Where an issue or a pull request is."""

    host: str
    repository: str  # OWNER/NAME
    number: str

    @classmethod
    def of(cls, url: str) -> "Address":
        parts = urlsplit(url)
        steps = parts.path.strip("/").split("/")
        return cls(parts.netloc, "/".join(steps[:2]), steps[-1])

    @property
    def reference(self) -> str:
        """How GitHub's own texts name it from any repository."""
        return f"{self.repository}#{self.number}"


class Account(msgspec.Struct, frozen=True):
    login: str = ""


class _Collaborator(msgspec.Struct, frozen=True):
    login: str
    permissions: dict[str, bool] = {}


def is_installed() -> bool:
    return shutil.which("gh") is not None


@dataclass(frozen=True)
class Gh:
    """Runs `gh` in a checkout, from whose remotes it learns the repository."""

    cwd: Path

    def __call__(self, *args: str) -> str:
        """Return what the command prints. Raises if it fails."""
        if not is_installed():
            raise GhFailed("GitHub's `gh` is not installed. Install it, and log in.")
        return programs.output(["gh", *args], self.cwd, _PLAIN, seconds=SECONDS, failure=GhFailed)

    def read(self, shape: type[T], *args: str) -> T:
        """Return the JSON that the command prints, as this type."""
        try:
            return msgspec.json.decode(self(*args), type=shape)
        except msgspec.DecodeError as error:
            raise GhFailed(f"`gh {args[0]}` printed what cannot be read: {error}") from None

    def writers(self, address: Address) -> set[str]:
        """Return the logins of those who may push to a repository.

        A comment's "author association" cannot tell: a member or a collaborator may have read
        access only. GitHub shows this list only to those who are on it.
        """
        path = f"repos/{address.repository}/collaborators?per_page=100"
        asked = ("api", path, "--hostname", address.host, "--paginate", "--slurp")
        logins = set()
        for page in self.read(list[list[_Collaborator]], *asked):
            logins |= {each.login for each in page if each.permissions.get("push")}
        return logins
