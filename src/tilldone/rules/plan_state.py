"""The state of a plan's run: its events, folded, beside the states of its tasks."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from tilldone.rules import events as ev
from tilldone.rules.lifecycle import Lifecycle
from tilldone.rules.schedule import Schedule
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.text import listed
from tilldone.rules.usage import Usage

TaskStatus = Literal["waiting", "running", "merged", "landed", "failed", "blocked"]
ONE_TASK = "For task {} only: "  # begins steering that the other tasks do not hear


class PlanState(Lifecycle):
    def __init__(self, start: ev.PlanStarted) -> None:
        super().__init__(start)
        self.start = start
        self.tasks = {task.id: task for task in start.tasks}
        self.numbers = {task.id: number for number, task in enumerate(start.tasks, 1)}
        self.states: dict[str, State] = {}  # filled by whoever reads the tasks' journals
        self.started: set[str] = set()
        self.running: set[str] = set()
        self.failed: dict[str, ev.TaskStopped] = {}
        self.stops: dict[str, list[ev.TaskStopped]] = {}  # from before a resume too
        # The merge queue. The first `landed` of the merged tasks are on the branch.
        self.merged: dict[str, ev.Merged] = {}
        self.landed = 0
        self.tip = self.base  # of the queue; `head` is that of the branch
        self.check_seconds = 0.0
        self.suspects: list[str] = []  # checks that a batch has failed
        self.returned: dict[str, ev.Returned] = {}
        self.offers: Counter[tuple[str, str]] = Counter()  # how often a task's tree was returned
        # The run as a whole.
        self.steering: list[ev.Steered] = []
        self.seconds = 0.0
        self.resumes = 0

    @property
    def fleet(self) -> Mapping[str, str]:
        return self.start.fleet

    @property
    def paused(self) -> bool:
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
        """Each landing, after the tree that it was merged onto."""
        landings = self.landings
        trees = [self.base.tree, *(each.version.tree for each in landings)]
        return list(zip(trees, landings, strict=False))

    @property
    def halt(self) -> ev.TaskStopped | None:
        return next((stop for stop in list(self.failed.values()) if stop.halts), None)

    def apply(self, event: ev.Event) -> None:
        if not (self.stop or self.paused or isinstance(event, ev.Resumed)):
            self.seconds += max(0.0, event.at - self.now)
        self._apply_to_tasks(event)
        match event:
            case ev.Steered():
                self.steering.append(event)
            case ev.Stopped():
                self.running = set()
            case ev.Resumed():
                # After a kill, what had failed stays so. After a stop, it gets another try.
                killed = self.stop is None or self.stop.reason == "interrupted"
                self.failed = {t: s for t, s in self.failed.items() if killed and not s.halts}
                self.offers = self.offers if killed else Counter()
                self.running = set()
                self.resumes += 1
        self.apply_lifecycle(event)

    def _apply_to_tasks(self, event: ev.Event) -> None:
        match event:
            case ev.TaskStarted():
                self.started.add(event.task)
                self.running.add(event.task)
            case ev.TaskStopped():
                self.running.discard(event.task)
                self.failed[event.task] = event
                self.stops.setdefault(event.task, []).append(event)
            case ev.Merged():
                self.running.discard(event.task)
                self.merged[event.task], self.tip = event, event.version
            case ev.Landed():
                self.landed, self.head, self.check_seconds = (
                    len(self.merged),
                    self.tip,
                    event.seconds,
                )
            case ev.Returned():
                self.running.discard(event.task)
                if event.moved:
                    self.returned[event.task] = event
                    self.offers[event.task, event.tree] += 1
            case ev.RolledBack():
                self.merged, self.tip = {each.task: each for each in self.landings}, self.head
                self.suspects.append(event.check)

    def schedule(self) -> Schedule:
        schedule = Schedule({t.id: t.depends for t in self.start.tasks}, self.start.groups)
        for task in self.merged:
            schedule.settle(task, "merged")
        for task in self.failed:
            schedule.settle(task, "failed")
        return schedule

    def check_of(self, task: str) -> str | None:
        return self.tasks[task].verify or self.settings.verify

    def settings_of(self, task: str) -> Settings:
        """A task that broke another's check must from then on pass both."""
        own, settings = self.tasks[task], self.settings
        settings = replace(
            settings,
            verify=self.check_of(task),
            max_iterations=settings.max_iterations or own.max_iterations,
            promise=own.promise or settings.promise,
        )
        broken = self.returned[task].check if task in self.returned else None
        if broken in (None, settings.verify):
            return settings
        both = " && ".join(_grouped(check) for check in (settings.verify, broken) if check)
        return replace(settings, verify=both, fierce=settings.fierce or not settings.verify)

    def news_for(self, state: State) -> Iterator[ev.Event]:
        """What the user said to the plan and a task has not heard yet."""
        for event in self.steering[:]:
            named = event.text.removeprefix("For task ").partition(" only: ")[0]
            for_one = named in self.tasks and event.text.startswith(ONE_TASK.format(named))
            if event.text not in state.steering and (named == state.task.id or not for_one):
                yield event
        wish = self.asked.action if self.asked else "go_on"
        if wish != (state.asked.action if state.asked else "go_on"):
            yield ev.Asked(wish)

    def spent_apart_from(self, state: State, total: Usage, now: float) -> ev.SpentElsewhere | None:
        """What a task must be told so that one budget covers the plan; None if it knows."""
        own, known, settings = state.usage, state.elsewhere, self.settings
        cost = round(max(0.0, (total.cost or 0) - (own.cost or 0)), 6)
        usage = Usage(input=max(0, total.tokens - own.tokens), cost=cost)
        seconds = (self.seconds + now - self.now) - (state.seconds + now - state.now)
        grown = usage.tokens > known.usage.tokens or cost > (known.usage.cost or 0)
        later = seconds > known.seconds + 0.25 and not (self.asked or state.asked)
        if (grown and (settings.budget or settings.max_cost)) or (later and settings.max_time):
            return ev.SpentElsewhere(usage, round(seconds, 3))
        return None

    def statuses(self) -> dict[str, tuple[TaskStatus, str]]:
        """Each task's status, and for one that failed or is blocked, why."""
        found: dict[str, tuple[TaskStatus, str]] = dict.fromkeys(self.tasks, ("waiting", ""))
        found |= dict.fromkeys(set(self.running), ("running", ""))
        for index, task in enumerate(list(self.merged)):
            found[task] = ("landed" if index < self.landed else "merged", "")
        failed = {t: stop for t, stop in list(self.failed.items()) if stop.reason != "interrupted"}
        for task, stop in failed.items():
            found[task] = ("failed", f"{stop.reason}: {stop.detail}".removesuffix(": "))
        needed_by: dict[str, list[str]] = {}
        for each in self.start.tasks:
            for name in each.depends:
                needed_by.setdefault(name, []).append(each.id)
        causes = [name for name in needed_by if name in failed or name not in self.tasks]
        for cause in causes:
            fate = found[cause][0] if cause in found else "is left alone"
            for task in needed_by.get(cause, ()):
                if found[task][0] == "waiting":
                    why = f"needs {cause}, which {'is blocked' if fate == 'blocked' else fate}"
                    found[task] = ("blocked", why)
                    causes.append(task)
        return found

    def ending(self) -> ev.Stopped:
        """Why the plan stops, once no task is running and none can start."""
        left = [task for task in self.tasks if task not in self.merged]
        held = [task.id for task in self.start.left_alone if task.status == "skip"]
        if held and not self.tasks:
            return ev.Stopped("blocked", f"No task can run. The plan holds back {listed(held)}.")
        if not left:
            return ev.Stopped("completed", "" if self.tasks else "No task was left to run.")
        if halt := self.halt:
            return ev.Stopped(halt.reason, halt.detail)
        if self.asked:
            return ev.Stopped("interrupted", "Stopped as you asked.")
        reasons = {stop.reason for stop in self.failed.values()}
        reason = reasons.pop() if len(reasons) == 1 else "blocked"
        return ev.Stopped(reason, f"Not done: {listed(left, 10)}.")


def _grouped(command: str) -> str:
    return f"({command}\n)" if "#" in command or "\n" in command else f"( {command} )"
