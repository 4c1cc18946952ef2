"""A run's two checkouts: the worker's, and the spare one that proofs and judges reuse."""

import contextlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tilldone.engine.agent_files import AgentFiles
from tilldone.engine.branch import RunBranch
from tilldone.engine.dependency_pool import DependencyPool
from tilldone.errors import BrokenEnvironment, SetupFailed
from tilldone.journal.homes import checkouts_home, state_home
from tilldone.journal.store import Run
from tilldone.project import dependencies, installing
from tilldone.project.environment import environment
from tilldone.rules.events import Place, Version
from tilldone.rules.settings import Settings
from tilldone.rules.text import printable
from tilldone.system import sandbox
from tilldone.system.checkout import Checkout
from tilldone.system.files import read_tail, require_space, write_atomic
from tilldone.system.holdout import holdout_paths
from tilldone.system.process import Guardian
from tilldone.system.repository import Repository
from tilldone.system.workdir import Workdir, shell

SETUP_SECONDS = 30 * 60


class Checkpoint(NamedTuple):
    """A commit of the worker's files."""

    version: Version
    changed: list[str]
    warnings: list[str]


class Workspace:
    """Where a run's commands work. It is for the holder of the run's lock.

    It is also the proof's `Checkouts`. `settings` is asked each time, so that the workspace follows
    its run's state. `tick` is called several times a second while a command runs.

    In a plan's task the two checkouts share one copy of the dependencies. So a workdir in one of
    them is good only until a workdir in the other is asked for.
    """

    def __init__(
        self,
        run: Run,
        place: Place,
        settings: Callable[[], Settings],
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self.run = run
        self.place = place
        self.repo = Repository.around(Path(place.root))
        self.guardian = Guardian(run.folder)
        self.extra_env: dict[str, str] = {}  # for every command, such as the number of a plan's job
        self._settings = settings
        self._tick = tick
        self._branch = RunBranch(self.repo, place)
        self._agent_files = AgentFiles(self.repo.root, run.checkouts, lambda: self._holdout().paths)

    @property
    def settings(self) -> Settings:
        """The run's settings as they are now. Only a resume changes them."""
        return self._settings()

    @property
    def borrowed(self) -> list[str]:
        """The paths that git does not track but the run needs: dependencies and agents' files.

        A path stays on the list for the whole run, so that none is ever committed.
        """
        return [*self._dependencies, *self._agent_files.paths()]

    @cached_property
    def _dependencies(self) -> list[str]:
        path = self.run.folder / "borrowed.json"
        known: list[str] = []
        if path.exists():
            known = json.loads(path.read_bytes())
        found = list(dict.fromkeys(known + dependencies.find(self.repo.root, self.settings.copy)))
        write_atomic(path, json.dumps(found).encode(), sync=False)
        return found

    @cached_property
    def pool(self) -> DependencyPool:
        """What gives the run's checkouts their copies of the dependencies."""
        return DependencyPool(self.run, self.repo.root, self._dependencies)

    @cached_property
    def work(self) -> Checkout:
        """The worker's checkout. In a run in place, it is the user's own."""
        pinned = [*self.borrowed, *pinned_paths(self.repo, self.place.task_file, self.settings)]
        own = self.run.checkouts / "work-git"
        unpinned = []
        if self.settings.until:  # a classic loop's list is work, even if it lies in .ralph/
            unpinned.append(self.settings.until)
        return Checkout(self.repo, Path(self.place.worktree), own, pinned, unpinned)

    @cached_property
    def spare(self) -> Checkout:
        """The checkout that is reset for each proof and each judge."""
        return Checkout(self.repo, self.run.checkouts / "spare", self.run.checkouts / "spare-git")

    @property
    def notes_file(self) -> Path:
        """Where a worker writes for the next."""
        folder = Path(self.place.worktree, ".ralph")
        if self.settings.in_place:  # other runs use this checkout too
            return folder / "runs" / f"{self.run.id}-notes.md"
        return folder / "notes.md"

    def prepare(self, head: Version, notes: str) -> list[str]:
        """Make the worker's checkout hold `head`, ready to run verify. Returns warnings."""
        notes = read_tail(self.notes_file, 2**20) or notes  # a killed worker's are the newest
        branch_warnings = self.point_branch_at(head.commit)
        if self.work.is_users:
            self.work.adopt_users_index()
            warnings = self.work.stage(head.tree).warnings
        else:
            warnings = self.work.reset(head.tree, head.commit, keep=self.borrowed)
            self.pool.supply_worker()
            self._agent_files.put_into(self.work)
        began = self.work.leftovers.now()
        self._set_up(self.work, head.tree)
        self.work.tidy(began)
        self.pool.note_set_up()
        self.notes_file.parent.mkdir(parents=True, exist_ok=True)
        self.notes_file.write_text(notes, encoding="utf-8")
        return warnings + branch_warnings

    def renew_agent_files(self, resumes: int) -> None:
        """After each resume, take the user's agent files afresh: they may have mended a rule.

        In a run in place, a worker may have written them, so judges keep those of the start.
        """
        if not self.settings.in_place and self._agent_files.renew(resumes):
            vars(self).pop("work", None)  # it is made again, with any new paths pinned

    def borrow_again(self, head: Version) -> None:
        """Bring back the dependencies that are gone, as after a proof or a `git clean -x`.

        Those that the user has changed before a resume are renewed. Agents' files are put back
        even if they were only changed, so that no rule is lifted.
        """
        if self.work.is_users:
            return
        self.pool.resupply_worker()
        self.pool.catch_up_worker()
        self._agent_files.put_into(self.work)
        if self.pool.was_released:
            self._set_up_again(head.tree)

    def worker_workdir(self, readable: Sequence[Path] = ()) -> Workdir:
        """Return the worker's checkout to run commands in. A sandbox also shows `readable`."""
        if not self.work.is_users:
            self.pool.resupply_worker()
        return self._workdir(self.work, readable)

    def spare_workdir(self, readable: Sequence[Path] = ()) -> Workdir:
        """Return the spare checkout to run commands in, with whatever it holds now."""
        return self._workdir(self.spare, readable)

    def clean_workdir(
        self, tree: str, commit: str | None = None, readable: Sequence[Path] = ()
    ) -> Workdir:
        """Make the spare checkout hold exactly this tree, with untouched dependencies."""
        commit = commit or self.repo.commit(tree, [self.place.base.commit], "The work")
        self.spare.reset(tree, commit, keep=self.borrowed)
        self.pool.supply_spare(after_setup=bool(self.settings.setup))
        self._agent_files.put_into(self.spare)
        self._set_up(self.spare, tree)
        return self.spare_workdir(readable)

    def checkpoint(self, before: Version, message: str) -> Checkpoint:
        """Commit the worker's files on top of `before`, and move the run's branch there."""
        if not self.settings.verify:
            # Leftovers that the worker changed become work. With a verify command, that waits
            # until verify has shown which of them it rewrites itself.
            self.work.reclaim(math.inf)
        tree, changed, warnings = self.work.stage(before.tree)
        commit = self.repo.commit(tree, [before.commit], message)
        warnings += self.point_branch_at(commit)
        if not self.work.is_users and (self.work.root / ".git/refs/stash").exists():
            warnings.append("What a worker left in the worktree's git stash is not in the work.")
        self.work.renew_git(commit)
        return Checkpoint(Version(commit, tree), changed, warnings)

    def point_branch_at(self, commit: str) -> list[str]:
        """Move the run's branch. Returns a warning instead if the user has taken the branch."""
        return self._branch.point_at(commit)

    def _set_up_again(self, tree: str) -> None:
        """Redo the worker's setup: what it had installed may have gone to another task."""
        if self._setup_commands(self.work, tree):
            self.work.stage(tree)  # or edits since the checkpoint would be undone as the setup's
            began = self.work.leftovers.now()
            with contextlib.suppress(SetupFailed):  # the work broke it, so a worker must mend it
                self._set_up(self.work, tree)
            self.work.tidy(began)
        self.pool.note_set_up()

    def _set_up(self, checkout: Checkout, tree: str) -> None:
        for command in self._setup_commands(checkout, tree):
            workdir = self._workdir(checkout)
            if not self.settings.setup:
                workdir = replace(workdir, cwd=workdir.root)
            self._run_setup(workdir, command)

    def _setup_commands(self, checkout: Checkout, tree: str) -> list[str]:
        """List the user's setup command, or else the installs that changed manifests call for."""
        if self.settings.setup:
            return [self.settings.setup]
        origin = self.place.origin or self.place.base.tree
        if tree == origin or checkout.is_users:
            return []
        changed = [change.path for change in self.repo.changes(origin, tree)]
        return installing.install_commands(checkout.root, changed)

    def _run_setup(self, workdir: Workdir, command: str) -> None:
        log = self.run.logs(0) / f"setup-{workdir.root.name}.log"
        timeout = max(SETUP_SECONDS, self.settings.verify_timeout)
        ended = workdir.run(shell(command), stdout=log, timeout=timeout)
        require_space(self.run.folder)
        if not ended.code and not ended.timed_out:
            return
        how = f"exited {ended.code}"
        if ended.timed_out:
            how = "ran out of time"
        said = printable(read_tail(log, 1200)).strip()
        if installing.lacked_network(read_tail(log, 8000)):  # which is no fault of the work
            raise BrokenEnvironment(
                f"The setup command `{command}` could not reach the network. "
                f"Resume once it is back.\n{said}"
            )
        raise SetupFailed(f"The setup command `{command}` {how}.\n{said}".strip())

    def _workdir(self, checkout: Checkout, readable: Sequence[Path] = ()) -> Workdir:
        source = self.repo.root
        root = checkout.root
        confine = None
        if self.settings.sandbox:
            confine = sandbox.confiner(
                root,
                hidden=[state_home(), checkouts_home()],
                readable=[*readable, *self._files_above(checkout)],
                source=source,
                holdout=self._holdout(),
            )
        env = {**environment(source, root, self.place.subdir), **self.extra_env}
        return Workdir(root, root / self.place.subdir, env, self.guardian, confine, self._tick)

    def _files_above(self, checkout: Checkout) -> list[Path]:
        if checkout.is_users:
            return []
        return [path for path in self._agent_files.paths_above() if path.exists()]

    def _holdout(self) -> sandbox.Holdout:
        """Return the holdout command and its files, which a sandbox hides from other commands."""
        command = self.settings.holdout
        if not command:
            return sandbox.Holdout("", [])
        source = self.repo.root
        paths = holdout_paths(command, source / self.place.subdir, source)
        return sandbox.Holdout(command, paths)


def pinned_paths(repo: Repository, task_file: str | None, settings: Settings) -> list[str]:
    """List the paths that a worker cannot change: the task is fixed, and records are not work."""
    paths = []
    if task_file:
        paths.append(Path(task_file))
    records = repo.root / Path(settings.runs_dir).expanduser()
    if records != repo.root:
        paths.append(records)
    return [str(path.relative_to(repo.root)) for path in paths if path.is_relative_to(repo.root)]
