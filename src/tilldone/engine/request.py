"""Turn what the user typed into a task and its settings. Bad input ends here, with nothing made."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from tilldone.agents import registry
from tilldone.agents.adapter import Adapter
from tilldone.errors import AgentMissing, BadInput
from tilldone.formats import settings as settings_format
from tilldone.formats import source
from tilldone.proof.checks import matcher
from tilldone.rules.commands import is_blank
from tilldone.rules.settings import COMMAND_AGENT, Settings
from tilldone.rules.task import Plan, Task
from tilldone.rules.text import encodable, one_line
from tilldone.system import sandbox
from tilldone.system.repository import Repository

GOAL_LIMIT = 2000
DEFAULT_FILES = ("RALPH_TASK.md", "Plans.md", "prd.json")
_FILE_NAME = re.compile(
    r"[^\s:]*\.[A-Za-z]\w{0,8}|[.~]{0,2}/\S*|[.~]{1,2}|\S+/|[^\s:]*/[^\n]*\.(?:md|markdown|json|txt)",
    re.I,
)


Adapters = Callable[[str], type[Adapter]]


@dataclass(frozen=True)
class RunRequest:
    repo: Repository
    work: Task | Plan
    file: Path | None
    given: Mapping[str, Any]  # from flags
    saved: Mapping[str, Any]  # from tilldone.toml
    warnings: tuple[str, ...]
    picked: tuple[str, ...] = ()  # of a plan: --task
    everything: bool = False  # --all

    def settings(self, task: Task) -> Settings:
        """Flags, then the task, then tilldone.toml, then the defaults."""
        own = {
            "verify": task.verify,
            "max_iterations": task.max_iterations,
            "promise": task.promise,
        }
        own = {name: value for name, value in own.items() if value is not None}
        settings = Settings(**layered(self.saved, own, self.given))
        if settings.verify is not None and is_blank(settings.verify):
            raise BadInput("The verify command is empty or only a comment. Give a real one.")
        return settings


def read_request(
    cwd: Path,
    target: str | None,
    options: Mapping[str, object],
    *,
    picked: Sequence[str] = (),
    everything: bool = False,
    as_text: bool = False,
) -> RunRequest:
    """With `as_text`, a file is the goal whatever its format."""
    given = settings_format.checked(options)
    repo = Repository.around(cwd)
    found = settings_format.find_file(repo.root / repo.subdir, repo.root)
    saved = settings_format.read_file(found) if found else {}
    warnings: list[str] = []
    file = default_file(repo) if target is None else _named_file(cwd, target)
    work = _read(file, as_text, warnings) if file else _typed(target or "", warnings)
    if (picked or everything) and not isinstance(work, Plan):
        raise BadInput(
            "--task and --all choose among a plan's tasks. Give a plan, or leave them out."
        )
    if not any(name in layered(saved, given) for name in ("agent", "agent_cmd")):
        installed = registry.installed()
        if installed:
            saved["agent"] = installed[0]
            warnings.append(f"No --agent was given, so {installed[0]} is used: it is installed.")
    return RunRequest(repo, work, file, given, saved, tuple(warnings), tuple(picked), everything)


def layered(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win. Choosing another agent drops the settings that were the earlier one's."""
    merged: dict[str, Any] = {}
    for layer in layers:
        chosen, earlier = ((each.get("agent"), each.get("agent_cmd")) for each in (layer, merged))
        if any(chosen) and any(earlier) and chosen != earlier:
            own = ("agent", "agent_cmd", "agent_args", "model", "escalate")
            merged = {name: value for name, value in merged.items() if name not in own}
        merged |= layer
    return merged


def changed(settings: Settings, options: Mapping[str, object]) -> Settings:
    """The settings of a run that is resumed with these options. Globs add to the earlier ones."""
    given = settings_format.checked(options)
    for name in {"allow", "protect"} & given.keys():
        given[name] = tuple(dict.fromkeys((*getattr(settings, name), *given[name])))
    return Settings(**layered(asdict(settings), given))


