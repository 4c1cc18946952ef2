"""Which of a plan's landed tasks an accept takes.

Invariants:
- A task is taken once.
- A task is taken with or after all that it depends on, and with the landed changes to it.
- Tasks are taken in the order in which they landed.
"""

import copy
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from tilldone.errors import BadInput, Refused
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.text import listed


def require_known(plan: PlanState, task: str) -> None:
    if task not in plan.tasks:
        known = listed(list(plan.tasks), 20) or "none"
        raise BadInput(f"{plan.id} has no task {task!r}. Its tasks are: {known}.")


def has_landed(plan: PlanState, task: str) -> bool:
    return task in plan.merged and task not in plan.batch


def chosen(plan: PlanState, named: Collection[str]) -> list[str]:
    """List what to take for the tasks that the user named. With none named, that is all of it."""
    if not named:
        return plan.to_take
    for task in named:
        require_known(plan, task)
        if not has_landed(plan, task):
            raise Refused(
                f"Task {task} has not landed, so it cannot be accepted. "
                f"Go on with `tilldone resume {plan.id}`."
            )
    to_take = plan.to_take
    wanted: set[str] = set()
    waiting = list(named)
    while waiting:
        task = waiting.pop()
        if task not in wanted:
            wanted.add(task)
            waiting += [each for each in plan.tasks[task].depends if each not in plan.taken]
            waiting += [each for each in _changes_to(plan, task) if each in to_take]
    return [task for task in to_take if task in wanted]


def needs_of(plan: PlanState, tasks: Iterable[str]) -> list[str]:
    """List the tasks that these depend on, however indirectly, in the order of their landing."""
    needed: set[str] = set()
    waiting = list(tasks)
    while waiting:
        new = set(plan.tasks[waiting.pop()].depends) - needed
        needed |= new
        waiting += new
    return [task for task in plan.merged if task in needed]


def units(plan: PlanState) -> list[str]:
    """List the tasks that are still to be taken, and could each have a pull request of their own.

    A change goes with its task, so it is listed only if that task was taken before it. One that
    was asked for on a pull request goes to that request.
    """
    to_push = changes_to_push(plan)
    found = []
    for task in plan.to_take:
        owner = plan.owner_of(task)
        stands_alone = owner == task or owner in plan.taken
        if stands_alone and task not in to_push:
            found.append(task)
    return found


def changes_for(plan: PlanState, branch: str) -> list[str]:
    """List the changes that were asked for on a pull request's branch, and are not there yet."""
    asked = [task for task, change in plan.changes.items() if change.branch == branch]
    return [task for task in asked if task not in plan.taken]


def changes_to_push(plan: PlanState) -> list[str]:
    """List the changes that were asked for on any pull request, and have landed since."""
    return [task for task in plan.to_take if task in plan.changes and plan.changes[task].branch]


def as_if_alone(plan: PlanState, base: ev.Version, merged: Mapping[str, ev.Version]) -> PlanState:
    """Return the plan as it would stand had only these tasks landed, on the user's `base`.

    `merged` has the version after each. The result is only for proving them together. The checks
    of tasks that were taken before become guards: the part must not break them, but the user may
    have changed that work since, or have it on another branch.
    """
    part = copy.copy(plan)
    part.merged = {task: replace(plan.merged[task], version=merged[task]) for task in merged}
    part.landed = len(merged)
    part.base = base
    part.head = list(merged.values())[-1]
    part.tip = part.head
    checks = filter(None, map(plan.check_of, plan.taken))
    part.start = replace(plan.start, guards=(*plan.start.guards, *checks))
    return part


def _changes_to(plan: PlanState, task: str) -> list[str]:
    return [name for name in plan.changes if name != task and plan.owner_of(name) == task]
