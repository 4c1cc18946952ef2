"""`tilldone watch`."""

import time
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import exit_status, show, store_here
from tilldone.errors import Interrupted, TilldoneError

if TYPE_CHECKING:
    from tilldone.journal.follow import Follower

POLL_SECONDS = 0.2
RELEASE_SECONDS = 5
EARLIER_LINES = 40  # shown of what happened before the watch began


@click.command()
@options.which_run
def watch(name: str | None) -> int:
    """Follow a run until it stops, and exit as it does. Ctrl-C leaves it running."""
    from tilldone.cli.detaching import output_of
    from tilldone.engine.lifecycle.steering import wait_for_release
    from tilldone.journal import follow
    from tilldone.system.files import read_tail
    from tilldone.views.run_view import current_view, view_of

    console = Console()
    run = follow.find(store_here(), name)
    follower = follow.Follower(run)
    live = run.is_live()
    recent = deque(_news(follower), EARLIER_LINES)
    state = follower.state
    console.say(f"{run.id}  {view_of(state).title}")
    try:
        if live:
            console.say_all(recent)
            console.go_live(state)
        while live and not state.stop:
            time.sleep(POLL_SECONDS)
            live = run.is_live()  # before reading, so that its last events are not missed
            console.say_all(_news(follower))
    except Interrupted as signalled:
        console.say(f"{run.id} goes on. `tilldone stop {run.id}` ends it.")
        return 128 + signalled.signal_number
    except FileNotFoundError:  # a run whose baseline cannot run is removed
        said = read_tail(output_of(run), 4000).strip()
        raise TilldoneError(f"{run.id} could not start.\n{said}".strip()) from None
    finally:
        console.end_live()
    if live:  # so that the user's next command finds the run free
        wait_for_release(run, RELEASE_SECONDS)
    console.say("")
    show(console, follower.current())
    if state.completed and current_view(run).stop_reason not in (None, "completed"):
        return 1  # a plan's task that passed its own check, and did not land
    return exit_status(state)


def _news(follower: "Follower") -> Iterator[str]:
    """Yield the lines for the events that were written since the last call."""
    from tilldone.views.run_view import narration

    for state, event in follower.news():
        yield from narration(state, event)