def default_file(repo: Repository) -> Path | None:
    for folder in (repo.root / repo.subdir, repo.root):
        names = {name.lower(): name for name in sorted(os.listdir(folder), reverse=True)}
        for wanted in DEFAULT_FILES:
            if wanted.lower() in names:
                return folder / names[wanted.lower()]
    return None


def require_sound(settings: Settings, adapters: Adapters = registry.adapter_for) -> None:
    """Refuse what cannot work, or could not be kept to."""
    for role, adapter in _cast(settings, adapters).items():
        models = (
            [settings.model, settings.escalate or settings.model] if role == "agent" else [None]
        )
        if role == "judge":
            shared = settings.model if settings.judge == settings.agent else None
            models = [settings.judge_model or shared]
        if settings.max_cost and not all(map(adapter.measures_cost, models)):
            raise BadInput(
                f"--max-cost cannot be kept, because the cost of the agent {adapter.name!r} "
                "cannot be measured. Bound the run with --budget or --max-time instead."
            )
    if globs := (*settings.protect, *settings.allow):
        matcher(globs)  # now, and not after the work is done
    if settings.agent == "acp" and not settings.agent_args:
        raise BadInput("--agent acp needs the program to run: add --agent-arg PROGRAM.")
    for name in (settings.judge, settings.fallback):
        if name in ("acp", COMMAND_AGENT) and name != (settings.agent or COMMAND_AGENT):
            raise BadInput(f"{name!r} can only be the worker's agent. Name another one.")
    if settings.agent == COMMAND_AGENT:
        raise BadInput("Give the command with --agent-cmd, and no --agent.")


def require_installed(settings: Settings, adapters: Adapters = registry.adapter_for) -> None:
    if not (settings.agent or settings.agent_cmd):
        raise AgentMissing(
            f"No coding agent is installed. {adapters('claude').install} "
            "Or give any program with --agent-cmd."
        )
    for adapter in _cast(settings, adapters).values():
        if adapter.programs and not any(map(shutil.which, adapter.programs)):
            raise AgentMissing(f"The agent {adapter.name} is not installed. {adapter.install}")
    if settings.sandbox:
        sandbox.require()


def _cast(settings: Settings, adapters: Adapters) -> dict[str, type[Adapter]]:
    worker = COMMAND_AGENT if settings.agent_cmd else settings.agent
    names = {"agent": worker, "judge": settings.judge, "fallback": settings.fallback}
    if settings.judge_model:
        names["judge"] = settings.judge or worker
    return {role: adapters(name) for role, name in names.items() if name}


def _named_file(cwd: Path, target: str) -> Path | None:
    path = cwd / os.path.expanduser(target)
    if os.path.isfile(path):
        return path.parent.resolve() / path.name
    if len(target) < 1000 and _FILE_NAME.fullmatch(target.strip()):
        raise BadInput(f"There is no file {target}. Correct the name, or give a goal in words.")
    return None


def _read(file: Path, as_text: bool, warnings: list[str]) -> Task | Plan:
    from tilldone.formats.reader import read_file  # a typed goal needs none of the readers

    if as_text:
        return Task(goal=source.load(file).text)
    reading = read_file(file)
    warnings += reading.warnings
    if work := reading.task or reading.plan:
        return work
    raise BadInput(f"{file} holds signs, not a task. Give a goal, a task file or a plan.")


def _typed(goal: str, warnings: list[str]) -> Task:
    if not goal.strip():
        raise BadInput(
            f"There is no goal, and no {', '.join(DEFAULT_FILES[:-1])} or {DEFAULT_FILES[-1]}. "
            'Try: tilldone run "make the tests pass" --verify "pytest -q"'
        )
    if len(goal) > GOAL_LIMIT:
        warnings.append(
            f"The goal is cut to {GOAL_LIMIT:,} characters. "
            "Put a long one in a task file such as RALPH_TASK.md, which is never cut."
        )
    return Task(goal=encodable(goal[:GOAL_LIMIT]), title=one_line(goal, 72))
