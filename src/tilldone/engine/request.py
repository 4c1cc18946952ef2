"""Read what the user asked for: the work, and the settings from flags and from tilldone.toml."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from tilldone.agents import registry
from tilldone.errors import BadInput
from tilldone.formats import settings as settings_format
from tilldone.formats import source, surroundings
from tilldone.rules.settings import Settings
from tilldone.rules.task import Plan, Task, is_on_github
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
    file: Path | None  # that the work was read from; for issues, their name such as gh:123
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

    With no `target`, the work is in one of the default files, or else in the one plan that can be
    found. With `as_text`, the whole of a file is the goal, whatever its format.
    """
    given = settings_format.checked(options)
    repo = Repository.around(cwd)
    saved = saved_settings(repo)
    notes: list[str] = []
    if target is None:
        file = default_file(repo) or _only_plan(repo, cwd, notes)
    else:
        file = _named_file(cwd, target)
    work: Task | Plan
    if not file:
        work, warnings = _typed_goal(target or "")
    elif is_on_github(str(file)):
        work, warnings = _read_issues(repo, str(target), as_text)
    elif as_text:
        work, warnings = Task(goal=source.load(file).text), []
    else:
        work, warnings = _read_work(file, repo)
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
        file_warnings=(*notes, *warnings),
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
    if "until" in given:
        raise BadInput("A run keeps the list that it began with. Leave out `until`, or start anew.")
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


def found_plans(repo: Repository) -> dict[Path, int]:
    """Find other tools' plans, here or else at the root, and count their open tasks."""
    from tilldone.formats.finding import open_plans  # a typed goal needs no readers

    here = repo.root / repo.subdir
    found = open_plans(here)
    if not found and here != repo.root:
        return open_plans(repo.root)
    return found


def _only_plan(repo: Repository, cwd: Path, notes: list[str]) -> Path | None:
    """Return the plan that is found, if there is just one. Several are refused, with a list."""
    found = found_plans(repo)
    if not found:
        return None
    if len(found) == 1:
        (file,) = found
        notes.append(f"No file was named, so {os.path.relpath(file, cwd)} is run.")
        return file
    lines = ["There are several plans with open tasks. Name one:"]
    for file, count in found.items():
        lines.append(f"  tilldone run {shlex.quote(os.path.relpath(file, cwd))}  # {count} open")
    raise BadInput("\n".join(lines))


def _read_issues(repo: Repository, location: str, as_text: bool) -> tuple[Task | Plan, list[str]]:
    from tilldone.engine.issue_backlog import read_issues  # a typed goal needs no readers

    if as_text:  # a plan that is drafted from it would hold commands
        raise BadInput("An issue can only be run as it is. Give it to `tilldone run`.")
    return read_issues(repo, location)


def _default_agent(saved: Mapping[str, Any], given: Mapping[str, Any]) -> str | None:
    if names_an_agent(saved) or names_an_agent(given):
        return None
    return next(iter(registry.installed()), None)


def _named_file(cwd: Path, target: str) -> Path | None:
    """Return the file that `target` names, or None if it is a goal in words."""
    path = cwd / os.path.expanduser(target)
    if os.path.isfile(path):
        return path.parent.resolve() / path.name
    if is_on_github(target):
        return Path(target)
    if len(target) < 1000 and _LOOKS_LIKE_A_PATH.fullmatch(target.strip()):
        raise BadInput(f"There is no file {target}. Correct the name, or give a goal in words.")
    return None


def _read_work(file: Path, repo: Repository) -> tuple[Task | Plan, list[str]]:
    from tilldone.formats.task_source import open_source  # a typed goal needs no readers

    reading = open_source(str(file)).read()
    work = reading.task or reading.plan
    if not work:
        raise BadInput(f"{file} holds signs, not a task. Give a goal, a task file or a plan.")
    if isinstance(work, Plan):
        work = _with_passage(work, surroundings.note(file, repo.root))
    return work, list(reading.warnings)


def _with_passage(plan: Plan, text: str) -> Plan:
    """Give every task of a plan one more passage, before its others."""
    index = len(plan.passages)
    tasks = [replace(task, context=(index, *task.context)) for task in plan.tasks]
    return replace(plan, tasks=tuple(tasks), passages=(*plan.passages, text))


def _typed_goal(goal: str) -> tuple[Task, list[str]]:
    if not goal.strip():
        raise BadInput(
            f"There is no goal, and no {', '.join(DEFAULT_FILES[:-1])} or {DEFAULT_FILES[-1]}. "
            "No other plan with open tasks was found. "
            'Try: tilldone run "make the tests pass" --verify "pytest -q"'
        )
    warnings = []
    if len(goal) > GOAL_LIMIT:
        warnings.append(
            f"The goal is cut to {GOAL_LIMIT:,} characters. "
            "Put a long one in a task file such as RALPH_TASK.md, which is never cut."
        )
    return Task(goal=encodable(goal[:GOAL_LIMIT]), title=one_line(goal, 72)), warnings
