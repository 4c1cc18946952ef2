"""Copy the files and links of a dependency so that they work in their new place.

Installers write absolute paths into scripts, links and editable installs. Left as they are, these
would make a copy run the user's files, and the checks would never see the work.
"""

import fcntl
import os
import re
import shlex
import shutil
import stat
import sys
from pathlib import Path

from tilldone.project.manifests import read

# The files in which installers write down where they were.
HOLDS_PATHS = re.compile(
    r"/\.?bin/[^/]+$|/direct_url\.json$|/site-packages/([^/]+\.(pth|egg-link)|_[^/]+\.py)$"
)
SMALL_FILE = 2**20  # a larger one is never read whole, nor rewritten
SHEBANG_LIMIT = 127
FICLONE = 0x40049409  # the ioctl that makes a reflink on Linux


class Copier:
    """Copies the parts of the dependency `path` from the user's checkout `source` to `root`."""

    def __init__(self, source: Path, root: Path, path: str) -> None:
        self._moves = _moves(source, root, path)
        places = "|".join(map(re.escape, sorted(self._moves, key=len, reverse=True)))
        # One of those paths whole, and not as the start of a longer name.
        self._old_place = re.compile(rf"(?<![\w.-])({places})(?![\w.+@~-])")
        self._may_clone = True

    def copy_file(self, old: str, new: str, status: os.stat_result) -> bool:
        """Copy a file to where there is none. Returns whether it now names the new checkout."""
        self._copy_content(old, new, status.st_size)
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))  # keeps bytecode valid
        rewritten = False
        if status.st_size < SMALL_FILE and HOLDS_PATHS.search(new):
            rewritten = self._rewrite_paths(Path(new))
        os.chmod(new, stat.S_IMODE(status.st_mode))
        return rewritten

    def copy_link(self, old: str, new: str) -> None:
        """A link into the user's checkout leads into ours. Any other leads where it did.

        The first kind is relative, so it stays right when the copy moves to another checkout.
        """
        target = os.path.normpath(os.path.join(os.path.dirname(old), os.readlink(old)))
        for name in (target, os.path.realpath(target)):
            if self._old_place.match(name):
                os.symlink(os.path.relpath(self._moved(name), os.path.dirname(new)), new)
                return
        os.symlink(target, new)

    def _copy_content(self, old: str, new: str, size: int) -> None:
        if self._may_clone:
            try:
                _clone(old, new)
                return
            except OSError:  # this file system has no reflinks, so do not try again
                self._may_clone = False
        if size < SMALL_FILE:
            _copy_small_file(old, new, size)
        else:
            shutil.copyfile(old, new)

    def _rewrite_paths(self, file: Path) -> bool:
        before = os.fsdecode(file.read_bytes())
        if "\0" in before:  # a compiled program
            return False
        text = self._moved(before)
        if text == before:
            return False
        file.write_bytes(os.fsencode(_quote_paths(_mend_shebang(text))))
        return True

    def _moved(self, text: str) -> str:
        return self._old_place.sub(lambda found: self._moves[found[1]], text)


def _moves(source: Path, root: Path, path: str) -> dict[str, str]:
    """Each name by which the files may know their old place, with the new place."""
    moves = {
        str(source): str(root),
        str(source.resolve()): str(root),
        str((source / path).resolve()): str(root / path),
    }
    # A virtual environment knows itself by the name it was made under, links and all.
    activate = read(source / path / "bin/activate")
    made_as = re.search(r"""(?m)VIRTUAL_ENV=["']?(/[^"'\n]+)""", activate)
    if made_as:
        moves[made_as[1]] = str(root / path)
        checkout = made_as[1].removesuffix(f"/{path}")
        if checkout:
            moves.setdefault(checkout, str(root))
    return moves


def _mend_shebang(script: str) -> str:
    """Have a shell start Python if its path has a space or is long, which `#!` does not allow."""
    line = re.match(r"#!(/.*/python[\w.]*)((?: -\w+)?)\n", script)
    if not line:
        return script
    python, option = line.groups()
    if " " not in python and len(line[0]) <= SHEBANG_LIMIT:
        return script
    # To the shell this is an `exec`, and to Python it is a string.
    start = f"'''exec' {shlex.quote(python)}{option} \"$0\" \"$@\"\n' '''"
    return f"#!/bin/sh\n{start}\n{script[line.end() :]}"


def _quote_paths(script: str) -> str:
    """Quote the bare paths in shell lines: the old path may have needed no quotes."""
    for bare_path in (r"(?m)(?<=VIRTUAL_ENV=)/.*$", r"(?m)(?<=^'''exec' )/.*/python[\w.]*"):
        script = re.sub(bare_path, lambda found: shlex.quote(found[0]), script)
    return script


def _copy_small_file(old: str, new: str, size: int) -> None:
    """Copy with half the system calls of `shutil.copyfile`. They are most of what a copy costs."""
    reading = os.open(old, os.O_RDONLY)
    try:
        data = os.read(reading, size)
    finally:
        os.close(reading)
    writing = os.open(new, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        written = os.write(writing, data)
    finally:
        os.close(writing)
    if written != size:  # a read or a write may take only a part, as on a disk that is filling up
        shutil.copyfile(old, new)


def _clone(old: str, new: str) -> None:
    """Make a copy that shares its blocks until either side is written."""
    if sys.platform == "darwin":
        import ctypes

        if ctypes.CDLL(None).clonefile(os.fsencode(old), os.fsencode(new), 0):
            raise OSError("no clone")
    else:
        with open(old, "rb") as reading, open(new, "wb") as writing:
            fcntl.ioctl(writing, FICLONE, reading.fileno())
