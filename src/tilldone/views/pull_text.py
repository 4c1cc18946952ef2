"""The title and the body of a pull request."""

from typing import NamedTuple

from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.rules.task import Task
from tilldone.rules.text import counted, listed, one_line
from tilldone.views import markdown
from tilldone.views.commit_message import closing_line, subject
from tilldone.views.run_view import PlanView, view_of


class PullText(NamedTuple):
    title: str
    body: str
    is_draft: bool = False


def pull_text(state: State | PlanState, branch: str, task: str | None) -> PullText:
    """Describe the work on a branch. `task` is the one that the user asked for, of a plan."""
    if isinstance(state, PlanState):
        return _for_plan(state, branch, task)
    return _for_task(state)


def stacked_on(url: str, *, is_from_a_fork: bool) -> str:
    """Tell a reviewer of the pull request that must be merged first."""
    if is_from_a_fork:
        return f"This builds on {url}, and shows its commits too. Merge that first."
    return f"This is stacked on {url}. Merge that first."


def _for_task(state: State) -> PullText:
    done = [state.task] if state.completed else []
    body = _body(done, view_of(state).markdown())
    return PullText(subject(state.task), body, is_draft=not state.completed)


def _for_plan(plan: PlanState, branch: str, task: str | None) -> PullText:
    taken = [each for each, accepted in plan.taken.items() if accepted.branch == branch]
    owners = list(dict.fromkeys(map(plan.owner_of, taken)))
    is_a_part = task is not None or len(taken) < plan.landed
    if len(owners) == 1 and is_a_part:  # a landed task is finished, whatever became of the others
        return _for_task(plan.states[owners[0]])
    view = PlanView(plan, live=False)
    evidence = view.markdown()
    if len(taken) < plan.landed:
        names = listed([f"`{one_line(each).replace('`', '')}`" for each in taken], 50)
        evidence = markdown.document(view, markdown.sections_of(view, taken))
        evidence = f"Of the plan below, this holds only the tasks {names}.\n\n{evidence}"
    body = _body([plan.tasks[each] for each in owners], evidence)
    title = subject(plan.tasks[owners[0]])
    if len(owners) > 1:
        title += f", and {counted(len(owners) - 1, 'more task')}"
    return PullText(title, body, is_draft=not plan.completed)


def _body(done: list[Task], evidence: str) -> str:
    """Close the issues that are done, and then give the evidence."""
    closing = "".join(f"{closing_line(task)}\n" for task in done if task.issue)
    return f"{closing}\n{evidence}".lstrip()
