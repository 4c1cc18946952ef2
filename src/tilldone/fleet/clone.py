"""A worker's own clone of one run's repository, which stands in for the submitter's checkout."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tilldone.agents import registry
from tilldone.engine.plan.jobs import Jobs
from tilldone.engine.plan.sharing import Sharing
from tilldone.engine.preflight import require_installed, require_sound
from tilldone.fleet.mirror import PLAN, Mirror
from tilldone.fleet.remote import Remote, Unreachable
from tilldone.formats.guardrails import GUARDRAILS
from tilldone.journal import log
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.settings import Settings
from tilldone.system.files import remove
from tilldone.system.git import Git
from tilldone.system.repository import Repository


class Clone:
    """Its files are the run's base. All of this worker's activities for the run share it."""

    def __init__(self, folder: Path, remote: Remote, key: str) -> None:
        self.folder = folder
        self.merging = threading.Lock()  # held while the merge queue's checkout is in use
        remove(folder)
        root = folder / "clone"
        root.mkdir(parents=True)
        Git(root)("init", "-q")
        run = Run(key, folder / "mirror", folder)
        self.mirror = Mirror(Repository.around(root), remote, key, run, side="worker")
        self.mirror.pull()
        if not self.mirror.ref(PLAN).tip:
            raise Unreachable(f"{remote} does not hold {self.mirror.refs}.")
        self.plan = self.mirror.plan
        self.jobs = Jobs(self.plan, self.mirror.record)
        self.sharing = Sharing(self.plan)
        self.mirror.watchers.append(self.sharing)
        self._learn_rate_limits()
        self._check_out_base(root)

    def journal_name(self, task: str) -> str:
        return f"tasks/{self.plan.numbers[task]}"

    def settings(self) -> Settings:
        """Return the plan's settings, with this machine's agent if the submitter named none.

        Raises if this machine cannot work with them.
        """
        settings = self.plan.settings
        if not (settings.agent or settings.agent_cmd):
            settings = replace(settings, agent=next(iter(registry.installed()), None))
        require_installed(settings)
        require_sound(settings)
        return settings

    def local_place(self, place: ev.Place, run: Run) -> ev.Place:
        """Translate the paths of the submitter's machine into those of this clone."""
        root = self.mirror.repo.root
        task_file = None
        theirs = Path(place.task_file or "")
        if theirs.is_relative_to(place.root):
            task_file = str(root / theirs.relative_to(place.root))
        return replace(place, root=str(root), worktree=str(run.worktree), task_file=task_file)

    @contextlib.contextmanager
    def scratch_run(self, name: str) -> Iterator[Run]:
        """Make a run's folders, and remove them afterwards."""
        run = Run(self.plan.id, self.folder / "runs" / name, self.folder / "checkouts" / name)
        run.folder.mkdir(parents=True)
        try:
            yield run
        finally:
            remove(run.checkouts)
            remove(run.folder)

    def _learn_rate_limits(self) -> None:
        """Replay the tasks' events, since one may have hit a limit before this worker came."""
        for task, state in self.plan.states.items():
            journal = self.mirror.journal(self.journal_name(task))
            for event in log.Reader(journal).events():
                self.sharing(state, event)

    def _check_out_base(self, root: Path) -> None:
        git = self.mirror.repo.git
        git("checkout", "-q", "--detach", self.plan.base.commit)
        signs = git.maybe("show", f"{self.mirror.ref(PLAN).tip}:{GUARDRAILS}")
        if signs:
            (root / GUARDRAILS).parent.mkdir(exist_ok=True)
            (root / GUARDRAILS).write_text(signs, encoding="utf-8", errors="replace")
