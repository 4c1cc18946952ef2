"""The settings and folders that make Codex in a run the one that the user set up."""

import contextlib
import itertools
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tilldone.agents.adapter import Request, users_checkout
from tilldone.agents.settings_files import Table, last_value, read_toml, table_at
from tilldone.agents.trust import shared_git_folder

APPROVAL = "default_tools_approval_mode"


class Cache(NamedTuple):
    """Where a build tool keeps its downloads."""

    base: str  # under the home folder
    variable: str  # which moves the base
    folders: tuple[str, ...]  # under the base
    tools: tuple[str, ...]  # if one is on PATH or in the project, missing folders are made


CACHES = (
    Cache(".cache", "XDG_CACHE_HOME", ("",), ("sh",)),
    Cache("Library", "", ("Caches", "pnpm/store"), ()),
    Cache(".npm", "npm_config_cache", ("",), ("npm",)),
    Cache(".yarn", "", ("berry",), ("yarn",)),
    Cache(".bun", "BUN_INSTALL", ("install/cache",), ("bun",)),
    Cache(".local/share", "XDG_DATA_HOME", ("pnpm/store",), ("pnpm",)),
    Cache(".local/share", "XDG_DATA_HOME", ("uv/python",), ("uv",)),
    Cache(".local/share", "XDG_DATA_HOME", ("NuGet",), ("dotnet",)),
    Cache(".nuget/packages", "NUGET_PACKAGES", ("",), ("dotnet",)),
    Cache(".cargo", "CARGO_HOME", ("registry", "git"), ("cargo",)),
    Cache("go", "GOPATH", ("pkg/mod", "pkg/sumdb"), ("go",)),
    Cache(".m2", "", ("repository", "wrapper"), ("mvn", "mvnw")),
    Cache(".gradle", "GRADLE_USER_HOME", ("",), ("gradle", "gradlew")),  # it writes all over it
)


def build_caches(home: Path, env: Mapping[str, str], cwd: Path) -> Iterator[Path]:
    """The folders that builds write. Codex's sandbox can open only those that exist."""
    search = f"{env.get('PATH', '')}:{cwd}"
    for cache in CACHES:
        base = home / (env.get(cache.variable) or cache.base).partition(":")[0]
        is_used = any(shutil.which(tool, path=search) for tool in cache.tools)
        for folder in cache.folders:
            if is_used:
                with contextlib.suppress(OSError):
                    (base / folder).mkdir(parents=True, exist_ok=True)
            if (base / folder).is_dir():
                yield base / folder


class Config:
    """The user's Codex settings, as they bear on one request."""

    def __init__(self, request: Request, codex_home: Path) -> None:
        self._root = request.root.resolve()
        self._checkout = (users_checkout(request)).resolve()
        self._users = [read_toml(path) for path in _users_files(request, codex_home)]
        inner = request.cwd.relative_to(request.root)
        # Codex reads a .codex folder in each of these, from the root down, if it trusts that one.
        self._levels = {
            self._root / folder: self._trust_level(self._checkout / folder)
            for folder in (*reversed(inner.parents), inner)
        }

    def overrides(self) -> Iterator[str]:
        """The values for `-c`. Codex merges each into the table of the same name."""
        tables = {"mcp_servers": self._mcp_approvals()}
        if self._root != self._checkout:
            tables["projects"] = self._projects()
            tables["hooks.state"] = self._hook_approvals()
        for name, table in tables.items():
            if table:
                yield f"{name}={_inline(table)}"

    def leaves_out_project_settings(self) -> bool:
        return any(
            level != "trusted" and (folder / ".codex").is_dir()
            for folder, level in self._levels.items()
        )

    def _trust_level(self, folder: Path) -> str | None:
        """Codex asks about the folder, its checkout and the main worktree, but none above those."""
        for deciding in (folder, self._checkout, _main_worktree(self._checkout)):
            level = last_value(self._users, "projects", str(deciding), "trust_level")
            if level in ("trusted", "untrusted"):
                return str(level)
        return None

    def _projects(self) -> Table:
        return {
            str(folder): {"trust_level": level} for folder, level in self._levels.items() if level
        }

    def _hook_approvals(self) -> Table:
        """An approval names the hook's file and holds a hash, so a changed hook does not run."""
        approvals = {}
        for layer in self._users:
            for key, state in table_at(layer, "hooks", "state").items():
                if key.startswith(f"{self._checkout}/"):
                    approvals[str(self._root) + key.removeprefix(str(self._checkout))] = state
        return approvals

    def _mcp_approvals(self) -> Table:
        """Nobody is there to approve a call, so allow the servers that have no rule on that.

        A rule for a single tool still wins. Only a server that Codex will load may be named, or it
        refuses to start.
        """
        layers = list(self._users)
        for folder, level in self._levels.items():
            if level == "trusted":
                layers.append(read_toml(folder / ".codex/config.toml"))
        return {
            name: {APPROVAL: "approve"}
            for layer in layers
            for name in table_at(layer, "mcp_servers")
            if last_value(layers, "mcp_servers", name, APPROVAL) is None
        }


def _users_files(request: Request, codex_home: Path) -> Iterator[Path]:
    """The user's settings, then those of the profile that --agent-arg chooses."""
    if "--ignore-user-config" not in request.args:
        yield codex_home / "config.toml"
    words = [word for argument in request.args for word in argument.split("=", 1)]
    for option, value in itertools.pairwise(words):
        if option in ("-p", "--profile"):
            yield codex_home / f"{value}.config.toml"


def _main_worktree(checkout: Path) -> Path:
    if common := shared_git_folder(checkout):
        return common.parent
    return checkout


def _inline(value: object) -> str:
    """TOML on one line. Its strings and booleans are written as in JSON."""
    if isinstance(value, dict):
        pairs = (f"{_inline(key)}={_inline(inner)}" for key, inner in value.items())
        return "{" + ",".join(pairs) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)
