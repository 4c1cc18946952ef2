"""Stay with one task's run: tell what happens, sum it up, and ask for the user's last word."""

import contextlib
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tilldone.cli.accept import accept_run, discard_run
from tilldone.cli.console import Console, explain
from tilldone.cli.narrator import Narrator, briefing
from tilldone.cli.status import exit_status, show
from tilldone.engine import plans, runs
from tilldone.engine.request import RunRequest, default_file, require_installed, require_sound
from tilldone.engine.steps.prompts import read_texts
from tilldone.errors import BrokenEnvironment, Interrupted, Refused
from tilldone.formats.settings import flag
from tilldone.journal.follow import AnyState, load
from tilldone.journal.store import Run, Store
from tilldone.project import toolchain
from tilldone.rules.plan_state import PlanState
from tilldone.rules.task import Task
from tilldone.rules.task_selection import TaskSelection
from tilldone.system.repository import Repository
from tilldone.views import either, evidence
from tilldone.views.notifications import Notifier, by_name
from tilldone.views.ralph_files import records_folder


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


def rehearse(console: Console, order: RunRequest) -> int:
    work: Task | TaskSelection
    if isinstance(order.work, Task):
        work, settings = order.work, order.settings(order.work)
        facts: dict[str, object] = {"goal": work.goal, "max_iterations": settings.iteration_limit}
    else:
        work, settings = plans.arrange(order, order.work)
        tasks = [(task, task.verify or settings.verify) for task in work.tasks]
        facts = {
            "tasks": [{"task_id": t.id, "verify": v, "depends": t.depends} for t, v in tasks],
            "left_alone": [{"task_id": task.id} for task in work.left_alone],
        }
    require_sound(settings)
    read_texts(settings, Path.cwd())
    records_folder(order.repo.root, settings)  # refuses one that cannot be used
    warnings = list(order.warnings)
    try:
        require_installed(settings)
    except BrokenEnvironment as missing:
        warnings.append(str(missing))
    console.say("A dry run: nothing is run or created.", *briefing(work, settings, order.file))
    console.say_all(f"Note: {warning}" for warning in warnings)
    facts |= {"agent": settings.agent_cmd or settings.agent, "verify": settings.verify}
    console.result({"dry_run": True, **facts, "warnings": warnings})
    return 0


def start(
    console: Console, order: RunRequest, *, accept: bool, fleet: Mapping[str, str] | None = None
) -> int:
    def drive(narrator: Narrator) -> AnyState:
        if not fleet:
            return runs.start(order, [narrator])
        from tilldone.fleet import client

        named = replace(order, given=by_name(order.given), saved=by_name(order.saved))
        with Notifier() as notifier:
            return client.submit(named, fleet, [narrator, notifier])

    return _attend(console, Store(order.repo), drive, accept)


def resume(
    console: Console, store: Store, run: Run, given: Mapping[str, Any], *, accept: bool
) -> int:
    def drive(narrator: Narrator) -> AnyState:
        if not getattr(run.first_event(), "fleet", None):
            return runs.resume(store, run, given, [narrator])
        from tilldone.fleet import client

        with Notifier() as notifier:
            return client.resume(store, run, by_name(given), [narrator, notifier])

    return _attend(console, store, drive, accept)


def _attend(
    console: Console, store: Store, drive: Callable[[Narrator], AnyState], accept: bool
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
    run, status = store.find(state.id), exit_status(state)
    has_work = not isinstance(state, PlanState) or bool(state.tasks)
    if accept and state.completed and has_work:
        try:
            state = accept_run(console, run)
        except Refused as refusal:
            console.say(f"Not accepted: {refusal}")
            status = refusal.exit_status
        narrator.stream_events()
    _sum_up(console, state)
    if console.can_ask and has_work and not (accept or state.accepted):
        return _last_word(console, store, run, state)
    return status


def _sum_up(console: Console, state: AnyState, *, live: bool = False) -> None:
    console.say("")
    show(console, state, live=live)
    if page := os.environ.get("GITHUB_STEP_SUMMARY"):
        with contextlib.suppress(OSError), open(page, "a", encoding="utf-8") as file:
            file.write(f"{evidence.markdown(state, live=live)}\n")


def _last_word(console: Console, store: Store, run: Run, state: AnyState) -> int:
    choices = {
        "a": "accept" if state.completed else "accept what there is",
        **({} if state.completed else {"c": "continue"}),
        "l": "leave for later",
        "d": "discard",
    }
    question = ", ".join(f"[{key}]{text[1:]}" for key, text in choices.items())
    try:
        kind = click.Choice(list(choices), case_sensitive=False)
        answer = click.prompt(f"\n{question}", "l", type=kind, show_choices=False)
        raised = either.higher_limits(state) if answer == "c" else {}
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
