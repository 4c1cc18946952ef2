"""What a proof is about, and where it runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tilldone.rules.evidence import VerifyResult
from tilldone.system.git import Git
from tilldone.system.workdir import Workdir


@dataclass(frozen=True, kw_only=True)
class Case:
    git: Git  # the user's repository: objects are written to it, and nothing else
    base: str
    commit: str
    subdir: str  # "" or the folder that commands run in
    verify: str
    holdout: str | None
    protect: tuple[str, ...]  # gitignore-style globs from the root
    allow: tuple[str, ...]
    flaky: bool  # verify has disagreed with itself, so one pass of it is not enough
    timeout: float
    logs: Path  # a folder for this proof's logs
    memo: Path  # a folder that lasts for the whole run
    baseline: tuple[VerifyResult, Path] | None  # its check and log; None has it run on `base`
    # How `Checkouts` prepares a tree. The proof only uses these to tell its trials apart.
    setup: str | None = None
    copy: tuple[str, ...] = ()
    sandbox: bool = False


class Checkouts(Protocol):
    def clean_workdir(self, tree: str) -> Workdir:
        """The one spare checkout, reset to exactly this tree and set up. Raises `SetupFailed`."""
