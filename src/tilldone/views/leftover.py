"""Tell the user what an accept took of a plan, and how to go on with the rest."""

from tilldone.journal.follow import AnyState
from tilldone.rules import taking
from tilldone.rules.plan_state import PlanState
from tilldone.rules.text import listed

MOST_NAMED = 10


def what_is_left(state: AnyState) -> list[str]:
    """Return no lines once all of a run is accepted."""
    if not isinstance(state, PlanState) or not (state.to_take or state.has_work_left):
        return []
    taken = [task for task in state.tasks if task in state.taken]
    lines = [f"Accepted so far: {listed(taken, MOST_NAMED)}."]
    to_push = taking.changes_to_push(state)
    to_commit = [task for task in state.to_take if task not in to_push]
    if to_push:
        lines.append(f"Left for `tilldone accept {state.id} --pr`: {listed(to_push, MOST_NAMED)}.")
    if to_commit:
        lines.append(f"Left for `tilldone accept {state.id}`: {listed(to_commit, MOST_NAMED)}.")
    if state.has_work_left and not state.discarded:
        landed = {landing.task for landing in state.landings}
        not_done = [task for task in state.tasks if task not in landed]
        lines.append(f"Left for `tilldone resume {state.id}`: {listed(not_done, MOST_NAMED)}.")
    return lines
