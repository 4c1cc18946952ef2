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

from tilldone.system.files import is_file_in, remove
from tilldone.system.git import nul_joined
from tilldone.system.repository import ABSENT, RAW, SUBMODULE, Change, Repository, read_changes


def in_the_way(repo: Repository, changes: Sequence[Change], files: str, wanted: str) -> list[str]:
    """The paths where something of the user's would be lost. `files` is a snapshot of theirs."""
    to_do = {change.path: change for change in repo.changes(files, wanted)}
    going = {change.path for change in changes if change.new.mode == ABSENT}
    blocked = []
    for change in changes:
        now = to_do.get(change.path)
        if SUBMODULE in (change.old.mode, change.new.mode):
            continue
        if now is None:  # gone from the snapshot too, but it may be there as an ignored file
            clashes = change.path in going and is_file_in(repo.root, change.path)
        elif now.old.mode == ABSENT and _is_occupied(repo.root, change.path, going):  # likewise
            clashes = repo.git.maybe("hash-object", "--", change.path) != change.new.id
        else:
            clashes = now.old != change.old
        if clashes:
            blocked.append(change.path)
    return blocked


def staged_otherwise(repo: Repository, changes: Sequence[Change], old: str) -> list[str]:
    """The paths where the user's index holds a version that is neither the old nor the new."""
    staged = read_changes(repo.git.split("diff-index", "--cached", *RAW, old))
    wanted = {change.path: change.new for change in changes}
    return [change.path for change in staged if wanted.get(change.path, change.new) != change.new]


def write_files(repo: Repository, changes: Sequence[Change], tree: str) -> None:
    aside = repo.git_dir / "tilldone-incoming"
    written = [change.path for change in changes if change.new.mode not in (ABSENT, SUBMODULE)]
    remove(aside)
    try:
        with repo.scratch_index() as git:
            git("read-tree", tree)
            git("checkout-index", f"--prefix={aside}/", "-z", "--stdin", stdin=nul_joined(written))
        for change in changes:
            path = repo.root / change.path
            if change.new.mode == ABSENT and is_file_in(repo.root, change.path):
                path.unlink()
                _prune(path.parent, keep=repo.root / repo.subdir)
        for name in written:
            _move(aside / name, repo.root / name)
    finally:
        remove(aside)


def _is_occupied(root: Path, path: str, going: set[str]) -> bool:
    for parent in map(str, Path(path).parents[:-1]):
        place = root / parent
        if place.is_symlink() or (place.exists() and not place.is_dir()):
            return parent not in going
    place = root / path
    if place.is_dir() and not place.is_symlink():
        inside = (item for item in place.rglob("*") if item.is_symlink() or not item.is_dir())
        return any(str(item.relative_to(root)) not in going for item in inside)
    return os.path.lexists(place)


def _prune(folder: Path, keep: Path) -> None:
    with contextlib.suppress(OSError):  # it is not empty
        while not keep.is_relative_to(folder):
            folder.rmdir()
            folder = folder.parent


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:  # a linked worktree may lie on another disk
            raise
        beside = target.with_name(f".{target.name}.tilldone-tmp")
        shutil.copy2(source, beside, follow_symlinks=False)
        os.replace(beside, target)
