"""What a project's manifests declare, and the commands that install it."""

import json
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tilldone.system.files import is_virtualenv

SIZE_LIMIT = 2**20  # of a manifest; the rest is not read
PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
REQUIREMENTS = re.compile(r"(^|/)([^/]*requirements[^/]*|requirements/[^/]+)\.txt$")
TEST_GROUPS = ("dev", "test", "tests", "testing")
NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "package-lock.json": "npm",
}
# No lock file is written, and no script runs: one could patch a dependency or a test.
NODE_UPDATES = {
    "npm": "npm install --no-save --ignore-scripts --no-audit --no-fund --prefer-offline",
    "pnpm": "CI=1 pnpm install --frozen-lockfile --ignore-scripts"
    " || CI=1 pnpm install --no-lockfile --ignore-scripts",
    "yarn": "yarn install --pure-lockfile --ignore-scripts"  # Yarn 2 refuses these options
    " || YARN_ENABLE_SCRIPTS=0 yarn install --immutable",
    "bun": "bun install --no-save --ignore-scripts",
}


def read(path: Path) -> str:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        return file.read(SIZE_LIMIT).decode("utf-8-sig", errors="replace")


def table(path: Path, *keys: str) -> dict[str, Any]:
    """A table of a JSON or TOML file; empty if it is missing or broken."""
    try:
        found = json.loads(read(path)) if path.suffix == ".json" else tomllib.loads(read(path))
    except (ValueError, RecursionError):
        return {}
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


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


def install_commands(root: Path, changed: Sequence[str]) -> list[str]:
    """Shell lines, run from `root`, that bring its dependencies up to the changed manifests."""
    lines = [
        line if folder == root else f"(cd {shlex.quote(f'./{folder.relative_to(root)}')} && {line})"
        for path in changed
        if (root / path).is_file() and "node_modules" not in path.split("/")
        for folder, line in _updates(root, root / path)
    ]
    return list(dict.fromkeys(lines))


def _updates(root: Path, file: Path) -> Iterator[tuple[Path, str]]:
    folder = file.parent
    if file.name == "package.json":
        wanted = node_dependencies(folder).items()
        if not all(_installed(upwards(root, folder), name, str(spec)) for name, spec in wanted):
            top, manager = node_project(root, folder)
            yield top, NODE_UPDATES[manager]
    elif file.name in NODE_LOCKS and (folder / "node_modules").is_dir():
        yield folder, NODE_UPDATES[NODE_LOCKS[file.name]]
    elif file.name == "go.mod" and (folder / "vendor/modules.txt").is_file():
        yield folder, "git ls-files --error-unmatch vendor >/dev/null 2>&1 || go mod vendor"
    elif file.name in PYTHON_MANIFESTS or REQUIREMENTS.search(str(file.relative_to(root))):
        venv = virtualenv(root, folder)
        if venv and venv.resolve().is_relative_to(root.resolve()):
            folder = folder.parent if folder.name == "requirements" and folder != root else folder
            yield from ((folder, line) for line in _python_updates(venv, file))


def _installed(folders: Sequence[Path], name: str, spec: str) -> bool:
    """Whether a Node package is plainly there. In doubt the package manager decides."""
    found = (table(folder / "node_modules" / name / "package.json") for folder in folders)
    if not (package := next(filter(None, found), None)):
        return False
    if spec in ("", "*", "latest") or spec.startswith(("file:", "link:", "workspace:", ".")):
        return True
    want = re.fullmatch(r"([~^]?)(\d{1,9})\.(\d{1,9})\.(\d{1,9})", spec)
    have = re.fullmatch(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", str(package.get("version")))
    if not want or not have:
        return False
    least, version = [int(n) for n in want.groups()[1:]], [int(n) for n in have.groups()]
    # How many of the three numbers must match. A caret fixes all up to the first that is not 0.
    fixed = {"": 3, "~": 2, "^": 1 if least[0] else 2 if least[1] else 3}[want[1]]
    return version >= least and version[:fixed] == least[:fixed]


def _python_updates(venv: Path, file: Path) -> Iterator[str]:
    python = shlex.quote(str(venv / "bin/python"))
    has_pip = any(venv.glob("lib/*/site-packages/pip"))
    with_uv = shutil.which("uv") and (not has_pip or table(file, "tool", "uv", "sources"))
    install = f"uv pip install -q --python {python}" if with_uv else f"{python} -m pip install -q"
    if not with_uv and not has_pip:
        install = f"{python} -m ensurepip >/dev/null && {install}"
    project = table(file, "project") if file.suffix == ".toml" else {}
    if file.suffix == ".txt":
        yield f"{install} -r {shlex.quote(str(file))}"
    elif project and "dependencies" not in _strings(project.get("dynamic")):
        # Naming the dependencies saves building the project, which needs the network.
        if needed := _strings(project.get("dependencies")):
            yield (
                f"{install} -r pyproject.toml" if with_uv else f"{install} -- {shlex.join(needed)}"
            )
    elif project or table(file, "tool", "poetry") or "install_requires" in read(file):
        yield f"{install} -e ."
    groups = (table(file, "project", "optional-dependencies"), table(file, "dependency-groups"))
    extras = [
        each for group in groups for name in TEST_GROUPS for each in _strings(group.get(name))
    ]
    if extras := [each for each in extras if not each.startswith(f"{project.get('name')}[")]:
        yield f"{install} -- {shlex.join(extras)} || true"  # verify says whether they matter


def _strings(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []
