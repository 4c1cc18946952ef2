"""What the buttons do. Each answers in a sentence or two for the user."""

from typing import Literal

from msgspec import Struct

from tilldone.engine import steering
from tilldone.errors import Refused
from tilldone.journal import follow
from tilldone.journal.store import Store


class Wish(Struct, frozen=True):
    action: Literal["steer", "steer_now", "pause", "go_on", "stop", "accept"]
    text: str = ""


def grant(store: Store, name: str, wish: Wish) -> str:
    run = follow.find(store, name) if wish.action.startswith("steer") else store.find(name)
    if wish.action == "accept":
        from tilldone.engine import runs

        state, notes = runs.accept(run)
        commit = state.accepted and state.accepted.commit
        return " ".join([f"Accepted {run.id}{f' as {commit[:7]}' if commit else ''}.", *notes])
    if wish.action == "steer" or wish.action == "steer_now":
        if not steering.steer(run, wish.text, now=wish.action == "steer_now"):
            return "The next worker will be told, once you resume the run."
        return f"The {'next' if wish.action == 'steer' else 'restarted'} worker will be told."
    if wish.action == "go_on":
        return "Going on." if steering.release(run) else f"{run.id} is not being held."
    if not steering.ask(run, wish.action):
        raise Refused(f"{run.id} is not running.")
    return f"It will {wish.action} after this iteration."
