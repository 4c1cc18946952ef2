"""Which of a plan's tasks a run takes, and which it leaves alone."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tilldone.rules.plan_validation import problems
from tilldone.rules.task import Plan, Task
from tilldone.rules.text import listed


class TaskSelection(NamedTuple):
    tasks: tuple[Task, ...]
    left_alone: tuple[Task, ...]  # not done, and not to be run
    groups: tuple[tuple[str, ...], ...]
    problems: list[str]


def select_tasks(plan: Plan, picked: Sequence[str], everything: bool, jobs: int) -> TaskSelection:
    unfinished = [task for task in plan.tasks if task.status != "done"]
    marked = not everything and any(task.ralph for task in plan.tasks)

    def is_taken(task: Task) -> bool:
        return task.id in picked if picked else task.status != "skip" and task.ralph >= marked

    waiting_for = {task.id for task in unfinished}
    taken = [task for task in unfinished if is_taken(task)]
    found = problems(plan, [task.id for task in taken])
    tasks = tuple(
        replace(task, depends=tuple(name for name in task.depends if name in waiting_for))
        for task in taken
    )
    known = [task.id for task in plan.tasks]
    found += [
        f"there is no task {name}. Choose from: {listed(known, 20)}."
        for name in picked
        if name not in known
    ]
    found += [
        f"line {task.line}: task {task.id} needs {name}, which is not done. Add --task {name}."
        for task in (tasks if picked else ())
        for name in task.depends
        if name not in picked
    ]
    # A checklist runs in order. --jobs lifts that, unless the list itself says what may overlap.
    keeps_order = jobs == 1 or any(len(group) > 1 for group in plan.order)
    left_alone = tuple(task for task in unfinished if not is_taken(task))
    return TaskSelection(tasks, left_alone, plan.order if keeps_order else (), found)
