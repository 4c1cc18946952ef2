"""Find what git leaves out of a checkout but the work needs."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tilldone.project.manifests import read
from tilldone.system.files import is_virtualenv
from tilldone.system.git import Git

FOLDERS = re.compile(
    r"node_modules|bower_components|vendor|Pods|__pypackages__|\.yarn|\.bundle"
    r"|.+\.egg-info|__editable__\..+"
)
FILES = re.compile(r"_version\.py|\.pnp\..+|\.python-version|\.tool-versions|Cargo\.lock")
NOT_SEARCHED = {".git", ".ralph", ".tox", ".nox", "target", "__pycache__", ".cache", ".next"}
SEARCH_DEPTH = 4  # below a folder that git does not track
# What merely running tests writes into a dependency folder.
CACHES = {"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".vitest-temp", ".tmp"}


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
