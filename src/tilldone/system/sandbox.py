"""Confine commands: bubblewrap on Linux, Seatbelt on macOS (written, but not run there)."""

import contextlib
import glob
import hashlib
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from tilldone.errors import BrokenEnvironment
from tilldone.system.files import is_virtualenv
from tilldone.system.git import Git, plain_environment
from tilldone.system.process import Guardian
from tilldone.system.workdir import Confine, shell

# What may be done below each path. The rule for the deepest path holds.
Rules = dict[Path, Literal["write", "read", "hide"]]

PROGRAM = "sandbox-exec" if sys.platform == "darwin" else "bwrap"
CACHES = {
    "GOCACHE": "go-build", "GOPATH": "go", "GOMODCACHE": "go/pkg/mod", "CARGO_HOME": "cargo",
    "npm_config_cache": "npm", "YARN_CACHE_FOLDER": "yarn", "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
}  # fmt: skip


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
        (inner := folder / "inner").mkdir()
        trial = ["/bin/sh", "-c", ": > allowed; : > ../forbidden"]
        argv = [*_wrapper({folder: "read", inner: "write"}), *trial]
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
    root, source = root.resolve(), source.resolve()
    common = Git(source).maybe("rev-parse", "--path-format=absolute", "--git-common-dir")
    git_folder = Path(common or source / ".git").resolve()
    if root == source:  # git would run what these two name, outside the sandbox
        users = [git_folder / "hooks", git_folder / "config"]
        name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        cache = Path(tempfile.gettempdir()).resolve() / f"tilldone-cache-{os.getuid()}-{name}"
    else:  # a cache for each checkout, so that a worker's cannot reach a proof
        users, cache = [source, git_folder], root.with_name(f"{root.name}.cache")
    held = [path.resolve() for path in holdout.paths] if holdout else []
    if root == source:  # what git does not ignore there is the work itself
        git = Git(source, {"GIT_LITERAL_PATHSPECS": "0"})  # check-ignore refuses that setting
        held = [p for p in held if root not in p.parents or git.maybe("check-ignore", str(p))]

    def confine(argv: Sequence[str], writable: Sequence[Path]) -> Sequence[str]:
        temps = (Path(path).resolve() for path in ("/tmp", "/var/tmp", tempfile.gettempdir()))
        wanted = [path.resolve() for path in writable]
        rules: Rules = {p: "write" for p in temps if not any(map(p.is_relative_to, users))}
        rules[Path.home().resolve()] = "read"
        if holdout and list(argv) != shell(holdout.command):
            rules |= dict.fromkeys(held, "hide")
        rules |= {path.resolve(): "hide" for path in hidden}
        rules |= {path.resolve(): "read" for path in (*readable, *users)}
        rules |= {_made(p): "write" for p in wanted if not any(map(p.is_relative_to, users))}
        rules |= {root: "write", _seeded(cache): "write"}
        settings = [f"{name}={cache / folder}" for name, folder in CACHES.items()]
        settings.append(f"GOFLAGS={os.environ.get('GOFLAGS', '')} -modcacherw")  # so it can go
        return [*_wrapper(rules), "/usr/bin/env", *settings, *argv]

    return confine


def _made(path: Path) -> Path:
    """Only what exists can be mounted. A name such as `.claude.json` is taken for a file."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        if re.fullmatch(r"\.[a-z]{2,5}", path.suffix):
            path.write_text("{}" if path.suffix == ".json" else "")
        else:
            path.mkdir(exist_ok=True)
    return path


def _seeded(cache: Path) -> Path:
    """Link to the user's downloads, which stay read-only, so that a build needs no network."""
    if cache.is_symlink() or (cache.exists() and cache.stat().st_uid != os.getuid()):
        raise BrokenEnvironment(f"The sandbox's cache {cache} is not a folder of yours. Remove it.")
    if cache.exists():
        return cache
    cache.mkdir(0o700, parents=True)
    cargo = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    gopath = os.environ.get("GOPATH", "").split(os.pathsep)[0] or Path.home() / "go"
    modules = Path(os.environ.get("GOMODCACHE") or Path(gopath, "pkg/mod"))
    for theirs, ours, patterns in (
        (cargo, "cargo", ("config*", "bin", "registry/cache/*/*", "registry/index/**/*")),
        (modules, "go/pkg/mod", ("cache/download/**/@v/v*[!k]",)),  # all but the .lock files
    ):
        for path in (path for pattern in patterns for path in theirs.glob(pattern)):
            if path.is_file() or path.parent == theirs:
                link = cache / ours / path.relative_to(theirs)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)
    return cache


