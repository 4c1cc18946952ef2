"""The state of a plan's run: its events, folded, beside the states of its tasks.

Other threads read it while one applies events, so readers copy a collection before they loop.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from tilldone.rules import events as ev
from tilldone.rules.agreement import agreed_amendments
from tilldone.rules.change_task import change_task
from tilldone.rules.evidence import Amendment
from tilldone.rules.lifecycle import Lifecycle
from tilldone.rules.schedule import Schedule
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.task import Task
from tilldone.rules.text import listed
from tilldone.rules.usage import Usage

TaskStatus = Literal["waiting", "running", "merged", "landed", "failed", "blocked"]
Statuses = dict[str, tuple[TaskStatus, str]]  # by task, with the reason if there is one
CLOCK_SLACK_SECONDS = 0.25
# What may be the next event after a kill. The time until then was not the run's.
_AFTER_A_KILL = (ev.Resumed, ev.Revised, ev.Accepting, ev.Accepted)


class PlanState(Lifecycle):
    def __init__(self, start: ev.PlanStarted) -> None:
        super().__init__(start)
        self.start = start  # with each change added to its tasks
        self.tasks = {task.id: task for task in start.tasks}
        self.numbers = {task.id: number for number, task in enumerate(start.tasks, 1)}
        self.states: dict[str, State] = {}  # filled by whoever reads the tasks' journals
        self.started: set[str] = set()
        self.running: set[str] = set()
        self.failed: dict[str, ev.TaskStopped] = {}
        self.stops: dict[str, list[ev.TaskStopped]] = {}  # from before a resume too
        self.last_stop_was_outside = False  # and no task has got through since
        # The merge queue. The first `landed` of the merged tasks are on the branch.
        self.merged: dict[str, ev.Merged] = {}
        self.landed = 0
        self.tip = self.base  # of the queue; `head` is that of the branch
        self.check_seconds = 0.0
        self.suspects: list[str] = []  # checks that a batch has failed
        self.returned: dict[str, ev.Returned] = {}
        self.joined: dict[str, list[str]] = {}  # the checks that joined each task's verify command
        self.offers: Counter[tuple[str, str]] = Counter()  # how often a task's tree was returned
        # The review.
        self.changes: dict[str, ev.Revised] = {}  # the tasks that `tilldone revise` added
        self.taken: dict[str, ev.Accepted] = {}  # the tasks that are accepted
        # The run as a whole.
        self.steering: list[ev.Steered] = []
        self.flaked: list[ev.Flaked] = []
        self.unguarded: list[str] = []  # guards that were found to guard nothing
        self.crowded: ev.Crowded | None = None  # since when checks run one at a time
        self.seconds = 0.0
        self.resumes = 0

    @property
    def fleet(self) -> Mapping[str, str]:
        return self.start.fleet

    @property
    def has_tasks(self) -> bool:
        return bool(self.tasks)

    @property
    def has_work_left(self) -> bool:
        # A blocked task waits for one that failed, or for one that is not in this run at all.
        return any(status not in ("landed", "blocked") for status, _ in self.statuses().values())

    @property
    def has_more_to_accept(self) -> bool:
        return bool(self.to_take)

    @property
    def to_take(self) -> list[str]:
        """The tasks that have landed and are not accepted, in the order in which they landed."""
        return [landing.task for landing in self.landings if landing.task not in self.taken]

    @property
    def still_to_run(self) -> tuple[Task, ...]:
        """The tasks that may get a worker before the plan next stops."""
        statuses = self.statuses()
        return tuple(t for t in self.start.tasks if statuses[t.id][0] in ("waiting", "running"))

    def owner_of(self, task: str) -> str:
        """Name the one task that this is a change to. Any other task is its own owner."""
        change = self.changes.get(task)
        if change and len(change.tasks) == 1:
            return change.tasks[0]
        return task

    @property
    def paused(self) -> bool:
        """Whether a pause was asked for. Running tasks first finish their iterations."""
        return self.asked is not None and self.asked.action == "pause"

    @property
    def usage(self) -> Usage:
        return sum((state.usage for state in list(self.states.values())), Usage())

    @property
    def landings(self) -> list[ev.Merged]:
        return list(self.merged.values())[: self.landed]

    @property
    def batch(self) -> list[str]:
        """The tasks that are merged, and not yet on the branch."""
        return list(self.merged)[self.landed :]

    @property
    def landed_on(self) -> list[tuple[str, ev.Merged]]:
        """Pairs of a tree and the landing that was merged onto it."""
        landings = self.landings
        trees = [self.base.tree, *(each.version.tree for each in landings)]
        return list(zip(trees, landings, strict=False))

    @property
    def merged_onto(self) -> list[tuple[ev.Version, ev.Merged]]:
        """Pairs of a version and the task that was merged onto it, the batch included."""
        merged = list(self.merged.values())
        return list(zip([self.base, *(each.version for each in merged)], merged, strict=False))

    @property
    def guards(self) -> list[str]:
        """The commands that no merge may make worse."""
        commands = (self.settings.verify, *self.start.guards)
        return list(dict.fromkeys(command for command in commands if command))

    @property
    def agreed(self) -> list[Amendment]:
        """The merged tasks' amendments that a gate agreed to, or the user allowed."""
        return [amendment for task in self.merged for amendment in self.agreed_for(task)]

    def agreed_for(self, task: str) -> tuple[Amendment, ...]:
        if task not in self.states:
            return ()
        return agreed_amendments(self.states[task])

    def is_flaky(self, check: str | None) -> bool:
        """Tell whether a command has disagreed with itself, in the queue or in a task's loop."""
        if any(each.check == check for each in self.flaked):
            return True
        states = list(self.states.values())
        return any(state.flaky and state.settings.verify == check for state in states)

    def stopped_outside_before(self, task: str) -> bool:
        return any(stop.outside for stop in self.stops.get(task, ()))

    @property
    def halt(self) -> ev.TaskStopped | None:
        """The first stop of a task after which no more tasks start."""
        for stop in list(self.failed.values()):
            if stop.halts:
                return stop
        return None

    def apply(self, event: ev.Event) -> None:
        if self._was_at_work_until(event):
            self.seconds += max(0.0, event.at - self.now - event.slept)
        self._apply_to_tasks(event)
        self._note_about_checks(event)
        match event:
            case ev.Steered():
                self.steering.append(_migrate_addressee(event, self.tasks))
            case ev.Stopped():
                self.running = set()
            case ev.Resumed():
                self._resume()
            case ev.Revised():
                self._add_change(event)
            case ev.Accepted():
                self.taken |= dict.fromkeys(event.tasks or self.to_take, event)
                self.stop = self.stop or ev.Stopped("interrupted")  # it may have been killed
                self.running = set()
        self.apply_lifecycle(event)

    def _was_at_work_until(self, event: ev.Event) -> bool:
        """Tell whether the time before an event is the run's own, and so counts for its limit."""
        if self.stop or isinstance(event, _AFTER_A_KILL):
            return False
        if self.paused:  # a heartbeat has an activity for as long as some task is not at rest
            return isinstance(event, ev.Progress) and bool(event.activity)
        return True

    def _add_change(self, revised: ev.Revised) -> None:
        earlier = []
        for name, change in self.changes.items():
            if name in self.merged and set(change.tasks) <= set(revised.tasks):
                earlier.append(name)
        task = change_task(revised, self.tasks, earlier)
        self.changes[task.id] = revised
        self.tasks[task.id] = task
        self.numbers[task.id] = len(self.tasks)
        self.start = replace(self.start, tasks=(*self.start.tasks, task))
        self.running = set()

    def _note_about_checks(self, event: ev.Event) -> None:
        match event:
            case ev.Flaked():
                self.flaked.append(event)
            case ev.Crowded():
                self.crowded = self.crowded or event
            case ev.Unguarded():
                self.unguarded.append(event.check)

    def _resume(self) -> None:
        """After a kill, a task that had failed stays so. After a stop, it gets another try."""
        self.last_stop_was_outside = False
        if self.stop is None or self.stop.reason == "interrupted":
            self.failed = {task: stop for task, stop in self.failed.items() if not is_open(stop)}
        else:
            self.failed = {}
            self.offers = Counter()
        self.running = set()
        self.resumes += 1

    def _apply_to_tasks(self, event: ev.Event) -> None:
        match event:
            case ev.TaskStarted():
                self.started.add(event.task)
                self.running.add(event.task)
            case ev.TaskStopped():
                self.running.discard(event.task)
                self.failed[event.task] = event
                is_first = not self.stopped_outside_before(event.task)
                self.last_stop_was_outside = event.outside and is_first
                self.stops.setdefault(event.task, []).append(event)
            case ev.Merged():
                self.running.discard(event.task)
                self.merged[event.task] = event
                self.tip = event.version
                self.last_stop_was_outside = False
            case ev.Landed():
                self.landed = len(self.merged)
                self.head = self.tip
                self.check_seconds = event.seconds
            case ev.Returned():
                self._give_back(event)
            case ev.RolledBack():
                self.merged = {each.task: each for each in self.landings}
                self.tip = self.head
                self.suspects.append(event.check)

    def _give_back(self, event: ev.Returned) -> None:
        self.running.discard(event.task)
        if event.moved:
            self.returned[event.task] = event
            self.offers[event.task, event.tree] += 1
        if event.check and event.check != self.check_of(event.task):
            earlier = self.joined.get(event.task, [])
            self.joined[event.task] = list(dict.fromkeys([*earlier, event.check]))

    def schedule(self) -> Schedule:
        """Make a schedule of the tasks that are neither merged nor failed."""
        changes_first = sorted(self.start.tasks, key=lambda task: task.id not in self.changes)
        schedule = Schedule({task.id: task.depends for task in changes_first}, self.start.groups)
        for task in self.merged:
            schedule.settle(task, "merged")
        for task in self.failed:
            schedule.settle(task, "failed")
        return schedule

    def check_of(self, task: str) -> str | None:
        return self.tasks[task].verify or self.settings.verify

    def settings_of(self, task: str) -> Settings:
        """Work out the settings of a task's own loop."""
        own = self.tasks[task]
        settings = replace(
            self.settings,
            verify=self.check_of(task),
            max_iterations=self._cap_of(own),
            promise=own.promise or self.settings.promise,
            no_gate=self.settings.no_gate and task not in self.changes,
        )
        if task not in self.joined:
            return settings
        # It broke or amended other checks, and answers for those too from now on.
        broken = " && ".join(map(in_subshell, self.joined[task]))
        if not settings.verify:  # that check says nothing of this task, so the judges still must
            return replace(settings, verify=broken, fierce=True)
        return replace(settings, verify=f"{in_subshell(settings.verify)} && {broken}")

    def _cap_of(self, task: Task) -> int | None:
        """Work out a task's cap on iterations.

        A plan that was started with --max-iter has one cap for all. In any other, the flag on a
        resume is meant for the tasks that ran out, so it raises caps and lowers none.
        """
        at_start = self.start.settings.max_iterations
        now = self.settings.max_iterations
        if at_start and task.id not in self.changes:
            return now
        if now is None or now == at_start:
            return task.max_iterations
        own = replace(self.settings, max_iterations=task.max_iterations).iteration_limit
        return max(own, now)

    def news_for(self, state: State) -> Iterator[ev.Event]:
        """Yield what the user said to the plan and a task has not heard yet."""
        for event in list(self.steering):
            if event.task in (None, state.task.id) and event.text not in state.steering:
                yield event
        action = _action_asked(self)
        if action != _action_asked(state):
            yield ev.Asked(action)

    def spent_apart_from(self, state: State, total: Usage, now: float) -> ev.SpentElsewhere | None:
        """Tell a task what the rest of the plan has spent, so that one budget covers them all.

        Returns None if the task knows already, or if no limit depends on it.
        """
        known = state.elsewhere
        tokens = max(0, total.tokens - state.usage.tokens)
        cost = round(max(0.0, _cost(total) - _cost(state.usage)), 6)
        plan_seconds = self.seconds + now - self.now
        task_seconds = state.seconds + now - state.now
        seconds = plan_seconds - task_seconds
        news = ev.SpentElsewhere(Usage(input=tokens, cost=cost), round(seconds, 3))

        has_budget = self.settings.budget or self.settings.max_cost
        if has_budget and (tokens > known.usage.tokens or cost > _cost(known.usage)):
            return news
        if self.asked or state.asked:  # one of the two clocks may be standing still
            return None
        if self.settings.max_time and seconds > known.seconds + CLOCK_SLACK_SECONDS:
            return news
        return None

    def statuses(self) -> Statuses:
        """Give each task's status, and for one that failed or is blocked, why."""
        found: Statuses = dict.fromkeys(self.tasks, ("waiting", ""))
        found |= dict.fromkeys(set(self.running), ("running", ""))
        merged = list(self.merged)
        found |= dict.fromkeys(merged, ("merged", ""))
        found |= dict.fromkeys(merged[: self.landed], ("landed", ""))
        for task, stop in list(self.failed.items()):
            if stop.reason != "interrupted":
                found[task] = ("failed", f"{stop.reason}: {stop.detail}".removesuffix(": "))
        self._block_dependents(found)
        return found

    def _block_dependents(self, found: Statuses) -> None:
        """Mark as blocked each waiting task that needs, however indirectly, one that cannot run."""
        needed_by: dict[str, list[str]] = {}
        for each in self.start.tasks:
            for name in each.depends:
                needed_by.setdefault(name, []).append(each.id)
        causes = []
        for name in needed_by:
            if name not in found:
                causes.append((name, "is left alone"))
            elif found[name][0] == "failed":
                causes.append((name, "failed"))
        for cause, fate in causes:  # the list grows as the loop goes
            for task in needed_by.get(cause, ()):
                if found[task][0] == "waiting":
                    found[task] = ("blocked", f"needs {cause}, which {fate}")
                    causes.append((task, "is blocked"))

    def ending(self) -> ev.Stopped:
        """Say why the plan stops, once no task is running and none can start."""
        if not self.tasks:
            return self._ending_without_tasks()
        left = [task for task in self.tasks if task not in self.merged]
        if not left:
            return ev.Stopped("completed")
        halt = self.halt
        if halt:
            return ev.Stopped(halt.reason, halt.detail)
        if self.asked:
            return ev.Stopped("interrupted", "Stopped as you asked.")
        detail = f"Not done: {listed(left, 10)}."
        reasons = {stop.reason for stop in self.failed.values()}
        if len(reasons) == 1:
            return ev.Stopped(reasons.pop(), detail)
        return ev.Stopped("blocked", detail)

    def _ending_without_tasks(self) -> ev.Stopped:
        held = [task.id for task in self.start.left_alone if task.status == "skip"]
        if held:
            return ev.Stopped("blocked", f"No task can run. The plan holds back {listed(held)}.")
        return ev.Stopped("completed", "No task was left to run.")


def is_open(stop: ev.TaskStopped) -> bool:
    """Tell whether a task that stopped is not to blame, and so is still to be done."""
    return stop.halts or stop.outside


def _migrate_addressee(event: ev.Steered, tasks: Iterable[str]) -> ev.Steered:
    """Migration: before `Steered.task`, journals of format 1 named the task in the text.

    The text stays as it is, since the task's own journal knows what it has heard by the text.
    """
    if event.task is None:
        for task in tasks:
            if event.text.startswith(f"For task {task} only: "):
                return replace(event, task=task)
    return event


def _action_asked(state: Lifecycle) -> Literal["pause", "go_on", "stop"]:
    if state.asked is None:
        return "go_on"
    return state.asked.action


def _cost(usage: Usage) -> float:
    return usage.cost or 0


def in_subshell(command: str) -> str:
    if "#" in command or "\n" in command:  # a comment or a here-document would swallow the bracket
        return f"({command}\n)"
    return f"( {command} )"
