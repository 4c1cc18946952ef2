"""Correct a run from another process, through its inbox."""

import time
from typing import Literal

from tilldone.errors import BadInput, Refused
from tilldone.journal.follow import AnyState, load, task_run
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.text import printable

TEXT_LIMIT = 10_000
RECEIPT_SECONDS = 3


def steer(run: Run, text: str, *, now: bool = False) -> bool:
    """Whether the run is live. One that is not hears it once it is resumed."""
    if not (text := printable(text).strip()):
        raise BadInput('Say what the worker should do: tilldone steer "use the existing parser"')
    if len(text) > TEXT_LIMIT:
        raise BadInput(f"Steer with at most {TEXT_LIMIT:,} characters. Point to a file for more.")
    state = require_open(load(run))
    if state.completed:
        raise Refused(
            f"{run.id} has completed, so no worker would hear this. "
            "Go back with `tilldone rewind N` first, or start a new run."
        )
    if now and isinstance(state, PlanState):  # a plan passes on only what is new to a task
        for task in state.running & state.states.keys():
            if text in state.states[task].steering:
                task_run(run, state.numbers[task]).send(ev.Steered(text, now))
    return deliver(run, ev.Steered(text, now))


def ask(run: Run, action: Literal["pause", "stop"]) -> bool:
    """False if it is not running."""
    if action == "pause" and run.chat.exists():
        raise Refused(f"{run.id} runs in a chat, which cannot be held. Use `tilldone stop`.")
    return run.is_live() and not load(run).stop and deliver(run, ev.Asked(action))


def release(run: Run) -> bool:
    """Let a live run go on that was asked to pause or stop. False for any other run."""
    held = run.is_live() and (state := load(run)).asked and not state.stop
    return bool(held) and deliver(run, ev.Asked("go_on"))


def forget_wishes(run: Run) -> None:
    """A pause or a stop that came as the run was ending must not end its next stretch."""
    for path in () if run.is_live() else run.folder.glob("inbox/*.json"):
        if path.read_bytes().startswith(b'{"type":"asked"'):
            path.unlink(missing_ok=True)


def deliver(run: Run, *events: ev.Event) -> bool:
    """Gives a live run a moment to take them, so that the next command sees them. Is it live?"""
    for event in events:
        run.send(event)
    live, deadline = run.is_live(), time.monotonic() + RECEIPT_SECONDS
    while run.is_live() and any(run.folder.glob("inbox/*.json")) and time.monotonic() < deadline:
        time.sleep(0.05)
    return live


def require_open(state: AnyState) -> AnyState:
    if state.accepted or state.discarded:
        fate = "accepted" if state.accepted else "discarded"
        raise Refused(f"{state.id} was {fate}. Start a new run with `tilldone run`.")
    return state
