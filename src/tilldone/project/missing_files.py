"""Tell from a failing verify's output which ignored files the run's checkout is missing."""

import os
import re
import shlex
from pathlib import Path, PurePosixPath

from tilldone.project.dependencies import CACHES
from tilldone.project.manifests import read, upwards
from tilldone.rules.evidence import VerifyResult
from tilldone.system.files import read_tail
from tilldone.system.git import Git
from tilldone.system.workdir import Workdir

MOST_HINTS = 5
_WORD = re.compile(r"[\w./@+-]+")
_NOT_FOUND = re.compile(
    r"no such file|not found|(cannot|could not|can't|failed to) (find|resolve|open|import|load)"
    r"|no module named|does not exist|ENOENT|missing",
    re.IGNORECASE,
)
_ABOUT_VARIABLES = re.compile(r"(?i:environ|env var|dotenv)|KeyError: '[A-Z_]+'")
_ASSIGNED = re.compile(r"^(?:export +)?([A-Z][A-Z0-9_]+)=", re.MULTILINE)
_NEVER_NEEDED = {*CACHES, ".ralph", ".pytest_cache", ".mypy_cache", ".ruff_cache"}


def hints(check: VerifyResult, workdir: Workdir, source: Path) -> list[str]:
    """Warn of each ignored path of the user's that a failing verify seems to miss."""
    if check.passed or workdir.root == source:
        return []
    lacking = _lacking(workdir.root, source)
    if not lacking:
        return []
    output = check.excerpt.replace(f"{workdir.root}/", f"{source}/")
    here = source / workdir.cwd.relative_to(workdir.root)
    named = _paths_named(output, here, source)
    complaints = "\n".join(line for line in output.splitlines() if _NOT_FOUND.search(line))
    warnings = []
    for path in lacking:
        if (
            _holds_any(source / path, named)
            or _is_complained_of(path, complaints, here, source)
            or _sets_wanted_variable(source / path, output)
        ):
            warnings.append(_hint(path, source))
    return warnings[:MOST_HINTS]


def _holds_any(folder: Path, paths: set[Path]) -> bool:
    return any(path.is_relative_to(folder) for path in paths)


def _lacking(root: Path, source: Path) -> list[str]:
    """List the ignored files and folders that the user has and the checkout has not."""
    ignored = Git(source).split("ls-files", "-zo", "--ignored", "--exclude-standard", "--directory")
    lacking = []
    for entry in ignored:
        path = PurePosixPath(entry)
        if _NEVER_NEEDED.isdisjoint(path.parts) and not os.path.lexists(root / path):
            lacking.append(str(path))
    return lacking


def _paths_named(output: str, here: Path, source: Path) -> set[Path]:
    """Return the user's paths that the output names, also through a link such as a workspace's."""
    named = set()
    for word in set(_WORD.findall(output)):
        for folder in (here, source):
            path = folder / word.rstrip(".")
            if os.path.exists(path):
                named |= {Path(os.path.normpath(path)), Path(os.path.realpath(path))}
    return named


def _is_complained_of(path: str, complaints: str, here: Path, source: Path) -> bool:
    """Tell whether what was not found has this path's name, or is a package that holds it."""
    stem = PurePosixPath(path).name.partition(".")[0]
    if len(stem) > 2 and re.search(rf"""[./'"]{re.escape(stem)}(?![\w-])""", complaints):
        return True
    for name in re.findall(r"""['"]([\w@][\w./@-]*)['"]""", complaints):
        for folder in upwards(source, here):
            package = folder / "node_modules" / name
            if os.path.islink(package) and (source / path).parent == package.resolve():
                return True
    return False


def _sets_wanted_variable(file: Path, output: str) -> bool:
    if not file.name.startswith(".env"):
        return False
    if file.name == ".env" and _ABOUT_VARIABLES.search(output):
        return True
    assigned = set(_ASSIGNED.findall(read_tail(file, 2**16)))
    return not assigned.isdisjoint(re.findall(r"\w+", output))


def _hint(path: str, source: Path) -> str:
    hint = (
        f"The output points to {path}, which git ignores, so the run's checkout lacks it. "
        f"If verify needs it, add --copy {shlex.quote(path)}."
    )
    package = (source / path).parent
    if (source / path).is_dir() and re.search(r'"build"\s*:', read(package / "package.json")):
        build = shlex.join(["npm", "run", "build", "--prefix", os.path.relpath(package, source)])
        hint += f" If the work may change what it is built from, add --setup {shlex.quote(build)}."
    return hint
