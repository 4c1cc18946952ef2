"""Write the skill with which a chat starts and follows runs, and take it away again."""

import contextlib
import hashlib
import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from string import Template
from typing import NamedTuple

from tilldone.errors import Refused
from tilldone.formats import source
from tilldone.system.files import write_atomic

# An agent may list a skill by its name alone, and users may have a "ralph" from another loop.
NAME = "tilldone-ralph"
DESCRIPTION = (
    "Hand a task or a plan to tilldone, which loops fresh workers in the background until a check "
    'proves it done. Use when the user says "ralph this" or "ralph this, +500k", or asks about, '
    "steers or accepts a tilldone run. Not for an agent that is itself working in such a loop."
)
_STAMP = "<!-- Written by `tilldone skill install`, which tells your edits by this sum: {} -->\n"


class _Dialect(NamedTuple):
    folder: str  # in the repository, or in the home folder
    outside_the_sandbox: str  # how the agent asks the user for that
    front_matter: Mapping[str, str] = {}


_DIALECTS = {
    "claude": _Dialect(
        ".claude",
        "If yours is on, ask for tilldone's commands to run outside it.",
        {
            "argument-hint": '"[goal or plan] [+500k]"',
            # Only what reads is allowed, so Claude Code still asks before the rest. It also asks
            # before it loads a skill that allows tools, and nobody answers that for a worker.
            "allowed-tools": "Bash(tilldone status *) Bash(tilldone diff *) Bash(tilldone logs *)",
        },
    ),
    "codex": _Dialect(".agents", "Ask for escalated permissions for tilldone's commands."),
    "cursor": _Dialect(".cursor", "Ask for tilldone's commands to run outside it."),
}


def path_in(root: Path, agent: str) -> Path:
    """Return where the agent looks for the skill in a repository."""
    return root / _DIALECTS[agent].folder / "skills" / NAME / "SKILL.md"


def personal_path(agent: str) -> Path:
    """Return where the agent looks for the skill in all of the user's projects."""
    moved = os.environ.get("CLAUDE_CONFIG_DIR")
    if agent == "claude" and moved:
        return Path(moved, "skills", NAME, "SKILL.md")
    return path_in(Path.home(), agent)


def text_for(agent: str) -> str:
    """Return the whole of the agent's SKILL.md."""
    dialect = _DIALECTS[agent]
    fields = {"name": NAME, "description": DESCRIPTION, **dialect.front_matter}
    front_matter = "".join(f"{key}: {value}\n" for key, value in fields.items())
    template = Template(resources.files(__package__).joinpath("skill.md").read_text("utf-8"))
    body = template.substitute(agent=agent, outside_the_sandbox=dialect.outside_the_sandbox)
    return _stamped(f"---\n{front_matter}---\n\n{body}\n")


def install(path: Path, agent: str, *, force: bool = False) -> bool:
    """Write the skill, or bring an earlier release's up to date. Return whether anything changed.

    `force` replaces the user's edits too.
    """
    text = text_for(agent)
    if path.exists() and not force:
        present = _unedited_text(path, "Add --force to replace it.")
        if present == text:
            return False
    with source.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, text.encode())
    return True


def uninstall(path: Path) -> bool:
    """Remove the skill and the folders that this leaves empty. Return whether it was there."""
    if not path.exists():
        return False
    _unedited_text(path, "Delete it yourself if you no longer want it.")
    with source.writing(path):
        path.unlink()
    with contextlib.suppress(OSError):
        for folder in path.parents[:3]:
            folder.rmdir()
    return True


def _stamped(text: str) -> str:
    return text + _STAMP.format(hashlib.sha256(text.encode()).hexdigest()[:16])


def _unedited_text(path: Path, remedy: str) -> str:
    """Read a skill that some release of ours wrote. Refuse one that has been edited since."""
    text = source.load(path).text
    before_the_stamp = "".join(text.splitlines(keepends=True)[:-1])
    if text != _stamped(before_the_stamp):
        raise Refused(f"{path} has edits of yours, so it is left as it is. {remedy}")
    return text
