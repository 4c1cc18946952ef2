"""Tell a worker where its plan is, and which documents lie beside it."""

import contextlib
import os
from pathlib import Path

from tilldone.rules.text import one_line

MOST_DOCUMENTS = 20
# What Kiro, OpenSpec, spec-kit and others write beside a list of tasks.
_SPECS = (
    "proposal.md",
    "requirements.md",
    "bugfix.md",
    "spec.md",
    "design.md",
    "plan.md",
    "research.md",
    "data-model.md",
    "quickstart.md",
    "app_spec.txt",
    "specs/**/*.md",
    "contracts/*",
)


def note(plan: Path, root: Path) -> str:
    """The passage that names the plan and its specs, by their paths from the repository's root."""
    text = f"The plan is the file {_shown(plan, root)}. Its marks are written for you."
    if documents := specs(plan, root):
        text += f" Read what bears on this task in: {', '.join(documents)}"
    return text


def specs(plan: Path, root: Path) -> list[str]:
    return [_shown(path, root) for path in _specs_beside(plan)[:MOST_DOCUMENTS]]


def _specs_beside(plan: Path) -> list[Path]:
    found = []
    with contextlib.suppress(OSError):
        for pattern in _SPECS:
            found += sorted(plan.parent.glob(pattern))
        found += _design_for(plan)
    return [path for path in dict.fromkeys(found) if path != plan and os.path.isfile(path)]


def _design_for(plan: Path) -> list[Path]:
    """The documents that a plan was made from, where its tool keeps them in another folder."""
    above = plan.parent.parent
    if above.name == ".taskmaster":
        return sorted(above.glob("docs/*"))
    name = f"{plan.stem}-design.md"
    return [plan.with_name(name), above / "specs" / name]


def _shown(path: Path, root: Path) -> str:
    if path.is_relative_to(root):
        path = path.relative_to(root)
    return one_line(str(path), 500)
