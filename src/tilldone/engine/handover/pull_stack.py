"""Accept each of a plan's tasks to a branch of its own, for a pull request of its own.

Each is an ordinary accept of one task, which proves the branch's tree and records it. So whatever
stops this half-way, doing it again goes on with the next task.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilldone.engine.handover import pull_request
from tilldone.engine.handover.accept import accept
from tilldone.engine.handover.commits import Commits
from tilldone.engine.handover.destination import Destination, ToBranch, ToHead
from tilldone.engine.handover.pull_branch import accepted_commit
from tilldone.errors import BadInput, Refused
from tilldone.journal.follow import load, load_plan
from tilldone.journal.store import Run
from tilldone.rules import stacking, taking
from tilldone.rules.plan_state import PlanState
from tilldone.system.repository import Repository


class TaskBranch(NamedTuple):
    task: str
    branch: str | None  # none for a task that changed nothing
    notes: Sequence[str] = ()


def accept_each(
    repo: Repository, run: Run, named: Sequence[str], commits: Commits | None
) -> Iterator[TaskBranch]:
    """Accept the named tasks and what they need, or else all that have landed, bottom first.

    The caller publishes each branch before it asks for the next. The branches of an earlier try
    are yielded too, since their requests may be missing.
    """
    plan = _plan_of(run)
    order = _units(plan)
    wanted = set(taking.chosen(plan, named))
    below = stacking.arrange(order, _needs(repo, plan, order))
    for task in list(wanted):
        wanted.update(stacking.stack_of(task, below))
    for task in order:
        if task in plan.taken:
            yield TaskBranch(task, _branch_of(plan, task))
        elif task in wanted:
            yield _accept_one(repo, run, task, below, commits)


def _plan_of(run: Run) -> PlanState:
    plan = load(run)
    if not isinstance(plan, PlanState):
        raise BadInput(f"{run.id} is one task, not a plan. Use --pr.")
    if not plan.landed:
        raise Refused(f"{plan.id} has landed no task, so there is nothing to accept.")
    if plan.accepted and not _units(plan):
        raise Refused(f"{plan.id} was accepted before, and not task by task.")
    return plan


def _units(plan: PlanState) -> list[str]:
    """List the landed tasks, without the changes that go with the task that they change."""
    to_take = set(taking.units(plan))
    units = []
    for landing in plan.landings:
        task = landing.task
        if _has_own_branch(plan, task) or task in to_take:
            units.append(task)
    return units


def _has_own_branch(plan: PlanState, task: str) -> bool:
    return task in plan.taken and plan.taken[task].branch == _branch_of(plan, task)


def _branch_of(plan: PlanState, task: str) -> str:
    title = plan.tasks[task].title or task
    return f"{plan.place.branch}-{plan.numbers[task]}-{pull_request.slug(title)}"


def _needs(repo: Repository, plan: PlanState, order: Sequence[str]) -> dict[str, set[str]]:
    """Map each task to those that it depends on, or without which it does not merge."""
    needs = {task: set(taking.needs_of(plan, [task])) for task in order}
    changed_by: dict[str, set[str]] = {}
    for before, landing in plan.landed_on:
        task = plan.owner_of(landing.task)
        after = landing.version.tree
        for path in repo.merge(before, plan.base.tree, after).conflicts:
            needs.setdefault(task, set()).update(changed_by.get(path, ()))
        for change in repo.changes(before, after):
            changed_by.setdefault(change.path, set()).add(task)
    return needs


def _accept_one(
    repo: Repository, run: Run, task: str, below: stacking.Below, commits: Commits | None
) -> TaskBranch:
    """Accept a task on top of the first base on which it can be proven."""
    plan = load_plan(run)
    branch = None if _changes_nothing(plan, task) else _branch_of(plan, task)
    refusals = []
    for base in _bases(repo, plan, task, below):
        try:
            done = accept(run, _destination(plan, branch, base), commits=commits, tasks=[task])
        except Refused as refusal:
            refusals.append(refusal)
        else:
            return TaskBranch(task, branch, done.notes)
    raise Refused(
        f"Task {task} cannot have a pull request of its own yet. {refusals[0]}\n"
        "If it needs work that is in open pull requests, merge those, pull, and run "
        f"`tilldone accept {plan.id} --pr-each` again."
    )


def _destination(plan: PlanState, branch: str | None, base: str | None) -> Destination:
    """A task with no branch, since it changes nothing, is only proven and recorded on its base."""
    if branch:
        return ToBranch(branch, _tip_of(plan, base) if base else None)
    if base:
        return ToBranch(_branch_of(plan, base))
    return ToHead()


def _changes_nothing(plan: PlanState, task: str) -> bool:
    for before, landing in plan.landed_on:
        if plan.owner_of(landing.task) == task and before != landing.version.tree:
            return False
    return True


def _bases(
    repo: Repository, plan: PlanState, task: str, below: stacking.Below
) -> Iterator[str | None]:
    """Yield the tasks on whose branches this one could begin, the best first. None is HEAD.

    The best is the one below it. But a task may also need another that its plan does not name,
    which only a failed proof shows. Then the top of each stack that holds the best is tried.
    """
    lower = reversed(stacking.stack_of(task, below)[:-1])
    best = next((each for each in lower if _is_waiting(repo, plan, each)), None)
    yield best
    tried = [best] if best else []
    for other in reversed(plan.taken):
        if not _is_waiting(repo, plan, other):
            continue
        tip = _tip_of(plan, other)
        holds_best = best is None or repo.is_ancestor(_tip_of(plan, best), tip)
        if holds_best and not any(repo.is_ancestor(tip, _tip_of(plan, top)) for top in tried):
            tried.append(other)
            yield other


def _tip_of(plan: PlanState, task: str) -> str:
    return accepted_commit(plan, _branch_of(plan, task))


def _is_waiting(repo: Repository, plan: PlanState, task: str) -> bool:
    """Tell whether a task has a pull request of its own that is still open."""
    published = pull_request.published_on(plan, _branch_of(plan, task))
    return published is not None and pull_request.state_of(repo, published) == "open"
