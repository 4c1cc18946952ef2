"""The task that a request for one more change becomes in a plan.

A landed task is not taken back, since others may build on it. The request is a new task instead,
called a change. It starts from all that has landed and goes through the merge queue like any other.
So no answer that a judge gave before can count for it, and if it fails, what had landed is still
whole. Accepting folds it into the commit of the task that it changes.
"""

import itertools
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tilldone.rules.events import Revised
from tilldone.rules.reopening import criterion_for
from tilldone.rules.task import Task
from tilldone.rules.text import one_line

MOST_TITLES = 50
_OPENING = (
    "The work described below is finished, and is in your files. The user has reviewed it and "
    "asks for one more change, which is the last criterion. Make that change, and keep the rest "
    "working."
)


def change_task(revised: Revised, tasks: Mapping[str, Task], earlier: Sequence[str]) -> Task:
    """Make the task. `earlier` names the landed changes to the same work, which it must keep."""
    changed = [tasks[name] for name in revised.tasks]
    if len(changed) == 1:
        subject = changed[0]
        prefix = f"{subject.id}-change"
    else:
        subject = _all_of(changed)
        prefix = "change"
    names = (f"{prefix}-{number}" for number in itertools.count(1))
    kept = [*subject.criteria, *(tasks[name].criteria[-1] for name in earlier)]
    return Task(
        id=next(name for name in names if name not in tasks),
        title=one_line(revised.text.partition("\n")[0]),
        goal=f"{_OPENING}\n\n{subject.goal}",
        criteria=(*(replace(each, done=True) for each in kept), criterion_for(revised)),
        verify=subject.verify,
        max_iterations=revised.max_iterations,
        promise=subject.promise,
        depends=(*revised.tasks, *earlier),
        context=subject.context,
        issue=subject.issue,
    )


def _all_of(tasks: Sequence[Task]) -> Task:
    """Sum up several tasks. The merge queue runs their checks, so the sum needs none of its own."""
    lines = [one_line(f"- {task.id}: {task.title}") for task in tasks[:MOST_TITLES]]
    if len(tasks) > MOST_TITLES:
        lines.append("- and more, which the plan lists")
    return Task(goal="\n".join(lines))
