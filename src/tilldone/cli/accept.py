"""`tilldone accept` and `tilldone discard`."""

from typing import TYPE_CHECKING

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import store_here

if TYPE_CHECKING:
    from tilldone.journal.follow import AnyState
    from tilldone.journal.store import Run


@click.command()
@options.which_run
@click.option("--no-commit", is_flag=True, help="Apply the work to your files, and commit nothing.")
@click.option("--force", is_flag=True, help="Take the work of a run that did not complete.")
@options.as_json
def accept(name: str | None, no_commit: bool, force: bool, as_json: bool) -> None:
    """Commit a run's work to your branch, as one commit per task."""
    from tilldone.views import either

    console = Console(as_json)
    state = accept_run(console, store_here().find(name), no_commit=no_commit, force=force)
    console.result(either.record(state))


@click.command()
@options.which_run
def discard(name: str | None) -> None:
    """Throw a run's worktree and branch away."""
    discard_run(Console(), store_here().find(name))


def accept_run(
    console: Console, run: "Run", *, no_commit: bool = False, force: bool = False
) -> "AnyState":
    from tilldone.engine import runs

    state, notes = runs.accept(run, no_commit=no_commit, force=force)
    commit = state.accepted and state.accepted.commit
    where = f"is committed as {commit[:7]}" if commit else "is in your files, uncommitted"
    console.say(f"Accepted {run.id}: the work {where}.", *notes)
    return state


def discard_run(console: Console, run: "Run") -> None:
    from tilldone.engine import runs

    state = runs.discard(run)
    console.say(f"Discarded the worktree and the branch of {run.id}.")
    if state.settings.in_place:
        console.say("It ran in place, so your files stay as they are.")
    elif state.head != state.base and not state.accepted:
        console.say(f"Until git prunes it, the work is commit {state.head.commit[:10]}.")
