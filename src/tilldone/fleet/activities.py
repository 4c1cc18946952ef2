"""What a worker does for a run, in a clone of its own: survey it, work on a task, land one."""

import contextlib
import copy
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from tilldone.agents import registry
from tilldone.engine.merge_queue import MergeQueue
from tilldone.engine.order import require_installed, require_sound
from tilldone.engine.plan_sharing import Sharing
from tilldone.engine.plan_tasks import work_on
from tilldone.engine.working import GUARDRAILS
from tilldone.engine.workspace import Workspace
from tilldone.fleet.mirror import PLAN, POLL_SECONDS, Mirror, Superseded, new_logs
from tilldone.fleet.remote import Remote, Unreachable
from tilldone.fleet.workflow import Board, Result, Ticket, board_of
from tilldone.journal import log
from tilldone.journal.follow import task_run
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.schedule import Outcome
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.system.files import remove
from tilldone.system.git import Git
from tilldone.system.repository import Repository

PUSH_SECONDS = 5
FAULTS_BEFORE_HALTING = 3  # each may have cost an iteration


class Paused(Exception):
    """The slot is given up, and Temporal offers the task again later."""


@dataclass(frozen=True)
class Attempt:
    ticket: Ticket
    turn: int  # when the server handed it out
    number: int
    given_up: threading.Event = field(default_factory=threading.Event)

    def tick(self) -> None:
        if self.given_up.is_set():
            raise Superseded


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
                if not queue.sweep():
                    queue.record(plan.ending())
                    return Board()

    def work(self, attempt: Attempt, number: str) -> Result:
        plan, task = self.plan, self.plan.start.tasks[int(number) - 1].id
        over = self.is_over(attempt, POLL_SECONDS * plan.paused)
        if plan.paused and not over:
            raise Paused
        if over or plan.asked or plan.halt or task in plan.merged or task in plan.failed:
            return self._as_it_stands(task)
        stop = _Shift(self, attempt, task).run()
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
        outcome: Outcome = "merged" if task in plan.merged else "failed"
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
            workspace = Workspace(run, self.here(plan.place, run), plan.settings, attempt.tick)
            with workspace.guardian:
                yield MergeQueue(plan, workspace, record)


class _Shift:
    """One attempt at one task. Its journal differs from the shelf's only in the first line."""

    def __init__(self, clone: Clone, attempt: Attempt, task: str) -> None:
        self.clone, self.attempt, self.task = clone, attempt, task
        self.mirror, self.plan, self.shelf = clone.mirror, clone.plan, clone.shelf_of(task)
        self._first, self._pushed, self._sent = b"", 0.0, dict[str, int]()

    def run(self) -> ev.TaskStopped | None:
        clone, mirror, plan = self.clone, self.mirror, self.plan
        settings = clone.settings()
        mirror.extend(self.shelf, bytes, self.attempt.turn)
        mirror.record(ev.TaskStarted(self.task), check=self._require_turn)
        with clone.scratch_run(f"{plan.numbers[self.task]}-{self.attempt.turn}") as scratch:
            self._run = run = task_run(scratch, plan.numbers[self.task])
            with mirror.lock:
                plan = copy.copy(self.plan)
                self._bring_journal()
            plan.place, plan.settings, plan.states = clone.here(plan.place, run), settings, {}
            try:
                result = work_on(plan, self.task, run, [self._observe], self._news)
            except (Superseded, Paused):
                raise
            except Exception as fault:
                if self.attempt.number < FAULTS_BEFORE_HALTING:
                    raise
                result = ev.TaskStopped(self.task, "interrupted", f"On a worker: {fault}", True)
            if self.task in plan.states:
                self._push_surely(plan.states[self.task])
        if isinstance(result, State):
            return None
        mirror.record(result, check=self._require_turn)
        return result

    def _bring_journal(self) -> None:
        self._first, _, rest = self.mirror.journal(self.shelf).read_bytes().partition(b"\n")
        if self._first:
            start = log.decode(self._first)
            assert isinstance(start, ev.RunStarted)
            start = replace(start, place=self.clone.here(start.place, self._run))
            self._run.folder.mkdir(parents=True)
            self._run.journal.write_bytes(log.encode(start) + b"\n" + rest)

    def _require_turn(self) -> None:
        self.attempt.tick()
        ours = self.mirror.shelf(self.shelf).turn == self.attempt.turn
        if not ours or self.plan.stop or self.plan.resumes != self.attempt.ticket.resumes:
            raise Superseded

    def _observe(self, state: State, event: ev.Event) -> None:
        between = isinstance(event, ev.Decided) and not event.stop_reason
        began = isinstance(event, ev.StepStarted) and event.step in ("work", "rest")
        if between or began or isinstance(event, ev.Checkpointed | ev.Waiting | ev.FellBack):
            self._push_surely(state)
        if between:  # the next worker gets the latest steering, and the budget that is left
            with contextlib.suppress(Unreachable):
                self.mirror.pull()
        if began and state.step == "rest":
            raise Paused

    def _news(self, state: State) -> list[ev.Event]:
        self.attempt.tick()
        if not self.mirror.lock.acquire(blocking=not state.step):  # keep watching the agent
            return []
        try:
            with contextlib.suppress(Unreachable):
                self.mirror.pull(unless_younger=POLL_SECONDS)
                if state.step and time.time() - self._pushed > PUSH_SECONDS:
                    self._push(state, whole=False)
            self._require_turn()
            return list(self.clone.sharing.news_for(state))
        finally:
            self.mirror.lock.release()

    def _push_surely(self, state: State) -> None:
        """What was paid for waits here for the remote, and nothing more is spent meanwhile."""
        while True:
            with contextlib.suppress(Unreachable):
                return self._push(state, whole=True)
            self.attempt.given_up.wait(POLL_SECONDS)

    def _push(self, state: State, *, whole: bool) -> None:
        self._require_turn()
        self._pushed, sent = time.time(), dict(self._sent)
        if state.undecided and not state.undecided.checkpoint:
            return  # its claims would be judged on another machine, without its files
        if not self._first:
            theirs = self.plan.place
            place = replace(theirs, base=state.place.base, origin=state.place.origin)
            place = replace(place, branch=state.place.branch)
            self._first = log.encode(replace(state.start, place=place))
        journal = self._first + b"\n" + self._run.journal.read_bytes().partition(b"\n")[2]
        logs = new_logs(self._run.folder, sent, whole=whole)

        def piece() -> bytes:
            return journal[self.mirror.shelf(self.shelf).size :]

        if logs or piece():
            self.mirror.extend(self.shelf, piece, self.attempt.turn, [state.head.commit], logs)
        self._sent = sent
