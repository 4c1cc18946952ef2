"""The text of a checkout's excludes file, which keeps from git what is never part of the work."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tilldone.system.files import ASIDE_SUFFIX
from tilldone.system.repository import Repository

# What we keep in a checkout. Our pages are not listed, since our own .gitignore hides them.
OUR_FILES = (".ralph/runs", ".ralph/tilldone", ".ralph/notes.md", ".ralph/guardrails.md")
NEVER_WORK = ("__pycache__/", ".pytest_cache/", "node_modules/", ".venv/")


def users_excludes(repo: Repository) -> bytes:
    """The content of the user's global excludes file; empty if they have none."""
    named = repo.git.maybe("config", "--type=path", "core.excludesFile")
    if named:
        path = repo.root / named
    else:
        path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    try:
        return path.read_bytes()
    except OSError:
        return b""


def file_content(users: bytes, paths: Iterable[str]) -> bytes:
    """Our excludes file for these paths. Git reads only one, so it starts with the user's."""
    ours = "\n".join([*NEVER_WORK, f"*{ASIDE_SUFFIX}", *map(pattern_for, paths)])
    return users + b"\n" + os.fsencode(ours) + b"\n"


def is_never_work(path: str) -> bool:
    """Whether a path lies in a cache or a dependency folder."""
    return any(f"/{folder}" in f"/{path}" for folder in NEVER_WORK)


def pattern_for(path: str) -> str:
    """The gitignore pattern that matches this path, from the root."""
    escaped = re.sub(r"([\\*?\[ ])", r"\\\1", path)
    return "/" + escaped.replace("\n", "?")  # a pattern cannot hold a newline
