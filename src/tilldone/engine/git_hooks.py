"""The user's git hooks. Only a push runs them."""

import os
from pathlib import Path

from tilldone.rules.settings import Settings
from tilldone.system.repository import Repository


def hooks_folder(repo: Repository) -> Path:
    # The last value is our own, which turns the hooks off for every git command of ours.
    paths = repo.git.split("config", "-z", "--type=path", "--get-all", "core.hooksPath")[:-1]
    if paths:
        return repo.root / paths[-1]
    return repo.common_dir / "hooks"


def hook_notes(repo: Repository, settings: Settings) -> list[str]:
    """Say that a pre-commit hook is not run, unless the verify command seems to do its job."""
    if "pre-commit" in (settings.verify or ""):
        return []
    if not os.access(hooks_folder(repo) / "pre-commit", os.X_OK):
        return []
    return [
        "Your pre-commit hook is not run on this work. To hold the work to it, add its command "
        'to --verify, as in "pytest -q && pre-commit run --all-files".'
    ]
