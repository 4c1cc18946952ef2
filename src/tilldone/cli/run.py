"""`tilldone run` and `tilldone resume`."""

from typing import Any

import click

from tilldone.cli import options
from tilldone.cli.console import Console

_accept = click.option("--accept", is_flag=True, help="Accept the work if the run completes.")


@click.command()
@click.argument("target", metavar="[GOAL | FILE]", required=False)
@options.settings(*options.CHANGEABLE, *options.FIXED)
@_accept
@click.option("--dry-run", is_flag=True, help="Show what would be run, and create nothing.")
@options.as_json
def run(target: str | None, accept: bool, dry_run: bool, as_json: bool, **values: Any) -> int:
    """Run the loop on a goal or a task file.

    With no argument it looks for RALPH_TASK.md, Plans.md and prd.json. Flags win over the task
    file, which wins over tilldone.toml.
    """
    from pathlib import Path

    from tilldone.cli import attending
    from tilldone.engine.order import read_order

    console, given = Console(as_json), options.given(values)
    if target is None and console.can_ask:
        target = attending.ask_for_goal(given)
    order = read_order(Path.cwd(), target, given)
    if dry_run:
        return attending.rehearse(console, order)
    return attending.start(console, order, accept=accept)


@click.command()
@options.which_run
@options.settings(*options.CHANGEABLE)
@_accept
@options.as_json
def resume(name: str | None, accept: bool, as_json: bool, **values: Any) -> int:
    """Go on with a run that stopped or was killed.

    Limits are totals for the whole run: after 10 iterations, --max-iter 15 gives 5 more.
    """
    from tilldone.cli import attending
    from tilldone.cli.status import store_here

    store = store_here()
    given = options.given(values)
    return attending.resume(Console(as_json), store, store.find(name), given, accept=accept)
