"""A run's two checkouts: the worker's, and the spare one that proofs and judges reuse."""

import contextlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tilldone.errors import Refused, SetupFailed
from tilldone.journal.store import Run, state_home
from tilldone.project import dependencies
from tilldone.project.environment import environment
from tilldone.rules.events import Place, Version
from tilldone.rules.settings import Settings
from tilldone.rules.text import printable
from tilldone.system import sandbox
from tilldone.system.checkout import Checkout
from tilldone.system.files import read_tail, require_space, write_atomic
from tilldone.system.process import Guardian
from tilldone.system.repository import Repository
from tilldone.system.workdir import Workdir, shell

SETUP_SECONDS = 30 * 60


class Workspace:
    """For the holder of the run's lock. It is also the proof's `Checkouts`."""

    def __init__(
        self,
        run: Run,
        place: Place,
        settings: Callable[[], Settings],
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.run, self.place, self._settings, self._tick = run, place, settings, tick
        self.repo = Repository.around(Path(place.root))
        self.guardian = Guardian(run.folder)
        self._branch_at: str | None = None

    @property
    def settings(self) -> Settings:
        """The run's settings as they are now. Only a resume changes them."""
        return self._settings()

    @cached_property
    def borrowed(self) -> list[str]:
        """What git does not track but the work needs. The list lasts, so none is ever committed."""
        path = self.run.folder / "borrowed.json"
        known: list[str] = json.loads(path.read_bytes()) if path.exists() else []
        found = list(dict.fromkeys(known + dependencies.find(self.repo.root, self.settings.copy)))
        write_atomic(path, json.dumps(found).encode(), sync=False)
        return found

    @cached_property
    def work(self) -> Checkout:
        pinned = [*self.borrowed, *pinned_paths(self.repo, self.place.task_file, self.settings)]
        own = self.run.checkouts / "work-git"
        return Checkout(self.repo, Path(self.place.worktree), own, pinned)

    @cached_property
    def spare(self) -> Checkout:
        return Checkout(self.repo, self.run.checkouts / "spare", self.run.checkouts / "spare-git")

    @property
    def notes_file(self) -> Path:
        name = f"runs/{self.run.id}-notes.md" if self.settings.in_place else "notes.md"
        return Path(self.place.worktree, ".ralph", name)

    def prepare(self, head: Version, notes: str) -> list[str]:
        """Make the worker's checkout hold `head`, ready to run verify. Returns warnings."""
        notes = read_tail(self.notes_file, 2**20) or notes  # a killed worker's are the newest
        stayed = self.point_branch_at(head.commit)
        if self.work.is_users:
            self.work.adopt_users_index()
            warnings = self.work.stage(head.tree).warnings
        else:
            warnings = self._furnish(self.work, head)
        began = self.work.leftovers.now()
        self._set_up(self.work, head.tree)
        self.work.tidy(began)
        self.notes_file.parent.mkdir(parents=True, exist_ok=True)
        self.notes_file.write_text(notes, encoding="utf-8")
        return warnings + stayed

    def borrow_again(self) -> None:
        """A worker's `git clean -x` takes the dependencies too."""
        root = self.work.root
        gone = [p for p in self.borrowed if (root / p).parent.is_dir() and not (root / p).exists()]
        if gone:
            dependencies.bring(self.repo.root, root, gone, self.work.own / "borrowed")

    def worker_workdir(self, readable: Sequence[Path] = ()) -> Workdir:
        return self._workdir(self.work, readable)

    def spare_workdir(self, readable: Sequence[Path] = ()) -> Workdir:
        return self._workdir(self.spare, readable)

    def clean_workdir(
        self, tree: str, commit: str | None = None, readable: Sequence[Path] = ()
    ) -> Workdir:
        """The spare checkout, holding exactly this tree, with untouched dependencies."""
        commit = commit or self.repo.commit(tree, [self.place.base.commit], "The work")
        self._furnish(self.spare, Version(commit, tree))
        self._set_up(self.spare, tree)
        return self.spare_workdir(readable)

    def checkpoint(self, before: Version, message: str) -> tuple[Version, list[str], list[str]]:
        """Commit the worker's files. Returns the new version, the changed paths and warnings."""
        if not self.settings.verify:  # else that waits until verify has shown what it rewrites
            self.work.reclaim(math.inf)
        tree, changed, warnings = self.work.stage(before.tree)
        commit = self.repo.commit(tree, [before.commit], message)
        warnings += self.point_branch_at(commit)
        if not self.work.is_users and (self.work.root / ".git/refs/stash").exists():
            warnings.append("What a worker left in the worktree's git stash is not in the work.")
        self.work.renew_git(commit)
        return Version(commit, tree), changed, warnings

    def point_branch_at(self, commit: str) -> list[str]:
        """Returns a warning instead, where the user has checked the branch out or added to it."""
        ref, common = f"refs/heads/{self.place.branch}", self.repo.common_dir
        try:
            if not self._branch_is_as_we_left_it(ref):  # which saves a git in every iteration
                self.repo.require_own_branch(self.place.branch, self.place.base.commit)
        except Refused as theirs:
            return [f"The work is commit {commit[:10]}, and its branch was not moved. {theirs}"]
        with contextlib.suppress(OSError):  # left by a git that was killed along with the runner
            (common / f"{ref}.lock").unlink()
        self.repo.git("update-ref", ref, commit)
        self._branch_at = commit
        return []

    def _branch_is_as_we_left_it(self, ref: str) -> bool:
        common = self.repo.common_dir
        heads = (common / "HEAD", *common.glob("worktrees/*/HEAD"))
        checked_out = any(ref in read_tail(head, 4096) for head in heads)
        return read_tail(common / ref, 100).strip() == self._branch_at and not checked_out

    def _furnish(self, checkout: Checkout, version: Version) -> list[str]:
        warnings = checkout.reset(version.tree, version.commit, keep=self.borrowed)
        present = [path for path in self.borrowed if (self.repo.root / path).exists()]
        dependencies.bring(self.repo.root, checkout.root, present, checkout.own / "borrowed")
        return warnings

    def _set_up(self, checkout: Checkout, tree: str) -> None:
        workdir, origin = self._workdir(checkout), self.place.origin or self.place.base.tree
        if self.settings.setup:
            self._run_setup(workdir, self.settings.setup)
        elif tree != origin and not checkout.is_users:
            changed = [change.path for change in self.repo.changes(origin, tree)]
            for command in dependencies.install_commands(checkout.root, changed):
                self._run_setup(replace(workdir, cwd=workdir.root), command)

    def _run_setup(self, workdir: Workdir, command: str) -> None:
        log = self.run.logs(0) / f"setup-{workdir.root.name}.log"
        timeout = max(SETUP_SECONDS, self.settings.verify_timeout)
        ended = workdir.run(shell(command), stdout=log, timeout=timeout)
        require_space(self.run.folder)
        if ended.code or ended.timed_out:
            how = "ran out of time" if ended.timed_out else f"exited {ended.code}"
            said = printable(read_tail(log, 1200)).strip()
            raise SetupFailed(f"The setup command `{command}` {how}.\n{said}".strip())

    def _workdir(self, checkout: Checkout, readable: Sequence[Path] = ()) -> Workdir:
        source, root, subdir = self.repo.root, checkout.root, self.place.subdir
        confine = None
        if self.settings.sandbox:
            holdout = sandbox.Holdout(self.settings.holdout or "", self._held_out(source))
            confine = sandbox.confiner(
                root, hidden=[state_home()], readable=readable, source=source, holdout=holdout
            )
        env = environment(source, root, subdir)
        return Workdir(root, root / subdir, env, self.guardian, confine, self._tick)

    def _held_out(self, source: Path) -> list[Path]:
        holdout = self.settings.holdout
        return sandbox.holdout_paths(holdout, source / self.place.subdir, source) if holdout else []


def pinned_paths(repo: Repository, task_file: str | None, settings: Settings) -> list[str]:
    """Paths that a worker cannot change: the task is fixed, and records are not work."""
    records = repo.root / Path(settings.runs_dir).expanduser()
    paths = [Path(task_file)] if task_file else []
    paths += [records] if records != repo.root else []
    return [str(path.relative_to(repo.root)) for path in paths if path.is_relative_to(repo.root)]
