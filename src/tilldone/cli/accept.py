"""`tilldone accept` and `tilldone discard`."""

from typing import TYPE_CHECKING

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import store_here
from tilldone.errors import BadInput, Refused

if TYPE_CHECKING:
    from tilldone.engine.handover.commits import Commits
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
@click.option("--message", "-m", metavar="TEXT", help="Make one commit, with this message.")
@click.option("--keep-commits", is_flag=True, help="Keep the workers' commits apart.")
@options.as_json
def accept(
    name: str | None,
    no_commit: bool,
    force: bool,
    branch: str | None,
    pr: bool,
    message: str | None,
    keep_commits: bool,
    as_json: bool,
) -> None:
    """Commit a run's work to your branch, as one commit per task."""
    from tilldone.engine.handover import pull_request
    from tilldone.engine.handover.destination import ToBranch, ToFiles, ToHead
    from tilldone.views.run_view import view_of

    to_a_branch = pr or branch is not None
    commits = _commits_asked_for(message, keep_commits)
    if no_commit and (to_a_branch or commits):
        raise BadInput(
            "--branch, --pr, -m and --keep-commits make commits. Leave out --no-commit, or them."
        )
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
    state = accept_run(console, run, destination, force=force, commits=commits)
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
    console: Console,
    run: "Run",
    destination: "Destination",
    *,
    force: bool = False,
    commits: "Commits | None" = None,
) -> "AnyState":
    """Accept a run, and tell the user where its work is now."""
    from tilldone.engine.handover import accept as accepting
    from tilldone.journal.follow import load
    from tilldone.views.lines import note
    from tilldone.views.run_view import view_of

    console.say_all(map(note, view_of(load(run)).big_files))
    state, notes = accepting.accept(run, destination, force=force, commits=commits)
    assert state.accepted
    console.say(f"Accepted {run.id}: the work {_whereabouts(state, state.accepted)}.", *notes)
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


def _commits_asked_for(message: str | None, keep_commits: bool) -> "Commits | None":
    from tilldone.engine.handover.commits import AsMade, Single
    from tilldone.rules.text import printable

    if message is None:
        return AsMade() if keep_commits else None
    if keep_commits:
        raise BadInput("-m makes one commit, and --keep-commits several. Give one of them.")
    if not printable(message).strip():
        raise BadInput("The message is empty. Write one, or leave out -m.")
    return Single(message)


def _branch_to_use(run: "Run", named: str | None) -> str:
    """Choose the branch for `--branch` or `--pr`. A `--pr` that failed can be tried again."""
    from tilldone.engine.handover.pull_request import branch_for
    from tilldone.journal.follow import load

    state = load(run)
    if state.accepted:
        earlier = state.accepted.branch
        if earlier and named in (None, earlier):
            return earlier
        where = _whereabouts(state, state.accepted)
        raise Refused(f"{run.id} was accepted before: the work {where}.")
    if named is None:
        return branch_for(state)
    return named


def _whereabouts(state: "AnyState", accepted: "Accepted") -> str:
    if accepted.empty and accepted.commit:
        return f"is in {accepted.commit[:7]} already, so there was nothing to commit"
    if accepted.empty:
        return "changes nothing, so there was nothing to commit"
    if not accepted.commit:
        return "is in your files, uncommitted"
    branch = accepted.branch or _current_branch_with(state, accepted.commit)
    if branch:
        return f"is committed as {accepted.commit[:7]} on the branch {branch}"
    return f"is committed as {accepted.commit[:7]}"


def _current_branch_with(state: "AnyState", commit: str) -> str:
    """Name the branch that the run's checkout is on, if it is on one that holds this commit."""
    from pathlib import Path

    from tilldone.system.repository import Repository

    repo = Repository.around(Path(state.place.root))
    if not repo.is_ancestor(commit, "HEAD"):
        return ""
    return repo.git("branch", "--show-current")
