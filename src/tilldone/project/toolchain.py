"""Tell a verify command that cannot run from one that fails, and say how to mend it."""

import difflib
import os
import re
import shlex
import shutil
from pathlib import Path

from tilldone.project import manifests
from tilldone.project.manifests import PYTHON_MANIFESTS, read, table, upwards
from tilldone.project.suggestions import (
    PYTHON_TOOLS,
    node_setup_advice,
    python_setup_advice,
    suggest_verify,
)
from tilldone.rules.evidence import VerifyResult
from tilldone.system.workdir import Workdir

__all__ = ["suggest_verify", "why_verify_cannot_run"]

PROGRAMS = (*PYTHON_TOOLS, "python3", "python", "npm", "node", "go", "cargo", "make", "uv")
# Python modules whose package has another name.
PACKAGE_OF = {
    "yaml": "pyyaml",
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "sklearn": "scikit-learn",
    "cv2": "opencv-python",
    "jwt": "pyjwt",
    "attr": "attrs",
}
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
# How npm, pnpm, yarn and make name a script or a target that the project does not have.
MISSING_SCRIPT = re.compile(
    r"(?:Missing script: |error Command |No rule to make target )[\"`']?([^\s\"']{1,99})"
)
SPEAKS_OF_SCRIPTS = re.compile(r"(?i)\b(?:scripts?|targets?|makefile|package\.json|p?npm|yarn)\b")
MISSING_MODULE = re.compile(
    r"(?:ModuleNotFoundError|python[\w.]{0,9}): No module named '?([\w.]{1,99})"
    r"|Cannot find (?:module|package) '((?:@[\w.-]{1,99}/)?\w[\w.-]{0,99})"
)

SHELL_BUILTINS = ("cd", "set", "export", "source", ".", "exec", "command", "time", "eval", "type")
SHELL_KEYWORDS = ("if", "for", "while", "until", "case")
FIRST_IN_PIPE = re.compile(r"\s*([\w.-]+)[^|;&\n]*(?:2>&1 *)?\|(?!\|)")
# In a manifest, the project's own name, its own modules and comments name no dependency.
NOT_DEPENDENCIES = re.compile(r"(?m)\b(?:name|packages|py[-_]modules|source|include) ?=.*|#.*")


def why_verify_cannot_run(
    command: str, check: VerifyResult, workdir: Workdir, source: Path, goal: str = ""
) -> str | None:
    """The cause and the fix; None for a failure that the work could mend.

    The work could add an npm script or a make target that its `goal` names.
    """
    if check.timed_out:
        return None
    for name in _programs_not_started(command, check, workdir):
        why = _why_not_started(name, workdir, source)
        if why:
            return why
    if check.passed:
        return None
    return _missing_module(command, check, workdir) or _mistyped(command, check, workdir, goal)


# A program that cannot be started


def _programs_not_started(command: str, check: VerifyResult, workdir: Workdir) -> list[str]:
    """The programs that verify needs, and that its output or its pipe shows to be missing."""
    output = NOT_OPENED.sub(r"sh: ./\1: not found", check.excerpt)
    missing = NOT_STARTED.findall(output) + _missing_in_pipe(command, workdir)
    # The shell, or make on its behalf, failed for that very reason.
    if check.exit_code in (126, 127) or re.search(r"Error 12[67]\b", check.excerpt):
        return missing
    if check.passed and "||" in command:  # the command has a fallback
        return []
    # A test may print such a line too, so only what the command itself names counts.
    words = re.split(r"[\s;&|()]+", command)
    return [name for name in missing if name in words]


def _missing_in_pipe(command: str, workdir: Workdir) -> list[str]:
    """A pipe's first program, if it does not exist. The pipe may pass all the same."""
    first = FIRST_IN_PIPE.match(command)
    if not first or command[first.end(1)] not in " |":  # such as NAME=value, or a path
        return []
    name = first[1]
    if name in SHELL_BUILTINS + SHELL_KEYWORDS or _is_on_path(name, workdir):
        return []
    return [name]


def _is_on_path(name: str, workdir: Workdir) -> bool:
    return shutil.which(name, path=workdir.env.get("PATH")) is not None


def _why_not_started(name: str, workdir: Workdir, source: Path) -> str | None:
    """Why a program did not start; None if it is there after all, or the work may write it."""
    if "/" in name:
        problem = _problem_with_file(name, workdir, source)
    elif _is_on_path(name, workdir):
        problem = None
    else:
        problem = _not_installed(name, workdir)
    if not problem:
        return None
    return f"The verify command needs `{name}`, which {problem}"


def _problem_with_file(name: str, workdir: Workdir, source: Path) -> str | None:
    """What is wrong with a program that is named by its path, and the fix."""
    path = Path(os.path.normpath(workdir.cwd / name))
    if os.path.exists(path):
        if os.access(path, os.X_OK):
            return None
        return "is not executable. Run chmod +x on it."
    if path.is_relative_to(workdir.root):
        relative = path.relative_to(workdir.root)
        if os.path.exists(source / relative):
            return f"git ignores. Add --copy {shlex.quote(str(relative))}."
        if {"node_modules", ".venv", "venv"}.isdisjoint(relative.parts):
            return None  # a file of the project, which the task may create
    return _not_installed(name, workdir)


