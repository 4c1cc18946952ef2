"""`tilldone revise`."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from tilldone.cli import options, run
from tilldone.cli.console import Console
from tilldone.cli.status import store_here
from tilldone.errors import BadInput

if TYPE_CHECKING:
    from tilldone.journal.store import Run, Store

_RESUME_FLAGS = [flag for flag in run.resume.params if isinstance(flag, click.Option)]


@click.command()
@click.argument("text", required=False, metavar="TEXT")
@options.which_run
@click.option("--task", metavar="ID", help="In a plan, the task to change. Default: all of them.")
@click.option(
    "--from-pr",
    is_flag=True,
    help="Ask for what its pull request's failed checks and reviewers want, and push the result.",
)
def revise(
    text: str | None,
    name: str | None,
    task: str | None,
    from_pr: bool,
    accept: bool,
    detach: bool,
    events: bool,
    as_json: bool,
    **values: Any,
) -> int:
    """Ask for one more change to finished work that is not accepted.

    The request becomes a criterion, which the gate checks. The run then goes on as with `resume`,
    whose options it takes, and has room for as many iterations as it had at first.

    \b
    tilldone revise "also handle an empty list"
    tilldone revise "call it parse_date" --task 2.1
    tilldone revise --from-pr
    """
    from tilldone.cli import attending
    from tilldone.cli.detaching import Detached
    from tilldone.cli.steer import text_and_name
    from tilldone.engine.lifecycle.revising import request_change
    from tilldone.journal import follow

    console = attending.console_for(as_json=as_json, events=events, detach=detach)
    text, name = text_and_name(text or "", name)
    if from_pr and text.isdecimal() and name is None:  # a run's number
        text, name = "", text
    if from_pr and text:
        raise BadInput("--from-pr takes the request from the pull request. Leave out the text.")
    store = store_here()
    found = follow.find(store, name)
    if detach:
        console.detached = Detached(console, store)
    given = options.given(values)
    if from_pr:
        return _revise_from_review(console, store, found, task, given)
    given = request_change(found, text, given, task=task)
    return attending.resume(console, store, found.whole, given, attending.hand_over_for(accept))


revise.params += _RESUME_FLAGS


def _revise_from_review(
    console: Console, store: "Store", found: "Run", task: str | None, given: Mapping[str, object]
) -> int:
    """Have a pull request's review dealt with, and push the change. Return the exit status.

    If the change for an earlier review is finished and only its push is missing, that is done
    instead. The run's other pull requests are left alone.
    """
    from tilldone.cli import attending, pulls
    from tilldone.engine.handover import pull_review
    from tilldone.journal.follow import load
    from tilldone.views.run_view import view_of

    published = pull_review.pull_request_of(found, task)
    push = functools.partial(pulls.push_if_finished, published)
    state = load(found.whole)
    if published in pull_review.with_a_change(state):
        console.result(view_of(push(console, found.whole, state)).record())
        return 0
    given, notes = pull_review.request_review(found, published, task, given)
    console.say_all(notes)
    return attending.resume(console, store, found.whole, given, push)
