"""Read what a project's manifests declare, and find where its dependencies are installed."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

from tilldone.system.files import is_virtualenv

SIZE_LIMIT = 2**20  # of a manifest; the rest is not read
PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
TEST_GROUPS = ("dev", "test", "tests", "testing")
NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "package-lock.json": "npm",
}


def read(path: Path) -> str:
    """A manifest's text; empty if there is no such file or it cannot be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        return file.read(SIZE_LIMIT).decode("utf-8-sig", errors="replace")


def table(path: Path, *keys: str) -> dict[str, Any]:
    """The table at these keys of a JSON or TOML file; empty if it is missing or broken."""
    try:
        if path.suffix == ".json":
            found = json.loads(read(path))
        else:
            found = tomllib.loads(read(path))
    except (ValueError, RecursionError):
        return {}
    for key in keys:
        if not isinstance(found, dict):
            return {}
        found = found.get(key)
    if not isinstance(found, dict):
        return {}
    return found


def is_python_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PYTHON_MANIFESTS)


def upwards(root: Path, folder: Path) -> list[Path]:
    """The folder and its parents, as far as the root."""
    return [each for each in (folder, *folder.parents) if each.is_relative_to(root)]


def virtualenv(root: Path, folder: Path) -> Path | None:
    """The working virtual environment nearest to a folder."""
    for parent in filter(os.path.isdir, upwards(root, folder)):
        with os.scandir(parent) as entries:
            names = sorted(
                entry.name for entry in entries if not entry.is_file(follow_symlinks=False)
            )
        for name in (".venv", "venv", *names):
            if os.path.exists(f"{parent}/{name}/bin/python") and is_virtualenv(parent / name):
                return parent / name
    return None


def node_dependencies(folder: Path) -> dict[str, Any]:
    """The version range of each package that the folder's package.json asks for."""
    manifest = folder / "package.json"
    return table(manifest, "dependencies") | table(manifest, "devDependencies")


def node_project(root: Path, folder: Path) -> tuple[Path, str]:
    """Where a package's dependencies are installed from, and by which program."""
    for parent in upwards(root, folder):
        for lock, manager in NODE_LOCKS.items():
            if (parent / lock).is_file():
                return parent, manager
        if "workspaces" in table(parent / "package.json"):
            return parent, "npm"
    return folder, "npm"
