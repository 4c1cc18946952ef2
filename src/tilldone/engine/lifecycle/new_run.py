"""A run that is about to be created: its settings, its tasks, and the first line of its journal."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tilldone.engine.classic import with_checklist
from tilldone.engine.ignored_files import extras_for
from tilldone.engine.plan.history import Landing, carried, unaccepted, without_held
from tilldone.engine.request import RunRequest
from tilldone.errors import BadInput
from tilldone.formats import surroundings
from tilldone.formats.reader import tasks_as_first_read
from tilldone.formats.verify_commands import all_of
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Store
from tilldone.rules import events as ev
from tilldone.rules.checklist import iteration_cap
from tilldone.rules.commands import is_blank
from tilldone.rules.lessons import done_before
from tilldone.rules.settings import Settings, cap_for_criteria
from tilldone.rules.task import Plan, Task, is_on_github
from tilldone.rules.task_selection import TaskSelection, select_tasks

MOST_PROBLEMS_SHOWN = 20


class NewRun(ABC):
    """Making one checks the request and creates nothing, so a dry run can make one too."""

    request: RunRequest
    settings: Settings
    work: Task | TaskSelection

    @property
    @abstractmethod
    def tasks(self) -> Sequence[Task]:
        """The tasks that are to be run."""

    @property
    def has_tasks(self) -> bool:
        return bool(self.tasks)

    def earlier_run(self) -> AnyState | None:
        """Return an earlier run that stands for this one, so that none needs to be made."""
        return None

    def paths_for_workers(self) -> list[str]:
        """Return the paths that workers are told to read, beyond those that the tasks name."""
        return []

    def bring_ignored_files(self) -> None:
        """Have the run's checkouts get the ignored files that the project or the task asks for."""
        texts = []
        for task in self.tasks:
            if task.issue:  # a stranger must not be able to ask for .env
                continue
            texts += [task.goal, *(criterion.text for criterion in task.criteria)]
        texts += self.paths_for_workers()
        extras = extras_for(self.request.repo, self.settings, texts)
        self.settings = replace(self.settings, copy=extras.copy)
        warnings = (*self.request.file_warnings, *extras.notes)
        self.request = dataclasses.replace(self.request, file_warnings=warnings)

    @abstractmethod
    def first_event(
        self, run_id: str, place: ev.Place, texts: dict[str, str], warnings: tuple[str, ...]
    ) -> ev.Event:
        """Build the event that holds all that the run begins with."""

    @abstractmethod
    def outline(self) -> dict[str, object]:
        """Return what `--dry-run --json` says of the work."""


class NewTask(NewRun):
    work: Task

    def __init__(self, request: RunRequest, task: Task) -> None:
        self.request = request
        self.work = task
        own = {
            "verify": task.verify,
            "max_iterations": task.max_iterations,
            "promise": task.promise,
        }
        stated = {name: value for name, value in own.items() if value is not None}
        self.settings = Settings(**request.values(stated))
        if self.settings.max_iterations is None:
            cap = cap_for_criteria(task, self.settings)
            self.settings = replace(self.settings, max_iterations=cap)
        if self.settings.verify is not None and is_blank(self.settings.verify):
            raise BadInput("The verify command is empty or only a comment. Give a real one.")

    @property
    def tasks(self) -> Sequence[Task]:
        return [self.work]

    def first_event(
        self, run_id: str, place: ev.Place, texts: dict[str, str], warnings: tuple[str, ...]
    ) -> ev.RunStarted:
        return ev.RunStarted(
            format=ev.FORMAT,
            id=run_id,
            task=self.work,
            settings=self.settings,
            place=place,
            texts=texts,
            warnings=warnings,
        )

    def outline(self) -> dict[str, object]:
        return {"goal": self.work.goal, "max_iterations": iteration_cap(self.work, self.settings)}


