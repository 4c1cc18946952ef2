"""What a run has changed, as git shows it."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tilldone.errors import BadInput
from tilldone.journal import follow
from tilldone.journal.store import Run
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.system.repository import Repository


def patch(repo: Repository, run: Run, number: int | None, style: Sequence[str]) -> str:
    """Of one iteration, or of all the work. A plan's work is the tasks that are merged."""
    state = follow.load(run)
    if isinstance(state, PlanState):
        if number is not None:
            raise BadInput(f"A plan's iterations are its tasks'. Name one, such as {run.id}.1.")
        before, after = state.base.tree, state.tip.tree
    elif number is None:
        before, after = state.base.tree, _as_it_stands(repo, run, state)
    elif 0 < number <= len(state.iterations) and (it := state.iterations[number - 1]).checkpoint:
        before, after = it.before.tree, it.checkpoint.version.tree
    else:
        last = sum(bool(it.checkpoint) for it in state.iterations)
        raise BadInput(f"{run.id} has no iteration {number} to show. It has finished {last}.")
    return repo.git("diff-tree", "-r", "--find-renames", *style, before, after)


def _as_it_stands(repo: Repository, run: Run, state: State) -> str:
    """With the edits of a worker that has no checkpoint yet. The run's own index is only read."""
    own, root = run.checkouts / "work-git", Path(state.place.worktree)
    unsettled = not (state.completed or state.accepted or state.settings.in_place)
    loose = state.step == "work" or (state.stop and unsettled)
    if not (loose and state.prepared and root.is_dir() and (own / "index").exists()):
        return state.head.tree
    with repo.scratch_index() as scratch:
        shutil.copy2(own / "index", scratch.env["GIT_INDEX_FILE"])
        git = replace(scratch, cwd=root).using(
            f"core.excludesFile={own / 'excludes'}",
            GIT_DIR=str(repo.git_dir),
            GIT_WORK_TREE=str(root),
        )
        git.attempt("add", "--all", "--ignore-errors")
        tree = git.maybe("write-tree") or state.head.tree
    fixed = [
        (change.path, change.old)
        for change in repo.changes(state.head.tree, tree)
        if change.path.startswith(".ralph/")
        or str(Path(state.place.root, change.path)) == state.place.task_file
    ]
    return repo.with_entries(tree, fixed)
