"""Which two trees to compare, to show what a run has changed."""

from pathlib import Path

from tilldone.errors import BadInput
from tilldone.journal.store import Run
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.system.repository import Repository
from tilldone.system.unsaved_work import tree_of_files


def plan_trees(plan: PlanState, number: int | None) -> tuple[str, str]:
    """A plan's work is the tasks that are merged."""
    if number is not None:
        raise BadInput(f"A plan's iterations are its tasks'. Name one, such as {plan.id}.1.")
    return plan.base.tree, plan.tip.tree


def task_trees(repo: Repository, run: Run, state: State, number: int | None) -> tuple[str, str]:
    if number is None:
        return state.base.tree, _as_it_stands(repo, run, state)
    finished = 0
    for iteration in state.iterations:
        if iteration.checkpoint:
            finished += 1
            if iteration.number == number:
                return iteration.before.tree, iteration.checkpoint.version.tree
    raise BadInput(f"{run.id} has no iteration {number} to show. It has finished {finished}.")


def _as_it_stands(repo: Repository, run: Run, state: State) -> str:
    """Return the tree of the work, with the edits that no checkpoint holds yet."""
    if not _may_have_unsaved_edits(state):
        return state.head.tree
    tree = tree_of_files(repo, Path(state.place.worktree), run.checkouts / "work-git")
    if tree is None:
        return state.head.tree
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
    settled = state.completed or state.accepted or state.settings.in_place
    return state.stop is not None and not settled
