"""What the buttons do. Each answers in a sentence or two for the user."""

import sys
from typing import Literal

from msgspec import Struct

from tilldone.engine.lifecycle import steering
from tilldone.errors import BadInput, Refused
from tilldone.journal import follow
from tilldone.journal.store import Run, Store
from tilldone.system import programs


class Action(Struct, frozen=True):
    """What a page posts."""

    action: Literal["steer", "steer_now", "pause", "go_on", "stop", "accept", "revise"]
    text: str = ""


def perform(store: Store, name: str, posted: Action) -> str:
    """Act on the named run. Pausing and stopping cannot be for one task of a plan."""
    match posted.action:
        case "steer":
            return steering.steer(follow.find(store, name), posted.text)
        case "steer_now":
            return steering.steer(follow.find(store, name), posted.text, now=True)
        case "pause" | "stop":
            return _ask(store.find(name), posted.action)
        case "go_on":
            return _go_on(store.find(name))
        case "accept":
            return _accept(follow.find(store, name))
        case "revise":
            return _revise(store, follow.find(store, name), posted.text)


def _ask(run: Run, action: Literal["pause", "stop"]) -> str:
    if not steering.ask(run, action):
        raise Refused(f"{run.id} is not running.")
    return f"It will {action} after this iteration."


def _go_on(run: Run) -> str:
    if steering.release(run):
        return "Going on."
    return f"{run.id} is not being held."


def _accept(run: Run) -> str:
    # A page that only shows a run has no need of the engine.
    from tilldone.engine.handover.accept import accept
    from tilldone.engine.handover.destination import ToHead

    tasks = []
    if run.plan:
        tasks.append(run.state().task.id)
    state, notes = accept(run.whole, ToHead(), tasks=tasks)
    accepted = state.acceptances[-1]
    what = run.whole.id
    if tasks:
        what = f"{', '.join(accepted.tasks)} of {what}"
    if accepted.commit:
        what += f" as {accepted.commit[:7]}"
    return " ".join([f"Accepted {what}.", *notes])


def _revise(store: Store, run: Run, text: str) -> str:
    """Record the request, and resume the run in a process that outlives the server."""
    from tilldone.engine.lifecycle.revising import request_change

    request_change(run, text)
    # With -P, no module of the user's project can stand in for one of ours.
    resume = [sys.executable, "-P", "-m", "tilldone", "resume", run.whole.id, "--detach"]
    try:
        programs.output(resume, store.repo.root, {})
    except BadInput as error:
        raise Refused(
            f"Your request is kept, but the run did not start. {error} "
            f"Go on with `tilldone resume {run.whole.id}`."
        ) from None
    return f"{run.whole.id} is making the change."
