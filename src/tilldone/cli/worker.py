"""`tilldone worker`."""

import click

from tilldone.cli import options
from tilldone.cli.console import Console


@click.command()
@click.option("--temporal", metavar="HOST:PORT", help="The Temporal server.")
@click.option(
    "--allow-remote",
    "remotes",
    metavar="GIT_URL",
    multiple=True,
    required=True,
    help="Take plans that work through this remote. It may be repeated.",
)
@click.option(
    "--slots",
    metavar="N",
    type=click.IntRange(1, 1000),
    default=1,
    help="How many tasks run here at once. Default: 1.",
)
@click.option("--namespace", metavar="NAME", help="The Temporal namespace.")
@click.option("--task-queue", metavar="NAME", help="The Temporal task queue. Default: tilldone.")
def worker(remotes: tuple[str, ...], slots: int, **fleet: str | None) -> None:
    """Work on plans that are submitted to a fleet, with this machine's agent.

    Whoever can push to an allowed remote can run any command here.
    """
    import asyncio
    from pathlib import Path

    from tilldone.fleet.client import require_temporalio
    from tilldone.fleet.remote import Remote

    require_temporalio()  # before the next import, which fails without the extra
    from tilldone.fleet.worker import serve

    allowed = [Remote.named(name, Path.cwd()) for name in remotes]
    asyncio.run(serve(options.given(fleet), slots, allowed, Console().say))
