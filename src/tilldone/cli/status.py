"""`tilldone status`."""

from typing import TYPE_CHECKING

import click

from tilldone.cli import options
from tilldone.cli.console import Console

if TYPE_CHECKING:
    from tilldone.journal.store import Store
    from tilldone.rules.state import State

DIFF_LINES = 120


@click.command()
@options.which_run
@options.as_json
def status(name: str | None, as_json: bool) -> None:
    """Show how a run stands: the latest, unless one is named."""
    import itertools

    from tilldone.rules.text import one_line
    from tilldone.views.record import record_of
    from tilldone.views.summary import headline

    console, store = Console(as_json), store_here()
    if not (name or as_json or next(store.runs(), None)):
        console.say("This repository has no runs yet. Start one with `tilldone run`.")
        return
    run = store.find(name)
    live, state = run.is_live(), run.state()
    if as_json:
        console.result(record_of(state, live=live))
        return
    console.say(f"Task: {one_line(state.task.title or state.task.goal)}")
    show(console, state, live=live)
    if earlier := [] if name else list(itertools.islice(store.runs(), 1, 6)):
        console.say("", "Earlier runs:")
        console.say_all(f"  {headline(each.state(), live=each.is_live())}" for each in earlier)


def store_here() -> "Store":
    from pathlib import Path

    from tilldone.journal.store import Store
    from tilldone.system.repository import Repository

    return Store(Repository.around(Path.cwd()))


def show(console: Console, state: "State", *, live: bool = False) -> None:
    from tilldone.views.record import record_of
    from tilldone.views.summary import summary

    console.say_all(summary(state, live=live, diff=_changed_checks(state)))
    console.result(record_of(state, live=live))


def _changed_checks(state: "State") -> str:
    from pathlib import Path

    from tilldone.system.git import Git

    proof = state.last and state.last.proof
    if not (proof and proof.changed_checks and state.stop and state.stop.reason == "needs_review"):
        return ""
    asked = ("diff-tree", "-p", state.base.tree, state.head.tree, "--", *proof.changed_checks[:200])
    lines = (Git(Path(state.place.root)).maybe(*asked) or "").split("\n")
    more = [f"(and {len(lines) - DIFF_LINES} more lines)"] if len(lines) > DIFF_LINES else []
    return "\n".join([line[:300] for line in lines[:DIFF_LINES]] + more)
