"""Change the user's files from one tree to another, never over an edit of theirs.

Each file is replaced in one step, and one that is already as wanted is no obstacle, so an apply
that was killed can simply be done again.
"""

import contextlib
import errno
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from tilldone.system.files import ASIDE_SUFFIX, is_file_in, remove
from tilldone.system.git import nul_joined
from tilldone.system.repository import ABSENT, RAW, SUBMODULE, Change, Repository, read_changes


def in_the_way(repo: Repository, changes: Sequence[Change], files: str, wanted: str) -> list[str]:
    """The paths where something of the user's would be lost.

    `files` is a snapshot of their files, and `wanted` is the tree that `changes` lead to.
    """
    to_do = {change.path: change for change in repo.changes(files, wanted)}
    going = {change.path for change in changes if change.deletes}
    return [
        change.path for change in changes if _clashes(repo, change, to_do.get(change.path), going)
    ]


def _clashes(repo: Repository, change: Change, to_do: Change | None, going: set[str]) -> bool:
    """Whether a change would overwrite something of the user's.

    `to_do` is what is left of the change, seen from the snapshot. A snapshot lacks ignored files,
    so wherever it shows no file, the disk is asked too.
    """
    if SUBMODULE in (change.old.mode, change.new.mode):
        return False
    if to_do is None:
        return change.deletes and is_file_in(repo.root, change.path)
    if to_do.adds and _is_occupied(repo.root, change.path, going):
        return repo.git.maybe("hash-object", "--", change.path) != change.new.id
    return to_do.old != change.old


def staged_otherwise(repo: Repository, changes: Sequence[Change], old: str) -> list[str]:
    """The paths where the user's index holds a version that is neither the old nor the new."""
    staged = read_changes(repo.git.split("diff-index", "--cached", *RAW, old))
    wanted = {change.path: change.new for change in changes}
    return [change.path for change in staged if wanted.get(change.path, change.new) != change.new]


def write_files(repo: Repository, changes: Sequence[Change], tree: str) -> None:
    """Make the changes on disk. New files are written aside first, and then moved into place."""
    aside = repo.git_dir / "tilldone-incoming"
    written = [change.path for change in changes if change.new.mode not in (ABSENT, SUBMODULE)]
    remove(aside)
    try:
        with repo.scratch_index() as git:
            git("read-tree", tree)
            git("checkout-index", f"--prefix={aside}/", "-z", "--stdin", stdin=nul_joined(written))
        for change in changes:
            path = repo.root / change.path
            if change.deletes and is_file_in(repo.root, change.path):
                path.unlink()
                _prune(path.parent, keep=repo.root / repo.subdir)
        for name in written:
            _move(aside / name, repo.root / name)
    finally:
        remove(aside)


def _is_occupied(root: Path, path: str, going: set[str]) -> bool:
    """Whether anything but the files that are `going` stands where a new file must be."""
    for parent in Path(path).parents[:-1]:
        if _is_file_or_link(root / parent):
            return str(parent) not in going
    place = root / path
    if place.is_dir() and not place.is_symlink():
        inside = filter(_is_file_or_link, place.rglob("*"))
        return any(str(file.relative_to(root)) not in going for file in inside)
    return os.path.lexists(place)


def _is_file_or_link(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _prune(folder: Path, keep: Path) -> None:
    """Remove a folder and its parents while they are empty, but not `keep` or what holds it."""
    with contextlib.suppress(OSError):  # it is not empty
        while not keep.is_relative_to(folder):
            folder.rmdir()
            folder = folder.parent


def _move(source: Path, target: Path) -> None:
    """Put a file in place in one step. Empty folders at that place give way."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:  # a linked worktree may lie on another disk
            raise
        beside = target.with_name(f".{target.name}{ASIDE_SUFFIX}")
        shutil.copy2(source, beside, follow_symlinks=False)
        os.replace(beside, target)
