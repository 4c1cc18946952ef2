"""`tilldone accept` and `tilldone discard`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import click

from tilldone.cli import options
from tilldone.cli.console import Console
from tilldone.cli.status import store_here
from tilldone.errors import BadInput, Refused

if TYPE_CHECKING:
    from tilldone.engine.handover.commits import Commits
    from tilldone.engine.handover.destination import Destination
    from tilldone.journal.follow import AnyState
    from tilldone.journal.store import Run, Store
    from tilldone.rules.events import Accepted

# For a flag: what it does, and the flags that cannot go with that.
_EXCLUDES = {
    "--no-commit": ("makes no commit", ("--pr-each", "--pr", "--branch", "-m", "--keep-commits")),
    "--pr-each": ("gives each task its own branch and commit", ("--pr", "--branch", "-m")),
}


class _Asked(NamedTuple):
    """What the user wants taken, wherever it is to go."""

    tasks: Sequence[str] = ()
    force: bool = False
    commits: "Commits | None" = None


@click.command()
@options.which_run
@click.option(
    "--task", "tasks", metavar="ID", multiple=True, help="Take only this task, and what it needs."
)
@click.option("--no-commit", is_flag=True, help="Apply the work to your files, and commit nothing.")
@click.option("--force", is_flag=True, help="Take the work of a run that did not complete.")
@click.option("--branch", metavar="NAME", help="Commit to a new branch, not to your checkout.")
@click.option("--pr", is_flag=True, help="Push a new branch, and open a pull request through gh.")
@click.option("--pr-each", is_flag=True, help="Open a pull request for each task of a plan.")
@click.option("--message", "-m", metavar="TEXT", help="Make one commit, with this message.")
@click.option("--keep-commits", is_flag=True, help="Keep the workers' commits apart.")
@options.as_json
def accept(
    name: str | None,
    tasks: Sequence[str],
    no_commit: bool,
    force: bool,
    branch: str | None,
    pr: bool,
    pr_each: bool,
    message: str | None,
    keep_commits: bool,
    as_json: bool,
) -> None:
    """Commit a run's work to your branch, as one commit per task."""
    from tilldone.engine.handover.destination import ToBranch, ToFiles, ToHead
    from tilldone.journal import follow
    from tilldone.views.leftover import what_is_left
    from tilldone.views.run_view import view_of

    commits = _commits_asked_for(message, keep_commits)
    _require_one_way(
        {
            "--no-commit": no_commit,
            "--pr-each": pr_each,
            "--pr": pr,
            "--branch": branch is not None,
            "-m": message is not None,
            "--keep-commits": keep_commits,
        }
    )
    console = Console(as_json)
    store = store_here()
    found = follow.find(store, name)
    run = found.whole
    if found.plan:
        tasks = [found.state().task.id, *tasks]
    asked = _Asked(tasks, force, commits)
    addresses: dict[str, object] = {}
    if pr_each:
        addresses["pull_requests"] = _to_pull_requests(console, store, run, asked)
    elif pr:
        addresses["pull_request"] = _to_pull_request(console, store, run, branch, asked)
    elif branch is not None:
        _accept(console, run, ToBranch(_branch_to_use(run, branch, tasks)), asked)
    else:
        _accept(console, run, ToFiles() if no_commit else ToHead(), asked)
    state = follow.load(run)
    console.say_all(what_is_left(state))
    console.result({**view_of(state).record(), **addresses})


@click.command()
@options.which_run
def discard(name: str | None) -> None:
    """Throw a run's worktree and branch away."""
    discard_run(Console(), store_here().find(name))


def accept_run(
    console: Console, run: "Run", destination: "Destination", *, force: bool = False
) -> "AnyState":
    """Accept all of a run's work, and tell the user where it is now and what is left."""
    from tilldone.views.leftover import what_is_left

    state = _accept(console, run, destination, _Asked(force=force))
    console.say_all(what_is_left(state))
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


def _require_one_way(given: Mapping[str, bool]) -> None:
    """Refuse flags that contradict each other. `given` tells which flags the user gave."""
    for flag, (reason, others) in _EXCLUDES.items():
        for other in others:
            if given[flag] and given[other]:
                raise BadInput(f"{flag} {reason}. Leave out {other}, or {flag}.")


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


def _accept(console: Console, run: "Run", destination: "Destination", asked: _Asked) -> "AnyState":
    from tilldone.engine.handover import accept as accepting
    from tilldone.journal.follow import load
    from tilldone.views.lines import note
    from tilldone.views.run_view import view_of

    console.say_all(map(note, view_of(load(run)).big_files))
    state, notes = accepting.accept(
        run, destination, force=asked.force, commits=asked.commits, tasks=asked.tasks
    )
    accepted = _earlier_accept(state, asked.tasks) or state.acceptances[-1]
    what = run.id
    if asked.tasks:
        what = f"{', '.join(accepted.tasks)} of {run.id}"
    console.say(f"Accepted {what}: the work {_whereabouts(state, accepted)}.", *notes)
    return state


def _to_pull_requests(console: Console, store: "Store", run: "Run", asked: _Asked) -> list[str]:
    from tilldone.cli import pulls

    return pulls.open_each(console, store.repo, run, asked.tasks, asked.commits)


def _to_pull_request(
    console: Console, store: "Store", run: "Run", named: str | None, asked: _Asked
) -> str:
    """Open a pull request, or push a change that was asked for on one. Return its address."""
    from tilldone.cli import pulls
    from tilldone.engine.handover.destination import ToBranch
    from tilldone.engine.handover.pull_request import remote_for

    remote = remote_for(store.repo)
    if named is None and not asked.tasks:
        pushed = pulls.push_changes(console, run, asked.commits)
        if pushed:
            return pushed[-1]
    branch = _branch_to_use(run, named, asked.tasks)
    _accept(console, run, ToBranch(branch), asked)
    return pulls.open_one(console, run, branch, remote, asked.tasks)


def _branch_to_use(run: "Run", named: str | None, tasks: Sequence[str]) -> str:
    """Choose the branch for `--branch` or `--pr`. A `--pr` that failed can be tried again."""
    from tilldone.engine.handover.pull_request import branch_for
    from tilldone.journal.follow import load

    state = load(run)
    earlier = _earlier_accept(state, tasks)
    if earlier:
        if earlier.branch and named in (None, earlier.branch):
            return earlier.branch
        raise Refused(f"{run.id} was accepted before: the work {_whereabouts(state, earlier)}.")
    if named is not None:
        return named
    return branch_for(state, tasks)


def _earlier_accept(state: "AnyState", tasks: Sequence[str]) -> "Accepted | None":
    """Return the accept that took the last of these tasks, or of the work, if none is left."""
    from tilldone.rules import taking
    from tilldone.rules.plan_state import PlanState

    if not isinstance(state, PlanState):
        return state.accepted
    if taking.chosen(state, tasks):
        return None
    of_these = [state.taken[task] for task in tasks or state.taken]
    return max(of_these, key=state.acceptances.index, default=None)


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
