"""The commands that install what the work has added to a project's manifests."""

import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tilldone.project.manifests import (
    NODE_LOCKS,
    PYTHON_MANIFESTS,
    TEST_GROUPS,
    node_dependencies,
    node_project,
    read,
    table,
    upwards,
    virtualenv,
)

REQUIREMENTS = re.compile(r"(^|/)([^/]*requirements[^/]*|requirements/[^/]+)\.txt$")
# No lock file is written, and no script runs: one could patch a dependency or a test.
NODE_UPDATES = {
    "npm": "npm install --no-save --ignore-scripts --no-audit --no-fund --prefer-offline",
    "pnpm": "CI=1 pnpm install --frozen-lockfile --ignore-scripts"
    " || CI=1 pnpm install --no-lockfile --ignore-scripts",
    "yarn": "yarn install --pure-lockfile --ignore-scripts"  # Yarn 2 refuses these options
    " || YARN_ENABLE_SCRIPTS=0 yarn install --immutable",
    "bun": "bun install --no-save --ignore-scripts",
}
# A vendor folder that git tracks is part of the work, and is left alone.
GO_UPDATE = "git ls-files --error-unmatch vendor >/dev/null 2>&1 || go mod vendor"
# What installers print when they cannot reach their registry.
NO_NETWORK = (
    r"could not resolve host|temporary failure in name resolution|name or service not known"
    r"|nodename nor servname|network is unreachable|connection (refused|reset|timed out)"
    r"|failed to establish a new connection|dns error|no such host|i/o timeout"
    r"|spurious network error|\b(ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ECONNRESET|ETIMEDOUT)\b"
    r"|\b(ENETUNREACH|E50[234])\b|50[234] (bad gateway|service unavailable|gateway time)"
)
_VERSION = r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})"


class _Update(NamedTuple):
    folder: Path  # where the shell line runs
    line: str


class _PythonInstaller(NamedTuple):
    program: str  # "uv" or "pip"
    command: str  # all but what to install


def install_commands(root: Path, changed: Sequence[str]) -> list[str]:
    """Shell lines, run from `root`, that bring its dependencies up to the changed manifests."""
    lines = []
    for path in changed:
        if not (root / path).is_file() or "node_modules" in path.split("/"):
            continue
        for folder, line in _updates(root, root / path):
            if folder == root:
                lines.append(line)
            else:
                place = shlex.quote(f"./{folder.relative_to(root)}")
                lines.append(f"(cd {place} && {line})")
    return list(dict.fromkeys(lines))


def lacked_network(output: str) -> bool:
    """Whether the output of a failed install says that it could not reach the network."""
    return re.search(NO_NETWORK, output, re.IGNORECASE) is not None


def _updates(root: Path, file: Path) -> list[_Update]:
    """What a change to this file calls for. For most files, that is nothing."""
    folder = file.parent
    if file.name == "package.json":
        return _node_updates(root, folder)
    if file.name in NODE_LOCKS and (folder / "node_modules").is_dir():
        return [_Update(folder, NODE_UPDATES[NODE_LOCKS[file.name]])]
    if file.name == "go.mod" and (folder / "vendor/modules.txt").is_file():
        return [_Update(folder, GO_UPDATE)]
    if file.name in PYTHON_MANIFESTS or REQUIREMENTS.search(str(file.relative_to(root))):
        return _python_updates(root, file)
    return []


def _node_updates(root: Path, folder: Path) -> list[_Update]:
    """An install, unless all is plainly there: it is slow, and may need the network."""
    folders = upwards(root, folder)
    for name, spec in node_dependencies(folder).items():
        if not _is_installed(folders, name, str(spec)):
            top, manager = node_project(root, folder)
            return [_Update(top, NODE_UPDATES[manager])]
    return []


def _is_installed(folders: Sequence[Path], name: str, spec: str) -> bool:
    """Whether the nearest copy of a Node package plainly meets `spec`."""
    for folder in folders:
        package = table(folder / "node_modules" / name / "package.json")
        if package:
            return _plainly_meets(str(package.get("version")), spec)
    return False


def _plainly_meets(version: str, spec: str) -> bool:
    """Judge the common forms 1.2.3, ~1.2.3 and ^1.2.3. Others are for the package manager."""
    if spec in ("", "*", "latest") or spec.startswith(("file:", "link:", "workspace:", ".")):
        return True
    wanted = re.fullmatch(rf"([~^]?){_VERSION}", spec)
    found = re.fullmatch(_VERSION, version)
    if not wanted or not found:
        return False
    operator, *numbers = wanted.groups()
    least = list(map(int, numbers))
    actual = list(map(int, found.groups()))
    fixed = _fixed_numbers(operator, least)
    return actual >= least and actual[:fixed] == least[:fixed]


def _fixed_numbers(operator: str, least: list[int]) -> int:
    """How many of a version's three numbers must match."""
    if operator == "~":
        return 2
    if operator == "^":  # all up to the first that is not 0
        for count, number in enumerate(least, start=1):
            if number:
                return count
    return 3


def _python_updates(root: Path, file: Path) -> list[_Update]:
    folder = file.parent
    venv = virtualenv(root, folder)
    if not venv or not venv.resolve().is_relative_to(root.resolve()):
        return []  # an environment outside our checkout is the user's
    if folder.name == "requirements" and folder != root:
        folder = folder.parent
    installer = _python_installer(venv, file)
    updates = []
    arguments = _install_arguments(file, installer)
    if arguments:
        updates.append(_Update(folder, f"{installer.command} {arguments}"))
    for_tests = _test_requirements(file)
    if for_tests:  # these may fail, since verify says whether they matter
        updates.append(_Update(folder, f"{installer.command} -- {shlex.join(for_tests)} || true"))
    return updates


def _python_installer(venv: Path, file: Path) -> _PythonInstaller:
    """Pip, unless the environment lacks it or the manifest has sources that only uv reads."""
    python = shlex.quote(str(venv / "bin/python"))
    has_pip = any(venv.glob("lib/*/site-packages/pip"))
    if shutil.which("uv") and (not has_pip or table(file, "tool", "uv", "sources")):
        return _PythonInstaller("uv", f"uv pip install -q --python {python}")
    command = f"{python} -m pip install -q"
    if not has_pip:
        command = f"{python} -m ensurepip >/dev/null && {command}"
    return _PythonInstaller("pip", command)


def _install_arguments(file: Path, installer: _PythonInstaller) -> str | None:
    """The arguments that install a manifest's dependencies; None if it has none."""
    if file.suffix == ".txt":
        return f"-r {shlex.quote(str(file))}"
    project = table(file, "project")
    if project and "dependencies" not in _strings(project.get("dynamic")):
        # Naming the dependencies saves building the project, which needs the network.
        needed = _strings(project.get("dependencies"))
        if not needed:
            return None
        if installer.program == "uv":
            return "-r pyproject.toml"
        return f"-- {shlex.join(needed)}"
    if project or table(file, "tool", "poetry") or "install_requires" in read(file):
        return "-e ."
    return None


def _test_requirements(file: Path) -> list[str]:
    """What a manifest's extras and groups for tests ask for, but for the project's own extras."""
    found = []
    for keys in (("project", "optional-dependencies"), ("dependency-groups",)):
        groups = table(file, *keys)
        for name in TEST_GROUPS:
            found += _strings(groups.get(name))
    own_extra = f"{table(file, 'project').get('name')}["
    return [requirement for requirement in found if not requirement.startswith(own_extra)]


def _strings(value: object) -> list[str]:
    """The strings in what should be a list of strings."""
    if not isinstance(value, list):
        return []
    return [each for each in value if isinstance(each, str)]
