"""What must be put right in a plan before any of its tasks runs."""

import graphlib
from collections.abc import Iterable, Iterator

from tilldone.rules.commands import is_blank
from tilldone.rules.task import Plan, Task


def problems(plan: Plan, to_run_ids: Iterable[str]) -> list[str]:
    """Duplicate ids, unknown dependencies, blank verify commands and a cycle, each with its line.

    Only tasks to run count: a finished task may depend on a row that was archived.
    """
    wanted = set(to_run_ids)
    known = {task.id for task in plan.tasks}
    to_run = _tasks_by_id(plan, wanted)
    found = list(_duplicate_ids(plan, wanted))
    for task in to_run.values():
        found += _unknown_dependencies(task, known)
        found += _blank_verify(task, plan)
    found += _first_cycle(to_run)
    return found


def _tasks_by_id(plan: Plan, wanted: set[str]) -> dict[str, Task]:
    """Where tasks share an id, the first one that is not done stands for it."""
    tasks: dict[str, Task] = {}
    for task in plan.tasks:
        if task.id not in wanted:
            continue
        if task.id not in tasks or tasks[task.id].status == "done":
            tasks[task.id] = task
    return tasks


def _duplicate_ids(plan: Plan, wanted: set[str]) -> Iterator[str]:
    first_lines: dict[str, int] = {}
    for task in plan.tasks:
        if task.id not in first_lines:
            first_lines[task.id] = task.line
        elif task.id in wanted:
            yield (
                f"line {task.line}: duplicate id {task.id}, also on line {first_lines[task.id]}. "
                "Give each task its own."
            )


def _unknown_dependencies(task: Task, known: set[str]) -> Iterator[str]:
    for name in task.depends:
        if name not in known:
            yield (
                f"line {task.line}: task {task.id} has the unknown dependency {name}. "
                "Correct it, or remove it if that task was archived."
            )


def _blank_verify(task: Task, plan: Plan) -> Iterator[str]:
    verify = task.verify
    if verify is None:
        verify = plan.verify
    if verify is not None and is_blank(verify):
        yield (
            f"line {task.line}: the verify command of task {task.id} is empty or only a "
            f"comment ({verify[:60]!r}), so it would always pass. Write a real one."
        )


def _first_cycle(tasks: dict[str, Task]) -> Iterator[str]:
    # graphlib walks from a node to those that wait for it. Each edge is given the other way
    # round, so that in the cycle which it reports each task is followed by one that it needs.
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for task in tasks.values():
        sorter.add(task.id)
        for name in task.depends:
            sorter.add(name, task.id)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        *cycle, first = error.args[1]
        steps = " -> ".join(f"{name} (line {tasks[name].line})" for name in cycle)
        yield (
            f"line {tasks[first].line}: dependency cycle: {steps} -> {first}. "
            "Remove one of these dependencies."
        )
