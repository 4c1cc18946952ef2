"""Stay with a run: tell what happens, sum it up, and ask the user what to do with the work."""

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import Any

import click

from tilldone.cli.accept import accept_run, discard_run
from tilldone.cli.console import Console
from tilldone.cli.faults import explain
from tilldone.cli.narrator import Narrator
from tilldone.cli.status import exit_status, show
from tilldone.engine.handover.destination import ToHead
from tilldone.engine.lifecycle import resuming, starting
from tilldone.engine.request import RunRequest
from tilldone.errors import BadInput, Interrupted, Refused
from tilldone.formats.settings import flag
from tilldone.journal.follow import AnyState, load
from tilldone.journal.store import Run, Store
from tilldone.views.run_view import view_of

# Is called when a run has stopped, to do something with its work. Returns the state after that.
HandOver = Callable[[Console, Run, AnyState], AnyState]


def console_for(*, as_json: bool, events: bool, detach: bool) -> Console:
    """Make the console of a command that drives a run, from its flags."""
    if events and (as_json or detach):
        other = "--json" if as_json else "--detach"
        raise BadInput(f"--events needs stdout to itself. Give it or {other}, not both.")
    return Console(as_json, events=events)


def start(
    console: Console, request: RunRequest, *, accept: bool, fleet: Mapping[str, str] | None = None
) -> int:
    """Start a run and stay with it. Return the exit status."""

    def drive(narrator: Narrator) -> AnyState:
        if not fleet:
            return starting.start(request, [narrator])
        from tilldone.fleet import client

        return client.submit(request, fleet, [narrator])

    return _attend(console, Store(request.repo), drive, hand_over_for(accept))


def resume(
    console: Console, store: Store, run: Run, given: Mapping[str, Any], hand_over: HandOver | None
) -> int:
    """Resume a run and stay with it. Return the exit status."""

    def drive(narrator: Narrator) -> AnyState:
        if not run.is_on_a_fleet():
            return resuming.resume(run, given, [narrator])
        from tilldone.fleet import client

        return client.resume(store, run, given, [narrator])

    return _attend(console, store, drive, hand_over)


def hand_over_for(accept: bool) -> HandOver | None:
    """Return what `--accept` asks for. With None, the user decides once the run has stopped."""
    if accept:
        return _accept_if_done
    return None


def _accept_if_done(console: Console, run: Run, state: AnyState) -> AnyState:
    if not state.completed:
        console.say("Not accepted: --accept takes only a run that is done.")
    elif state.has_tasks:
        return accept_run(console, run, ToHead())
    return state


def _attend(
    console: Console,
    store: Store,
    drive: Callable[[Narrator], AnyState],
    hand_over: HandOver | None,
) -> int:
    narrator = Narrator(console, store)
    try:
        with contextlib.ExitStack() as after:
            after.callback(narrator.stream_events)
            after.callback(console.end_live)
            state = drive(narrator)
    except Interrupted as signalled:
        if narrator.run_id is None:
            raise
        run = store.find(narrator.run_id)
        _sum_up(console, load(run), live=run.is_live())  # a fleet's run goes on
        return explain(signalled)[1]
    run = store.find(state.id)
    status = exit_status(state)
    if hand_over:
        try:
            state = hand_over(console, run, state)
        except Refused as refusal:
            console.say(f"Not accepted: {refusal}")
            status = refusal.exit_status
        narrator.stream_events()
    _sum_up(console, state)
    if hand_over or state.accepted or not state.has_tasks or not console.can_ask:
        return status
    return _ask_what_next(console, store, run, state)


def _sum_up(console: Console, state: AnyState, *, live: bool = False) -> None:
    """Show how the run stands, and in GitHub Actions add that to the job's page."""
    console.say("")
    show(console, state, live=live)
    page = os.environ.get("GITHUB_STEP_SUMMARY")
    if page:
        with contextlib.suppress(OSError), open(page, "a", encoding="utf-8") as file:
            file.write(f"{view_of(state, live=live).markdown()}\n")


def _ask_what_next(console: Console, store: Store, run: Run, state: AnyState) -> int:
    """Let the user accept, continue, leave or discard a run that has stopped."""
    try:
        answer = _ask_for_choice(state)
        limits = _ask_for_limits(state) if answer == "c" else {}
    except (click.Abort, Interrupted):
        return exit_status(state)
    if answer == "c":
        return resume(console, store, run, limits, hand_over=None)
    if answer == "a":
        accept_run(console, run, ToHead(), force=not state.completed)
    if answer == "d":
        discard_run(console, run)
    return exit_status(state)


def _ask_for_choice(state: AnyState) -> str:
    """Return the first letter of what the user chooses."""
    choices = ["accept"] if state.completed else ["accept what there is", "continue"]
    choices += ["leave for later", "discard"]
    question = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
    letters = click.Choice([choice[0] for choice in choices], case_sensitive=False)
    answer: str = click.prompt(f"\n{question}", "l", type=letters, show_choices=False)
    return answer


def _ask_for_limits(state: AnyState) -> dict[str, str]:
    """Ask for a new value of each limit that would stop the run again at once."""
    limits = {}
    for name, suggested in view_of(state).higher_limits().items():
        limits[name] = click.prompt(f"New {flag(name)}", suggested)
    return limits
