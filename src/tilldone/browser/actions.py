"""What the buttons do. Each answers in a sentence or two for the user."""

from typing import Literal

from msgspec import Struct

from tilldone.engine.lifecycle import steering
from tilldone.errors import Refused
from tilldone.journal import follow
from tilldone.journal.store import Run, Store
from tilldone.views.run_view import current_view


class Action(Struct, frozen=True):
    """What a page posts."""

    action: Literal["steer", "steer_now", "pause", "go_on", "stop", "accept"]
    text: str = ""


def perform(store: Store, name: str, posted: Action) -> str:
    """Act on the named run. Only steering can be for one task of a plan."""
    match posted.action:
        case "steer":
            return _steer(follow.find(store, name), posted.text, now=False)
        case "steer_now":
            return _steer(follow.find(store, name), posted.text, now=True)
        case "pause" | "stop":
            return _ask(store.find(name), posted.action)
        case "go_on":
            return _go_on(store.find(name))
        case "accept":
            return _accept(store.find(name))


def _steer(run: Run, text: str, *, now: bool) -> str:
    view = current_view(run)
    if view.why_no_worker:
        raise Refused(view.why_no_worker)
    steering.steer(run, text, now=now)
    return view.when_steering_is_heard(now=now)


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

    state, notes = accept(run, ToHead())
    said = f"Accepted {run.id}."
    if state.accepted and state.accepted.commit:
        said = f"Accepted {run.id} as {state.accepted.commit[:7]}."
    return " ".join([said, *notes])
