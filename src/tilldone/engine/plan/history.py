"""Earlier runs of a plan. A task is marked done when it lands, which is before it is accepted."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tilldone.errors import BrokenEnvironment, Refused
from tilldone.journal.follow import load
from tilldone.journal.store import Store
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.task import Plan
from tilldone.rules.task_selection import TaskSelection
from tilldone.rules.text import listed
from tilldone.system import locks
from tilldone.system.repository import Repository

LONGEST_TAKING_SECONDS = 300  # a run that starts takes a snapshot of the user's files meanwhile


class Landing(NamedTuple):
    """The work of a task that the file marks as done, and that only a run's branch holds."""

    run: PlanState
    task: str
    before: str  # a tree
    after: ev.Version


def unaccepted(repo: Repository, file: Path | None, plan: Plan) -> list[Landing]:
    """List the work of done tasks that HEAD lacks, oldest first.

    Of a task that was run twice, the later work counts.
    """
    wanted = {task.id for task in plan.tasks if task.status == "done"}
    if not wanted:
        return []
    found: list[Landing] = []
    for run in _open_runs(repo, file):
        # A change is not in the file. It goes with the tasks that it was asked for.
        changes = {task for task, change in run.changes.items() if wanted >= set(change.tasks)}
        to_carry = (wanted | changes).intersection(run.to_take)
        of_this_run = []
        for before, merged in run.landed_on:
            if merged.task in to_carry and not repo.is_ancestor(merged.version.commit, "HEAD"):
                of_this_run.append(Landing(run, merged.task, before, merged.version))
            wanted.discard(merged.task)
        found = of_this_run + found
    return found


def carried(
    repo: Repository, base: ev.Version, landings: Sequence[Landing]
) -> tuple[ev.Version, tuple[str, ...], list[str]]:
    """Merge that work into a base. Returns the new base, the runs that gave work, and notes."""
    tree = base.tree
    sources: list[str] = []
    notes = []
    for run, task, before, after in landings:
        merge = repo.merge(before, tree, after.tree)
        if merge.conflicts:
            notes.append(
                f"Task {task} is marked done, but its work in {run.id} is not accepted and "
                "conflicts with your files. This run goes on without it."
            )
        elif merge.tree != tree:
            tree = merge.tree
            if run.id not in sources:
                sources.append(run.id)
    notes += [f"This run builds on the work of {name}, which is not accepted." for name in sources]
    if sources:
        message = f"The unaccepted work of {', '.join(sources)}"
        base = ev.Version(repo.commit(tree, [base.commit], message), tree)
    return base, tuple(sources), notes


@contextlib.contextmanager
def taking_tasks(repo: Repository) -> Iterator[None]:
    """Keep other runs from taking tasks meanwhile.

    Hold this from asking which tasks are held until the run's journal says that it holds the rest.
    """
    store = Store(repo)
    store.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    store.folder.mkdir(parents=True, exist_ok=True)
    with open(store.folder / "tasks.lock", "ab") as file:
        if not locks.acquire(file, LONGEST_TAKING_SECONDS):
            raise Refused("Another run of a plan is still starting here. Wait for it, or end it.")
        yield


def without_held(
    repo: Repository, file: Path | None, selection: TaskSelection
) -> tuple[TaskSelection, list[str]]:
    """Leave alone the tasks that a live run of this plan holds. Returns the rest, and notes."""
    holders = _holders(repo, file)
    held = [task for task in selection.tasks if task.id in holders]
    notes = _who_holds(holders, [task.id for task in held])
    rest = tuple(task for task in selection.tasks if task.id not in holders)
    if held and not rest:
        raise Refused(" ".join([*notes, "No other task is left. Follow it with `tilldone watch`."]))
    return selection._replace(tasks=rest), notes


def require_not_held(repo: Repository, plan: PlanState) -> None:
    """Refuse to resume a plan while another live run holds tasks that it has left."""
    holders = _holders(repo, Path(plan.place.task_file or ""), apart_from=plan.id)
    notes = _who_holds(holders, [task for task in plan.tasks if task not in plan.merged])
    if notes:
        raise Refused(" ".join([*notes, f"Stop that run first, or discard {plan.id}."]))


def _holders(repo: Repository, file: Path | None, apart_from: str = "") -> dict[str, str]:
    """Name the live run that holds each task. It holds all that it has not landed or given up."""
    holders: dict[str, str] = {}
    for plan in _open_runs(repo, file):
        if plan.id == apart_from or plan.stop:
            continue
        if plan.fleet or Store(repo).find(plan.id).is_live():
            over = {*plan.failed, *plan.changes, *(landing.task for landing in plan.landings)}
            holders |= {task: plan.id for task in plan.tasks if task not in over}
    return holders


def _who_holds(holders: dict[str, str], tasks: Sequence[str]) -> list[str]:
    by_run: dict[str, list[str]] = {}
    for task in tasks:
        if task in holders:
            by_run.setdefault(holders[task], []).append(task)
    return [
        f"{run} is running, and holds these tasks: {listed(held, 10)}."
        for run, held in by_run.items()
    ]


def _open_runs(repo: Repository, file: Path | None) -> Iterator[PlanState]:
    """Yield the runs of this plan file that are neither accepted nor discarded, newest first."""
    for run in Store(repo).runs():
        with contextlib.suppress(BrokenEnvironment):  # a damaged run must not hold up new ones
            start = run.first_event()
            if isinstance(start, ev.PlanStarted) and start.place.task_file == str(file):
                state = load(run)
                if isinstance(state, PlanState) and not state.fate:
                    yield state
