"""Read GitHub issues for a new run.

A plan's file is marked when a task lands, but nothing is written to GitHub, where an issue stays
open until its work is merged. So the journals of earlier runs say which issues are done.
"""

import contextlib

from msgspec.structs import replace

from tilldone.errors import BrokenEnvironment
from tilldone.formats.github_issues import IssueSource
from tilldone.journal.follow import load
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.task import Plan, Task, is_on_github
from tilldone.system.repository import Repository


def read_issues(repo: Repository, location: str) -> tuple[Task | Plan, list[str]]:
    """Return the work that `gh:123` or `gh:label=NAME` stands for, and any warnings."""
    reading = IssueSource(location, repo.root).read()
    warnings = list(reading.warnings)
    if reading.task:
        return reading.task, warnings
    assert reading.plan
    done_in = _done_issues(repo, location)
    tasks = []
    for task in reading.plan.tasks:
        if task.issue in done_in:
            tasks.append(replace(task, status="done"))
            warnings.append(
                f"Issue {task.id} is still open, but {done_in[task.issue]} did it. "
                f"`tilldone run gh:{task.id}` does it again."
            )
        else:
            tasks.append(task)
    return replace(reading.plan, tasks=tuple(tasks)), warnings


def _done_issues(repo: Repository, location: str) -> dict[str, str]:
    """Name the run that did each issue.

    Work counts once it is accepted. Before that it counts only in a run of the same label, which
    is the only kind that a new run builds on.
    """
    done_in: dict[str, str] = {}
    for run in Store(repo).runs():
        with contextlib.suppress(BrokenEnvironment):  # a damaged run must not hold up new ones
            for issue in _issues_done_by(run, location):
                done_in.setdefault(issue, run.id)
    return done_in


def _issues_done_by(run: Run, location: str) -> list[str]:
    start = run.first_event()
    if not isinstance(start, ev.RunStarted | ev.PlanStarted):
        return []
    if not is_on_github(start.place.task_file or ""):
        return []
    state = load(run)
    if isinstance(state, PlanState):
        return _issues_of_plan(state, location)
    if state.accepted and state.completed:
        return [state.task.issue]
    return []


def _issues_of_plan(plan: PlanState, location: str) -> list[str]:
    is_built_on = plan.start.place.task_file == location and not plan.discarded
    done = [landing.task for landing in plan.landings]
    if not is_built_on:
        done = [task for task in done if task in plan.taken]
    return [plan.tasks[task].issue for task in done]
