"""Turn a wish into a task and settings that a chat can keep to."""

from collections.abc import Iterator
from pathlib import Path

from tilldone.agents import registry
from tilldone.editor.chat_commands import ChatCommand
from tilldone.engine.request import (
    RunRequest,
    default_file,
    read_request,
    require_installed,
    require_sound,
)
from tilldone.errors import AgentMissing, BadInput
from tilldone.formats import settings as settings_format
from tilldone.journal.store import Store
from tilldone.rules import events as ev
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.task import Task
from tilldone.system.repository import Repository


def order_for(editor: str, folder: Path, command: ChatCommand) -> tuple[RunRequest, Task, Settings]:
    repo = Repository.around(folder)
    target = command.target or (None if default_file(repo) else command.otherwise)
    if target == "":
        raise BadInput(
            "There is no RALPH_TASK.md. Write one, or name a file or a goal: "
            '"Start a Ralph loop to make the tests pass".'
        )
    order = read_request(folder, target, {"in_place": True, **_judging_agent(editor, repo)})
    if not isinstance(order.work, Task):
        raise BadInput(f"{order.file} is a plan. Use `tilldone run`, or name one task or goal.")
    settings = order.settings(order.work)
    require_keepable(editor, settings)
    require_sound(settings)
    if (settings.fierce or not settings.verify) and (missing := _missing(settings)):
        why = "With `fierce`" if settings.verify else "With no verify command"
        raise BadInput(
            f"{why}, a judge reviews each iteration, and none can run. {missing} "
            "Or set `verify`, without `fierce`, in tilldone.toml."
        )
    return order, order.work, settings


def require_keepable(editor: str, settings: Settings) -> None:
    if settings.sandbox:
        raise BadInput("A chat cannot be confined. Remove `sandbox`, or use `tilldone run`.")
    if settings.max_cost and editor == "cursor":
        raise BadInput("Cursor reports no cost. Replace `max_cost` with `budget` or `max_time`.")


def judge_trouble(state: State) -> Iterator[str]:
    if state.gate_on and (missing := _missing(state.settings)):
        yield (
            f"This task needs a judge before it can count as done, and none can run. {missing} "
            "Or stop, set `agent` or `no_gate = true` in tilldone.toml, and start again."
        )


def unfinished(store: Store) -> State | None:
    """This checkout's latest in-place run, if it can go on."""
    for run in store.runs():
        start = run.first_event()
        if isinstance(start, ev.RunStarted) and start.place.worktree == str(store.repo.root):
            state = run.state()
            return None if state.completed or state.accepted or state.discarded else state
    return None


def _judging_agent(editor: str, repo: Repository) -> dict[str, str]:
    """The configured agent, else the editor's own, else any that is installed."""
    found = settings_format.find_file(repo.root / repo.subdir, repo.root)
    saved = settings_format.read_file(found) if found else {}
    if "agent" in saved or "agent_cmd" in saved:
        return {}
    installed = registry.installed()
    return {"agent": editor if editor in installed or not installed else installed[0]}


def _missing(settings: Settings) -> str:
    judge = Settings(agent=settings.judge) if settings.judge else settings
    try:
        require_installed(judge)
    except AgentMissing as missing:
        return str(missing)
    return ""
