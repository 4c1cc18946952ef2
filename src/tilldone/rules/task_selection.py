"""Which of a plan's tasks a run takes, and which it leaves alone."""

from collections.abc import Iterator, Sequence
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
    """Choose the tasks to run. `picked` holds the ids of --task, and `everything` is --all."""
    has_marks = any(task.ralph for task in plan.tasks)
    unfinished = [task for task in plan.tasks if task.status != "done"]
    unfinished_ids = {task.id for task in unfinished}
    taken = []
    left_alone = []
    for task in unfinished:
        if picked:
            is_taken = task.id in picked
        else:
            is_taken = _is_taken_unpicked(task, everything=everything, has_marks=has_marks)
        if is_taken:
            taken.append(_waiting_only_for(unfinished_ids, task))
        else:
            left_alone.append(task)
    found = problems(plan, [task.id for task in taken])
    if picked:
        found += _problems_of_picking(plan, picked, taken)
    return TaskSelection(tuple(taken), tuple(left_alone), _groups(plan, jobs), found)


def _is_taken_unpicked(task: Task, *, everything: bool, has_marks: bool) -> bool:
    """`has_marks` says that some task of the plan is marked [ralph]."""
    if task.status == "skip":
        return False
    if everything:
        return True
    if has_marks and not task.ralph:
        return False
    return not task.optional


def _waiting_only_for(unfinished_ids: set[str], task: Task) -> Task:
    """The task without its dependencies on tasks that are done already."""
    return replace(task, depends=tuple(name for name in task.depends if name in unfinished_ids))


def _problems_of_picking(plan: Plan, picked: Sequence[str], taken: list[Task]) -> Iterator[str]:
    known = [task.id for task in plan.tasks]
    for name in picked:
        if name not in known:
            yield f"there is no task {name}. Choose from: {listed(known, 20)}."
    for task in taken:
        for name in task.depends:
            if name not in picked:
                yield (
                    f"line {task.line}: task {task.id} needs {name}, which is not done. "
                    f"Add --task {name}."
                )


def _groups(plan: Plan, jobs: int) -> tuple[tuple[str, ...], ...]:
    """A checklist runs in order. --jobs lifts that, unless the list says what may overlap."""
    if jobs == 1 or any(len(group) > 1 for group in plan.order):
        return plan.order
    return ()