def _wrapper(rules: Rules) -> list[str]:
    rules = {path: rule for path, rule in rules.items() if os.path.exists(path) and path.name}
    return _seatbelt(rules) if sys.platform == "darwin" else _bubblewrap(rules)


def _movable(rules: Rules) -> list[Path]:
    """Writable folders above a guarded path: renaming one would let another take its place."""
    parents = {parent for path in rules for parent in path.parents} - rules.keys()
    nearest = {p: next((rules[up] for up in p.parents if up in rules), "read") for p in parents}
    return [path for path, rule in nearest.items() if rule == "write"]


def _bubblewrap(rules: Rules) -> list[str]:
    argv = [shutil.which(PROGRAM) or PROGRAM, "--ro-bind", "/", "/", "--dev", "/dev"]
    argv += ["--unshare-pid", "--proc", "/proc", "--unshare-ipc", "--cap-drop", "ALL"]
    sealed = []
    pinned: Rules = dict.fromkeys(_movable(rules), "write")  # a mount point cannot be renamed
    for path, rule in sorted((rules | pinned).items()):
        if rule != "hide":
            argv += ["--bind" if rule == "write" else "--ro-bind", str(path), str(path)]
        elif path.is_dir():
            argv += ["--tmpfs", str(path)]
            sealed += ["--remount-ro", str(path)]
        else:
            argv += ["--ro-bind", os.devnull, str(path)]
    return [*argv, *sealed, "--die-with-parent", "--"]


def _seatbelt(rules: Rules) -> list[str]:
    def quoted(path: Path) -> str:
        return json.dumps(str(path), ensure_ascii=False)

    lines = ["(version 1)", "(allow default)", "(deny file-write*)"]
    lines += ['(allow file-write* (subpath "/dev"))', "(deny signal)"]
    lines.append("(allow signal (target same-sandbox))")
    for path, rule in sorted(rules.items()):  # the last match wins
        reading = "deny" if rule == "hide" else "allow"
        writing = "allow" if rule == "write" else "deny"
        lines.append(f"({reading} file-read-data (subpath {quoted(path)}))")
        lines.append(f"({writing} file-write* (subpath {quoted(path)}))")
    lines += [f"(deny file-write-unlink (literal {quoted(path)}))" for path in _movable(rules)]
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(lines)]


def holdout_paths(command: str, cwd: Path, source: Path) -> list[Path]:
    """The files and folders that a holdout command names."""
    on_path = {os.path.realpath(folder) for folder in os.get_exec_path()}
    broad = [path.resolve() for path in (source, cwd, Path.home(), Path(tempfile.gettempdir()))]
    found = []
    for word in _words(command):
        if "/" not in word and shutil.which(word) and not os.path.isdir(cwd / word):
            continue
        name = os.path.expanduser(os.path.expandvars(word))
        for match in [name] if os.path.exists(cwd / name) else glob.glob(name, root_dir=cwd):
            named, path = cwd / match, Path(os.path.realpath(cwd / match))
            installed = os.path.realpath(named.parent) in on_path or named.parent.name == ".bin"
            program = path.is_file() and (installed or is_virtualenv(named.parent.parent))
            general = any(each.is_relative_to(path) for each in broad) or str(path) in on_path
            if (path.is_file() or path.is_dir()) and not program and not general:
                found.append(path)
    return list(dict.fromkeys(found))


def _words(command: str) -> Iterator[str]:
    """Each word, the parts of `--file=x` and `x::test`, and the words of `sh -c '...'`."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with contextlib.suppress(ValueError):  # an open quote ends the command
        for word in filter(None, lexer):
            yield from filter(None, (word, *re.split("[=:,]", word)))
            if " " in word and word != command and not os.path.exists(word):
                yield from _words(word)
