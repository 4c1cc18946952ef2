"""Which two trees to compare, to show what a run has changed."""

from pathlib import Path
from typing import NamedTuple

from tilldone.errors import BadInput
from tilldone.journal.store import Run
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.rules.text import listed
from tilldone.system.repository import Repository
from tilldone.system.secrets import variable_names
from tilldone.system.unsaved_work import tree_of_files


class Comparison(NamedTuple):
    old: str
    new: str
    note: str = ""  # what it leaves out


def of_plan(plan: PlanState, number: int | None) -> Comparison:
    """A plan's work is the tasks that are merged."""
    if number is not None:
        raise BadInput(f"A plan's iterations are its tasks'. Name one, such as {plan.id}.1.")
    unmerged = [state.id for name, state in plan.states.items() if name not in plan.merged]
    note = ""
    if unmerged:
        note = f"Tasks that are not merged have a diff of their own: {listed(unmerged)}."
    return Comparison(plan.base.tree, plan.tip.tree, note)


def of_task(repo: Repository, run: Run, state: State, number: int | None) -> Comparison:
    if number is None:
        return _all_the_work(repo, run, state)
    finished = 0
    for iteration in state.iterations:
        if iteration.checkpoint:
            finished += 1
            if iteration.number == number:
                return Comparison(iteration.before.tree, iteration.checkpoint.version.tree)
    raise BadInput(f"{run.id} has no iteration {number} to show. It has finished {finished}.")


def _all_the_work(repo: Repository, run: Run, state: State) -> Comparison:
    """Only a checkpoint notes where secrets are. Later edits need the run's own variables."""
    tree = _as_it_stands(repo, run, state)
    had = set(state.start.secret_names).union(*(each.secret_names for each in state.resumes))
    lacking = sorted(had - set(variable_names()))
    if tree == state.result.tree or not lacking:
        return Comparison(state.base.tree, tree)
    note = (
        "Edits since the last checkpoint are left out, since secrets in them could not be masked. "
        f"This shell lacks the run's {listed(lacking)}."
    )
    return Comparison(state.base.tree, state.result.tree, note)


def _as_it_stands(repo: Repository, run: Run, state: State) -> str:
    """Return the tree of the work, with the edits that no checkpoint holds yet."""
    if not _may_have_unsaved_edits(state):
        return state.result.tree
    tree = tree_of_files(repo, Path(state.place.worktree), run.checkouts / "work-git")
    if tree is None:
        return state.result.tree
    not_work = []
    for change in repo.changes(state.head.tree, tree):
        is_task_file = str(Path(state.place.root, change.path)) == state.place.task_file
        is_ours = change.path.startswith(".ralph/") and change.path != state.settings.until
        if is_task_file or is_ours:
            not_work.append((change.path, change.old))
    return repo.with_entries(tree, not_work)


def _may_have_unsaved_edits(state: State) -> bool:
    if not state.prepared:
        return False
    if state.step == "work":
        return True
    if state.search:  # what its worktree holds may be a miss
        return False
    settled = state.completed or state.accepted or state.settings.in_place
    return state.stop is not None and not settled
