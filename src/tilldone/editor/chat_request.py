"""Turn what the user said in a chat into a run that a chat can keep to."""

from pathlib import Path

from tilldone.agents import registry
from tilldone.editor.chat_commands import ChatCommand
from tilldone.engine.classic import with_checklist
from tilldone.engine.lifecycle.new_run import NewTask
from tilldone.engine.preflight import require_installed, require_sound
from tilldone.engine.request import default_file, names_an_agent, read_request, saved_settings
from tilldone.errors import AgentMissing, BadInput
from tilldone.rules.settings import Settings
from tilldone.rules.task import Task
from tilldone.system.repository import Repository


def new_chat_run(editor: str, folder: Path, command: ChatCommand) -> NewTask:
    """Check a request to start a loop. Nothing is created yet."""
    repo = Repository.around(folder)
    options = {"in_place": True, **_judging_agent(editor, repo)}
    request = with_checklist(read_request(folder, _target(repo, command), options))
    if not isinstance(request.work, Task):
        raise BadInput(f"{request.file} is a plan. Use `tilldone run`, or name one task or goal.")
    new = NewTask(request, request.work)
    require_fit_for_chat(editor, new.settings)
    require_sound(new.settings)
    _require_verifier(new.settings)
    return new


def require_fit_for_chat(editor: str, settings: Settings) -> None:
    """Refuse the settings that cannot be kept to when a chat does the work."""
    if settings.sandbox:
        raise BadInput("A chat cannot be confined. Remove `sandbox`, or use `tilldone run`.")
    if settings.max_cost and editor == "cursor":
        raise BadInput("Cursor reports no cost. Replace `max_cost` with `budget` or `max_time`.")


def why_no_judge(settings: Settings) -> str | None:
    """Say why no judge can run on this machine, or return None if one can."""
    if settings.judge:
        settings = Settings(agent=settings.judge)
    try:
        require_installed(settings)
    except AgentMissing as missing:
        return str(missing)
    return None


def _target(repo: Repository, command: ChatCommand) -> str | None:
    """Return the goal or the file to run. None stands for the default file."""
    if command.target:
        return command.target
    if default_file(repo):
        return None
    if not command.otherwise:
        raise BadInput(
            "There is no RALPH_TASK.md. Write one, or name a file or a goal: "
            '"Start a Ralph loop to make the tests pass".'
        )
    return command.otherwise


def _require_verifier(settings: Settings) -> None:
    """Refuse a run in which every iteration needs a judge, if none can run."""
    if settings.verify and not settings.fierce:
        return
    missing = why_no_judge(settings)
    if missing:
        why = "With `fierce`" if settings.verify else "With no verify command"
        raise BadInput(
            f"{why}, a judge reviews each iteration, and none can run. {missing} "
            "Or set `verify`, without `fierce`, in tilldone.toml."
        )


def _judging_agent(editor: str, repo: Repository) -> dict[str, str]:
    """Choose the configured agent, else the editor's own, else any that is installed."""
    if names_an_agent(saved_settings(repo)):
        return {}
    installed = registry.installed()
    if installed and editor not in installed:
        return {"agent": installed[0]}
    return {"agent": editor}
