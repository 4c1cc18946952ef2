"""Suggest the verify command and the setup command that a project seems to need."""

import os
import re
import shlex
from pathlib import Path

from tilldone.project import manifests
from tilldone.project.manifests import PYTHON_MANIFESTS, TEST_GROUPS, read, table, upwards
from tilldone.system.workdir import Workdir

PYTHON_TOOLS = ("pytest", "unittest", "mypy", "ruff", "tox", "nox", "coverage", "flake8", "pylint")
PYTHON_SETTINGS = (*PYTHON_MANIFESTS, "pytest.ini", "conftest.py", "tox.ini")


def suggest_verify(folder: Path) -> str | None:
    """The command that seems to run a project's tests."""
    for suggest in (_node_verify, _compiled_verify, _django_verify, _make_verify, _pytest_verify):
        command = suggest(folder)
        if command:
            return command
    return None


def _node_verify(folder: Path) -> str | None:
    script = table(folder / "package.json", "scripts").get("test")
    if not script or "no test specified" in str(script):  # what `npm init` writes
        return None
    _, manager = manifests.node_project(folder, folder)
    if manager == "bun":  # `bun test` would run Bun's own runner
        return "bun run test"
    return f"{manager} test"


def _compiled_verify(folder: Path) -> str | None:
    if (folder / "Cargo.toml").is_file():
        return "cargo test"
    if (folder / "go.mod").is_file():
        return "go test ./..."
    return None


def _django_verify(folder: Path) -> str | None:
    if not (folder / "manage.py").is_file():
        return None
    if any("pytest" in read(folder / name) for name in PYTHON_SETTINGS):
        return None
    return "python3 manage.py test"


def _make_verify(folder: Path) -> str | None:
    target = re.search(r"(?m)^(test|check):", read(folder / "Makefile"))
    if not target or _has_python_tests(folder):
        return None
    return f"make {target[1]}"


def _pytest_verify(folder: Path) -> str | None:
    has_settings = any((folder / name).is_file() for name in PYTHON_SETTINGS)
    if not has_settings and not _has_python_tests(folder):
        return None
    if (folder / "uv.lock").is_file():
        return "uv run pytest -q"
    return "pytest -q"


def _has_python_tests(folder: Path) -> bool:
    return any(any(folder.glob(f"{where}test_*.py")) for where in ("", "test/", "tests/"))


def python_setup_advice(workdir: Workdir, missing: str) -> str:
    """A sentence with the --setup that installs a Python project, which lacks `missing`."""
    folders = filter(manifests.is_python_project, upwards(workdir.root, workdir.cwd))
    folder = next(folders, workdir.cwd)
    if (folder / "uv.lock").is_file():
        return _setup_advice(workdir, folder, "uv sync --all-extras")
    wanted = _pip_arguments(folder)
    if missing in PYTHON_TOOLS:
        wanted.append(missing)
    arguments = " ".join(wanted) or "pytest"
    venv = manifests.virtualenv(workdir.root, folder)
    if venv:
        python = shlex.quote(os.path.relpath(venv / "bin/python", folder))
        command = f"{python} -m pip install {arguments}"
    else:
        command = f"python3 -m venv .venv && .venv/bin/pip install {arguments}"
    return _setup_advice(workdir, folder, command)


def _pip_arguments(folder: Path) -> list[str]:
    """The arguments with which pip installs a project and what its tests need."""
    wanted = [f"-r {shlex.quote(file.name)}" for file in sorted(folder.glob("*requirements*.txt"))]
    pyproject = folder / "pyproject.toml"
    if table(pyproject).keys() & {"project", "build-system"} or (folder / "setup.py").is_file():
        extras = table(pyproject, "project", "optional-dependencies").keys() & TEST_GROUPS
        if extras:
            names = ",".join(sorted(extras))
            wanted.append(f'-e ".[{names}]"')
        else:
            wanted.append("-e .")
    for group in sorted(table(pyproject, "dependency-groups").keys() & TEST_GROUPS):
        wanted.append(f"--group {group}")
    return wanted


def node_setup_advice(workdir: Workdir, folder: Path) -> str:
    """A sentence with the --setup that installs the Node package in `folder`."""
    top, manager = manifests.node_project(workdir.root, folder)
    if manager != "npm":
        command = f"{manager} install --frozen-lockfile"
    elif (top / "package-lock.json").is_file():
        command = "npm ci"
    else:
        command = "npm install --no-package-lock"
    return _setup_advice(workdir, top, command)


def _setup_advice(workdir: Workdir, folder: Path, command: str) -> str:
    if folder != workdir.cwd:
        command = f"cd {shlex.quote(os.path.relpath(folder, workdir.cwd))} && {command}"
    return f"Install the project's dependencies, or add: --setup {shlex.quote(command)}"
