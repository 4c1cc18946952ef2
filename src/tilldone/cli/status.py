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
    from tilldone.views import either

    console, store = Console(as_json), store_here()
    if not (name or as_json or next(store.runs(), None)):
        console.say("This repository has no runs yet. Start one with `tilldone run`.")
        return
    run = follow.find(store, name)
    live, state = run.is_live(), follow.load(run)
    if as_json:
        console.result(either.record(state, live=live))
        return
    console.say(either.title(state))
    show(console, state, live=live)
    if earlier := [] if name else list(itertools.islice(store.runs(), 1, 6)):
        console.say("", "Earlier runs:")
    for each in earlier:
        console.say(f"  {either.headline(follow.load(each), live=each.is_live())}")


def store_here() -> "Store":
    from pathlib import Path

    from tilldone.journal.store import Store
    from tilldone.system.repository import Repository

    store = Store(Repository.around(Path.cwd()))
    if (store.folder / "fleet").exists():  # some runs go on elsewhere, and are mirrored here
        from tilldone.fleet.client import catch_up

        catch_up(store)
    return store


def exit_status(state: "AnyState") -> int:
    return 0 if state.completed else 3 if state.stop and state.stop.reason == "agent_error" else 1


def show(console: Console, state: "AnyState", *, live: bool = False) -> None:
    from tilldone.views import either

    console.say_all(either.summary(state, live=live))
    if console.as_json:
        console.result(either.record(state, live=live))
