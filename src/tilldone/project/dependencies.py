"""What git leaves out of a checkout but the work needs: find it, copy it in, keep it true."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shlex
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tilldone.project.manifests import install_commands, read
from tilldone.system.files import is_virtualenv, remove
from tilldone.system.git import Git

__all__ = ["bring", "find", "install_commands"]

FOLDERS = re.compile(
    r"node_modules|bower_components|vendor|Pods|__pypackages__|\.yarn|\.bundle"
    r"|.+\.egg-info|__editable__\..+"
)
FILES = re.compile(r"_version\.py|\.pnp\..+|\.python-version|\.tool-versions|Cargo\.lock")
NOT_SEARCHED = {".git", ".ralph", ".tox", ".nox", "target", "__pycache__", ".cache", ".next"}
SEARCH_DEPTH = 4  # below a folder that git does not track
# What merely running tests writes into a dependency folder.
CACHES = {"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".vitest-temp", ".tmp"}
# The files in which installers write down where they were.
PLACED = re.compile(
    r"/\.?bin/[^/]+$|/direct_url\.json$|/site-packages/([^/]+\.(pth|egg-link)|_[^/]+\.py)$"
)
PLACED_LIMIT = 2**20
FICLONE = 0x40049409  # the ioctl that makes a reflink on Linux


def find(source: Path, copy: Sequence[str]) -> list[str]:
    """The dependency folders that git does not track, and the ignored files that `copy` names."""
    git = Git(source)
    others = ("ls-files", "-z", "--others", "--exclude-standard")
    ignored = [path.rstrip("/") for path in git.split(*others, "--ignored", "--directory")]
    untracked = [path.rstrip("/") for path in git.split(*others, "--directory")]
    found = {path for top in ignored + untracked for path in _folders(source, top, SEARCH_DEPTH)}
    for path in ignored:
        *parents, name = path.split("/")
        if FILES.fullmatch(name) or (name not in CACHES and any(map(FOLDERS.fullmatch, parents))):
            found.add(path)
    if copy:
        import pathspec

        wanted = pathspec.GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in copy)
        found.update(filter(wanted.match_file, git.split(*others, "--ignored")))
    for module in re.findall(r"(?m)^[ \t]*path = (.+)$", read(source / ".gitmodules")):
        if (source / module / ".git").exists() and source in (source / module).resolve().parents:
            found.update(f"{module}/{path}" for path in find(source / module, ()))
    found = {path.rstrip("/") for path in found}
    return sorted(path for path in found if found.isdisjoint(map(str, Path(path).parents)))


def _folders(source: Path, path: str, depth: int) -> Iterator[str]:
    folder = source / path
    if not os.path.isdir(folder) or folder.name in NOT_SEARCHED:
        return
    if FOLDERS.fullmatch(folder.name) or is_virtualenv(folder):
        yield path
    elif depth and not folder.is_symlink() and not os.path.exists(folder / ".git"):
        with contextlib.suppress(PermissionError), os.scandir(folder) as entries:
            for name in [entry.name for entry in entries if entry.is_dir()]:
                yield from _folders(source, f"{path}/{name}", depth - 1)


def bring(source: Path, root: Path, paths: Sequence[str], stamp: Path) -> None:
    """Make each path in `root` a true copy. One that was cut short or changed is made again."""
    if source.resolve() == root.resolve():
        return
    try:
        stamps = json.loads(stamp.read_bytes())
    except (FileNotFoundError, ValueError):
        stamps = {}
    copied = False
    for path in paths:
        target = root / path
        # The work may have put a link where a parent was, and it could lead to the user's files.
        if target.parent.resolve() != root.resolve() / Path(path).parent:
            continue
        digest, newest = stamps.get(path, ("", 0))
        if not os.path.exists(source / path) or _survey(target, newest)[0] == digest:
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            continue  # the work made a file of its folder
        remove(target)
        _Copier(source, root, path).copy(str((source / path).resolve()), str(target))
        stamps[path], copied = _survey(target, None), True
    if copied:
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.write_text(json.dumps(stamps))
        time.sleep(0.02)  # file times are coarse, and the next change must get a later one


def _survey(top: Path, trusted_until: int | None) -> tuple[str, int]:
    """A digest of the files' status, and the latest change among them.

    Caches are left out of the digest. They can hold code, so those written later are removed.
    """
    digest, newest = hashlib.sha256(), 0
    pending = [(str(top), False)]
    try:
        while pending:
            path, cached = pending.pop()
            status = os.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                cached = cached or os.path.basename(path) in CACHES
                pending += [(f"{path}/{name}", cached) for name in sorted(os.listdir(path))]
                mark = ""
            else:
                newest = max(newest, status.st_ctime_ns)
                mark = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
                if cached and trusted_until is not None and status.st_ctime_ns > trusted_until:
                    os.unlink(path)
            if not cached:
                digest.update(os.fsencode(f"{path}\0{status.st_mode} {mark}\0"))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return "unreadable", 0
    return digest.hexdigest(), newest


class _Copier:
    """Copies one path, and makes what points into the user's checkout point into ours."""

    def __init__(self, source: Path, root: Path, path: str) -> None:
        self.moves = {str(source): str(root), str(source.resolve()): str(root)}
        self.moves[str((source / path).resolve())] = str(root / path)
        # A virtual environment knows itself by the name it was made under, links and all.
        activate = read(source / path / "bin/activate")
        if made := re.search(r"""(?m)VIRTUAL_ENV=["']?(/[^"'\n]+)""", activate):
            self.moves[made[1]] = str(root / path)
            if checkout := made[1].removesuffix(f"/{path}"):
                self.moves.setdefault(checkout, str(root))
        places = "|".join(map(re.escape, sorted(self.moves, key=len, reverse=True)))
        # One of those paths whole, and not as the start of a longer name.
        self.place = re.compile(rf"(?<![\w.-])({places})(?![\w.+@~-])")
        self.copy_file: Callable[[str, str], object] = _clone

    def moved(self, text: str) -> str:
        return self.place.sub(lambda found: self.moves[found[1]], text)

    def copy(self, old: str, new: str) -> None:
        mode = os.lstat(old).st_mode
        if stat.S_ISDIR(mode):
            os.mkdir(new)
            for name in os.listdir(old):
                self.copy(f"{old}/{name}", f"{new}/{name}")
        elif stat.S_ISLNK(mode):
            self.copy_link(old, new)
        elif stat.S_ISREG(mode):
            try:
                self.copy_file(old, new)
            except OSError:  # this file system has no reflinks
                self.copy_file = shutil.copyfile
                self.copy_file(old, new)
            status = os.stat(old)
            os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))  # keeps bytecode valid
            if PLACED.search(new) and status.st_size < PLACED_LIMIT:
                self.relocate(Path(new))
            os.chmod(new, stat.S_IMODE(mode))

    def copy_link(self, old: str, new: str) -> None:
        points_to = os.path.normpath(os.path.join(os.path.dirname(old), os.readlink(old)))
        for name in (points_to, os.path.realpath(points_to)):
            if self.place.match(name):
                os.symlink(os.path.relpath(self.moved(name), os.path.dirname(new)), new)
                return
        os.symlink(points_to, new)

    def relocate(self, file: Path) -> None:
        before = os.fsdecode(file.read_bytes())
        if "\0" in before or (text := self.moved(before)) == before:
            return
        # The kernel takes neither a space nor a long path after #!, so a shell starts Python.
        if line := re.match(r"#!(/.*/python[\w.]*)( -\w+)?\n", text):
            start = f"'''exec' {shlex.quote(line[1])}{line[2] or ''} \"$0\" \"$@\"\n' '''"
            if " " in line[1] or len(line[0]) > 127:
                text = f"#!/bin/sh\n{start}\n{text[line.end() :]}"
        # The old path may have needed no quotes where the new one does.
        text = re.sub(r"(?m)(?<=VIRTUAL_ENV=)/.*$", lambda bare: shlex.quote(bare[0]), text)
        text = re.sub(r"(?m)(?<=^'''exec' )/.*/python[\w.]*", lambda m: shlex.quote(m[0]), text)
        file.write_bytes(os.fsencode(text))


def _clone(old: str, new: str) -> None:
    """A copy that shares its blocks until either side is written."""
    if sys.platform == "darwin":
        import ctypes

        if ctypes.CDLL(None).clonefile(os.fsencode(old), os.fsencode(new), 0):
            raise OSError("no clone")
    else:
        with open(old, "rb") as reading, open(new, "wb") as writing:
            fcntl.ioctl(writing, FICLONE, reading.fileno())