class NewPlan(NewRun):
    work: TaskSelection

    def __init__(self, request: RunRequest, plan: Plan) -> None:
        self.request = request
        self.plan = plan
        self.fleet: Mapping[str, str] = {}  # where it is to run, if not on this machine
        values = request.values({"verify": plan.verify} if plan.verify else {})
        self._guards = plan.checks
        if plan.checks and not values.get("verify"):
            # They then serve as the verify command too, and that guards every merge already.
            values["verify"] = all_of(plan.checks)
            self._guards = (values["verify"],)
        # Only a flag's cap beats a task's own, so the cap of tilldone.toml goes into the tasks.
        values["max_iterations"] = request.given.get("max_iterations")
        self.settings = Settings(**values)
        if self.settings.in_place:
            raise BadInput("Each task of a plan needs a worktree of its own. Leave out --in-place.")
        self.work, self._held_notes = without_held(request.repo, request.file, self._select_tasks())

    @property
    def tasks(self) -> Sequence[Task]:
        return self.work.tasks

    def paths_for_workers(self) -> list[str]:
        if self.request.file is None or is_on_github(str(self.request.file)):
            return []
        return surroundings.specs(self.request.file, self.request.repo.root)

    def earlier_run(self) -> AnyState | None:
        """With nothing left to do, a new run would only hide the unaccepted one from `accept`."""
        if self.tasks:
            return None
        landings = self._unaccepted()
        if not landings:
            return None
        latest = landings[-1].run
        if Store(self.request.repo).find(latest.id).is_live():
            return None
        return latest

    def first_event(
        self, run_id: str, place: ev.Place, texts: dict[str, str], warnings: tuple[str, ...]
    ) -> ev.PlanStarted:
        repo = self.request.repo
        landings = self._unaccepted()
        base, builds_on, notes = carried(repo, place.base, landings)
        return ev.PlanStarted(
            format=ev.FORMAT,
            id=run_id,
            tasks=self.work.tasks,
            left_alone=tuple(replace(task, goal="", context=()) for task in self.work.left_alone),
            groups=self.work.groups,
            settings=self.settings,
            place=replace(place, base=base, origin=place.base.tree),
            texts=texts,
            warnings=(*self._held_notes, *warnings, *notes),
            builds_on=builds_on,
            done_before=done_before(self.plan),
            fleet=dict(self.fleet),
            guards=self._guards,
            passages=self.plan.passages,
        )

    def outline(self) -> dict[str, object]:
        tasks = []
        for task in self.work.tasks:
            verify = task.verify or self.settings.verify
            tasks.append({"task_id": task.id, "verify": verify, "depends": task.depends})
        left_alone = [{"task_id": task.id} for task in self.work.left_alone]
        return {"tasks": tasks, "left_alone": left_alone}

    def _unaccepted(self) -> list[Landing]:
        """List earlier runs' work on the done tasks, by whichever ids those runs knew them."""
        tasks = self.plan.tasks
        if self.request.file and any(task.format for task in tasks):
            tasks += tasks_as_first_read(self.request.file)
        return unaccepted(self.request.repo, self.request.file, Plan(tasks=tasks))

    def _select_tasks(self) -> TaskSelection:
        request = self.request
        plan = replace(self.plan, verify=self.settings.verify)
        selection = select_tasks(plan, request.picked, request.everything, self.settings.jobs)
        if selection.problems:
            shown = selection.problems[:MOST_PROBLEMS_SHOWN]
            raise BadInput("\n".join(f"{request.file}: {problem}" for problem in shown))
        return selection._replace(tasks=tuple(map(self._with_settings, selection.tasks)))

    def _with_settings(self, task: Task) -> Task:
        cap = task.max_iterations or self.request.saved.get("max_iterations")
        return replace(
            task,
            max_iterations=cap or cap_for_criteria(task, self.settings),
            promise=self.request.given.get("promise") or task.promise,
        )


def new_run(request: RunRequest) -> NewRun:
    request = with_checklist(request)
    if isinstance(request.work, Plan):
        return NewPlan(request, request.work)
    return NewTask(request, request.work)
