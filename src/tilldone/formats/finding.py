"""Look for plans in the places where the tools that write them put them."""

import contextlib
from pathlib import Path

from tilldone.errors import BadInput
from tilldone.formats import reader

PLACES = (
    ".kiro/specs/*/tasks.md",
    "openspec/changes/*/tasks.md",
    "specs/*/tasks.md",
    "docs/plans/*.md",
    "docs/*/plans/*.md",
    ".taskmaster/tasks/tasks.json",
    ".beads/issues.jsonl",
    "feature_list.json",
    "tasks.yaml",
    "tasks.yml",
    "tasks.md",
    "PRD.md",
    "prd.md",
    "fix_plan.md",
    "@fix_plan.md",
    ".ralph/fix_plan.md",
    "IMPLEMENTATION_PLAN.md",
)


def open_plans(folder: Path) -> dict[Path, int]:
    """The plans in a folder that have tasks to run, with how many each has."""
    found: dict[Path, int] = {}
    for place in PLACES:
        for path in sorted(folder.glob(place)):
            count = _open_tasks(path)
            # Where letter case does not matter, PRD.md and prd.md are one file.
            if count and not any(map(path.samefile, found)):
                found[path] = count
    return found


def _open_tasks(path: Path) -> int:
    with contextlib.suppress(BadInput):  # other tools use some of these names for other things
        if plan := reader.read_file(path).plan:
            return sum(not task.is_closed and not task.optional for task in plan.tasks)
    return 0
