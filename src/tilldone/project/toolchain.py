"""Tell a verify command that cannot run from one that fails, and say how to mend it."""

import difflib
import os
import re
import shlex
import shutil
from pathlib import Path

from tilldone.project import manifests
from tilldone.project.manifests import PYTHON_MANIFESTS, read, table, upwards
from tilldone.rules.evidence import VerifyResult
from tilldone.system.git import Git
from tilldone.system.workdir import Workdir

PYTHON_TOOLS = ("pytest", "unittest", "mypy", "ruff", "tox", "nox", "coverage", "flake8", "pylint")
PROGRAMS = (*PYTHON_TOOLS, "python3", "python", "npm", "node", "go", "cargo", "make", "uv")
PACKAGE_OF = {
    "yaml": "pyyaml", "PIL": "pillow", "bs4": "beautifulsoup4", "sklearn": "scikit-learn",
    "cv2": "opencv-python", "jwt": "pyjwt", "attr": "attrs",
}  # fmt: skip
# How sh, bash, env and make name a program that they could not start.
NOT_STARTED = re.compile(
    r"(?m)^(?:\S{1,200}: (?:line )?\d+|\S{0,200}(?:sh|env|make(?:\[\d+\])?)): (?:exec: )?"
    r"['‘]?([^:\n'’]{1,300})['’]?: "
    r"(?:[Cc]ommand not found|not found|No such file|Permission denied)"
)
# A shell says this of a script or a redirection, not of a program that it looked for on PATH.
NOT_OPENED = re.compile(r"(?m)^\S{0,200}sh: (?:line \d+: )?([^:/\n]{1,300}): No such file.*")
# A shell, package manager, runner or make that does not understand its command line.
MISTYPED = re.compile(
    r"(?m)^.{0,200}(?:sh: -c: .{0,20}(?:syntax error|unexpected EOF)|sh: \d+: Syntax error"
    r"|Missing script|ERR_PNPM_NO_SCRIPT|^error Command \".{1,99}\" not found|^Unknown command: "
    r"|^go \S+: unknown command|^error: no such (?:sub)?command|^node: bad option"
    r"|(?:pytest|__main__\.py): error: unrecognized arguments"
    r"|No rule to make target [`'][^']{1,99}'\.  Stop).*"
)
MISSING_MODULE = re.compile(
    r"(?:ModuleNotFoundError|python[\w.]{0,9}): No module named '?([\w.]{1,99})"
    r"|Cannot find (?:module|package) '((?:@[\w.-]{1,99}/)?\w[\w.-]{0,99})"
)

FIRST_IN_PIPE = re.compile(r"\s*([\w.-]+)[^|;&\n]*(?:2>&1 *)?\|(?!\|)")
# In a manifest, the project's own name, its own modules and comments name no dependency.
NOT_DEPENDENCIES = re.compile(r"(?m)\b(?:name|packages|py[-_]modules|source|include) ?=.*|#.*")


def why_verify_cannot_run(
    command: str, check: VerifyResult, workdir: Workdir, source: Path
) -> str | None:
    """The cause and the fix; None for a failure that the work could mend."""
    if check.timed_out:
        return None
    could_not_start = check.exit_code in (126, 127) or re.search(r"Error 12[67]\b", check.excerpt)
    missing = NOT_STARTED.findall(NOT_OPENED.sub(r"sh: ./\1: not found", check.excerpt))
    for name in missing + _missing_in_pipe(command, workdir):
        named = name in re.split(r"[\s;&|()]+", command) and not (check.passed and "||" in command)
        if (could_not_start or named) and (why := _why_not_started(name, workdir, source)):
            return why
    for python, node in MISSING_MODULE.findall(check.excerpt) if not check.passed else ():
        if (
            why := _python_module(python, command, workdir)
            if python
            else _node_module(node, workdir)
        ):
            return why
    ran = check.passed or (check.tests and check.tests.total)
    if not ran and (said := MISTYPED.search(check.excerpt)):
        fix = suggest_verify(workdir.cwd)
        other = f" This project's tests seem to run with: {fix}" if fix and fix != command else ""
        return f"The verify command cannot run: {said[0].strip()[:300]}\nCorrect --verify.{other}"
    return None


