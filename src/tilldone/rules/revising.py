"""Which work can be given one more change, and how many iterations the change gets.

Finished work can be revised until it is accepted. Work that was accepted to a pull request can be
revised for that request's `branch`, since the result is only ever added to it.
"""

from tilldone.errors import BadInput
from tilldone.rules import events as ev
from tilldone.rules import taking
from tilldone.rules.checklist import iteration_cap
from tilldone.rules.lifecycle import Lifecycle
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.rules.text import counted


def why_not(
    state: State | PlanState, task: str | None = None, branch: str | None = None
) -> str | None:
    """Say why a run that is not live, or a task of it, cannot be revised. None means it can."""
    if state.discarded and not state.accepted:
        return f"{state.id} was discarded. Start a new run with `tilldone run`."
    if state.discarded:
        return f"{state.id} was accepted, and its branch is gone. Start a new run for the change."
    if isinstance(state, PlanState):
        return _why_not_in_plan(state, task, branch)
    if state.search:  # a change that gains nothing would be undone
        return (
            f"{state.id} keeps only changes that make its number better. "
            "Accept it, then give the change to a new run."
        )
    if state.accepted and not state.completed:
        return (
            f"{state.id} was accepted unfinished, so it cannot be revised. "
            "Start a new run from that work, with `tilldone run`."
        )
    if state.accepted and (branch is None or state.accepted.branch != branch):
        return _was_accepted(state, state.id, state.accepted)
    if not state.completed:
        return _is_unfinished(state.id, state.id, state.id)
    return None


def request(
    state: State | PlanState, text: str, task: str | None, branch: str | None, cap: int | None
) -> ev.Revised:
    """Make the event for a request that `why_not` allows. `cap` is the user's --max-iter.

    Without one, the change gets as many iterations as the work had at first.
    """
    if isinstance(state, PlanState):
        tasks = _tasks_meant(state, task, branch)
        cap = cap or max(state.settings_of(each).iteration_limit for each in tasks)
        return ev.Revised(text=text, max_iterations=cap, tasks=tasks, branch=branch)
    used = len(state.iterations)
    if cap is None:
        room = iteration_cap(state.start.task, state.start.settings)
        cap = max(used + room, state.iteration_cap)
    if cap <= used:
        raise BadInput(
            f"--max-iter is a total, and {state.id} has had {counted(used, 'iteration')}. "
            f"Give more than {used}, or leave it out."
        )
    return ev.Revised(text=text, max_iterations=cap, branch=branch)


def is_under_way(state: State | PlanState, text: str, task: str | None) -> bool:
    """Tell whether this very request was made last and is not met yet, as after a kill."""
    if state.discarded or not state.revisions or state.revisions[-1].text != text:
        return False
    if not isinstance(state, PlanState):
        return not (state.completed or state.accepted)
    change = list(state.changes)[-1]
    is_the_same = task in (None, change, state.owner_of(change))
    return is_the_same and not taking.has_landed(state, change)


def unsent_branch(state: State | PlanState) -> str | None:
    """Name the branch of a pull request for which a change was asked, but is not accepted yet."""
    if isinstance(state, PlanState):
        unsent = [change for task, change in state.changes.items() if task not in state.taken]
    elif state.accepted:
        unsent = []
    else:
        unsent = state.revisions
    for change in reversed(unsent):
        if change.branch:
            return change.branch
    return None


def _why_not_in_plan(plan: PlanState, task: str | None, branch: str | None) -> str | None:
    if task and not taking.has_landed(plan, task):
        name = plan.id
        if task in plan.states:
            name = plan.states[task].id
        return _is_unfinished(f"Task {task}", name, plan.id)
    if not plan.landed:
        return _is_unfinished(plan.id, plan.id, plan.id)
    if _tasks_meant(plan, task, branch):
        return None
    if task in plan.taken:
        return _was_accepted(plan, f"Task {task}", plan.taken[task])
    if plan.acceptances and not branch:
        return _was_accepted(plan, plan.id, plan.acceptances[-1])
    return f"None of that work is on the branch {branch}."


def _tasks_meant(plan: PlanState, task: str | None, branch: str | None) -> tuple[str, ...]:
    """Name the tasks of the plan's file that a request is about. None, if they are out of reach."""
    if task in plan.changes:
        named = list(plan.changes[task].tasks)
    elif task:
        named = [task]
    else:
        named = [each.task for each in plan.landings if each.task not in plan.changes]
    if branch:
        taken = [each for each in named if each in plan.taken]
        return tuple(each for each in taken if plan.taken[each].branch == branch)
    return tuple(each for each in named if each not in plan.taken)


def _was_accepted(state: Lifecycle, what: str, accepted: ev.Accepted) -> str:
    said = f"{what} was accepted. Start a new run for the change, with `tilldone run`."
    if accepted.branch and state.published:
        said += f" Or ask on its pull request, and run `tilldone revise --from-pr {state.id}`."
    return said


def _is_unfinished(what: str, to_steer: str, to_resume: str) -> str:
    return (
        f'{what} is not finished. Say what you want with `tilldone steer "TEXT" {to_steer}`, '
        f"then `tilldone resume {to_resume}`."
    )
