"""What `accept --pr`, `accept --pr-each` and `revise --from-pr` do, and tell the user."""

import contextlib
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from tilldone.cli.console import Console
from tilldone.engine.handover import pull_request, pull_review, pull_stack
from tilldone.engine.handover.commits import Commits
from tilldone.errors import BrokenEnvironment
from tilldone.journal.follow import AnyState, load
from tilldone.journal.store import Run
from tilldone.rules.events import Published
from tilldone.system.repository import Repository

_SAID = {
    "opened": "Opened a pull request",
    "updated": "Pushed the change to the pull request",
    "unchanged": "The pull request has this work already",
}


def open_one(console: Console, run: Run, branch: str, remote: str, tasks: Sequence[str]) -> str:
    """Bring a branch that holds these tasks, or all the work, to its pull request."""
    with _to_try_again(run, branch, "--pr", *(f"--task={task}" for task in tasks)):
        publication = pull_request.publish(run, branch, remote, next(iter(tasks), None))
    return _announce(console, publication)


def open_each(
    console: Console, repo: Repository, run: Run, tasks: Sequence[str], commits: Commits | None
) -> list[str]:
    """Open a pull request for each task of a plan. Return their addresses."""
    remote = pull_request.remote_for(repo)
    flags = ["--pr-each", *(f"--task={task}" for task in tasks)]
    addresses = []
    for task, branch, notes in pull_stack.accept_each(repo, run, tasks, commits):
        if branch is None:
            console.say(f"Task {task} changes nothing, so it gets no pull request.")
            continue
        console.say(f"Task {task} is on the branch {branch}.", *notes)
        plan = load(run)
        published = pull_request.published_on(plan, branch)
        if published and published in pull_review.with_a_change(plan):
            _push_if_open(console, run, published, commits)
            addresses.append(published.url)
            continue
        with _to_try_again(run, branch, *flags):
            addresses.append(_announce(console, pull_request.publish(run, branch, remote, task)))
    return addresses


def push_changes(console: Console, run: Run, commits: Commits | None) -> list[str]:
    """Push each finished change that was asked for on a pull request. Return their addresses."""
    addresses = []
    for published in pull_review.with_a_change(load(run)):
        if _push_if_open(console, run, published, commits):
            addresses.append(published.url)
    return addresses


def push_if_finished(published: Published, console: Console, run: Run, state: AnyState) -> AnyState:
    """Push the change that a review asked for, or say that it is not finished."""
    if published in pull_review.with_a_change(state):
        _push(console, run, published, None)
    else:
        console.say(
            "The change is not finished, so it was not pushed. "
            f"Once it is, `tilldone accept {run.id} --pr` pushes it."
        )
    return load(run)


def _push_if_open(
    console: Console, run: Run, published: Published, commits: Commits | None
) -> bool:
    """Push a change, unless its request has been merged or closed. Return whether it was pushed.

    Such a request never takes the change, so it must not hold up the rest of the work.
    """
    repo = Repository.around(Path(load(run).place.root))
    standing = pull_request.state_of(repo, published)
    if standing != "open":
        console.say(f"{published.url} is {standing}, so its change is not pushed to it.")
        return False
    _push(console, run, published, commits)
    return True


def _push(console: Console, run: Run, published: Published, commits: Commits | None) -> None:
    """Commit a finished change to the user's copy of the branch, and push it."""
    console.say_all(pull_review.accept_change(run, published, commits))
    with _to_try_again(run, published.branch, "--pr"):
        publication = pull_request.publish(run, published.branch, published.remote)
    if publication.outcome == "unchanged":
        console.say(
            f"The gate approved with no file changed, so nothing was pushed to {published.url}"
        )
    else:
        _announce(console, publication)


def _announce(console: Console, publication: pull_request.Publication) -> str:
    console.say(f"{_SAID[publication.outcome]}: {publication.url}")
    return publication.url


@contextlib.contextmanager
def _to_try_again(run: Run, branch: str, *flags: str) -> Iterator[None]:
    """Add to a failure of git or `gh` that the work is safe, and how to go on."""
    try:
        yield
    except BrokenEnvironment as trouble:
        command = shlex.join(["tilldone", "accept", run.id, *flags])
        again = f"The work is on {branch}. Try again with `{command}`."
        raise BrokenEnvironment(f"{trouble}\n{again}") from None
