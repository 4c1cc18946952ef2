"""Stay with one task's run: tell what happens, sum it up, and ask for the user's last word."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from tilldone.agents.registry import adapter_for
from tilldone.cli.accept import accept_run, discard_run
from tilldone.cli.console import Console, explain
from tilldone.cli.status import show
from tilldone.engine import running
from tilldone.engine.order import Order, default_file, require_installed, require_sound
from tilldone.engine.prompts import read_texts
from tilldone.errors import BadInput, BrokenEnvironment, Interrupted, Refused
from tilldone.formats.settings import flag
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.settings import COMMAND_AGENT, Settings
from tilldone.rules.state import State
from tilldone.rules.task import Task
from tilldone.system import toolchain
from tilldone.system.repository import Repository
from tilldone.views import advice, summary


class Narrator:
    """An observer that prints a line for each event that people care about."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.run_id: str | None = None

    def __call__(self, state: State, event: ev.Event) -> None:
        self.run_id = state.id
        if isinstance(event, ev.RunStarted | ev.Resumed):
            self.console.say(state.id if event is state.start else f"{state.id}, resumed")
            self.console.say_all(briefing(state.task, state.settings))
        self.console.say_all(summary.narration(state, event))


def briefing(task: Task, settings: Settings) -> list[str]:
    rights = adapter_for(settings.agent or COMMAND_AGENT).rights
    return list(summary.briefing(task, settings, rights))


def ask_for_goal(given: dict[str, Any]) -> str | None:
    """With no file to run, ask what to do and how to tell success."""
    if default_file(Repository.around(Path.cwd())):
        return None
    goal: str = click.prompt("What should be done")
    if "verify" not in given:
        question = "Which command tells success (- for none: agents then judge the work)"
        answer = click.prompt(question, default=toolchain.suggest_verify(Path.cwd()) or "-")
        given |= {} if answer.strip() == "-" else {"verify": answer}
    return goal


def rehearse(console: Console, order: Order) -> int:
    task = _only_task(order)
    settings, warnings = order.settings(task), list(order.warnings)
    require_sound(settings)
    read_texts(settings, Path.cwd())
    try:
        require_installed(settings)
    except BrokenEnvironment as missing:
        warnings.append(str(missing))
    console.say("A dry run: nothing is run or created.", *briefing(task, settings))
    console.say_all(f"Note: {warning}" for warning in warnings)
    facts = {"verify": settings.verify, "max_iterations": settings.iteration_limit}
    agent = settings.agent_cmd or settings.agent
    console.result(
        {"dry_run": True, "goal": task.goal, "agent": agent, **facts, "warnings": warnings}
    )
    return 0


def start(console: Console, order: Order, *, accept: bool) -> int:
    task, store = _only_task(order), Store(order.repo)
    return _attend(console, store, lambda see: running.start(order, task, [see]), accept)


def resume(
    console: Console, store: Store, run: Run, given: Mapping[str, Any], *, accept: bool
) -> int:
    return _attend(console, store, lambda see: running.resume(store, run, given, [see]), accept)


def exit_status(state: State) -> int:
    return 0 if state.completed else 3 if state.stop and state.stop.reason == "agent_error" else 1


def _only_task(order: Order) -> Task:
    if not isinstance(order.work, Task):
        raise BadInput(f"{order.file} is a plan, which cannot be run yet. Give one task.")
    return order.work


def _attend(
    console: Console, store: Store, drive: Callable[[Narrator], State], accept: bool
) -> int:
    narrator = Narrator(console)
    try:
        state = drive(narrator)
    except Interrupted as signalled:
        if narrator.run_id is None:
            raise
        console.say("")
        show(console, store.find(narrator.run_id).state())
        return explain(signalled)[1]
    run, status = store.find(state.id), exit_status(state)
    if accept and state.completed:
        try:
            state = accept_run(console, run)
        except Refused as refusal:
            console.say(f"Not accepted: {refusal}")
            status = refusal.exit_status
    console.say("")
    show(console, state)
    if console.can_ask and not (accept or state.accepted):
        return _last_word(console, store, run, state)
    return status


def _last_word(console: Console, store: Store, run: Run, state: State) -> int:
    choices = {
        "a": "accept" if state.completed else "accept it unfinished",
        **({} if state.completed else {"c": "continue"}),
        "l": "leave for later",
        "d": "discard",
    }
    question = ", ".join(f"[{key}]{text[1:]}" for key, text in choices.items())
    try:
        kind = click.Choice(list(choices), case_sensitive=False)
        answer = click.prompt(f"\n{question}", "l", type=kind, show_choices=False)
        raised = advice.higher_limits(state) if answer == "c" else {}
        raised = {name: click.prompt(f"New {flag(name)}", value) for name, value in raised.items()}
    except (click.Abort, Interrupted):
        answer = "l"
    if answer == "c":
        return resume(console, store, run, raised, accept=False)
    if answer == "a":
        accept_run(console, run, force=not state.completed)
    if answer == "d":
        discard_run(console, run)
    return exit_status(state)
