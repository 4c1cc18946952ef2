"""Where each of a task's criteria stands. A worker's tick is a claim, and never proof."""

from collections.abc import Iterable
from typing import NamedTuple

from tilldone.rules.state import State
from tilldone.rules.task import Task


class Standing(NamedTuple):
    """The texts of a task's criteria. Each is in exactly one of these lists."""

    open: list[str]
    claimed: list[str]  # a worker says that they are met
    proven: list[str]  # the gate approved the work, having been asked to check each
    ticked_before: list[str]  # in the user's file, when the run started


def claims_among(task: Task, ticked: Iterable[str]) -> tuple[str, ...]:
    """Pick the task's open criteria from the ticked boxes. A box that a worker added is none."""
    texts = set(ticked)
    return tuple(each.text for each in task.criteria if each.text in texts and not each.done)


def standing_of(state: State) -> Standing:
    """Sort the criteria. With the gate off, even a completed run has only claimed them."""
    standing = Standing([], [], [], [])
    claimed = set(state.claimed)
    if state.revisions:  # the work was finished before the last request was made
        claimed.update(criterion.text for criterion in state.task.criteria[:-1])
    for criterion in state.task.criteria:
        if state.completed and state.gate_on:
            standing.proven.append(criterion.text)
        elif criterion.done:
            standing.ticked_before.append(criterion.text)
        elif state.completed or criterion.text in claimed:
            standing.claimed.append(criterion.text)
        else:
            standing.open.append(criterion.text)
    return standing
