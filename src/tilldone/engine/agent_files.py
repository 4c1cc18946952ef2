"""Carry the user's own agent files into a run's checkouts.

Git leaves some of an agent's instructions and settings out of a checkout: those that are ignored
or personal, and those in the folders above it. A run takes its own copy of them when it starts.
Workers and judges get theirs from that copy, so nothing that a worker does to them lasts.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tilldone.agents.instruction_files import files_above, instructs_an_agent, local_files
from tilldone.project.copies import Copies, copy_once
from tilldone.system.checkout import Checkout
from tilldone.system.files import is_file_in, remove, write_atomic


class _Taken(NamedTuple):
    """What the run's copy holds."""

    edition: int = -1  # none yet
    inside: Sequence[str] = ()
    above: Sequence[str] = ()
    dropped: Sequence[str] = ()  # were inside an earlier edition


class AgentFiles:
    """`source` is the user's checkout, and `checkouts` the folder that holds the run's.

    `hidden` gives the user's paths that no worker may be handed: those of the holdout.
    """

    def __init__(self, source: Path, checkouts: Path, hidden: Callable[[], Sequence[Path]]) -> None:
        self._hidden = hidden
        self._source = source
        self._checkouts = checkouts
        self._folder = checkouts / "agent-files"

    def paths(self) -> list[str]:
        """The paths in a checkout that hold such a file, or have held one in this run."""
        taken = self._take(0)
        return [*taken.inside, *taken.dropped]

    def paths_above(self) -> list[Path]:
        """The files that stand in the folder above the run's checkouts."""
        return [self._checkouts / name for name in self._take(0).above]

    def renew(self, edition: int) -> bool:
        """Copy the user's files again, unless this edition is there. Returns whether it did."""
        return self._taken().edition != self._take(edition).edition

    def put_into(self, checkout: Checkout) -> None:
        """Make the files in and above a checkout of the run the same as those that were taken."""
        taken = self._take(0)
        copies = self._folder / str(taken.edition)
        for path in taken.dropped:
            if is_file_in(checkout.root, path):
                remove(checkout.root / path)
        record = checkout.own / f"agent-files-{taken.edition}"
        Copies(copies / "inside", checkout.root, record).bring(taken.inside)

        for entry in self._checkouts.iterdir():
            if instructs_an_agent(entry.name):  # ours, or one that a worker has left there
                remove(entry)
        if taken.above:
            shutil.copytree(copies / "above", self._checkouts, dirs_exist_ok=True)

    def _taken(self) -> _Taken:
        try:
            return _Taken(*json.loads((self._folder / "taken.json").read_bytes()))
        except (FileNotFoundError, ValueError):
            return _Taken()

    def _take(self, edition: int) -> _Taken:
        """Copy the user's files, unless this edition of them or a later one is there."""
        before = self._taken()
        if before.edition >= edition:
            return before
        copies = self._folder / str(edition)
        remove(copies)  # what a kill has left
        copies.mkdir(parents=True, mode=0o700)
        inside = self._take_inside(copies / "inside")
        dropped = sorted({*before.inside, *before.dropped}.difference(inside))
        taken = _Taken(edition, inside, self._take_above(copies / "above"), dropped)
        write_atomic(self._folder / "taken.json", json.dumps(taken).encode(), sync=False)
        remove(self._folder / str(before.edition))
        return taken

    def _take_inside(self, target: Path) -> list[str]:
        paths = local_files(self._source)
        for hidden in self._hidden():
            paths = [path for path in paths if not (self._source / path).is_relative_to(hidden)]
        for path in paths:
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            # What the user cannot read, their agent cannot read either.
            with contextlib.suppress(PermissionError, FileNotFoundError):
                copy_once(self._source, target, path)
        return paths

    def _take_above(self, target: Path) -> list[str]:
        """Join the files of each name, leaving out those that lie above the run's checkouts too."""
        names = []
        for folder, name in files_above(self._source):
            if self._checkouts.is_relative_to(folder) or not os.access(folder / name, os.R_OK):
                continue
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            with open(target / name, "ab") as joined:
                joined.write((folder / name).read_bytes() + b"\n")
            names.append(name)
        return list(dict.fromkeys(names))