def _missing_in_pipe(command: str, workdir: Workdir) -> list[str]:
    """A pipe takes its last program's status, so it can pass though the first does not exist."""
    first = FIRST_IN_PIPE.match(command)
    builtin = ("cd", "set", "export", "source", ".", "exec", "command", "time", "eval", "type")
    keyword = ("if", "for", "while", "until", "case")
    if not first or first[1] in builtin + keyword or command[first.end(1)] not in " |":
        return []
    return [] if _which(first[1], workdir) else [first[1]]


def _which(name: str, workdir: Workdir) -> str | None:
    return shutil.which(name, path=workdir.env.get("PATH"))


def _why_not_started(name: str, workdir: Workdir, source: Path) -> str | None:
    cause = f"The verify command needs `{name}`, which"
    path = Path(os.path.normpath(workdir.cwd / name))
    if "/" in name and os.path.exists(path):
        return (
            None if os.access(path, os.X_OK) else f"{cause} is not executable. Run chmod +x on it."
        )
    if "/" in name and path.is_relative_to(workdir.root):
        relative = path.relative_to(workdir.root)
        if os.path.exists(source / relative):
            return f"{cause} git ignores. Add --copy {shlex.quote(str(relative))}."
        if not {"node_modules", ".venv", "venv"} & set(relative.parts):
            return None  # a file of the project, which the task may create
    elif "/" not in name and _which(name, workdir):
        return None
    cause += " is not installed."
    packages = [f for f in upwards(workdir.root, workdir.cwd) if manifests.node_dependencies(f)]
    if path.name in PYTHON_TOOLS or "venv/" in name:
        return f"{cause} {_python_setup(workdir, path.name)}"
    close = difflib.get_close_matches(name, [p for p in PROGRAMS if _which(p, workdir)], 1, 0.65)
    if close and name not in ("pnpm", "npx"):
        return f"{cause} Did you mean `{close[0]}`? Correct --verify, or install it."
    if packages and name not in (*PROGRAMS, "pnpm", "yarn", "bun"):
        return f"{cause} Check the spelling. {_node_setup(workdir, packages[0])}"
    return f"{cause} Correct --verify, or install it, or give a --setup command that does."


def _python_module(module: str, command: str, workdir: Workdir) -> str | None:
    folders = upwards(workdir.root, workdir.cwd)
    if "." in module or any(
        (f / module).exists() or (f / f"{module}.py").exists() for f in folders
    ):
        return None
    cause = f"The verify command needs the Python module `{module}`, which is not installed."
    declared = "\n".join(
        read(file)
        for folder in folders
        for file in (*(folder / name for name in PYTHON_MANIFESTS), *folder.glob("*require*.txt"))
    )
    if declared and any((folder / "src" / module / "__init__.py").is_file() for folder in folders):
        return f"{cause} {_python_setup(workdir, '')}"
    if module in PYTHON_TOOLS or _declares(declared, module):
        own = {str(table(f / "pyproject.toml", "project").get("name")) for f in folders}
        if module not in {name.replace("-", "_") for name in own}:
            return f"{cause} {_python_setup(workdir, module)}"
    close = difflib.get_close_matches(module, PYTHON_TOOLS, 1, 0.8)
    if close and f"-m {module}" in command:
        return f"{cause} Did you mean `{close[0]}`? Correct --verify."
    return None


def _declares(manifest: str, module: str) -> bool:
    """Whether its package starts a line or a string, and a version or the end comes next."""
    package = re.escape(PACKAGE_OF.get(module, module)).replace("_", "[-_]")
    requirement = rf"""(?im)(?:^[ \t]*|["'])(?:python-)?{package} ?(?:$|["'\[<>=~!;@])"""
    return bool(re.search(requirement, NOT_DEPENDENCIES.sub("", manifest)))


