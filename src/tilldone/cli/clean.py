"""`tilldone clean`."""

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import store_here
from tilldone.errors import TilldoneError


@click.command()
@options.which_run
@click.option("--force", is_flag=True, help="Clean other runs too. Their branches stay.")
def clean(name: str | None, force: bool) -> None:
    """Remove the worktrees and logs of accepted and discarded runs.

    It cleans all such runs, unless you name one.
    """
    from tilldone.cli.detaching import output_of
    from tilldone.engine.lifecycle import cleaning

    store = store_here()
    runs = [store.find(name)] if name else list(store.runs())
    said = []
    for run in reversed(runs):
        try:
            if cleaning.clean(run, force=force):
                output_of(run).unlink(missing_ok=True)
                said.append(f"Removed the worktrees and logs of {run.id}.")
        except TilldoneError as reason:
            if name:
                raise
            said.append(f"Kept: {reason}")
    Console().say_all(said or ["There is nothing to remove."])
