"""`tilldone plan`."""

from typing import Any

import click

from tilldone.cli import options
from tilldone.cli.console import Console

_FLAGS = ("--agent", "--agent-cmd", "--agent-arg", "--model", "--timeout", "--verify-timeout")


@click.command()
@click.argument("target", metavar="GOAL | FILE")
@click.option("--output", metavar="FILE", default="Plans.md", help="Default: Plans.md.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--max-iter", metavar="N", help="The most drafts. Default: 3.")
@options.settings(*options.rows(*_FLAGS, "--setup", "--copy", "--sandbox"))
def plan(target: str, output: str, force: bool, **values: Any) -> None:
    """Have the agent draft a Plans.md for a goal or a PRD file."""
    import shlex
    from pathlib import Path

    from tilldone.engine.drafting import draft_plan
    from tilldone.engine.request import layered, read_request
    from tilldone.errors import BadInput
    from tilldone.formats.reader import read_text
    from tilldone.rules.settings import Settings
    from tilldone.rules.task import Task
    from tilldone.system.files import write_atomic

    console, path = Console(), Path(output)
    order = read_request(Path.cwd(), target, options.given(values), as_text=True)
    assert isinstance(order.work, Task)
    if path.is_dir() or not path.parent.is_dir():
        raise BadInput(f"{path} cannot be written. Give --output a file in a folder that exists.")
    if path.exists() and not force:
        force = console.can_ask and click.confirm(f"{path} exists. Replace it?")
        if not force:
            raise BadInput(f"{path} exists. Name another file with --output, or add --force.")
    console.say_all(f"Note: {warning}" for warning in order.warnings)
    own = {"max_iterations": None, "in_place": False, "max_cost": None}  # those are for runs
    settings = Settings(**layered(order.saved, own, order.given))
    text = draft_plan(order, order.work.goal, settings, console.say)
    while path.exists() and not force:  # someone made it while the agent was drafting
        path = path.with_stem(f"{path.stem}-draft")
    write_atomic(path, text.encode())
    drafted = read_text(text, "Plans.md").plan
    console.say("", f"Wrote {path}:")
    for task in drafted.tasks if drafted else ():
        console.say(f"  {task.id}  {task.title}", f"      verify: {task.verify or 'none'}")
    console.say("", f"Read it, then: tilldone run {shlex.quote(str(path))} --jobs 4")
