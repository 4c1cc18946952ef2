"""Copy a dependency folder so that it works in its new place.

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
from collections.abc import Callable
from pathlib import Path

from tilldone.project.manifests import read

# The files in which installers write down where they were.
HOLDS_PATHS = re.compile(
    r"/\.?bin/[^/]+$|/direct_url\.json$|/site-packages/([^/]+\.(pth|egg-link)|_[^/]+\.py)$"
)
REWRITE_LIMIT = 2**20  # a larger file is copied as it is
SHEBANG_LIMIT = 127
FICLONE = 0x40049409  # the ioctl that makes a reflink on Linux


def copy_dependency(source: Path, root: Path, path: str) -> None:
    """Copy `path` from the user's checkout `source` to ours, where it must not exist yet."""
    copier = _Copier(_moves(source, root, path))
    copier.copy(str((source / path).resolve()), str(root / path))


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


class _Copier:
    """Copies files, and makes what points to an old place point to the new one."""

    def __init__(self, moves: dict[str, str]) -> None:
        self._moves = moves
        places = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))
        # One of those paths whole, and not as the start of a longer name.
        self._old_place = re.compile(rf"(?<![\w.-])({places})(?![\w.+@~-])")
        self._copy_content: Callable[[str, str], object] = _clone

    def copy(self, old: str, new: str) -> None:
        """Copy a folder, a link or a file. Sockets and the like are left out."""
        status = os.lstat(old)
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(new)
            for name in os.listdir(old):
                self.copy(f"{old}/{name}", f"{new}/{name}")
        elif stat.S_ISLNK(status.st_mode):
            self._copy_link(old, new)
        elif stat.S_ISREG(status.st_mode):
            self._copy_file(old, new, status)

    def _copy_file(self, old: str, new: str, status: os.stat_result) -> None:
        try:
            self._copy_content(old, new)
        except OSError:  # this file system has no reflinks, so do not try again
            self._copy_content = shutil.copyfile
            self._copy_content(old, new)
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))  # keeps bytecode valid
        if HOLDS_PATHS.search(new) and status.st_size < REWRITE_LIMIT:
            self._rewrite_paths(Path(new))
        os.chmod(new, stat.S_IMODE(status.st_mode))

    def _copy_link(self, old: str, new: str) -> None:
        """A link into the user's checkout leads into ours. Any other leads where it did."""
        target = os.path.normpath(os.path.join(os.path.dirname(old), os.readlink(old)))
        for name in (target, os.path.realpath(target)):
            if self._old_place.match(name):
                os.symlink(os.path.relpath(self._moved(name), os.path.dirname(new)), new)
                return
        os.symlink(target, new)

    def _rewrite_paths(self, file: Path) -> None:
        before = os.fsdecode(file.read_bytes())
        if "\0" in before:  # a compiled program
            return
        text = self._moved(before)
        if text != before:
            file.write_bytes(os.fsencode(_quote_paths(_mend_shebang(text))))

    def _moved(self, text: str) -> str:
        return self._old_place.sub(lambda found: self._moves[found[1]], text)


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


def _clone(old: str, new: str) -> None:
    """Make a copy that shares its blocks until either side is written."""
    if sys.platform == "darwin":
        import ctypes

        if ctypes.CDLL(None).clonefile(os.fsencode(old), os.fsencode(new), 0):
            raise OSError("no clone")
    else:
        with open(old, "rb") as reading, open(new, "wb") as writing:
            fcntl.ioctl(writing, FICLONE, reading.fileno())
