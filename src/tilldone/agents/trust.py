"""Pass on the trust that the user gave their checkout to our copy of it.

Agents trust a project by its path, and a run works at another path. The user's own records of trust
are only ever read.
"""

import json
import os
from pathlib import Path
from typing import Literal

from tilldone.agents.adapter import Request, users_checkout
from tilldone.agents.settings_files import read_json, table_at
from tilldone.system.git import Git

Trust = Literal["trusted", "distrusted", "undecided"]

_LEVELS: dict[str, Trust] = {
    "TRUST_FOLDER": "trusted",
    "TRUST_PARENT": "trusted",
    "DO_NOT_TRUST": "distrusted",
}


def users_folder(request: Request) -> Path:
    """The folder of the user's own checkout that the agent's working folder stands for."""
    checkout = users_checkout(request)
    return (checkout / request.cwd.relative_to(request.root)).resolve()


def shared_git_folder(checkout: Path) -> Path | None:
    """The git folder that a linked worktree shares with the main one. None for a plain clone."""
    if not (checkout / ".git").is_file():
        return None
    common = Git(checkout).maybe("rev-parse", "--path-format=absolute", "--git-common-dir")
    if not common:
        return None
    return Path(common)


def trust_in(trusted_folders: Path, folder: Path) -> Trust:
    """What a trustedFolders.json of Gemini CLI or Qwen Code says. The longest rule decides."""
    rules = table_at(read_json(trusted_folders))
    for path in sorted(rules, key=len, reverse=True):
        level = str(rules[path])
        covered = path
        if level == "TRUST_PARENT":
            covered = os.path.dirname(path)
        if level in _LEVELS and covers(covered, folder):
            return _LEVELS[level]
    return "undecided"


def covers(path: object, folder: Path) -> bool:
    """Whether a path from an agent's settings names the folder, or one above it."""
    if not isinstance(path, str) or not os.path.isabs(path) or "\0" in path:
        return False
    return folder.is_relative_to(os.path.realpath(path))


def write_trusted_folders(request: Request, trust: Trust) -> Path:
    """Write a trustedFolders.json that says this of our copy, and nothing of any other folder."""
    rules = {}
    if trust == "trusted":
        rules[str(request.root)] = "TRUST_FOLDER"
    elif trust == "distrusted":
        rules[str(request.root)] = "DO_NOT_TRUST"
    path = request.prompt_file.with_suffix(".trust.json")
    path.write_text(json.dumps(rules))
    return path
