"""Keep the statuses in the user's plan true, and leave alone those that a person wrote."""

import contextlib
from collections.abc import Iterable, Mapping

from tilldone.errors import BadInput
from tilldone.formats import identity
from tilldone.formats.task_source import open_source
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState, is_open
from tilldone.rules.task import Mark, Task
from tilldone.rules.text import one_line


class Marks:
    """An observer of a plan's events. A source that cannot be marked never fails a run.

    The source does not hold the changes that `tilldone revise` added, so those get no mark. Once a
    task is accepted, its mark is the user's, and is not touched again.
    """

    def __init__(self, plan: PlanState) -> None:
        self.plan = plan
        self.source = open_source(plan.place.task_file or "")
        self._landings_marked = plan.landed

    def __call__(self, _: object, event: ev.Event) -> None:
        match event:
            case ev.TaskStarted():
                self._mark(event.task, "wip")
            case ev.TaskStopped():
                self._mark_stop(event)
            case ev.Landed():
                for landing in self.plan.landings[self._landings_marked :]:
                    self._mark_done(landing.task, landing.version.commit)
                self._landings_marked = self.plan.landed
            case ev.Checkpointed():  # a task's
                self._add(event.added)
            case ev.Resumed():
                self.catch_up()
            case ev.Discarded() if not self.plan.accepted:
                for task_id in self.plan.started:
                    self._take_back(task_id)

    def done(self, commits: Mapping[str, str]) -> None:
        """Mark tasks as done. `commits` maps each one's id to the commit that its mark names."""
        for task_id, commit in commits.items():
            self._mark_done(task_id, commit)

    def catch_up(self) -> None:
        """Write the marks that are missing because a kill came between an event and its mark."""
        try:
            statuses = {task.id: task.status for task in self._current_tasks()}
        except BadInput:
            return
        for landing in self.plan.landings:
            if statuses.get(landing.task) != "done":
                self._mark_done(landing.task, landing.version.commit)
        for stop in self.plan.failed.values():
            self._mark_stop(stop)
        for state in list(self.plan.states.values()):
            if state.undecided and state.undecided.checkpoint:
                self._add(state.undecided.checkpoint.added)

    def held(self, tasks: Iterable[str]) -> list[ev.TaskStopped]:
        """A stop for each of these tasks that someone else has since marked done or blocked."""
        originals = [self.plan.tasks[task_id] for task_id in tasks if self._is_ours(task_id)]
        stops = []
        with contextlib.suppress(BadInput):
            for task_id, now in identity.closed(originals, self._current_tasks()).items():
                if self._closed_by_someone_else(task_id, now):
                    why = _why_held(now, self.source.name)
                    stops.append(ev.TaskStopped(task_id, "blocked", why))
        return stops

    def _add(self, titles: Iterable[str]) -> None:
        """Write down the tasks that a worker proposed. The source adds no title twice."""
        with contextlib.suppress(BadInput):
            for title in titles:
                self.source.add(title)

    def _current_tasks(self) -> tuple[Task, ...]:
        # A stored run reads its file as it did at its start.
        like = next(iter(self.plan.tasks.values()), None)
        plan = self.source.read(like=like).plan
        if plan is None:
            return ()
        return plan.tasks

    def _is_ours(self, task_id: str) -> bool:
        return task_id not in self.plan.changes and task_id not in self.plan.taken

    def _marked_by_this_run(self, task_id: str, now: Task) -> bool:
        if task_id not in self.plan.started:
            return False
        written: list[tuple[Mark, str]] = [("wip", "")]
        for stop in self.plan.stops.get(task_id, ()):
            written.append(("blocked", _reason(stop)))
        for landing in self.plan.landings:
            if landing.task == task_id:
                written.append(("done", landing.version.commit[:7]))
        return any(self.source.shows(now, status, note) for status, note in written)

    def _closed_by_someone_else(self, task_id: str, now: Task) -> bool:
        if not now.is_closed:
            return False
        original = self.plan.tasks[task_id]
        if now.status == original.status and original.marker in (None, now.marker):
            return False  # it was blocked from the start, and --task runs it all the same
        return not self._marked_by_this_run(task_id, now)

    def _mark_done(self, task_id: str, commit: str) -> None:
        self._mark(task_id, "done", commit[:7])

    def _mark_stop(self, stop: ev.TaskStopped) -> None:
        if is_open(stop):
            self._take_back(stop.task)
        else:
            self._mark(stop.task, "blocked", _reason(stop))

    def _mark(self, task_id: str, status: Mark, note: str = "") -> None:
        if not self._is_ours(task_id):
            return
        with contextlib.suppress(BadInput):
            self.source.mark(
                self.plan.tasks[task_id],
                status,
                note,
                only_if=lambda now: not self._closed_by_someone_else(task_id, now),
            )

    def _take_back(self, task_id: str) -> None:
        """Put back the status that the task had before this run marked it."""
        if not self._is_ours(task_id):
            return
        with contextlib.suppress(BadInput):
            self.source.mark(
                self.plan.tasks[task_id],
                None,
                only_if=lambda now: self._marked_by_this_run(task_id, now),
            )


def _reason(stop: ev.TaskStopped) -> str:
    return one_line(stop.detail or stop.reason, 120)


def _why_held(now: Task, source_name: str) -> str:
    if now.status == "done":
        return (
            f"{source_name} now marks it as done, and this run lacks that work. "
            "A new `tilldone run` goes on from your files."
        )
    marker = one_line(now.marker or "blocked", 200)
    return f"{source_name} now marks it as {marker}, so it was not run."
