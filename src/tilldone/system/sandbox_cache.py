"""The cache that build tools get in a sandbox, where the user's own caches are read-only."""

import hashlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tilldone.errors import BrokenEnvironment

# The variable by which each tool finds its cache, and its folder in ours.
FOLDERS = {
    "GOCACHE": "go-build",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "CARGO_HOME": "cargo",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "GRADLE_USER_HOME": "gradle",
}
_CARGO_DOWNLOADS = ("config*", "bin", "registry/cache/*/*", "registry/index/**/*")
_GO_DOWNLOADS = ("cache/download/**/@v/v*[!k]",)  # all but the .lock files


def location(root: Path, source: Path) -> Path:
    """Where a checkout's cache is. Each has its own, so that a worker's cannot reach a proof."""
    if root != source:
        return root.with_name(f"{root.name}.cache")
    # Nothing of ours belongs beside the user's own folder.
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    return Path(tempfile.gettempdir()).resolve() / f"tilldone-cache-{os.getuid()}-{name}"


def prepare(cache: Path) -> None:
    """Make the cache, with links to the user's downloads so that a build needs no network."""
    if cache.is_symlink() or (cache.exists() and cache.stat().st_uid != os.getuid()):
        raise BrokenEnvironment(f"The sandbox's cache {cache} is not a folder of yours. Remove it.")
    if cache.exists():
        return
    cache.mkdir(0o700, parents=True)
    cargo = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    _link(cargo, cache / FOLDERS["CARGO_HOME"], _CARGO_DOWNLOADS)
    gopath = os.environ.get("GOPATH", "").split(os.pathsep)[0] or Path.home() / "go"
    modules = Path(os.environ.get("GOMODCACHE") or Path(gopath, "pkg/mod"))
    _link(modules, cache / FOLDERS["GOMODCACHE"], _GO_DOWNLOADS)
    _link(_gradle_home(), cache / FOLDERS["GRADLE_USER_HOME"], ("gradle.properties", "init.d"))


def assignments(cache: Path) -> list[str]:
    """The NAME=value words that point the build tools at the cache."""
    words = [f"{name}={cache / folder}" for name, folder in FOLDERS.items()]
    # Without this flag Go makes its modules read-only, and so hard to remove.
    words.append(f"GOFLAGS={os.environ.get('GOFLAGS', '')} -modcacherw")
    if (_gradle_home() / "caches").is_dir():
        words.append(f"GRADLE_RO_DEP_CACHE={_gradle_home() / 'caches'}")
    return words


def _gradle_home() -> Path:
    return Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle")


def _link(theirs: Path, ours: Path, patterns: Sequence[str]) -> None:
    """Link to each match. Deeper folders are real ones, so that the tool can add to them."""
    for pattern in patterns:
        for path in theirs.glob(pattern):
            if path.is_file() or path.parent == theirs:
                link = ours / path.relative_to(theirs)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)
