"""`tilldone run` and `tilldone resume`."""

from typing import Any

import click

from tilldone.cli import options

_FLEET = ("temporal", "remote", "namespace", "task_queue")
_accept = click.option("--accept", is_flag=True, help="Accept the work if the run completes.")
_detach = click.option("--detach", is_flag=True, help="Go on in the background; see it with watch.")
_events = click.option("--events", is_flag=True, help="Stream the journal to stdout as JSON Lines.")


@click.command(cls=options.GroupedCommand)
@click.argument(
    "work", metavar="[GOAL | FILE | gh:ISSUES]", required=False, shell_complete=options.file_names
)
@options.settings(*options.CHANGEABLE, *options.FIXED)
@click.option("--task", "picked", metavar="ID", multiple=True, help="Run this task of a plan.")
@click.option("--all", "everything", is_flag=True, help="Also run optional and unmarked tasks.")
@click.option("--temporal", metavar="HOST:PORT", help="Run a plan on a fleet of workers.")
@click.option("--remote", metavar="GIT_URL", help="The git remote that the fleet works through.")
@click.option("--namespace", metavar="NAME", help="The Temporal namespace.")
@click.option("--task-queue", metavar="NAME", help="The Temporal task queue.")
@_accept
@_detach
@_events
@click.option("--dry-run", is_flag=True, help="Show what would be run, and create nothing.")
@options.as_json
def run(
    work: str | None,
    picked: tuple[str, ...],
    everything: bool,
    accept: bool,
    detach: bool,
    events: bool,
    dry_run: bool,
    as_json: bool,
    **values: Any,
) -> int:
    """Run the loop on a goal, a task file or a plan.

    \b
    tilldone run "make the tests pass" --verify "pytest -q"
    tilldone run Plans.md --jobs 3 --max-time 8h
    tilldone run gh:123            # a GitHub issue; gh:label=NAME for several

    With no argument it looks for RALPH_TASK.md, Plans.md and prd.json, and then for the plans of
    other tools. Flags win over the task file, which wins over tilldone.toml.
    """
    from pathlib import Path

    from tilldone.cli import attending
    from tilldone.cli.detaching import Detached
    from tilldone.cli.dry_run import show_dry_run
    from tilldone.engine.request import read_request
    from tilldone.journal.store import Store

    fleet = options.given({name: values.pop(name) for name in _FLEET})
    console = attending.console_for(as_json=as_json, events=events, detach=detach)
    given = options.given(values)
    if work is None and console.can_ask:
        work = _ask_for_target(given)
    request = read_request(Path.cwd(), work, given, picked=picked, everything=everything)
    if dry_run:
        show_dry_run(console, request)
        return 0
    if detach:
        console.detached = Detached(console, Store(request.repo))
    return attending.start(console, request, accept=accept, fleet=fleet)


@click.command(cls=options.GroupedCommand)
@options.which_run
@options.settings(*options.CHANGEABLE)
@_accept
@_detach
@_events
@options.as_json
def resume(
    name: str | None, accept: bool, detach: bool, events: bool, as_json: bool, **values: Any
) -> int:
    """Go on with a run that stopped, was paused or was killed.

    Limits are totals for the whole run: after 10 iterations, --max-iter 15 gives 5 more.
    """
    from tilldone.cli import attending
    from tilldone.cli.detaching import Detached
    from tilldone.cli.status import store_here
    from tilldone.engine.lifecycle import steering
    from tilldone.journal.follow import load
    from tilldone.views.run_view import view_of

    console = attending.console_for(as_json=as_json, events=events, detach=detach)
    given = options.given(values)
    store = store_here()
    found = store.find(name and name.partition(".")[0])  # a task goes on with its plan
    wants_more = given or accept or events
    if not wants_more and not found.is_on_a_fleet() and steering.release(found):
        console.say(f"{found.id} goes on where it runs. See it with `tilldone watch {found.id}`.")
        console.result(view_of(load(found), live=found.is_live()).record())
        return 0
    if detach:
        console.detached = Detached(console, store)
    return attending.resume(console, store, found, given, attending.hand_over_for(accept))


def _ask_for_target(given: dict[str, Any]) -> str | None:
    """Ask which plan to run if there are several, or for a goal if there is no file at all."""
    import os
    from pathlib import Path

    from tilldone.engine.request import default_file, found_plans
    from tilldone.rules.text import one_line
    from tilldone.system.repository import Repository

    repo = Repository.around(Path.cwd())
    if default_file(repo):
        return None
    found = found_plans(repo)
    if not found:
        return _ask_for_goal(given)
    if len(found) == 1:
        return None
    for number, (file, count) in enumerate(found.items(), 1):
        click.echo(f"{number:>3}  {one_line(os.path.relpath(file), 200)} ({count} open)")
    chosen: int = click.prompt("Which plan should be run", type=click.IntRange(1, len(found)))
    return str(list(found)[chosen - 1])


def _ask_for_goal(given: dict[str, Any]) -> str:
    """Ask what to do. Add a verify command to `given` if it has none."""
    from pathlib import Path

    from tilldone.project import toolchain

    goal: str = click.prompt("What should be done")
    if "verify" not in given:
        question = "Which command tells success (- for none: agents then judge the work)"
        answer = click.prompt(question, default=toolchain.suggest_verify(Path.cwd()) or "-")
        if answer.strip() != "-":
            given["verify"] = answer
    return goal
