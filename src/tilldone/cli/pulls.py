"""What `accept --pr`, `accept --pr-each` and `revise --from-pr` do, and tell the user."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping, Sequence

from tilldone.cli.console import Console
from tilldone.engine.handover import pull_request, pull_review, pull_stack
from tilldone.engine.handover.commits import Commits
from tilldone.errors import BrokenEnvironment
from tilldone.journal.follow import AnyState, load
from tilldone.journal.store import Run
from tilldone.rules import revising
from tilldone.system.repository import Repository
from tilldone.views.run_view import view_of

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
        with _to_try_again(run, branch, *flags):
            addresses.append(_announce(console, pull_request.publish(run, branch, remote, task)))
    return addresses


def push_changes(console: Console, run: Run, commits: Commits | None = None) -> list[str]:
    """Push each finished change that was asked for on a pull request. Return their addresses."""
    addresses = []
    for published in pull_review.with_a_change(load(run.whole)):
        console.say_all(pull_review.accept_change(run, published, commits))
        addresses.append(open_one(console, run.whole, published.branch, published.remote, ()))
    return addresses


def hand_over(console: Console, run: Run, state: AnyState) -> AnyState:
    """Push what `revise --from-pr` has finished, once the run has stopped."""
    push_changes(console, run)
    state = load(run)
    if revising.unsent_branch(state):
        console.say(
            "The change is not finished, so it was not pushed. "
            f"Once it is, `tilldone accept {run.id} --pr` pushes it."
        )
    return state


def request_review(
    console: Console, run: Run, task: str | None, options: Mapping[str, object]
) -> dict[str, object] | None:
    """Record a pull request's review as a request. Return the options for the resume.

    If the change for an earlier review is finished and only its push is missing, that is done
    instead, and None is returned.
    """
    published = pull_review.pull_request_of(run, task)
    if published in pull_review.with_a_change(load(run.whole)):
        push_changes(console, run)
        console.result(view_of(load(run.whole)).record())
        return None
    options, notes = pull_review.request_review(run, published, task, options)
    console.say_all(notes)
    return options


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
