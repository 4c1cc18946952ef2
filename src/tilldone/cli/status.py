"""`tilldone status`."""

from typing import TYPE_CHECKING

import click

from tilldone.cli import options
from tilldone.cli.console import Console

if TYPE_CHECKING:
    from tilldone.journal.follow import AnyState
    from tilldone.journal.store import Store


@click.command()
@options.which_run
@options.as_json
def status(name: str | None, as_json: bool) -> None:
    """Show how a run stands: the latest, unless one is named."""
    import itertools

    from tilldone.journal import follow
    from tilldone.views.run_view import current_view

    console = Console(as_json)
    store = store_here()
    if not (name or as_json or next(store.runs(), None)):
        console.say("This repository has no runs yet. Start one with `tilldone run`.")
        return
    view = current_view(follow.find(store, name))
    if as_json:
        console.result(view.record())
        return
    console.say(view.title, *view.summary())
    if name:
        return
    earlier = list(itertools.islice(store.runs(), 1, 6))
    if earlier:
        console.say("", "Earlier runs:")
    for run in earlier:
        console.say(f"  {current_view(run).headline}")


def store_here() -> "Store":
    from pathlib import Path

    from tilldone.journal.moving import store_for
    from tilldone.system.repository import Repository

    store = store_for(Repository.around(Path.cwd()))
    if (store.folder / "fleet").exists():  # some runs go on elsewhere, and are mirrored here
        from tilldone.fleet.client import catch_up

        catch_up(store)
    return store


def exit_status(state: "AnyState") -> int:
    if state.completed:
        return 0
    if state.stop and state.stop.reason == "agent_error":
        return 3
    return 1


def show(console: Console, state: "AnyState", *, live: bool = False) -> None:
    """Print a run's summary, and with --json its record."""
    from tilldone.journal import follow
    from tilldone.views.run_view import current_view, view_of

    view = view_of(state, live)
    if view.in_plan:  # only its plan knows whether it has landed
        view = current_view(follow.find(store_here(), state.id))
    console.say_all(view.summary())
    if console.as_json:
        console.result(view.record())
