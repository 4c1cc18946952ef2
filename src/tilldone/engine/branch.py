"""A run's branch in the user's repository. It follows the work, unless the user has taken it."""

import contextlib

from tilldone.errors import Refused
from tilldone.rules.events import Place
from tilldone.system.files import read_tail
from tilldone.system.repository import Repository


class RunBranch:
    def __init__(self, repo: Repository, place: Place) -> None:
        self._repo = repo
        self._place = place
        self._ref = f"refs/heads/{place.branch}"
        self._left_at: str | None = None  # the commit that we last pointed it at

    def point_at(self, commit: str) -> list[str]:
        """Move the branch, or return a warning if the user has checked it out or added to it."""
        try:
            if not self._is_as_we_left_it():
                self._repo.require_own_branch(self._place.branch, self._place.base.commit)
        except Refused as theirs:
            return [f"The work is commit {commit[:10]}, and its branch was not moved. {theirs}"]
        with contextlib.suppress(OSError):  # left by a git that was killed along with the runner
            (self._repo.common_dir / f"{self._ref}.lock").unlink()
        self._repo.git("update-ref", self._ref, commit)
        self._left_at = commit
        return []

    def _is_as_we_left_it(self) -> bool:
        """Read git's own files, which saves starting a git in every iteration."""
        common = self._repo.common_dir
        for head in (common / "HEAD", *common.glob("worktrees/*/HEAD")):
            if self._ref in read_tail(head, 4096):
                return False  # it is checked out
        return read_tail(common / self._ref, 100).strip() == self._left_at
