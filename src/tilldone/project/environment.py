"""The environment in which commands see our checkout where the user's would see theirs."""

import base64
import functools
import hashlib
import os
from pathlib import Path

import platformdirs

from tilldone.project.manifests import PYTHON_MANIFESTS, upwards, virtualenv
from tilldone.system.git import plain_environment

PYTHON_SHIM = Path(__file__).with_name("python_shim")
PLACES = (
    "PATH", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "MYPYPATH",
    "NODE_PATH", "GOWORK", "BUNDLE_GEMFILE",
)  # fmt: skip
# Builds of several checkouts in one folder overwrite each other, and pass for one another.
SHARED_BUILDS = ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "PYTHONPYCACHEPREFIX")


def environment(source: Path, root: Path, subdir: str) -> dict[str, str]:
    env = plain_environment()
    if root != source:
        for name in env.keys() & PLACES:
            entries = env[name].split(os.pathsep)
            env[name] = os.pathsep.join(_moved(entry, source, root) for entry in entries)
        for name in SHARED_BUILDS:
            env.pop(name, None)
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(PYTHON_SHIM), env.get("PYTHONPATH"))))
        env["TILLDONE_IMPORTS_FROM"] = str(source.resolve())
        env["TILLDONE_IMPORTS_TO"] = str(root.resolve())

    # The user's checkout decides what is on PATH, since a worker can change ours.
    folders = upwards(source, source / subdir)
    first = [
        root / folder.relative_to(source) / "node_modules/.bin"
        for folder in folders
        if (folder / "package.json").is_file() or (folder / "node_modules").is_dir()
    ]
    last: list[Path] = []
    activated = "VIRTUAL_ENV" in env or env.get("CONDA_DEFAULT_ENV", "base") != "base"
    if venv := virtualenv(source, source / subdir):
        venv = root / venv.relative_to(source)
        (last if activated else first).append(venv / "bin")
        if not activated:
            env["VIRTUAL_ENV"] = str(venv)
    elif not activated and (venv := _kept_elsewhere(folders)):
        first.append(venv / "bin")
        env["VIRTUAL_ENV"] = str(venv)
    else:  # where --setup may make one
        first += [
            root / folder.relative_to(source) / ".venv/bin"
            for folder in folders
            if any((folder / name).is_file() for name in PYTHON_MANIFESTS)
        ]
    env["PATH"] = os.pathsep.join(map(str, (*first, env.get("PATH", os.defpath), *last)))
    return env


def _kept_elsewhere(folders: list[Path]) -> Path | None:
    """Poetry and Pipenv name an environment after the project's path, so they would miss it."""
    cache = os.environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_path("pypoetry")
    poetry = os.environ.get("POETRY_VIRTUALENVS_PATH") or Path(cache, "virtualenvs")
    pipenv = os.environ.get("WORKON_HOME") or Path.home() / ".local/share/virtualenvs"
    for folder in folders:
        for home, key in ((poetry, folder), (pipenv, folder / "Pipfile")):
            digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(key)).digest())
            if os.path.isdir(home) and (
                found := list(Path(home).glob(f"*-{digest[:8].decode()}*/pyvenv.cfg"))
            ):
                return max(found, key=os.path.getmtime).parent
    return None


def _moved(entry: str, source: Path, root: Path) -> str:
    try:
        status = os.stat(entry)
    except OSError:
        return _resolved(entry, source, root, None)
    return _resolved(entry, source, root, (status.st_dev, status.st_ino, status.st_ctime_ns))


@functools.lru_cache(maxsize=1024)
def _resolved(entry: str, source: Path, root: Path, _identity: object) -> str:
    """Following links is slow, so it is done again only when the entry leads somewhere new."""
    if os.path.isabs(entry) and not Path(entry).is_relative_to(root):
        for path in map(Path, (os.path.normpath(entry), os.path.realpath(entry))):
            if path.is_relative_to(source):
                return str(root / path.relative_to(source))
    return entry
