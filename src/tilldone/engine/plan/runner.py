"""Drive a plan on this machine.

Each running task has a thread. The main thread starts them, and runs the merge queue on their work.
"""

import contextlib
import queue
import signal
import threading
import time
from collections.abc import Sequence

from tilldone.agents.registry import adapter_for
from tilldone.engine.loop import HEARTBEAT_SECONDS
from tilldone.engine.plan.jobs import Jobs
from tilldone.engine.plan.marks import Marks
from tilldone.engine.plan.merge_queue import MergeQueue, Outcomes
from tilldone.engine.plan.sharing import Sharing
from tilldone.engine.plan.stops import stop_for_error
from tilldone.engine.plan.tasks import work_on
from tilldone.engine.preflight import Adapters
from tilldone.engine.workspace import Workspace
from tilldone.errors import BrokenEnvironment, Interrupted, TilldoneError
from tilldone.journal import log
from tilldone.journal.follow import AnyState, Follower, Observer, task_run
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules import landing
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.system.files import remove, require_space
from tilldone.system.process import TICK_SECONDS
from tilldone.views.plan_files import PlanFiles

TaskResult = State | ev.TaskStopped | BaseException
PARTING_SECONDS = 2.5  # that the tasks get to record an interruption


class PlanRunner:
    """A plan's run, open for writing. The caller holds the run's lock.

    The watchers see the events of the plan and of its tasks, one call at a time.
    """

    def __init__(
        self, run: Run, watchers: Sequence[Observer] = (), adapters: Adapters = adapter_for
    ) -> None:
        follower = Follower(run)
        plan = follower.current()
        assert isinstance(plan, PlanState)
        self.run = run
        self.plan = plan
        self.marks = Marks(plan)
        self.workspace = Workspace(run, plan.place, lambda: plan.settings, self._tick)
        self._jobs = Jobs(plan, self.record)
        self.queue = self.queue_for(plan)
        self._adapters = adapters
        self._sharing = Sharing(plan)
        self._journal = log.Writer(run.journal, follower.reader.offset)
        self._watchers: list[Observer] = [self._sharing, self.marks, PlanFiles(plan), *watchers]
        self._lock = threading.RLock()  # held to change the plan, or to call a watcher
        self._results: queue.SimpleQueue[TaskResult] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._ending = threading.Event()

    def close(self) -> None:
        self.workspace.guardian.close()
        self._journal.close()

    def queue_for(self, plan: PlanState) -> MergeQueue:
        """Make a merge queue for the plan, or for a part of it that is to be proven."""
        return MergeQueue(plan, self.workspace, self._jobs, self.record, self._tick)

    def record(self, event: ev.Event) -> None:
        with self._lock:
            event = self._journal.append(event)
            self.plan.apply(event)
            self._notify(self.plan, event)

    def advance(self) -> PlanState:
        """Run the plan until it stops."""
        try:
            self._tidy_after_kill()
            self._run_to_end()
        except (Interrupted, KeyboardInterrupt, TilldoneError, OSError) as error:
            self._interrupt(error)
            raise
        finally:
            self._ending.set()
        return self.plan

    def _tidy_after_kill(self) -> None:
        """Finish what follows an event, in case a kill came between the two."""
        self.workspace.point_branch_at(self.plan.head.commit)
        for task in self.plan.merged:
            if self._run_of(task).checkouts.exists():
                self._put_away(task)

    def _run_to_end(self) -> None:
        schedule = self.plan.schedule()
        while True:
            self._tick()
            if landing.may_start_tasks(self.plan):
                self._start(schedule.take(self.plan.settings.jobs))
            if schedule.running or self.plan.paused:
                outcomes = self._take_result()
            else:
                outcomes = self.queue.finish()
                if not outcomes:
                    return
            for task, outcome in outcomes.items():
                schedule.settle(task, outcome)
                if outcome == "merged":
                    self._put_away(task)

    def _start(self, tasks: list[str]) -> None:
        """Start a thread for each task, unless a person has marked it as done or blocked."""
        if not tasks:
            return
        for stop in self.marks.held(tasks):
            tasks.remove(stop.task)
            self._results.put(stop)
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        for task in tasks:
            self.record(ev.TaskStarted(task))
            thread = threading.Thread(target=self._work, args=[task], daemon=True)
            self._threads.append(thread)
            thread.start()

    def _take_result(self) -> Outcomes:
        """Wait a moment for a task to end, and land it or record why it stopped."""
        try:
            result = self._results.get(timeout=TICK_SECONDS)
        except queue.Empty:
            return {}
        if isinstance(result, BaseException):
            raise result
        if isinstance(result, ev.TaskStopped):
            self.record(landing.with_halt(self.plan, result))
            return {result.task: "failed"}
        try:
            return self.queue.land(result)
        except (BrokenEnvironment, OSError) as error:
            return self.queue.set_aside(result.task.id, error)

    def _put_away(self, task: str) -> None:
        """Remove a merged task's branch and checkouts. Its checkpoints keep a ref of their own."""
        work = self.plan.states[task]
        moves = f"update refs/tilldone/{work.id} {work.head.commit}\n"
        moves += f"delete refs/heads/{work.place.branch}\n"
        self.workspace.repo.git("update-ref", "--stdin", stdin=moves.encode())
        with contextlib.suppress(OSError):  # what a task left there must not end the plan
            remove(self._run_of(task).checkouts)

    def _interrupt(self, error: BaseException) -> None:
        """End the running tasks, and record that the plan was interrupted."""
        self._ending.set()
        self.workspace.guardian.close()
        deadline = time.monotonic() + PARTING_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        detail = ""
        if isinstance(error, Exception):  # a signal needs no explaining
            detail = str(error)
        with contextlib.suppress(OSError):
            self.record(ev.Stopped("interrupted", detail))

    def _tick(self) -> None:
        """Record what the user has sent, and now and then that time has passed."""
        for event in self.run.received():
            self.record(event)
        self._keep_time()

    def _keep_time(self) -> None:
        interval: float = HEARTBEAT_SECONDS
        max_time = self.plan.settings.max_time
        if max_time:  # a kill must not lose much of a short limit
            interval = min(interval, max(max_time / 50, 0.25))
        if time.time() - self.plan.now > interval:
            self.record(ev.Progress(activity=self._activity()))

    def _activity(self) -> str:
        """Say if a paused plan's tasks are still at work, so that its clock goes on."""
        plan = self.plan
        if plan.paused:
            states = [plan.states.get(task) for task in list(plan.running)]
            if any(state is None or state.step != "rest" for state in states):
                return "Finishing the current iterations"
        return ""

    def _run_of(self, task: str) -> Run:
        return task_run(self.run, self.plan.numbers[task])

    # What follows is called from the tasks' threads.

    def _work(self, task: str) -> None:
        try:
            self._results.put(self._result_of(task))
        except BaseException as error:  # the main thread raises it
            self._results.put(error)

    def _result_of(self, task: str) -> State | ev.TaskStopped:
        run = self._run_of(task)
        observers = [self._notify]
        try:
            return work_on(self.plan, task, run, self._jobs, observers, self._news, self._adapters)
        except (BrokenEnvironment, OSError) as error:
            require_space(self.run.folder)  # a full disk is no one task's trouble
            return stop_for_error(task, error)

    def _notify(self, state: AnyState, event: ev.Event) -> None:
        with self._lock:
            for watch in self._watchers:
                watch(state, event)

    def _news(self, state: State) -> list[ev.Event]:
        """List what the plan has to tell a task. Raising here is what ends its loop early."""
        if self._ending.is_set():
            raise Interrupted(signal.SIGTERM)
        with self._lock:
            self._keep_time()  # the plan must learn of a sleep before it tells a task the time
            return list(self._sharing.news_for(state))
