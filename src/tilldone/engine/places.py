"""Work out where a new run takes place: its base, its branch and its worktree."""

from pathlib import Path

from tilldone.agents.instruction_files import local_files
from tilldone.engine.workspace import pinned_paths
from tilldone.journal.store import Run
from tilldone.project import dependencies
from tilldone.rules import events as ev
from tilldone.rules.settings import Settings
from tilldone.system.checkout import snapshot
from tilldone.system.repository import Repository


def place_for(
    repo: Repository, run: Run, settings: Settings, file: Path | None
) -> tuple[ev.Place, list[str]]:
    """Snapshot what the user sees as the run's base. Return the place, and any warnings."""
    kept_out = [
        *dependencies.find(repo.root, settings.copy),
        *local_files(repo.root),
        *pinned_paths(repo, None, settings),
    ]
    head = repo.resolve("HEAD")
    tree, uncommitted, warnings = snapshot(repo, run.checkouts / "snapshot", kept_out)
    if head and not uncommitted:
        commit = head
    else:
        commit = repo.commit(tree, [head], f"{run.id}: your uncommitted files at the start")
    place = ev.Place(
        root=str(repo.root),
        subdir=repo.subdir,
        base=ev.Version(commit, tree),
        branch=_branch_name(repo, run),
        worktree=str(repo.root if settings.in_place else run.worktree),
        task_file=str(file) if file else None,
    )
    return place, warnings


def _branch_name(repo: Repository, run: Run) -> str:
    if repo.resolve("refs/heads/tilldone"):
        # Git cannot keep a branch beneath the name of another.
        return f"tilldone-{run.id}"
    return f"tilldone/{run.id}"
