"""Find the checks of a command that some work has amended, without running anything."""

from collections.abc import Iterable
from itertools import filterfalse
from typing import NamedTuple

from tilldone.proof.changes import Changes
from tilldone.proof.checks import CheckSet
from tilldone.proof.globs import glob_for, matcher
from tilldone.proof.originals import Leeway, Originals
from tilldone.proof.reach import Reach
from tilldone.proof.report import Report
from tilldone.proof.trees import Tree
from tilldone.system.git import Git


class PutBack(NamedTuple):
    paths: tuple[str, ...]  # that hold an amendment
    tree: str  # the work, with those as the base has them


def put_back(
    git: Git, base: str, work: str, *, subdir: str, command: str, allow: Iterable[str]
) -> PutBack:
    """Undo the amendments to a command's checks, but for those that `allow` matches.

    Whole new tests are no amendments, so they stay. A new directive is part of the source, so its
    file is listed and left as it is.
    """
    before = Tree(git, base)
    after = Tree(git, work)
    originals = Originals(CheckSet(before, command, subdir, (), Report()), after)
    changes = Changes(originals, Reach(after, command, subdir))
    amended = {one.path for one in changes.amendments if one.kind != "directive"}
    is_allowed = matcher(allow)

    def stays(path: str) -> bool:
        return path not in amended or is_allowed(path)

    original = originals.put_back(Leeway(stays))
    silenced = [one.path for one in changes.amendments if one.kind == "directive"]
    paths = [*original.changed, *original.added, *filterfalse(is_allowed, silenced)]
    return PutBack(tuple(dict.fromkeys(paths)), original.tree.id)


def globs_for(paths: Iterable[str]) -> tuple[str, ...]:
    """Return the values of `allow` that match just these paths."""
    return tuple(glob_for(path) for path in sorted(set(paths)))
