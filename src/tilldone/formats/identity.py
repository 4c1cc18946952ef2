"""Find a task again in a plan that the user may have edited since it was read."""

import re
from collections.abc import Iterable, Sequence

from tilldone.rules.task import Task

# A Latin word or a number, or else one character: Japanese has no spaces between its words.
_WORD = re.compile(r"[a-z\d]+|\w")


def find(task: Task, current: Sequence[Task]) -> Task | None:
    """The one current task that is the same work as `task`. A position alone proves nothing."""
    for is_same in (_is_unchanged, _was_renumbered, _kept_its_title, _was_reworded):
        found = [other for other in current if is_same(task, other)]
        if len(found) > 1:
            found = [other for other in found if other.status != "done"]
        if len(found) == 1:
            return found[0]
    return None


def closed(tasks: Iterable[Task], current: Sequence[Task]) -> dict[str, Task]:
    """Map the id of each task that is now done or skipped to its current version."""
    candidates = [task for task in current if task.is_closed]
    ids = {task.id for task in candidates}
    goals = {task.goal for task in candidates}
    found = {}
    for task in tasks:
        if task.id not in ids and task.goal not in goals:
            continue  # saves a search of the whole plan for every open task
        now = find(task, current)
        if now and now.is_closed:
            found[task.id] = now
    return found


def _is_unchanged(old: Task, new: Task) -> bool:
    return new.id == old.id and new.goal == old.goal


def _was_renumbered(old: Task, new: Task) -> bool:
    return new.goal == old.goal and new.status != "done"


def _kept_its_title(old: Task, new: Task) -> bool:
    return new.id == old.id and new.title == old.title


def _was_reworded(old: Task, new: Task) -> bool:
    """Whether a task under the same id is still the same work, and not another that took the id."""
    if new.id != old.id:
        return False
    before = set(_WORD.findall(old.title.casefold()))
    after = set(_WORD.findall(new.title.casefold()))
    if before <= after:
        return True
    if 2 * len(before & after) < len(before):
        return False
    same_promise = old.promise is not None and old.promise == new.promise
    return same_promise or after <= before
