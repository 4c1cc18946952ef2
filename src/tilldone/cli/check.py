"""`tilldone check`: show how a file is read, and run nothing."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tilldone.formats.reader import Reading

_FORMATS = {
    "ralph_task": "a task file",
    "prompt": "a plain prompt",
    "plans_md": "a plan",
    "checklist": "a checklist plan",
    "prd_json": "a plan of stories",
    "guardrails": "guardrails",
}


@click.command()
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print the reading as JSON.")
def check(file: str, as_json: bool) -> None:
    """Show how a task, plan or guardrails file is read. Runs nothing."""
    import json
    from pathlib import Path

    from tilldone.formats.reader import read_file
    from tilldone.rules.text import printable

    reading = read_file(Path(file))
    record = _record(reading)
    if as_json:
        click.echo(json.dumps(record, indent=2))
    else:
        click.echo("\n".join(map(printable, _lines(file, reading, record))))


def _record(reading: "Reading") -> dict[str, Any]:
    from tilldone.rules.plan_validation import problems

    task, plan = reading.task, reading.plan
    tasks = plan.tasks if plan else ()
    to_run = [one.id for one in tasks if one.status in ("open", "wip")]
    return {
        "format": reading.format,
        "verify": task.verify if task else plan.verify if plan else None,
        "max_iterations": task.max_iterations if task else None,
        "criteria": [{"text": c.text, "done": c.done} for c in (task.criteria if task else ())],
        "tasks": [
            {
                "id": one.id,
                "title": one.title,
                "done": one.status == "done",
                "ralph": one.ralph,
                "depends": one.depends,
                "verify": one.verify,
                "max_iterations": one.max_iterations,
            }
            for one in tasks
        ],
        "signs": [
            {"name": sign.name, "trigger": sign.trigger, "instruction": sign.instruction}
            for sign in reading.signs
        ],
        "warnings": [*(problems(plan, to_run) if plan else ()), *reading.warnings],
    }


def _lines(file: str, reading: "Reading", record: dict[str, Any]) -> Iterator[str]:
    yield f"{file} is read as {_FORMATS[reading.format]}."
    if task := reading.task:
        yield f"Task: {task.title}"
        yield f"Verify: {task.verify or 'none'}"
        if task.max_iterations:
            yield f"Iterations: at most {task.max_iterations}"
        yield f"Criteria: {len(task.criteria)}, {sum(c.done for c in task.criteria)} ticked"
        yield from (f"  [{'x' if c.done else ' '}] {c.text}" for c in task.criteria)
    elif plan := reading.plan:
        if plan.verify:
            yield f"Verify: {plan.verify}"
        yield f"Tasks: {len(plan.tasks)}, {sum(one.status == 'done' for one in plan.tasks)} done"
        for one in plan.tasks:
            yield f"  {one.status:<4}  {one.id}  {one.title}{' [ralph]' if one.ralph else ''}"
            facts = {
                "after": ", ".join(one.depends),
                "verify": one.verify,
                "iterations": one.max_iterations,
            }
            yield from (f"          {name}: {fact}" for name, fact in facts.items() if fact)
    else:
        yield f"Signs: {len(reading.signs)}. Workers get all of the text, signs or not."
        yield from (f"  {sign.name}: {sign.instruction}" for sign in reading.signs)
    yield from (f"Warning: {warning}" for warning in record["warnings"])
