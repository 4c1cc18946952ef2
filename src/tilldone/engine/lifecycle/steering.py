"""Steer, pause or stop a run from another process, through its inbox."""

import time
from typing import Literal

from tilldone.errors import BadInput, Refused
from tilldone.journal.follow import load, task_run
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.text import printable
from tilldone.views.run_view import current_view

TEXT_LIMIT = 10_000
RECEIPT_SECONDS = 3


def steer(run: Run, text: str, *, now: bool = False) -> str:
    """Give the run's later workers one more instruction. `now` restarts the current ones.

    Return a sentence that says which worker will hear it. For a run that is not live it waits in
    the inbox, where the views show it, until the run is resumed.
    """
    text = printable(text).strip()
    if not text:
        raise BadInput('Say what the worker should do: tilldone steer "use the existing parser"')
    if len(text) > TEXT_LIMIT:
        raise BadInput(f"Steer with at most {TEXT_LIMIT:,} characters. Point to a file for more.")
    view = current_view(run)
    if view.why_no_worker:
        raise Refused(view.why_no_worker)
    event = ev.Steered(text, now)
    if now and isinstance(view.state, PlanState):
        _restart_tasks_that_have_heard(run, view.state, event)
    when = view.when_steering_is_heard(now=now)  # before a restart changes the answer
    deliver(run, event)
    return when


def ask(run: Run, action: Literal["pause", "stop"]) -> bool:
    """Ask a run to pause or stop after its current iteration. Return False if it is not running."""
    if action == "pause" and run.chat.exists():
        raise Refused(f"{run.id} runs in a chat, which cannot be held. Use `tilldone stop`.")
    if not run.is_live() or load(run).stop:
        return False
    return deliver(run, ev.Asked(action))


def release(run: Run) -> bool:
    """Let a live run go on that was asked to pause or stop. Return False for any other run."""
    if not run.is_live():
        return False
    state = load(run)
    if state.stop or not state.asked:
        return False
    return deliver(run, ev.Asked("go_on"))


def forget_requests(run: Run) -> None:
    """Drop a pause or a stop that came too late, so that it does not end the resumed run."""
    if not run.is_live():
        run.withdraw(ev.Asked)


def wait_for_release(run: Run, seconds: float) -> None:
    """Give whoever holds a stopped run this long to let go of its lock."""
    deadline = time.monotonic() + seconds
    while run.is_live() and time.monotonic() < deadline:
        time.sleep(0.05)


def deliver(run: Run, *events: ev.Event) -> bool:
    """Leave events in a run's inbox, and return whether the run is live.

    A live run is given a moment to take them, so that the user's next command sees their effect.
    """
    for event in events:
        run.send(event)
    was_live = run.is_live()
    deadline = time.monotonic() + RECEIPT_SECONDS
    while run.is_live() and run.messages() and time.monotonic() < deadline:
        time.sleep(0.05)
    return was_live


def _restart_tasks_that_have_heard(run: Run, plan: PlanState, event: ev.Steered) -> None:
    """Send repeated words straight to the running tasks. A plan passes on only what is new."""
    for task in plan.running:
        state = plan.states.get(task)
        if state and event.text in state.steering:
            task_run(run, plan.numbers[task]).send(event)
