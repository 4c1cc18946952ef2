"""The environment in which commands see our checkout where the user's would see theirs."""

import base64
import functools
import hashlib
import os
from pathlib import Path

import platformdirs

from tilldone.project.manifests import is_python_project, upwards, virtualenv
from tilldone.system.git import plain_environment

PYTHON_SHIM = Path(__file__).with_name("python_shim")
# Variables that list paths, which may lie in the user's checkout.
PATH_VARIABLES = (
    "PATH",
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "UV_PROJECT_ENVIRONMENT",
    "MYPYPATH",
    "NODE_PATH",
    "GOWORK",
    "BUNDLE_GEMFILE",
)
# Builds of several checkouts in one folder overwrite each other, and pass for one another.
SHARED_BUILDS = ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "PYTHONPYCACHEPREFIX")


def environment(source: Path, root: Path, subdir: str) -> dict[str, str]:
    """The variables for commands in `subdir` of the checkout `root`. `source` is the user's."""
    env = plain_environment()
    if root != source:
        _point_at_checkout(env, source, root)
    _put_tools_on_path(env, source, root, subdir)
    return env


def _point_at_checkout(env: dict[str, str], source: Path, root: Path) -> None:
    """Make what leads into the user's checkout lead into ours."""
    for name in env.keys() & PATH_VARIABLES:
        entries = env[name].split(os.pathsep)
        env[name] = os.pathsep.join(_moved(entry, source, root) for entry in entries)
    for name in SHARED_BUILDS:
        env.pop(name, None)
    # The shim does the same for editable installs, which no variable names.
    python_path = [str(PYTHON_SHIM)]
    if env.get("PYTHONPATH"):
        python_path.append(env["PYTHONPATH"])
    env["PYTHONPATH"] = os.pathsep.join(python_path)
    env["TILLDONE_IMPORTS_FROM"] = str(source.resolve())
    env["TILLDONE_IMPORTS_TO"] = str(root.resolve())


def _put_tools_on_path(env: dict[str, str], source: Path, root: Path, subdir: str) -> None:
    """Add the project's Node programs to PATH, and activate its virtual environment.

    The user's checkout decides what is added, since a worker can change ours. An environment that
    the user activated comes before the project's.
    """

    def ours(path: Path) -> Path:
        return root / path.relative_to(source)

    folders = upwards(source, source / subdir)
    first = [ours(folder) / "node_modules/.bin" for folder in filter(_is_node_project, folders)]
    last = []
    activated = "VIRTUAL_ENV" in env or env.get("CONDA_DEFAULT_ENV", "base") != "base"
    venv = virtualenv(source, source / subdir)
    if venv:
        venv = ours(venv)
    elif not activated:
        venv = _venv_kept_elsewhere(folders)

    if not venv:  # add the places where --setup may make one
        first += [ours(folder) / ".venv/bin" for folder in filter(is_python_project, folders)]
    elif activated:
        last.append(venv / "bin")
    else:
        first.append(venv / "bin")
        env["VIRTUAL_ENV"] = str(venv)
    env["PATH"] = os.pathsep.join(map(str, (*first, env.get("PATH", os.defpath), *last)))


def _is_node_project(folder: Path) -> bool:
    return (folder / "package.json").is_file() or (folder / "node_modules").is_dir()


def _venv_kept_elsewhere(folders: list[Path]) -> Path | None:
    """The environment that Poetry or Pipenv keeps for one of these folders.

    They name it after a hash of the project's path, so in our checkout they would not find it.
    """
    cache = os.environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_path("pypoetry")
    poetry = os.environ.get("POETRY_VIRTUALENVS_PATH") or Path(cache, "virtualenvs")
    pipenv = os.environ.get("WORKON_HOME") or Path.home() / ".local/share/virtualenvs"
    for folder in folders:
        for home, hashed in ((poetry, folder), (pipenv, folder / "Pipfile")):
            venv = _venv_named_after(hashed, Path(home))
            if venv:
                return venv
    return None


def _venv_named_after(path: Path, home: Path) -> Path | None:
    """The newest environment in `home` whose name holds the hash of `path`."""
    if not os.path.isdir(home):
        return None
    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(path)).digest())
    found = list(home.glob(f"*-{digest[:8].decode()}*/pyvenv.cfg"))
    if not found:
        return None
    return max(found, key=os.path.getmtime).parent


def _moved(entry: str, source: Path, root: Path) -> str:
    """The same place in our checkout, if a path lies in the user's. Otherwise the path itself."""
    try:
        status = os.stat(entry)
    except OSError:
        return _moved_cached(entry, source, root, None)
    return _moved_cached(entry, source, root, (status.st_dev, status.st_ino, status.st_ctime_ns))


@functools.lru_cache(maxsize=1024)
def _moved_cached(entry: str, source: Path, root: Path, _identity: object) -> str:
    """Following links is slow, so it is done again only when the file's `_identity` changes."""
    if os.path.isabs(entry) and not Path(entry).is_relative_to(root):
        for path in map(Path, (os.path.normpath(entry), os.path.realpath(entry))):
            if path.is_relative_to(source):
                return str(root / path.relative_to(source))
    return entry
