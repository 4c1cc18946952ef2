"""`tilldone accept` and `tilldone discard`."""

from typing import TYPE_CHECKING

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import store_here
from tilldone.errors import BadInput, Refused

if TYPE_CHECKING:
    from tilldone.journal.follow import AnyState
    from tilldone.journal.store import Run


@click.command()
@options.which_run
@click.option("--no-commit", is_flag=True, help="Apply the work to your files, and commit nothing.")
@click.option("--force", is_flag=True, help="Take the work of a run that did not complete.")
@click.option("--branch", metavar="NAME", help="Commit to a new branch, not to your checkout.")
@click.option("--pr", is_flag=True, help="Push a new branch, and open a pull request through gh.")
@options.as_json
def accept(
    name: str | None, no_commit: bool, force: bool, branch: str | None, pr: bool, as_json: bool
) -> None:
    """Commit a run's work to your branch, as one commit per task."""
    from tilldone.engine.handover import pull_request
    from tilldone.journal.follow import load
    from tilldone.views import either

    elsewhere = pr or branch is not None
    if no_commit and elsewhere:
        raise BadInput("--branch and --pr make commits. Leave out --no-commit, or them.")
    console, store = Console(as_json), store_here()
    run, remote = store.find(name), pull_request.remote_for(store.repo) if pr else None
    if elsewhere:
        state = load(run)
        earlier = state.accepted and state.accepted.branch
        if state.accepted and not (earlier and branch in (None, earlier)):
            raise Refused(f"{run.id} was accepted before: the work {_whereabouts(state)}.")
        branch = (earlier or pull_request.branch_for(state)) if branch is None else branch
    state = accept_run(console, run, no_commit=no_commit, force=force, branch=branch)
    record = dict(either.record(state))
    if remote and branch:
        record["pull_request"] = pull_request.open_for(store.repo, run, state, branch, remote)
        console.say(f"Opened a pull request: {record['pull_request']}")
    console.result(record)


@click.command()
@options.which_run
def discard(name: str | None) -> None:
    """Throw a run's worktree and branch away."""
    discard_run(Console(), store_here().find(name))


def accept_run(
    console: Console,
    run: "Run",
    *,
    no_commit: bool = False,
    force: bool = False,
    branch: str | None = None,
) -> "AnyState":
    from tilldone.engine import runs

    state, notes = runs.accept(run, no_commit=no_commit, force=force, branch=branch)
    console.say(f"Accepted {run.id}: the work {_whereabouts(state)}.", *notes)
    return state


def _whereabouts(state: "AnyState") -> str:
    if state.accepted and state.accepted.empty:
        held = state.accepted.commit
        why = f"is in {held[:7]} already" if held else "changes nothing"
        return f"{why}, so there was nothing to commit"
    if not (state.accepted and state.accepted.commit):
        return "is in your files, uncommitted"
    on = f" on the branch {state.accepted.branch}" if state.accepted.branch else ""
    return f"is committed as {state.accepted.commit[:7]}{on}"


def discard_run(console: Console, run: "Run") -> None:
    from tilldone.engine import runs

    state = runs.discard(run)
    console.say(f"Discarded the worktree and the branch of {run.id}.")
    if state.settings.in_place:
        console.say("It ran in place, so your files stay as they are.")
    elif state.head != state.base and not state.accepted:
        console.say(f"Until git prunes it, the work is commit {state.head.commit[:10]}.")
