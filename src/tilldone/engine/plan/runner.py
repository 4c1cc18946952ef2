"""Drive a plan on this machine: a thread for each running task, and the merge queue in the main."""

import contextlib
import math
import queue
import signal
import threading
import time
from collections.abc import Callable, Sequence

from tilldone.agents.registry import adapter_for
from tilldone.engine.loop import HEARTBEAT_SECONDS
from tilldone.engine.plan.marks import Marks
from tilldone.engine.plan.merge_queue import MergeQueue
from tilldone.engine.plan.sharing import Sharing
from tilldone.engine.plan.tasks import work_on
from tilldone.engine.request import Adapters
from tilldone.engine.workspace import Workspace
from tilldone.errors import Interrupted, TilldoneError
from tilldone.journal import log
from tilldone.journal.follow import AnyState, Follower, task_run
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.schedule import Schedule, TaskOutcome
from tilldone.rules.state import State
from tilldone.system.files import remove
from tilldone.system.process import TICK_SECONDS
from tilldone.views.plans import PlanFiles

Watcher = Callable[[AnyState, ev.Event], None]  # of the plan and of its tasks; one call at a time
PARTING_SECONDS = 2.5


class PlanRunner:
    """A plan's run, open for writing. The caller holds the run's lock."""

    def __init__(
        self, run: Run, watchers: Sequence[Watcher] = (), adapters: Adapters = adapter_for
    ) -> None:
        self.run, self._adapters = run, adapters
        follower = Follower(run)
        plan = follower.current()
        assert isinstance(plan, PlanState)
        self.plan, self.marks, self._sharing = plan, Marks(plan), Sharing(plan)
        self._journal = log.Writer(run.journal, follower.reader.offset)
        self._watchers: list[Watcher] = [self._sharing, self.marks, PlanFiles(plan), *watchers]
        self.workspace = Workspace(run, plan.place, lambda: plan.settings, self._tick)
        self.queue = MergeQueue(plan, self.workspace, self.record)
        self._one_at_a_time = threading.RLock()
        self._finished: queue.SimpleQueue[State | ev.TaskStopped | BaseException] = (
            queue.SimpleQueue()
        )
        self._threads: list[threading.Thread] = []
        self._ending = threading.Event()

    def close(self) -> None:
        self.workspace.guardian.close()
        self._journal.close()

    def record(self, event: ev.Event) -> None:
        with self._one_at_a_time:
            event = self._journal.append(event)
            self.plan.apply(event)
            self._show(self.plan, event)

    def advance(self) -> PlanState:
        plan = self.plan
        try:
            self.workspace.point_branch_at(plan.head.commit)
            for task in plan.merged:  # a kill may have come before it was put away
                if task_run(self.run, plan.numbers[task]).checkouts.exists():
                    self._put_away(plan.states[task])
            schedule = plan.schedule()
            while self._drain(schedule) or self._settle(schedule, self.queue.finish()):
                pass
        except (Interrupted, KeyboardInterrupt, TilldoneError, OSError) as error:
            self._ending.set()
            self.workspace.guardian.close()
            deadline = time.monotonic() + PARTING_SECONDS
            for thread in self._threads:
                thread.join(max(0.0, deadline - time.monotonic()))
            with contextlib.suppress(OSError):
                self.record(ev.Stopped("interrupted", str(error) * isinstance(error, Exception)))
            raise
        finally:
            self._ending.set()
        return plan

    def _drain(self, schedule: Schedule) -> bool:
        """Start what can start, and deal with one task's end. False once nothing is left to do."""
        plan = self.plan
        self._tick()
        taken = [] if plan.asked or plan.halt else schedule.take(plan.settings.jobs)
        for stop in self.marks.held(taken) if taken else ():
            taken.remove(stop.task)
            self._finished.put(stop)
        for task in taken:
            self.record(ev.TaskStarted(task))
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            self._threads.append(threading.Thread(target=self._work, args=[task], daemon=True))
            self._threads[-1].start()
        if not (schedule.running or plan.paused):
            return False
        try:
            result = self._finished.get(timeout=TICK_SECONDS)
        except queue.Empty:
            return True
        if isinstance(result, BaseException):
            raise result
        if isinstance(result, ev.TaskStopped):
            self.record(result)
            return self._settle(schedule, {result.task: "failed"})
        return self._settle(schedule, self.queue.land(result))

    def _settle(self, schedule: Schedule, outcomes: dict[str, TaskOutcome]) -> bool:
        for task, outcome in outcomes.items():
            schedule.settle(task, outcome)
            if outcome == "merged":
                self._put_away(self.plan.states[task])
        return bool(outcomes)

    def _put_away(self, work: State) -> None:
        """A plan leaves one branch. A merged task's checkpoints stay, under a ref of their own."""
        moves = f"update refs/tilldone/{work.id} {work.head.commit}\n"
        moves += f"delete refs/heads/{work.place.branch}\n"
        self.workspace.repo.git("update-ref", "--stdin", stdin=moves.encode())
        remove(task_run(self.run, self.plan.numbers[work.task.id]).checkouts)

    def _work(self, task: str) -> None:
        run = task_run(self.run, self.plan.numbers[task])
        try:
            result = work_on(self.plan, task, run, [self._observe], self._news, self._adapters)
            self._finished.put(result)
        except BaseException as error:
            self._finished.put(error)

    def _tick(self) -> None:
        for event in self.run.received():
            self.record(event)
        limit = self.plan.settings.max_time or math.inf
        if time.time() - self.plan.now > min(HEARTBEAT_SECONDS, max(limit / 50, 0.25)):
            self.record(ev.Progress())

    def _show(self, state: AnyState, event: ev.Event) -> None:
        for watch in self._watchers:
            watch(state, event)

    def _observe(self, state: State, event: ev.Event) -> None:
        with self._one_at_a_time:
            self._show(state, event)

    def _news(self, state: State) -> list[ev.Event]:
        if self._ending.is_set():
            raise Interrupted(signal.SIGTERM)
        with self._one_at_a_time:
            return list(self._sharing.news_for(state))
