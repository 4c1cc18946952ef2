"""What a worker does for a run, in a clone of its own: survey it, work on a task, land one."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tilldone.agents import registry
from tilldone.engine.plan.merge_queue import MergeQueue
from tilldone.engine.plan.sharing import Sharing
from tilldone.engine.request import require_installed, require_sound
from tilldone.engine.workspace import Workspace
from tilldone.fleet.mirror import PLAN, POLL_SECONDS, Mirror, new_logs
from tilldone.fleet.remote import Remote, Unreachable
from tilldone.fleet.task_attempt import Attempt, Paused, TaskAttempt
from tilldone.fleet.workflow import Board, Result, board_of
from tilldone.formats.guardrails import GUARDRAILS
from tilldone.journal import log
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.schedule import TaskOutcome
from tilldone.rules.settings import Settings
from tilldone.system.files import remove
from tilldone.system.git import Git
from tilldone.system.repository import Repository


class Clone:
    """Stands in for the submitter's checkout, so it holds the run's base."""

    def __init__(self, folder: Path, remote: Remote, key: str) -> None:
        self.folder, self._merging = folder, threading.Lock()
        remove(folder)
        (root := folder / "clone").mkdir(parents=True)
        Git(root)("init", "-q")
        run = Run(key, folder / "mirror", folder)
        self.mirror = mirror = Mirror(Repository.around(root), remote, key, run, for_people=False)
        mirror.pull()
        if not mirror.shelf(PLAN).tip:
            raise Unreachable(f"{remote} does not hold {mirror.refs}.")
        self.plan, self.sharing = mirror.plan, Sharing(mirror.plan)
        mirror.watchers.append(self.sharing)
        for state in self.plan.states.values():  # a limit may have been hit before we came
            for event in log.Reader(mirror.journal(self.shelf_of(state.task.id))).events():
                self.sharing(state, event)
        mirror.repo.git("checkout", "-q", "--detach", self.plan.base.commit)
        if signs := mirror.repo.git.maybe("show", f"{mirror.shelf(PLAN).tip}:{GUARDRAILS}"):
            (root / GUARDRAILS).parent.mkdir(exist_ok=True)
            (root / GUARDRAILS).write_text(signs, encoding="utf-8", errors="replace")

    def survey(self, attempt: Attempt) -> Board:
        plan = self.plan
        if self.is_over(attempt):
            return Board()
        self.mirror.extend(PLAN, bytes, attempt.turn)
        while True:
            if not (plan.halt or (plan.asked and not plan.paused)) and board_of(plan).needs:
                self.settings()  # so that a fleet with no fit worker says so at once
                return board_of(plan)
            with self._queue(attempt) as queue:
                if not queue.finish():
                    return Board()

    def work(self, attempt: Attempt, number: str) -> Result:
        plan, task = self.plan, self.plan.start.tasks[int(number) - 1].id
        over = self.is_over(attempt, POLL_SECONDS * plan.paused)
        if plan.paused and not over:
            raise Paused
        if over or plan.asked or plan.halt or task in plan.merged or task in plan.failed:
            return self._as_it_stands(task)
        stop = TaskAttempt(self, attempt, task).run()
        return Result({number: "failed"}, stop.halts) if stop else Result()

    def land(self, attempt: Attempt, number: str) -> Result:
        plan, task = self.plan, self.plan.start.tasks[int(number) - 1].id
        if not (over := self.is_over(attempt)) and attempt.number > 1:
            self.mirror.extend(PLAN, bytes, attempt.turn)
        if over or task not in plan.running:  # an earlier attempt got this far
            return self._as_it_stands(task)
        with self._queue(attempt) as queue:
            outcomes = queue.land(plan.states[task])
        return Result({str(plan.numbers[name]): outcome for name, outcome in outcomes.items()})

    def is_over(self, attempt: Attempt, unless_younger: float = 0) -> bool:
        self.mirror.pull(unless_younger)
        return bool(self.plan.stop) or self.plan.resumes != attempt.ticket.resumes

    def shelf_of(self, task: str) -> str:
        return f"tasks/{self.plan.numbers[task]}"

    def settings(self) -> Settings:
        """With this machine's own agent, where the submitter named none."""
        settings = self.plan.settings
        if not (settings.agent or settings.agent_cmd):
            settings = replace(settings, agent=next(iter(registry.installed()), None))
        require_installed(settings)
        require_sound(settings)
        return settings

    def here(self, place: ev.Place, run: Run) -> ev.Place:
        root, file = self.mirror.repo.root, Path(place.task_file or "")
        inside = file.is_relative_to(place.root)
        task_file = str(root / file.relative_to(place.root)) if inside else None
        return replace(place, root=str(root), worktree=str(run.worktree), task_file=task_file)

    @contextlib.contextmanager
    def scratch_run(self, name: str) -> Iterator[Run]:
        run = Run(self.plan.id, self.folder / "runs" / name, self.folder / "checkouts" / name)
        run.folder.mkdir(parents=True)
        try:
            yield run
        finally:
            remove(run.checkouts)
            remove(run.folder)

    def _as_it_stands(self, task: str) -> Result:
        """The workflow may have missed something, so the next round starts from the journal."""
        plan = self.plan
        outcome: TaskOutcome = "merged" if task in plan.merged else "failed"
        return Result({str(plan.numbers[task]): outcome}, ends_round=True)

    @contextlib.contextmanager
    def _queue(self, attempt: Attempt) -> Iterator[MergeQueue]:
        plan, sent = self.plan, dict[str, int]()
        run = Run(plan.id, self.folder / "runs/queue", self.folder / "checkouts/queue")

        def record(event: ev.Event) -> None:
            logs = new_logs(run.folder, sent, whole=True)
            self.mirror.record(event, attempt.turn, logs, attempt.tick)

        with self._merging:
            remove(run.folder / "logs")
            run.folder.mkdir(parents=True, exist_ok=True)
            workspace = Workspace(
                run, self.here(plan.place, run), lambda: plan.settings, attempt.tick
            )
            with workspace.guardian:
                yield MergeQueue(plan, workspace, record)
