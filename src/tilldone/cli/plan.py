"""`tilldone plan`."""

from pathlib import Path
from typing import Any

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.errors import BadInput

_FLAGS = options.named(
    "--agent",
    "--agent-cmd",
    "--agent-arg",
    "--model",
    "--timeout",
    "--verify-timeout",
    "--setup",
    "--copy",
    "--sandbox",
)
# In tilldone.toml these settings are meant for runs, so drafting does not take them from there.
_RUN_SETTINGS_UNSET = {"max_iterations": None, "in_place": False, "max_cost": None}


@click.command()
@click.argument("target", metavar="GOAL | FILE")
@click.option("--output", metavar="FILE", default="Plans.md", help="Default: Plans.md.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--max-iter", metavar="N", help="The most drafts. Default: 3.")
@options.settings(*_FLAGS)
def plan(target: str, output: str, force: bool, **values: Any) -> None:
    """Have the agent draft a Plans.md for a goal or a PRD file."""
    from tilldone.engine.drafting import draft_plan
    from tilldone.engine.request import read_request
    from tilldone.rules.settings import Settings
    from tilldone.rules.task import Task
    from tilldone.system.files import write_atomic

    console = Console()
    path = Path(output)
    request = read_request(Path.cwd(), target, options.given(values), as_text=True)
    assert isinstance(request.work, Task)  # `as_text` reads even a plan as one goal
    if path.is_dir() or not path.parent.is_dir():
        raise BadInput(f"{path} cannot be written. Give --output a file in a folder that exists.")
    may_replace = force
    if path.exists() and not force:
        _require_consent_to_replace(console, path)
        may_replace = True
    console.say_all(f"Note: {warning}" for warning in request.warnings)

    settings = Settings(**request.values(_RUN_SETTINGS_UNSET))
    text = draft_plan(request, request.work.goal, settings, console.say)
    while path.exists() and not may_replace:  # someone made it while the agent was drafting
        path = path.with_stem(f"{path.stem}-draft")
    write_atomic(path, text.encode())
    _show_draft(console, path, text)


def _require_consent_to_replace(console: Console, path: Path) -> None:
    """Ask whether the file may be replaced. Refuse if the answer is no, or nobody can be asked."""
    if console.can_ask and click.confirm(f"{path} exists. Replace it?"):
        return
    raise BadInput(f"{path} exists. Name another file with --output, or add --force.")


def _show_draft(console: Console, path: Path, text: str) -> None:
    """List the tasks of the plan that was written, and say how to run it."""
    import shlex

    from tilldone.formats.reader import read_text

    console.say("", f"Wrote {path}:")
    drafted = read_text(text, "Plans.md").plan
    if drafted:
        for task in drafted.tasks:
            console.say(f"  {task.id}  {task.title}", f"      verify: {task.verify or 'none'}")
    console.say("", f"Read it, then: tilldone run {shlex.quote(str(path))} --jobs 4")
