"""Keep the statuses in the user's plan file true."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from tilldone.errors import BadInput
from tilldone.formats.markdown import Mark
from tilldone.formats.reader import mark, read_file
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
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
                self._mark(event.task, "open")
            case ev.TaskStopped():
                self._mark(event.task, "blocked", one_line(event.detail or event.reason, 120))
            case ev.Landed():
                self.done({m.task: m.version.commit for m in plan.landings[self._marked :]})
                self._marked = plan.landed
            case ev.Resumed():
                self.catch_up()
            case ev.Discarded():
                for task in plan.started:
                    self._mark(task, "open")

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

    def _mark(self, task: str, status: Mark, note: str = "") -> None:
        with contextlib.suppress(BadInput):
            mark(self.file, self.plan.tasks[task], status, note)
