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
METRIC_SETTINGS = ("minimize", "maximize", "target", "patience")
NO_METRIC = "none"  # as the command, it turns off the metric of tilldone.toml or of a task file
# A run with a metric has proven each gain by these, so they cannot change in its course.
_FIXED_UNDER_A_METRIC = ("verify", "setup", "holdout", "protect")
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
        warnings = list(self.file_warnings)
        if self.default_agent:
            warnings.append(
                f"No --agent was given, so {self.default_agent} is used: it is installed."
            )
        if _has_metric(self.saved) and not self._can_take_a_metric:
            warnings.append(
                "The metric of tilldone.toml is left out. It is for one goal or task file, in a "
                "worktree of its own."
            )
        return tuple(warnings)

    def values(self, from_work: Mapping[str, Any]) -> dict[str, Any]:
        """Merge the settings. Flags win over the work's own, which win over tilldone.toml."""
        defaults = {"agent": self.default_agent} if self.default_agent else {}
        saved = self.saved
        if not self._can_take_a_metric:
            saved = _without_metric(saved)
        values = layered(defaults, saved, from_work, _stated_metric(self.work), self.given)
        return _with_metric_settled(values)

    @property
    def _can_take_a_metric(self) -> bool:
        """Whether tilldone.toml's metric applies. Plans, lists and chats share that file."""
        if isinstance(self.work, Plan):
            return False
        return not (self.work.checklist or self.given.get("in_place"))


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
        work, warnings = _read_work(file, repo, has_verify="verify" in {**saved, **given})
    if (picked or everything) and isinstance(work, Task):
        raise BadInput(
            "--task and --all choose among a plan's tasks. Give a plan, or leave them out."
        )
    request = RunRequest(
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
    _require_fitting_metric(work, request.values({}), given)
    return request


def _stated_metric(work: Task | Plan) -> dict[str, Any]:
    """Return the settings of a metric that a task file states."""
    if isinstance(work, Plan):
        return {}
    stated = {name: getattr(work, name) for name in METRIC_SETTINGS}
    return {name: value for name, value in stated.items() if value is not None}


def _has_metric(values: Mapping[str, Any]) -> bool:
    return bool(values.get("minimize") or values.get("maximize"))


def _without_metric(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in METRIC_SETTINGS}


def _with_metric_settled(values: dict[str, Any]) -> dict[str, Any]:
    """Take out a metric that is turned off, and work out what `fierce` means beside one.

    The number takes the verifier's place, so all that is left of `fierce` is that the gate is on.
    """
    if NO_METRIC in (values.get("minimize"), values.get("maximize")):
        return _without_metric(values)
    if _has_metric(values) and values.get("fierce"):
        return {**values, "fierce": False, "no_gate": False}
    return values


def _require_fitting_metric(
    work: Task | Plan | None, merged: Mapping[str, Any], given: Mapping[str, Any]
) -> None:
    """Refuse a metric for a plan, and a flag that needs a metric in a run that has none."""
    has_metric = _has_metric(merged)
    if has_metric and isinstance(work, Plan):
        raise BadInput(
            "--minimize and --maximize go with one goal or task file, and this is a plan. "
            "Give a goal, or leave them out."
        )
    for name in ("target", "patience"):
        if name in given and not has_metric:
            raise BadInput(f"--{name} is for a run with --minimize or --maximize. Leave it out.")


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

    A layer that chooses another agent drops the settings that were meant for the earlier one, and
    one that chooses another metric drops the earlier one with its target.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        if _replaces(layer, merged, "agent", "agent_cmd"):
            for name in AGENT_SETTINGS:
                merged.pop(name, None)
        if _replaces(layer, merged, "minimize", "maximize"):
            for name in ("minimize", "maximize", "target"):
                merged.pop(name, None)
        merged.update(layer)
    return merged


def _replaces(layer: Mapping[str, Any], earlier: Mapping[str, Any], *names: str) -> bool:
    """Tell whether both make a choice among these settings, and the choices differ."""
    chosen = [layer.get(name) for name in names]
    before = [earlier.get(name) for name in names]
    return any(chosen) and any(before) and chosen != before


def with_options(settings: Settings, options: Mapping[str, object]) -> Settings:
    """Return the settings of a run that is resumed with these options. Globs add up."""
    given = settings_format.checked(options)
    if "until" in given:
        raise BadInput("A run keeps the list that it began with. Leave out `until`, or start anew.")
    for name in ("allow", "protect"):
        if name in given:
            globs = (*getattr(settings, name), *given[name])
            given[name] = tuple(dict.fromkeys(globs))
    changed = Settings(**_with_metric_settled(layered(asdict(settings), given)))
    _require_fitting_metric(None, asdict(changed), given)
    _require_same_search(settings, changed)
    return changed


def _require_same_search(before: Settings, after: Settings) -> None:
    if before.metric != after.metric:
        raise BadInput("A run keeps the metric that it began with, or none. Start a new run.")
    for name in _FIXED_UNDER_A_METRIC:
        if before.metric and getattr(before, name) != getattr(after, name):
            raise BadInput(
                f"The gains so far were proven without this {settings_format.flag(name)}. "
                "Leave it out, or take them with `tilldone accept --force` and start a new run."
            )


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


def _read_work(file: Path, repo: Repository, *, has_verify: bool) -> tuple[Task | Plan, list[str]]:
    from tilldone.formats.task_file import NO_COMMAND  # a typed goal needs no readers
    from tilldone.formats.task_source import open_source

    reading = open_source(str(file)).read()
    work = reading.task or reading.plan
    if not work:
        raise BadInput(f"{file} holds signs, not a task. Give a goal, a task file or a plan.")
    if isinstance(work, Plan):
        work = _with_passage(work, surroundings.note(file, repo.root))
    warnings = list(reading.warnings)
    if has_verify and NO_COMMAND in warnings:  # the reader cannot know the settings
        warnings.remove(NO_COMMAND)
    return work, warnings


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
