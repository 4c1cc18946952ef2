"""The ignored files that a run's checkouts get although no `--copy` names them.

They are what `.worktreeinclude` lists, what the user keeps in `.ralph/`, and the files that the
task names. They join the run's `copy` setting, so they are never committed.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tilldone.formats.guardrails import read_people_text
from tilldone.rules.settings import Settings
from tilldone.rules.text import listed
from tilldone.system.excludes import OUR_FILES, pattern_for
from tilldone.system.holdout import holdout_paths
from tilldone.system.repository import Repository
from tilldone.views.ralph_files import is_ours

INCLUDE_FILE = ".worktreeinclude"
MOST_NAMED = 200
_WORD = re.compile(r"[\w./@+-]{2,300}")


class Extras(NamedTuple):
    copy: tuple[str, ...]  # the whole setting, in the form of a .gitignore
    notes: tuple[str, ...]  # for the user


def extras_for(repo: Repository, settings: Settings, texts: Iterable[str]) -> Extras:
    """Find the ignored files for a run whose tasks have these texts."""
    hidden = _holdouts_paths(repo, settings)
    named = [path for path in _named_files(repo, texts) if not _lies_in(path, hidden)]
    patterns = _included_patterns(repo)
    patterns += map(pattern_for, [*_users_ralph_files(repo), *named])
    if not patterns:
        return Extras(settings.copy, ())
    for path in hidden:  # a worker must not be handed the checks that it is not to see
        patterns += [f"!{pattern_for(path)}", f"!{pattern_for(path)}/**"]
    notes = []
    if named:
        notes.append(
            f"The task names {listed(named)}, which git ignores. The run gets a copy, "
            "and commits no change to it."
        )
    return Extras((*patterns, *settings.copy), tuple(notes))


def _included_patterns(repo: Repository) -> list[str]:
    lines = read_people_text(repo.root / INCLUDE_FILE).splitlines()
    return [line for line in lines if line.strip() and not line.startswith("#")]


def _users_ralph_files(repo: Repository) -> list[str]:
    if not (repo.root / ".ralph").is_dir():
        return []
    found = []
    for path in _ignored_among(repo, [".ralph"]):
        if not _lies_in(path, OUR_FILES) and not is_ours(repo.root / path):
            found.append(path)
    return found


def _named_files(repo: Repository, texts: Iterable[str]) -> list[str]:
    """List the ignored files whose paths stand in the texts.

    A folder does not count: "build" or "dist/" in a task more often means what it is to make.
    """
    words = {word.rstrip(".") for text in texts for word in _WORD.findall(text)}
    files = set()
    for word in words:
        for folder in (repo.root / repo.subdir, repo.root):
            path = Path(os.path.normpath(folder / word.removeprefix("@")))
            if os.path.isfile(path) and path.is_relative_to(repo.root):
                files.add(str(path.relative_to(repo.root)))
    outside_ralph = sorted(path for path in files if not _lies_in(path, [".ralph", ".git"]))
    return _ignored_among(repo, outside_ralph[:MOST_NAMED])


def _ignored_among(repo: Repository, paths: list[str]) -> list[str]:
    if not paths:
        return []
    return repo.git.split("ls-files", "-zo", "--ignored", "--exclude-standard", "--", *paths)


def _holdouts_paths(repo: Repository, settings: Settings) -> list[str]:
    if not settings.holdout:
        return []
    paths = holdout_paths(settings.holdout, repo.root / repo.subdir, repo.root)
    return [str(path.relative_to(repo.root)) for path in paths if path.is_relative_to(repo.root)]


def _lies_in(path: str, places: Iterable[str]) -> bool:
    return any(Path(path).is_relative_to(place) for place in places)
