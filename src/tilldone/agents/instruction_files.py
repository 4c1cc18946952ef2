"""The files in and above a repository that instruct or configure an agent program."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from tilldone.agents.registry import NAMES, adapter_for
from tilldone.project.dependencies import FOLDERS
from tilldone.system.files import is_virtualenv
from tilldone.system.git import Git

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Files and folders, in lower case. They take effect at any depth. Adapters declare more.
_NAMES = {
    ".agents",
    ".claude",
    ".codex",
    ".copilot",
    ".cursor",
    ".cursorrules",
    ".env",
    ".gemini",
    ".mcp.json",
    ".opencode",
    ".qwen",
    "agents.md",
    "agents.override.md",
    "claude.local.md",
    "claude.md",
    "copilot-instructions.md",
    "gemini.md",
    "opencode.json",
    "opencode.jsonc",
    "qwen.md",
}
# These are one person's own, even where nobody has told git to ignore them.
_PERSONAL = ("CLAUDE.local.md", "settings.local.json", "AGENTS.override.md")
_NOT_CARRIED = {"worktrees", "__pycache__"}  # folders that agents fill for themselves


def instructs_an_agent(path: str) -> bool:
    """Whether the path is such a file, or lies in such a folder."""
    if not _NAMES.isdisjoint(PurePosixPath(path.lower()).parts):
        return True
    return _matcher(tuple(map(str.lower, _patterns(NAMES)))).match_file(path.lower())


def local_files(checkout: Path, agents: Sequence[str] = NAMES) -> list[str]:
    """The files of these agents that git leaves out of a run: ignored ones and personal ones."""
    git = Git(checkout)
    others = ("ls-files", "-z", "--others", "--exclude-standard")
    patterns = _patterns(agents)
    found: list[str] = []
    for top in git.split(*others, "--ignored", "--directory"):
        found += _matches(checkout, top.rstrip("/"), patterns)
    for path in git.split(*others):
        if os.path.basename(path) in _PERSONAL:
            found += _matches(checkout, path, patterns)
    return sorted(set(found))


def shared_files(checkout: Path, agents: Sequence[str]) -> list[str]:
    """The files of these agents that are part of the project, and so of every checkout."""
    matcher = _matcher(_patterns(agents))
    listed = Git(checkout).split("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    found = {path for path in listed if matcher.match_file(path)}
    return sorted(found.difference(local_files(checkout, agents)))


def files_above(checkout: Path, agents: Sequence[str] = NAMES) -> Iterator[tuple[Path, str]]:
    """Each folder above the checkout, outermost first, with a file that these agents read there."""
    names = dict.fromkeys(name for agent in agents for name in adapter_for(agent).files_above)
    for folder in reversed(checkout.parents):
        for name in names:
            # An agent's own folder in the home folder is read from anywhere.
            is_global = folder == Path.home() and "/" in name
            if not is_global and os.path.isfile(folder / name):
                yield folder, name


def _patterns(agents: Sequence[str]) -> tuple[str, ...]:
    return tuple(pattern for agent in agents for pattern in adapter_for(agent).project_files)


@functools.cache
def _matcher(patterns: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # slow to load

    return GitIgnoreSpec.from_lines(patterns)


@functools.cache
def _named_in(patterns: tuple[str, ...]) -> set[str]:
    return {part for pattern in patterns for part in pattern.split("/")}


def _matches(checkout: Path, path: str, patterns: tuple[str, ...]) -> Iterator[str]:
    """The files at or under an untracked path that fit the patterns. A link counts as one file."""
    place = checkout / path
    if os.path.isfile(place):
        if _matcher(patterns).match_file(path):
            yield path
    elif os.path.isdir(place) and not _is_other_work(place):
        yield from _matches_in_folder(checkout, path, patterns)


def _matches_in_folder(checkout: Path, path: str, patterns: tuple[str, ...]) -> Iterator[str]:
    place = checkout / path
    fits = _matcher(patterns).match_file(f"{path}/")
    if place.is_symlink():
        if fits and not checkout.is_relative_to(place.resolve()):
            yield path
    elif (fits or place.name in _named_in(patterns)) and os.access(place, os.R_OK | os.X_OK):
        for name in os.listdir(place):
            yield from _matches(checkout, f"{path}/{name}", patterns)


def _is_other_work(folder: Path) -> bool:
    """Whether a folder holds checkouts or dependencies. A skill that was cloned is neither."""
    if folder.name in _NOT_CARRIED or folder.name == ".git" or FOLDERS.fullmatch(folder.name):
        return True
    return is_virtualenv(folder)
