"""What git leaves out of a checkout but the work needs: find it, copy it in, keep it true."""

import contextlib
import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tilldone.project.copying import copy_dependency
from tilldone.project.installing import install_commands
from tilldone.project.manifests import read
from tilldone.system.files import is_virtualenv, remove
from tilldone.system.git import Git

__all__ = ["bring", "find", "install_commands", "lacked_network"]

FOLDERS = re.compile(
    r"node_modules|bower_components|vendor|Pods|__pypackages__|\.yarn|\.bundle"
    r"|.+\.egg-info|__editable__\..+"
)
FILES = re.compile(r"_version\.py|\.pnp\..+|\.python-version|\.tool-versions|Cargo\.lock")
NOT_SEARCHED = {".git", ".ralph", ".tox", ".nox", "target", "__pycache__", ".cache", ".next"}
SEARCH_DEPTH = 4  # below a folder that git does not track
# What merely running tests writes into a dependency folder.
CACHES = {"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".vitest-temp", ".tmp"}
# What installers print when they cannot reach their registry.
NO_NETWORK = (
    r"could not resolve host|temporary failure in name resolution|name or service not known"
    r"|nodename nor servname|network is unreachable|connection (refused|reset|timed out)"
    r"|failed to establish a new connection|dns error|no such host|i/o timeout"
    r"|spurious network error|\b(ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ECONNRESET|ETIMEDOUT)\b"
    r"|\b(ENETUNREACH|E50[234])\b|50[234] (bad gateway|service unavailable|gateway time)"
)


class _Survey(NamedTuple):
    """The state of a copy, by which a later change to it shows."""

    digest: str  # of the status of its files, leaving out caches
    newest: int  # the latest change to any file, in nanoseconds


def find(source: Path, copy: Sequence[str]) -> list[str]:
    """The dependency folders that git does not track, and the ignored files that `copy` names."""
    ignored = _untracked(source, "--ignored", "--directory")
    found = set(filter(_is_ignored_dependency, ignored))
    for top in ignored + _untracked(source, "--directory"):
        found.update(_dependency_folders(source, top, SEARCH_DEPTH))
    if copy:
        found.update(_ignored_matches(source, copy))
    for submodule in _submodules(source):
        found.update(f"{submodule}/{path}" for path in find(source / submodule, ()))
    return _outermost(found)


def lacked_network(output: str) -> bool:
    """Whether the output of a failed install says that it could not reach the network."""
    return re.search(NO_NETWORK, output, re.IGNORECASE) is not None


def _untracked(source: Path, *options: str) -> list[str]:
    listed = Git(source).split("ls-files", "-z", "--others", "--exclude-standard", *options)
    return [path.rstrip("/") for path in listed]


def _is_ignored_dependency(path: str) -> bool:
    """Whether an ignored path is a known file, or part of a dependency folder that git tracks."""
    *parents, name = path.split("/")
    if FILES.fullmatch(name):
        return True
    return name not in CACHES and any(map(FOLDERS.fullmatch, parents))


def _ignored_matches(source: Path, globs: Sequence[str]) -> list[str]:
    import pathspec  # most runs have no --copy

    wanted = pathspec.GitIgnoreSpec.from_lines(glob.removeprefix("./") for glob in globs)
    listed = Git(source).split("ls-files", "-z", "--others", "--exclude-standard", "--ignored")
    return [path.rstrip("/") for path in listed if wanted.match_file(path)]


def _submodules(source: Path) -> Iterator[str]:
    """The paths of the submodules that are checked out inside `source`."""
    for path in re.findall(r"(?m)^[ \t]*path = (.+)$", read(source / ".gitmodules")):
        folder = source / path
        if (folder / ".git").exists() and source in folder.resolve().parents:
            yield path


def _outermost(paths: set[str]) -> list[str]:
    """The paths that do not lie inside another of them, in order."""
    return sorted(path for path in paths if paths.isdisjoint(map(str, Path(path).parents)))


def _dependency_folders(source: Path, path: str, depth: int) -> Iterator[str]:
    """The dependency folders at `path`, or up to `depth` levels below it."""
    folder = source / path
    if not os.path.isdir(folder) or folder.name in NOT_SEARCHED:
        return
    if FOLDERS.fullmatch(folder.name) or is_virtualenv(folder):
        yield path
    elif depth and not folder.is_symlink() and not os.path.exists(folder / ".git"):
        for name in _subfolders(folder):
            yield from _dependency_folders(source, f"{path}/{name}", depth - 1)


def _subfolders(folder: Path) -> list[str]:
    with contextlib.suppress(PermissionError), os.scandir(folder) as entries:
        return [entry.name for entry in entries if entry.is_dir()]
    return []


def bring(source: Path, root: Path, paths: Sequence[str], stamp: Path) -> None:
    """Make each path in `root` a true copy. One that was cut short or changed is made again.

    The file `stamp` keeps a survey of each copy as it was made.
    """
    if source.resolve() == root.resolve():
        return
    try:
        surveys = json.loads(stamp.read_bytes())
    except (FileNotFoundError, ValueError):
        surveys = {}
    copied = False
    for path in paths:
        target = root / path
        # The work may have put a link where a parent was, and it could lead to the user's files.
        if target.parent.resolve() != root.resolve() / Path(path).parent:
            continue
        if not os.path.exists(source / path):
            continue
        made = _Survey(*surveys.get(path, ("", 0)))
        if _survey(target, trusted_until=made.newest).digest == made.digest:
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            continue  # the work made a file of its folder
        remove(target)
        copy_dependency(source, root, path)
        surveys[path] = _survey(target, trusted_until=None)
        copied = True
    if copied:
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.write_text(json.dumps(surveys))
        time.sleep(0.02)  # file times are coarse, and the next change must get a later one


def _survey(top: Path, trusted_until: int | None) -> _Survey:
    """Survey a copy, and remove the cache files that were written after `trusted_until`.

    Caches are left out of the digest, or each run of the tests would call for a new copy. But they
    can hold code, so only those that came with the copy may stay.
    """
    digest = hashlib.sha256()
    newest = 0
    pending = [(str(top), False)]  # paths as text, since a copy may have 100,000 files
    try:
        while pending:
            path, in_cache = pending.pop()
            status = os.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                in_cache = in_cache or os.path.basename(path) in CACHES
                pending += [(f"{path}/{name}", in_cache) for name in sorted(os.listdir(path))]
                version = ""
            else:
                newest = max(newest, status.st_ctime_ns)
                version = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
                if in_cache and trusted_until is not None and status.st_ctime_ns > trusted_until:
                    os.unlink(path)
            if not in_cache:
                digest.update(os.fsencode(f"{path}\0{status.st_mode} {version}\0"))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return _Survey("unreadable", 0)
    return _Survey(digest.hexdigest(), newest)
