"""`tilldone check`: show how a file is read, and run nothing."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tilldone.formats.format import Reading
    from tilldone.rules.task import Plan, Sign, Task


@click.command()
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print the reading as JSON.")
def check(file: str, as_json: bool) -> None:
    """Show how a task, plan or guardrails file is read. Runs nothing."""
    import json

    from tilldone.formats.task_source import open_source
    from tilldone.rules.text import printable

    reading = open_source(file).read()
    if as_json:
        click.echo(json.dumps(_record(reading), indent=2))
    else:
        click.echo("\n".join(map(printable, _lines(file, reading))))


def _warnings(reading: "Reading") -> list[str]:
    """What would stop a plan from running, then what the reader left out or guessed at."""
    from tilldone.rules.plan_validation import problems

    if reading.plan is None:
        return list(reading.warnings)
    to_run = [task.id for task in reading.plan.tasks if not task.is_closed]
    return [*problems(reading.plan, to_run), *reading.warnings]


def _record(reading: "Reading") -> dict[str, Any]:
    """The reading for --json, which has the same keys for every format."""
    from tilldone.formats.verify_commands import all_of

    record: dict[str, Any] = {
        "format": reading.format,
        "verify": None,
        "max_iterations": None,
        "checks": [],
        "criteria": [],
        "tasks": [],
        "signs": [
            {"name": sign.name, "trigger": sign.trigger, "instruction": sign.instruction}
            for sign in reading.signs
        ],
        "warnings": _warnings(reading),
    }
    task = reading.task
    if task:
        record["verify"] = task.verify
        record["max_iterations"] = task.max_iterations
        record["criteria"] = [{"text": each.text, "done": each.done} for each in task.criteria]
    plan = reading.plan
    if plan:
        record["verify"] = plan.verify or all_of(plan.checks)
        record["checks"] = plan.checks
        record["tasks"] = list(map(_task_record, plan.tasks))
    return record


def _task_record(task: "Task") -> dict[str, Any]:
    return {
        "id": task.id,
        "title": task.title,
        "done": task.status == "done",
        "ralph": task.ralph,
        "optional": task.optional,
        "depends": task.depends,
        "verify": task.verify,
        "max_iterations": task.max_iterations,
    }


def _lines(file: str, reading: "Reading") -> Iterator[str]:
    yield f"{file} is read as {reading.description}."
    if reading.task:
        yield from _task_lines(reading.task)
    elif reading.plan:
        yield from _plan_lines(reading.plan)
    else:
        yield from _sign_lines(reading.signs)
    for warning in _warnings(reading):
        yield f"Warning: {warning}"


def _task_lines(task: "Task") -> Iterator[str]:
    yield f"Task: {task.title}"
    yield f"Verify: {task.verify or 'none'}"
    if task.max_iterations:
        yield f"Iterations: at most {task.max_iterations}"
    ticked = sum(criterion.done for criterion in task.criteria)
    yield f"Criteria: {len(task.criteria)}, {ticked} ticked"
    for criterion in task.criteria:
        box = "[x]" if criterion.done else "[ ]"
        yield f"  {box} {criterion.text}"


def _plan_lines(plan: "Plan") -> Iterator[str]:
    if plan.verify:
        yield f"Verify: {plan.verify}"
    for command in plan.checks:
        yield f"Check: {command}"
    done = sum(task.status == "done" for task in plan.tasks)
    yield f"Tasks: {len(plan.tasks)}, {done} done"
    for task in plan.tasks:
        line = f"  {task.status:<4}  {task.id}  {task.title}"
        if task.ralph:
            line += " [ralph]"
        if task.optional:
            line += " [optional]"
        yield line
        facts = {
            "after": ", ".join(task.depends),
            "verify": task.verify,
            "iterations": task.max_iterations,
        }
        for name, fact in facts.items():
            if fact:
                yield f"          {name}: {fact}"


def _sign_lines(signs: "tuple[Sign, ...]") -> Iterator[str]:
    yield f"Signs: {len(signs)}. Workers get all of the text, signs or not."
    for sign in signs:
        yield f"  {sign.name}: {sign.instruction}"
