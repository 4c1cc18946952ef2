"""Where accepted work goes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ToHead:
    """Commits on the branch that the user has checked out."""


@dataclass(frozen=True)
class ToFiles:
    """The user's files, with nothing committed: `--no-commit`."""


@dataclass(frozen=True)
class ToBranch:
    """Commits on a new branch, with the user's checkout left as it is: `--branch` and `--pr`."""

    name: str
    start: str | None = None  # the commit on which a new branch begins, if not HEAD


Destination = ToHead | ToFiles | ToBranch
