"""Decide which of a plan's pull requests is stacked on which.

A pull request has one base, so all that a task needs must lie in one line below it. A task that
needs two others therefore puts the later of those on top of the earlier, although the two need
nothing of each other. Tasks that nothing ties together stay apart.
"""

from collections.abc import Collection, Mapping, Sequence

Below = Mapping[str, str | None]  # for each task, the one that it is stacked on


def arrange(order: Sequence[str], needs: Mapping[str, Collection[str]]) -> Below:
    """Stack each task on the last of those that it needs. `order` is that in which they landed."""
    place = {task: index for index, task in enumerate(order)}
    needed = {}
    for task in order:
        needed[task] = {
            other for other in needs[task] if place.get(other, len(order)) < place[task]
        }
    below: dict[str, str | None] = dict.fromkeys(order)
    for task in reversed(order):
        if needed[task]:
            last = max(needed[task], key=place.__getitem__)
            below[task] = last
            needed[last] |= needed[task] - {last}
    return below


def stack_of(task: str, below: Below) -> list[str]:
    """List a task and all that lie below it, from the bottom up."""
    stack = [task]
    while lower := below.get(stack[0]):
        stack.insert(0, lower)
    return stack
