"""`tilldone accept` and `tilldone discard`."""

from typing import TYPE_CHECKING

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import store_here
from tilldone.errors import BadInput, Refused

if TYPE_CHECKING:
    from tilldone.engine.handover.destination import Destination
    from tilldone.journal.follow import AnyState
    from tilldone.journal.store import Run
    from tilldone.rules.events import Accepted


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
    from tilldone.engine.handover.destination import ToBranch, ToFiles, ToHead
    from tilldone.views.run_view import view_of

    to_a_branch = pr or branch is not None
    if no_commit and to_a_branch:
        raise BadInput("--branch and --pr make commits. Leave out --no-commit, or them.")
    console = Console(as_json)
    store = store_here()
    run = store.find(name)
    remote = pull_request.remote_for(store.repo) if pr else None
    destination: Destination = ToHead()
    if no_commit:
        destination = ToFiles()
    elif to_a_branch:
        branch = _branch_to_use(run, branch)
        destination = ToBranch(branch)
    state = accept_run(console, run, destination, force=force)
    record = dict(view_of(state).record())
    if remote and branch:
        address = pull_request.open_for(store.repo, run, state, branch, remote)
        console.say(f"Opened a pull request: {address}")
        record["pull_request"] = address
    console.result(record)


@click.command()
@options.which_run
def discard(name: str | None) -> None:
    """Throw a run's worktree and branch away."""
    discard_run(Console(), store_here().find(name))


def accept_run(
    console: Console, run: "Run", destination: "Destination", *, force: bool = False
) -> "AnyState":
    """Accept a run, and tell the user where its work is now."""
    from tilldone.engine.handover import accept as accepting
    from tilldone.journal.follow import load
    from tilldone.views.lines import note
    from tilldone.views.run_view import view_of

    console.say_all(map(note, view_of(load(run)).big_files))
    state, notes = accepting.accept(run, destination, force=force)
    assert state.accepted
    console.say(f"Accepted {run.id}: the work {_whereabouts(state.accepted)}.", *notes)
    return state


def discard_run(console: Console, run: "Run") -> None:
    """Discard a run, and tell the user what is left of its work."""
    from tilldone.engine.handover import discard as discarding

    state = discarding.discard(run)
    console.say(f"Discarded the worktree and the branch of {run.id}.")
    if state.settings.in_place:
        console.say("It ran in place, so your files stay as they are.")
    elif state.head != state.base and not state.accepted:
        console.say(f"Until git prunes it, the work is commit {state.head.commit[:10]}.")


def _branch_to_use(run: "Run", named: str | None) -> str:
    """Choose the branch for `--branch` or `--pr`. A `--pr` that failed can be tried again."""
    from tilldone.engine.handover.pull_request import branch_for
    from tilldone.journal.follow import load

    state = load(run)
    if state.accepted:
        earlier = state.accepted.branch
        if earlier and named in (None, earlier):
            return earlier
        raise Refused(f"{run.id} was accepted before: the work {_whereabouts(state.accepted)}.")
    if named is None:
        return branch_for(state)
    return named


def _whereabouts(accepted: "Accepted") -> str:
    if accepted.empty and accepted.commit:
        return f"is in {accepted.commit[:7]} already, so there was nothing to commit"
    if accepted.empty:
        return "changes nothing, so there was nothing to commit"
    if not accepted.commit:
        return "is in your files, uncommitted"
    if accepted.branch:
        return f"is committed as {accepted.commit[:7]} on the branch {accepted.branch}"
    return f"is committed as {accepted.commit[:7]}"
