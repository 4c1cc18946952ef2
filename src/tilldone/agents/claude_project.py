"""Give Claude Code in a run's checkout what it knows of the user's own.

Claude Code keeps a project's trust, its MCP servers of local scope and its memory under the path
of the checkout, and a run works at another path. All three are read here and given again as
options. Nothing of the user's is written.
"""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tilldone.agents.adapter import Request, given_options, users_checkout
from tilldone.agents.settings_files import table_at
from tilldone.agents.trust import shared_git_folder
from tilldone.system.files import remove

PATH_RULE = re.compile(r"(Read|Edit|Write)\((.+)\)")
# With one of these, the user has chosen for themselves what Claude Code loads.
OWN_CHOICE = {"--setting-sources", "--safe-mode", "--bare", "--restricted"}
UNTRUSTED = (
    "Claude Code ignores the allow rules of .claude/settings.json, because it does not trust {}. "
    "Run `claude` there once and accept its question."
)
OWN_SETTINGS = (
    "Your --settings replaces the one by which Claude Code gets your checkout's trust and memory. "
    "Put the allow rules that the work needs in yours."
)

Json = Mapping[str, Any]


def config_folder(env: Mapping[str, str], home: Path) -> Path:
    """The folder of Claude Code's own settings and sessions."""
    return Path(env.get("CLAUDE_CONFIG_DIR") or home / ".claude")


