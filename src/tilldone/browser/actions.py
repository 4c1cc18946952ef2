"""What the buttons do. Each answers in a sentence or two for the user."""

from typing import Literal

from msgspec import Struct

from tilldone.errors import BadInput, Refused
from tilldone.journal import follow
from tilldone.journal.store import Store
from tilldone.rules import events as ev


class Wish(Struct, frozen=True):
    action: Literal["steer", "steer_now", "pause", "go_on", "stop", "accept"]
    text: str = ""


def grant(store: Store, name: str, wish: Wish) -> str:
    run = store.find(name)
    if wish.action == "accept":
        from tilldone.engine import runs

        state, notes = runs.accept(run)
        commit = state.accepted and state.accepted.commit
        return " ".join([f"Accepted {run.id}{f' as {commit[:7]}' if commit else ''}.", *notes])
    state = follow.load(run)
    live = run.is_live() and not state.stop
    if wish.action == "steer" or wish.action == "steer_now":
        if not wish.text.strip():
            raise BadInput("Write what the worker should know first.")
        if state.completed or state.accepted or state.discarded:
            raise Refused(f"{run.id} is over, so no worker would read this.")
        now = live and wish.action == "steer_now"
        run.send(ev.Steered(wish.text.strip(), now))
        when = "" if live else ", once you resume the run"
        return "The worker restarts with this." if now else f"The next worker will read this{when}."
    if not live:
        raise Refused(f"{run.id} is not running.")
    run.send(ev.Asked(wish.action))
    return "Going on." if wish.action == "go_on" else f"It will {wish.action} after this iteration."
