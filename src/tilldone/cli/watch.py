"""`tilldone watch`."""

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import exit_status, show, store_here
from tilldone.errors import Interrupted, TilldoneError

POLL_SECONDS = 0.2
LINES_OF_THE_PAST = 40


@click.command()
@options.which_run
def watch(name: str | None) -> int:
    """Follow a run until it stops, and exit as it does. Ctrl-C leaves it running."""
    import collections
    import time

    from tilldone.cli.detaching import output_of
    from tilldone.journal import follow
    from tilldone.system.files import read_tail
    from tilldone.views.run_view import narration, view_of

    console, run = Console(), follow.find(store_here(), name)
    follower, live = follow.Follower(run), run.is_live()
    past = (line for news in follower.news() for line in narration(*news))
    recent = collections.deque(past, LINES_OF_THE_PAST)
    state = follower.state
    console.say(f"{run.id}  {view_of(state).title}", *(recent if live else ()))
    try:
        if live:
            console.go_live(state)
        while live and not state.stop:
            time.sleep(POLL_SECONDS)
            live = run.is_live()  # before reading, so that its last events are not missed
            console.say_all(line for news in follower.news() for line in narration(*news))
    except Interrupted as signalled:
        console.say(f"{run.id} goes on. `tilldone stop {run.id}` ends it.")
        return 128 + signalled.signal_number
    except FileNotFoundError:
        said = read_tail(output_of(run), 4000).partition("Error: ")[2].strip()
        raise TilldoneError(f"{run.id} could not start. {said}") from None
    finally:
        console.end_live()
    for _ in range(50):  # so that a command that follows this one finds the run free
        time.sleep(0.1 * (live := live and run.is_live()))
    console.say("")
    show(console, follower.current())
    return exit_status(state)