class Project:
    """What Claude Code has on record for the user's checkout."""

    def __init__(self, request: Request, env: Mapping[str, str], home: Path) -> None:
        self._request = request
        self._home = home
        self._config = config_folder(env, home)
        self._given = given_options(request)
        self._checkout = users_checkout(request)
        subfolder = request.cwd.relative_to(request.root)
        self._users_cwd = self._checkout / subfolder

        # A worker may have edited its copies, and in a run in place those are the user's files.
        # A judge's copies are as they were at the start.
        source = self._checkout if request.role == "worker" else request.root
        self._shared = _read(source / subfolder / ".claude/settings.json")
        self._local = [
            _read(folder / ".claude/settings.local.json") for folder in {source, source / subfolder}
        ]
        self._personal = _read(self._config / "settings.json")

        self._key = _main_checkout(self._checkout)
        records = _read(Path(env.get("CLAUDE_CONFIG_DIR") or home) / ".claude.json")
        self._record = table_at(records, "projects", str(self._key))
        self._trusted = self._record.get("hasTrustDialogAccepted") is True

    def options(self) -> list[str]:
        """The options that make the run's checkout the same project. It writes their files."""
        if not self._request.checkout or self._given & OWN_CHOICE:
            return []
        options = []
        settings = self._settings()
        if settings and "--settings" not in self._given:
            options += ["--settings", json.dumps(settings)]
        servers = self._local_servers()
        if servers and "--strict-mcp-config" not in self._given:
            options += ["--mcp-config", str(self._write_servers(servers))]
        return options

    def notes(self) -> Iterator[str]:
        """What the user has set up and this agent will not have."""
        if not _rules(self._shared, "allow") or self._given & OWN_CHOICE:
            return
        if not self._trusted:
            yield UNTRUSTED.format(self._key)
        elif self._request.checkout and "--settings" in self._given:
            yield OWN_SETTINGS

    def _settings(self) -> Json:
        granting = list(self._local)
        if self._trusted:
            granting.append(self._shared)
        allowed = [rule for settings in granting for rule in _rules(settings, "allow")]
        folders = [
            name for settings in granting for name in _rules(settings, "additionalDirectories")
        ]
        turned_off = _texts(self._record, "disabledMcpServers")
        permissions = {
            "allow": [self._anchored(rule) for rule in allowed],
            "ask": list(self._restrictions("ask")),
            "deny": [*self._restrictions("deny"), *map(_rule_for_server, turned_off)],
            "additionalDirectories": list(self._outside_folders(folders)),
        }
        return _without_empty(
            {
                "permissions": _without_empty(permissions),
                "disabledMcpjsonServers": _texts(self._record, "disabledMcpjsonServers"),
                "autoMemoryDirectory": self._copy_memory(),
            }
        )

    def _restrictions(self, kind: str) -> Iterator[str]:
        """The user's deny or ask rules. One about a file of the project covers both its copies."""
        for settings in (self._shared, *self._local):
            for rule in _rules(settings, kind):
                yield self._anchored(rule)
                yield from self._for_other_copy(rule)
        for rule in _rules(self._personal, kind):
            if not re.search(r"\(/[^/]", rule):  # there, one slash stands for its own folder
                yield from self._for_other_copy(rule)

    def _anchored(self, rule: str) -> str:
        """The rule with its path in full, if that starts from the project, as `Edit(/src)` does."""
        found = PATH_RULE.fullmatch(rule)
        if found and re.match("/[^/]", found[2]):
            return f"{found[1]}(/{_escaped(self._request.cwd)}{found[2]})"
        return rule

    def _for_other_copy(self, rule: str) -> Iterator[str]:
        found = PATH_RULE.fullmatch(rule)
        if not found:
            return
        tool, pattern = found.groups()
        if pattern.startswith("~/"):
            pattern = f"/{self._home}{pattern[1:]}"
        if pattern.startswith(f"//{self._checkout.relative_to('/')}/"):
            inner = pattern.removeprefix(f"/{self._checkout}")
            yield f"{tool}(/{_escaped(self._request.root)}{inner})"
        elif not pattern.startswith("//"):
            if "/" not in pattern.rstrip("/"):  # as in a .gitignore, it matches at any depth
                pattern = f"**/{pattern}"
            inner = pattern.removeprefix("./").removeprefix("/")
            yield f"{tool}(/{_escaped(self._users_cwd)}/{inner})"

    def _outside_folders(self, names: list[str]) -> Iterator[str]:
        """The folders in full: `../library` is beside the user's checkout, and not beside ours."""
        for name in names:
            if name.startswith("~/"):
                name = f"{self._home}{name[1:]}"
            folder = Path(os.path.normpath(self._users_cwd / name))
            if not folder.is_relative_to(self._checkout):
                yield str(folder)

    def _local_servers(self) -> Json:
        turned_off = _texts(self._record, "disabledMcpServers")
        servers = table_at(self._record, "mcpServers")
        return {name: server for name, server in servers.items() if name not in turned_off}

    def _write_servers(self, servers: Json) -> Path:
        """They may hold keys, so they go neither on the command line nor among the logs."""
        path = self._request.root / ".git/claude-mcp.json"
        remove(path)
        path.touch(mode=0o600)
        path.write_text(json.dumps({"mcpServers": servers}))
        return path

    def _copy_memory(self) -> str:
        """Copy the project's memory, so that no worker can leave a word in it for a judge."""
        if any("autoMemoryDirectory" in found for found in (self._personal, *self._local)):
            return ""
        name = re.sub(r"[^a-zA-Z0-9]", "-", str(self._key))
        memory = self._config / "projects" / name / "memory"
        copy = self._request.root / ".ralph/claude-memory"
        if not os.path.isdir(memory) or copy.parent.is_symlink():
            return ""
        remove(copy)
        with contextlib.suppress(OSError):  # what could be copied is still of use
            shutil.copytree(memory, copy)
        return str(copy)


def _main_checkout(checkout: Path) -> Path:
    """The path that Claude Code knows a project by. Linked worktrees share the main one's."""
    common = shared_git_folder(checkout)
    if common and common.name == ".git":
        return common.parent
    return checkout


def _read(path: Path) -> Json:
    """The object in a file. Like Claude Code, it passes over all but strict JSON."""
    if not os.path.isfile(path):
        return {}
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    if not isinstance(found, dict):
        return {}
    return found


def _texts(holder: Json, key: str) -> list[str]:
    found = holder.get(key)
    if not isinstance(found, list):
        return []
    return [item for item in found if isinstance(item, str)]


def _rules(settings: Json, kind: str) -> list[str]:
    return _texts(table_at(settings, "permissions"), kind)


def _rule_for_server(name: str) -> str:
    return "mcp__" + re.sub(r"[^a-zA-Z0-9_-]", "_", name)


def _escaped(folder: Path) -> str:
    return re.sub(r"([*?\[\]])", r"\\\1", str(folder))


def _without_empty(settings: Json) -> Json:
    return {key: value for key, value in settings.items() if value}