def _python_setup(workdir: Workdir, tool: str) -> str:
    folders = upwards(workdir.root, workdir.cwd)
    folder = next(
        (f for f in folders if any((f / n).is_file() for n in PYTHON_MANIFESTS)), workdir.cwd
    )
    if (folder / "uv.lock").is_file():
        return _setup(workdir, folder, "uv sync --all-extras")
    wanted = [f"-r {shlex.quote(file.name)}" for file in sorted(folder.glob("*requirements*.txt"))]
    pyproject = folder / "pyproject.toml"
    if table(pyproject).keys() & {"project", "build-system"} or (folder / "setup.py").is_file():
        extras = table(pyproject, "project", "optional-dependencies").keys() & manifests.TEST_GROUPS
        wanted.append(f'-e ".[{",".join(sorted(extras))}]"' if extras else "-e .")
    groups = table(pyproject, "dependency-groups").keys() & manifests.TEST_GROUPS
    wanted += [f"--group {group}" for group in sorted(groups)]
    if tool in PYTHON_TOOLS or not wanted:
        wanted.append(tool if tool in PYTHON_TOOLS else "pytest")
    if venv := manifests.virtualenv(workdir.root, folder):
        python = shlex.quote(os.path.relpath(venv / "bin/python", folder))
        return _setup(workdir, folder, f"{python} -m pip install {' '.join(wanted)}")
    install = f"python3 -m venv .venv && .venv/bin/pip install {' '.join(wanted)}"
    return _setup(workdir, folder, install)


def _node_module(module: str, workdir: Workdir) -> str | None:
    for folder in upwards(workdir.root, workdir.cwd):
        if (folder / "node_modules" / module).exists():
            return None
        if module in manifests.node_dependencies(folder):
            cause = f"package.json declares `{module}`, which is not installed."
            return f"{cause} {_node_setup(workdir, folder)}"
    return None


def _node_setup(workdir: Workdir, folder: Path) -> str:
    top, manager = manifests.node_project(workdir.root, folder)
    if manager != "npm":
        return _setup(workdir, top, f"{manager} install --frozen-lockfile")
    locked = (top / "package-lock.json").is_file()
    return _setup(workdir, top, "npm ci" if locked else "npm install --no-package-lock")


def _setup(workdir: Workdir, folder: Path, command: str) -> str:
    if folder != workdir.cwd:
        command = f"cd {shlex.quote(os.path.relpath(folder, workdir.cwd))} && {command}"
    return f"Install the project's dependencies, or add: --setup {shlex.quote(command)}"


def hints(check: VerifyResult, workdir: Workdir, source: Path) -> list[str]:
    """Warnings about ignored files that a failing verify seems to miss."""
    if check.passed or workdir.root == source:
        return []
    here = source / workdir.cwd.relative_to(workdir.root)
    words = re.findall(r"[\w./@+-]+", check.excerpt.replace(f"{workdir.root}/", f"{source}/"))
    named = {os.path.normpath(f / word.rstrip(".")) for word in words for f in (here, source)}
    if re.search(r"(?i)environ|env var|dotenv|KeyError: '[A-Z_]+'", check.excerpt):
        named |= {str(here / ".env"), str(source / ".env")}
    paths = (Path(name) for name in sorted(named) if os.path.exists(name))
    inside = [str(path.relative_to(source)) for path in paths if source in path.parents]
    git = Git(source, {"GIT_LITERAL_PATHSPECS": "0"})  # check-ignore refuses that setting
    return [
        f"The output points to {path}, which git ignores, so the run's checkout lacks it. "
        f"If verify needs it, add --copy {shlex.quote(path)}."
        for path in inside
        if not os.path.lexists(workdir.root / path) and git.maybe("check-ignore", "--", path)
    ][:5]


def suggest_verify(folder: Path) -> str | None:
    """The command that seems to run a project's tests."""
    script = table(folder / "package.json", "scripts").get("test")
    if script and "no test specified" not in str(script):
        manager = manifests.node_project(folder, folder)[1]
        return "bun run test" if manager == "bun" else f"{manager} test"
    for manifest, command in (("Cargo.toml", "cargo test"), ("go.mod", "go test ./...")):
        if (folder / manifest).is_file():
            return command
    settings = (*PYTHON_MANIFESTS, "pytest.ini", "conftest.py", "tox.ini")
    has_tests = any(any(folder.glob(f"{where}test_*.py")) for where in ("", "test/", "tests/"))
    if (folder / "manage.py").is_file() and not any("pytest" in read(folder / n) for n in settings):
        return "python3 manage.py test"
    if not has_tests and (target := re.search(r"(?m)^(test|check):", read(folder / "Makefile"))):
        return f"make {target[1]}"
    if has_tests or any((folder / name).is_file() for name in settings):
        return "uv run pytest -q" if (folder / "uv.lock").is_file() else "pytest -q"
    return None
