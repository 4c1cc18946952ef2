"""Read what the user asked for: the work, and the settings from flags and from tilldone.toml."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from tilldone.agents import registry
from tilldone.errors import BadInput
from tilldone.formats import settings as settings_format
from tilldone.formats import source
from tilldone.rules.settings import Settings
from tilldone.rules.task import Plan, Task
from tilldone.rules.text import encodable, one_line
from tilldone.system.repository import Repository

GOAL_LIMIT = 2000
DEFAULT_FILES = ("RALPH_TASK.md", "Plans.md", "prd.json")
# The settings that make sense only with the agent that they were given for.
AGENT_SETTINGS = ("agent", "agent_cmd", "agent_args", "model", "escalate")
# A mistyped file name must not become the goal of a run.
_LOOKS_LIKE_A_PATH = re.compile(
    r"""
      [^\s:]*\.[A-Za-z]\w{0,8}                      # one word with an extension
    | [.~]{0,2}/\S*                                 # /a, ./a, ../a or ~/a
    | [.~]{1,2}                                     # ., .. or ~
    | \S+/                                          # a folder
    | [^\s:]*/[^\n]*\.(?:md|markdown|json|txt)      # a path with spaces in it
    """,
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    repo: Repository
    work: Task | Plan
    file: Path | None  # that the work was read from
    given: Mapping[str, Any]  # the settings from flags
    saved: Mapping[str, Any]  # the settings from tilldone.toml
    default_agent: str | None  # an installed agent, where neither of those names one
    file_warnings: tuple[str, ...]  # from reading the work
    picked: tuple[str, ...] = ()  # of a plan: --task
    everything: bool = False  # of a plan: --all

    @property
    def warnings(self) -> tuple[str, ...]:
        if not self.default_agent:
            return self.file_warnings
        chosen = f"No --agent was given, so {self.default_agent} is used: it is installed."
        return (*self.file_warnings, chosen)

    def values(self, from_work: Mapping[str, Any]) -> dict[str, Any]:
        """Merge the settings. Flags win over the work's own, which win over tilldone.toml."""
        defaults = {"agent": self.default_agent} if self.default_agent else {}
        return layered(defaults, self.saved, from_work, self.given)


def read_request(
    cwd: Path,
    target: str | None,
    options: Mapping[str, object],
    *,
    picked: Sequence[str] = (),
    everything: bool = False,
    as_text: bool = False,
) -> RunRequest:
    """Read a goal or a file, and the settings. Bad input ends here, with nothing made.

    With no `target`, the work is in one of the default files. With `as_text`, the whole of a file
    is the goal, whatever its format.
    """
    given = settings_format.checked(options)
    repo = Repository.around(cwd)
    saved = saved_settings(repo)
    file = default_file(repo) if target is None else _named_file(cwd, target)
    work: Task | Plan
    if not file:
        work, warnings = _typed_goal(target or "")
    elif as_text:
        work, warnings = Task(goal=source.load(file).text), []
    else:
        work, warnings = _read_work(file)
    if (picked or everything) and isinstance(work, Task):
        raise BadInput(
            "--task and --all choose among a plan's tasks. Give a plan, or leave them out."
        )
    return RunRequest(
        repo=repo,
        work=work,
        file=file,
        given=given,
        saved=saved,
        default_agent=_default_agent(saved, given),
        file_warnings=tuple(warnings),
        picked=tuple(picked),
        everything=everything,
    )


def saved_settings(repo: Repository) -> dict[str, Any]:
    """Read the tilldone.toml that is nearest to the user's folder, if there is one."""
    file = settings_format.find_file(repo.root / repo.subdir, repo.root)
    if not file:
        return {}
    return settings_format.read_file(file)


def names_an_agent(values: Mapping[str, Any]) -> bool:
    return "agent" in values or "agent_cmd" in values


def layered(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge settings so that later layers win.

    A layer that chooses another agent drops the settings that were meant for the earlier one.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        chosen = (layer.get("agent"), layer.get("agent_cmd"))
        earlier = (merged.get("agent"), merged.get("agent_cmd"))
        if any(chosen) and any(earlier) and chosen != earlier:
            for name in AGENT_SETTINGS:
                merged.pop(name, None)
        merged.update(layer)
    return merged


def with_options(settings: Settings, options: Mapping[str, object]) -> Settings:
    """Return the settings of a run that is resumed with these options. Globs add up."""
    given = settings_format.checked(options)
    for name in ("allow", "protect"):
        if name in given:
            globs = (*getattr(settings, name), *given[name])
            given[name] = tuple(dict.fromkeys(globs))
    return Settings(**layered(asdict(settings), given))


def default_file(repo: Repository) -> Path | None:
    """Find one of the default files, in any case of letters, here or at the repository's root."""
    for folder in (repo.root / repo.subdir, repo.root):
        names = {name.lower(): name for name in sorted(os.listdir(folder), reverse=True)}
        for wanted in DEFAULT_FILES:
            if wanted.lower() in names:
                return folder / names[wanted.lower()]
    return None


def _default_agent(saved: Mapping[str, Any], given: Mapping[str, Any]) -> str | None:
    if names_an_agent(saved) or names_an_agent(given):
        return None
    return next(iter(registry.installed()), None)


def _named_file(cwd: Path, target: str) -> Path | None:
    """Return the file that `target` names, or None if it is a goal in words."""
    path = cwd / os.path.expanduser(target)
    if os.path.isfile(path):
        return path.parent.resolve() / path.name
    if len(target) < 1000 and _LOOKS_LIKE_A_PATH.fullmatch(target.strip()):
        raise BadInput(f"There is no file {target}. Correct the name, or give a goal in words.")
    return None


def _read_work(file: Path) -> tuple[Task | Plan, list[str]]:
    from tilldone.formats.task_source import open_source  # a typed goal needs no readers

    reading = open_source(str(file)).read()
    work = reading.task or reading.plan
    if not work:
        raise BadInput(f"{file} holds signs, not a task. Give a goal, a task file or a plan.")
    return work, list(reading.warnings)


def _typed_goal(goal: str) -> tuple[Task, list[str]]:
    if not goal.strip():
        raise BadInput(
            f"There is no goal, and no {', '.join(DEFAULT_FILES[:-1])} or {DEFAULT_FILES[-1]}. "
            'Try: tilldone run "make the tests pass" --verify "pytest -q"'
        )
    warnings = []
    if len(goal) > GOAL_LIMIT:
        warnings.append(
            f"The goal is cut to {GOAL_LIMIT:,} characters. "
            "Put a long one in a task file such as RALPH_TASK.md, which is never cut."
        )
    return Task(goal=encodable(goal[:GOAL_LIMIT]), title=one_line(goal, 72)), warnings
