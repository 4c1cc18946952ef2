"""`tilldone run` and `tilldone resume`."""

from typing import Any

import click

from tilldone.cli import options
from tilldone.cli.console import Console

_FLEET = ("temporal", "remote", "namespace", "task_queue")
_accept = click.option("--accept", is_flag=True, help="Accept the work if the run completes.")


@click.command()
@click.argument("target", metavar="[GOAL | FILE]", required=False)
@options.settings(*options.CHANGEABLE, *options.FIXED)
@click.option("--task", "picked", metavar="ID", multiple=True, help="Run this task of a plan.")
@click.option("--all", "everything", is_flag=True, help="Also run tasks not marked [ralph].")
@click.option("--temporal", metavar="HOST:PORT", help="Run a plan on a fleet of workers.")
@click.option("--remote", metavar="GIT_URL", help="The git remote that the fleet works through.")
@click.option("--namespace", metavar="NAME", help="The Temporal namespace.")
@click.option("--task-queue", metavar="NAME", help="The Temporal task queue.")
@_accept
@click.option("--dry-run", is_flag=True, help="Show what would be run, and create nothing.")
@options.as_json
def run(
    target: str | None,
    picked: tuple[str, ...],
    everything: bool,
    accept: bool,
    dry_run: bool,
    as_json: bool,
    **values: Any,
) -> int:
    """Run the loop on a goal, a task file or a plan.

    With no argument it looks for RALPH_TASK.md, Plans.md and prd.json. Flags win over the task
    file, which wins over tilldone.toml.
    """
    from pathlib import Path

    from tilldone.cli import attending
    from tilldone.engine.order import read_order

    fleet = options.given({name: values.pop(name) for name in _FLEET})
    console, given = Console(as_json), options.given(values)
    if target is None and console.can_ask:
        target = attending.ask_for_goal(given)
    order = read_order(Path.cwd(), target, given, picked=picked, everything=everything)
    if dry_run:
        return attending.rehearse(console, order)
    return attending.start(console, order, accept=accept, fleet=fleet)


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
