"""`tilldone steer`, `pause`, `stop` and `rewind`."""

import re
from typing import Literal

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import store_here
from tilldone.errors import BadInput


@click.command()
@click.argument("text")
@options.which_run
@click.option("--now", is_flag=True, help="Restart the current worker. Its edits stay.")
def steer(text: str, name: str | None, now: bool) -> None:
    """Tell the next worker, and all after it, something more."""
    from tilldone.engine.lifecycle import steering
    from tilldone.journal import follow

    text, name = text_and_name(text, name)
    run = follow.find(store_here(), name)
    said = steering.steer(run, text, now=now)
    Console().say(f"Steered {run.id}. {said}")


@click.command()
@options.which_run
def pause(name: str | None) -> None:
    """Hold a run after its current iteration, until `tilldone resume`."""
    _ask(name, "pause")


@click.command()
@options.which_run
def stop(name: str | None) -> None:
    """End a run after its current iteration. It can be resumed."""
    _ask(name, "stop")


@click.command()
@options.iteration_and_run("N [RUN]")
def rewind(words: tuple[str, ...]) -> None:
    """Go on from the checkpoint of iteration N; 0 is the start. Later ones are kept."""
    from tilldone.engine.lifecycle import rewinding
    from tilldone.journal import follow
    from tilldone.views.lines import verbatim
    from tilldone.views.run_view import current_view

    number, name = options.number_and_name(words)
    if number is None:
        raise BadInput("Name the iteration to go on from: tilldone rewind 2")
    run = follow.find(store_here(), name)
    state, later_work = rewinding.rewind(run, number)
    point = f"iteration {number}" if number else "its start"
    go_on = f"tilldone resume {run.whole.id}"
    higher_cap = current_view(run).higher_limits().get("max_iterations")
    if higher_cap:
        go_on += f" --max-iter {higher_cap}"
    Console().say(
        f"Rewound {run.id} to {point}.",
        f"The later work is kept on {state.place.branch}, as commit {later_work[:10]}.",
        verbatim(f"  {go_on}  # go on"),
    )


def text_and_name(first: str, second: str | None) -> tuple[str, str | None]:
    """Read a text and a run's name, in either order."""
    if re.fullmatch(r"ralph-\d+(\.\d+)?", first, re.IGNORECASE):
        return second or "", first
    return first, second


def _ask(name: str | None, action: Literal["pause", "stop"]) -> None:
    from tilldone.engine.lifecycle import steering

    run = store_here().find(name)
    if steering.ask(run, action):
        said = f"will {action} after its current iteration. `tilldone resume` lets it go on"
    else:
        said = f"is not running, so there is nothing to {action}"
    Console().say(f"{run.id} {said}.")
