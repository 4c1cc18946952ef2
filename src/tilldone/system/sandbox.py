"""Decide what a confined command may write, read and see.

The whole machine is readable, and only the checkout, its cache, the temporary folders and the
paths that the caller asks for are writable. The user's repository is never among those, even if it
lies in /tmp. The run's own state is hidden, and so are the holdout's files from every command but
the holdout. `sandbox_programs` turns these rules into a command line.
"""

import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tilldone.errors import BrokenEnvironment
from tilldone.system import sandbox_cache
from tilldone.system.git import Git, is_ignored, plain_environment
from tilldone.system.process import Guardian
from tilldone.system.sandbox_programs import PROGRAM, Rules, command_prefix
from tilldone.system.workdir import Confine, shell


class Holdout(NamedTuple):
    command: str
    paths: Sequence[Path]  # hidden from every other command


def require() -> None:
    """Refuse unless a trial shows that a command really is confined here."""
    if not shutil.which(PROGRAM):
        raise BrokenEnvironment(
            f"--sandbox needs {PROGRAM}, which is not installed. Install bubblewrap "
            "(apt install bubblewrap, dnf install bubblewrap), or run without --sandbox."
        )
    with tempfile.TemporaryDirectory() as name, Guardian(Path(name)) as guardian:
        folder = Path(name).resolve()
        inner = folder / "inner"
        inner.mkdir()
        trial = ["/bin/sh", "-c", ": > allowed; : > ../forbidden"]
        argv = [*command_prefix({folder: "read", inner: "write"}), *trial]
        guardian.run(argv, cwd=inner, env=plain_environment(), stdout=folder / "log", timeout=60)
        if not (inner / "allowed").exists() or (folder / "forbidden").exists():
            said = (folder / "log").read_text(errors="replace").strip()[:300]
            raise BrokenEnvironment(
                f"--sandbox cannot confine commands here: {said or 'a trial was not confined'}\n"
                f"Allow {PROGRAM} to make user namespaces (containers and AppArmor often forbid "
                "it), or run without --sandbox."
            )


def confiner(
    root: Path,
    *,
    hidden: Sequence[Path],
    readable: Sequence[Path],
    source: Path,
    holdout: Holdout | None = None,
) -> Confine:
    """A function that confines commands to the checkout `root`. `source` is the user's checkout."""
    root = root.resolve()
    source = source.resolve()
    if holdout:
        holdout = Holdout(holdout.command, _paths_to_hide(holdout, root, source))
    sandbox = _Sandbox(
        root=root,
        cache=sandbox_cache.location(root, source),
        protected=_protected_paths(root, source),
        hidden=hidden,
        readable=readable,
        holdout=holdout,
    )
    return sandbox.confine


@dataclass(frozen=True)
class _Sandbox:
    root: Path
    cache: Path
    protected: Sequence[Path]  # the user's, and read-only whatever a command asks for
    hidden: Sequence[Path]
    readable: Sequence[Path]  # even if they lie inside a hidden path
    holdout: Holdout | None

    def confine(self, argv: Sequence[str], writable: Sequence[Path]) -> Sequence[str]:
        """The command line that runs `argv` in the sandbox."""
        rules = self._rules(argv, writable)
        sandbox_cache.prepare(self.cache)
        variables = sandbox_cache.assignments(self.cache)
        return [*command_prefix(rules), "/usr/bin/env", *variables, *argv]

    def _rules(self, argv: Sequence[str], writable: Sequence[Path]) -> Rules:
        """The rules for one command. Where two name the same path, the later one holds."""
        rules: Rules = {}
        for path in self._unprotected(
            [Path("/tmp"), Path("/var/tmp"), Path(tempfile.gettempdir())]
        ):
            rules[path] = "write"
        rules[Path.home().resolve()] = "read"  # even if it lies in a temporary folder
        if self.holdout and list(argv) != shell(self.holdout.command):
            for path in self.holdout.paths:
                rules[path] = "hide"
        for path in self.hidden:
            rules[path.resolve()] = "hide"
        for path in (*self.readable, *self.protected):
            rules[path.resolve()] = "read"
        for path in self._unprotected(writable):
            _make_if_missing(path)
            rules[path] = "write"
        rules[self.root] = "write"
        rules[self.cache] = "write"
        return rules

    def _unprotected(self, paths: Sequence[Path]) -> list[Path]:
        """The real places of those paths that lie outside all that is protected."""
        real = map(Path.resolve, paths)
        return [path for path in real if not any(map(path.is_relative_to, self.protected))]


def _protected_paths(root: Path, source: Path) -> list[Path]:
    """The parts of the user's repository that no command may write."""
    common = Git(source).maybe("rev-parse", "--path-format=absolute", "--git-common-dir")
    git_folder = Path(common or source / ".git").resolve()
    if root == source:  # git would later run what these two name, outside the sandbox
        return [git_folder / "hooks", git_folder / "config"]
    return [source, git_folder]


def _paths_to_hide(holdout: Holdout, root: Path, source: Path) -> list[Path]:
    """The holdout's paths, less those that are the work itself when a run is in place."""
    paths = [path.resolve() for path in holdout.paths]
    if root != source:
        return paths
    return [path for path in paths if root not in path.parents or is_ignored(source, str(path))]


def _make_if_missing(path: Path) -> None:
    """Create a path so that it can be mounted. A name with a short suffix is taken for a file."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        path.write_text("{}")
    elif re.fullmatch(r"\.[a-z]{2,5}", path.suffix):
        path.write_text("")
    else:
        path.mkdir(exist_ok=True)