def _not_installed(name: str, workdir: Workdir) -> str:
    return f"is not installed. {_how_to_install(name, workdir)}"


def _how_to_install(name: str, workdir: Workdir) -> str:
    program = Path(name).name
    if program in PYTHON_TOOLS or "venv/" in name:
        return python_setup_advice(workdir, program)
    installed = [each for each in PROGRAMS if _is_on_path(each, workdir)]
    close = difflib.get_close_matches(name, installed, n=1, cutoff=0.65)
    if close and name not in ("pnpm", "npx"):  # these are no slips for npm
        return f"Did you mean `{close[0]}`? Correct --verify, or install it."
    if name not in (*PROGRAMS, "pnpm", "yarn", "bun"):  # so it may be a Node package's program
        for folder in upwards(workdir.root, workdir.cwd):
            if manifests.node_dependencies(folder):
                return f"Check the spelling. {node_setup_advice(workdir, folder)}"
    return "Correct --verify, or install it, or give a --setup command that does."


# A module that cannot be imported


def _missing_module(command: str, check: VerifyResult, workdir: Workdir) -> str | None:
    """The cause and the fix, if the output names a dependency that is not installed."""
    for python, node in MISSING_MODULE.findall(check.excerpt):
        if python:
            why = _missing_python_module(python, command, workdir)
        else:
            why = _missing_node_module(node, workdir)
        if why:
            return why
    return None


def _missing_python_module(module: str, command: str, workdir: Workdir) -> str | None:
    folders = upwards(workdir.root, workdir.cwd)
    if "." in module or any(_holds_module(folder, module) for folder in folders):
        return None
    cause = f"The verify command needs the Python module `{module}`, which is not installed."
    declared = _python_manifests_text(folders)
    if declared and _is_in_src_layout(folders, module):
        return f"{cause} {python_setup_advice(workdir, '')}"
    if _is_dependency(module, declared, folders):
        return f"{cause} {python_setup_advice(workdir, module)}"
    close = difflib.get_close_matches(module, PYTHON_TOOLS, n=1, cutoff=0.8)
    if close and f"-m {module}" in command:
        return f"{cause} Did you mean `{close[0]}`? Correct --verify."
    return None


def _holds_module(folder: Path, module: str) -> bool:
    return (folder / module).exists() or (folder / f"{module}.py").exists()


def _is_in_src_layout(folders: list[Path], module: str) -> bool:
    """Whether it is a package under `src`, which cannot be imported until it is installed."""
    return any((folder / "src" / module / "__init__.py").is_file() for folder in folders)


def _python_manifests_text(folders: list[Path]) -> str:
    files = []
    for folder in folders:
        files += [folder / name for name in PYTHON_MANIFESTS]
        files += folder.glob("*require*.txt")
    return "\n".join(map(read, files))


def _is_dependency(module: str, declared: str, folders: list[Path]) -> bool:
    """Whether a module is a known tool or is declared, and is not the project itself."""
    for folder in folders:
        project = str(table(folder / "pyproject.toml", "project").get("name"))
        if module == project.replace("-", "_"):
            return False
    return module in PYTHON_TOOLS or _declares(declared, module)


def _declares(manifest: str, module: str) -> bool:
    """Whether a module's package starts a line or a string, and a version or the end follows."""
    package = re.escape(PACKAGE_OF.get(module, module)).replace("_", "[-_]")
    requirement = rf"""(?im)(?:^[ \t]*|["'])(?:python-)?{package} ?(?:$|["'\[<>=~!;@])"""
    return bool(re.search(requirement, NOT_DEPENDENCIES.sub("", manifest)))


def _missing_node_module(module: str, workdir: Workdir) -> str | None:
    for folder in upwards(workdir.root, workdir.cwd):
        if (folder / "node_modules" / module).exists():
            return None
        if module in manifests.node_dependencies(folder):
            cause = f"package.json declares `{module}`, which is not installed."
            return f"{cause} {node_setup_advice(workdir, folder)}"
    return None


# A command line that is not understood


def _mistyped(command: str, check: VerifyResult, workdir: Workdir, goal: str) -> str | None:
    """The cause and the fix, if no test ran and a program complains of its command line."""
    if check.tests and check.tests.total:
        return None
    complaint = MISTYPED.search(check.excerpt)
    if not complaint:
        return None
    script = MISSING_SCRIPT.search(complaint[0])
    if script and _names_script(goal, script[1]):
        return None
    why = f"The verify command cannot run: {complaint[0].strip()[:300]}\nCorrect --verify."
    if script:
        why += f" If the work is to add `{script[1]}`, name it in the goal, in backticks."
    suggested = suggest_verify(workdir.cwd)
    if suggested and suggested != command:
        why += f" This project's tests seem to run with: {suggested}"
    return why


def _names_script(goal: str, name: str) -> bool:
    """Whether a goal uses the name for a script or a target. "Fix the failing test" does not."""
    word = rf"(?<![\w:-]){re.escape(name)}(?![\w-]|:\w)"
    if SPEAKS_OF_SCRIPTS.search(goal):
        return bool(re.search(word, goal))
    return bool(re.search(rf"(?:\bmake |[`'\"]){word}", goal))
