"""Keep the statuses in the user's plan file true, and leave alone those that a person wrote."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from tilldone.errors import BadInput
from tilldone.formats.markdown import Mark
from tilldone.formats.reader import closed, mark, read_file, shows
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.task import Task
from tilldone.rules.text import one_line


class Marks:
    """An observer of a plan's events. A file that cannot be marked never fails a run."""

    def __init__(self, plan: PlanState) -> None:
        self.plan, self.file = plan, Path(plan.place.task_file or "")
        self._marked = plan.landed

    def __call__(self, _: object, event: ev.Event) -> None:
        plan = self.plan
        match event:
            case ev.TaskStarted():
                self._mark(event.task, "wip")
            case ev.TaskStopped(halts=True):
                self._take_back(event.task)
            case ev.TaskStopped():
                self._mark(event.task, "blocked", _reason(event))
            case ev.Landed():
                self.done({m.task: m.version.commit for m in plan.landings[self._marked :]})
                self._marked = plan.landed
            case ev.Resumed():
                self.catch_up()
            case ev.Discarded():
                for task in plan.started:
                    self._take_back(task)

    def done(self, commits: Mapping[str, str]) -> None:
        for task, commit in commits.items():
            self._mark(task, "done", commit[:7])

    def catch_up(self) -> None:
        """A kill may have come between an event and its mark."""
        with contextlib.suppress(BadInput):
            now = read_file(self.file).plan
            status = {task.id: task.status for task in (now.tasks if now else ())}
            unmarked = (m for m in self.plan.landings if status.get(m.task) != "done")
            self.done({each.task: each.version.commit for each in unmarked})
            for stop in self.plan.failed.values():
                self(None, stop)

    def held(self, tasks: Iterable[str]) -> list[ev.TaskStopped]:
        """A stop for each of these that was marked done or blocked since, and not by this run."""
        try:
            found = closed(self.file, (self.plan.tasks[task] for task in tasks))
        except BadInput:
            return []
        return [
            ev.TaskStopped(task, "blocked", _why_held(now, self.file.name))
            for task, now in found.items()
            if self._is_theirs(task, now)
        ]

    def _is_ours(self, task: str, now: Task) -> bool:
        plan = self.plan
        made: list[tuple[Mark, str]] = [("wip", "")]
        made += [("blocked", _reason(stop)) for stop in plan.stops.get(task, ())]
        made += [("done", m.version.commit[:7]) for m in plan.landings if m.task == task]
        return task in plan.started and any(shows(now, *each) for each in made)

    def _is_theirs(self, task: str, now: Task) -> bool:
        was = self.plan.tasks[task]  # --task runs one that is blocked
        unchanged = now.status == was.status and was.marker in (None, now.marker)
        return now.status in ("done", "skip") and not (unchanged or self._is_ours(task, now))

    def _mark(self, task: str, status: Mark, note: str = "") -> None:
        was = self.plan.tasks[task]
        with contextlib.suppress(BadInput):
            mark(self.file, was, status, note, lambda now: not self._is_theirs(task, now))

    def _take_back(self, task: str) -> None:
        was = self.plan.tasks[task]
        with contextlib.suppress(BadInput):
            mark(self.file, was, None, only_if=lambda now: self._is_ours(task, now))


def _reason(stop: ev.TaskStopped) -> str:
    return one_line(stop.detail or stop.reason, 120)


def _why_held(now: Task, file: str) -> str:
    if now.status == "done":
        return (
            f"{file} now marks it as done, and this run lacks that work. "
            "A new `tilldone run` goes on from your files."
        )
    return f"{file} now marks it as {one_line(now.marker or 'blocked', 200)}, so it was not run."
