"""Begin the run of a plan, or take one up again."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from tilldone.agents.registry import adapter_for
from tilldone.engine.plan.history import carried, unaccepted
from tilldone.engine.plan.runner import PlanRunner, Watcher
from tilldone.engine.request import (
    Adapters,
    RunRequest,
    changed,
    layered,
    require_installed,
    require_sound,
)
from tilldone.engine.running import can_go_on, place_for
from tilldone.engine.steps.checking import require_runnable
from tilldone.engine.steps.prompts import read_texts
from tilldone.errors import BadInput, Refused
from tilldone.journal import log
from tilldone.journal.follow import task_run
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import Settings
from tilldone.rules.task import Plan
from tilldone.rules.task_selection import TaskSelection, select_tasks
from tilldone.system.process import end_leftovers
from tilldone.views.ralph_files import records_folder


def arrange(order: RunRequest, plan: Plan) -> tuple[TaskSelection, Settings]:
    """The tasks to run and the plan's settings. Bad input ends here, with nothing made."""
    from_plan = {"verify": plan.verify} if plan.verify else {}
    values = layered(order.saved, from_plan, order.given)
    # Only a flag's cap beats a task's own, so that of tilldone.toml goes into the tasks.
    settings = Settings(**{**values, "max_iterations": order.given.get("max_iterations")})
    if settings.in_place:
        raise BadInput("Each task of a plan needs a worktree of its own. Leave out --in-place.")
    selection = select_tasks(
        replace(plan, verify=settings.verify), order.picked, order.everything, settings.jobs
    )
    if selection.problems:
        raise BadInput("\n".join(f"{order.file}: {problem}" for problem in selection.problems[:20]))
    tasks = tuple(
        replace(
            task,
            max_iterations=task.max_iterations or order.saved.get("max_iterations"),
            promise=order.given.get("promise") or task.promise,
        )
        for task in selection.tasks
    )
    return selection._replace(tasks=tasks), settings


def start(
    order: RunRequest,
    plan: Plan,
    watchers: Sequence[Watcher] = (),
    adapters: Adapters = adapter_for,
) -> PlanState:
    selection, settings = arrange(order, plan)
    require_sound(settings, adapters)
    if selection.tasks:
        require_installed(settings, adapters)
    elif earlier := unaccepted(order.repo, order.file, plan):
        latest = earlier[-1].run  # an empty run would hide it from `accept`
        if not Store(order.repo).find(latest.id).is_live():
            return latest
    with (
        begun(order, plan, selection, settings) as run,
        contextlib.closing(PlanRunner(run, watchers, adapters)) as runner,
    ):
        for watch in watchers:
            watch(runner.plan, runner.plan.start)
        return runner.advance()


@contextlib.contextmanager
def begun(
    order: RunRequest,
    plan: Plan,
    selection: TaskSelection,
    settings: Settings,
    fleet: Mapping[str, str] | None = None,
) -> Iterator[Run]:
    """A new run whose journal has its first line, with its lock held."""
    repo = order.repo
    texts = read_texts(settings, repo.root / repo.subdir)
    repo.require_recent_git()
    run = Store(repo).claim(records_folder(repo.root, settings))
    with run.lock():
        place, warnings = place_for(repo, run, settings, order.file)
        base, builds_on, notes = carried(repo, place.base, unaccepted(repo, order.file, plan))
        started = ev.PlanStarted(
            format=ev.FORMAT,
            id=run.id,
            tasks=selection.tasks,
            left_alone=tuple(replace(task, goal="") for task in selection.left_alone),
            groups=selection.groups,
            settings=settings,
            place=replace(place, base=base, origin=place.base.tree),
            texts=texts,
            warnings=(*order.warnings, *warnings, *notes),
            builds_on=builds_on,
            fleet=dict(fleet or {}),
        )
        with contextlib.closing(log.Writer(run.journal)) as journal:
            journal.append(started)
        yield run


def resume(
    run: Run,
    options: Mapping[str, object],
    watchers: Sequence[Watcher] = (),
    adapters: Adapters = adapter_for,
) -> PlanState:
    with taken_over(run, watchers, adapters) as runner:
        plan = runner.plan
        if plan.start.fleet:
            raise Refused(f"{run.id} belongs to a fleet. Go on with `tilldone resume {run.id}`.")
        return runner.advance() if reopen(runner, options, adapters) else plan


def reopen(
    runner: PlanRunner, options: Mapping[str, object], adapters: Adapters = adapter_for
) -> bool:
    """Record that a run goes on with these options. False for one that has completed."""
    plan = runner.plan
    settings = changed(plan.settings, options)
    if not can_go_on(plan, settings):
        return False
    left = (task for task in plan.start.tasks if task.id not in plan.merged)
    if settings.verify != plan.settings.verify and all(task.verify for task in left):
        raise BadInput(
            "--verify would change nothing: each task that is left has a command of its own. "
            "Correct that in the plan, and start the task anew with `tilldone run --task ID`."
        )
    require_sound(settings, adapters)
    if not plan.start.fleet:
        require_installed(settings, adapters)
        require_runnable(runner.workspace, settings, plan.tip)
    runner.workspace.repo.require_own_branch(plan.place.branch, plan.base.commit)
    runner.record(ev.Resumed(settings))
    # Now, since a fleet's workers cannot see the file.
    for stop in runner.marks.held(t for t in plan.tasks if t not in plan.merged):
        runner.record(stop)
    return True


@contextlib.contextmanager
def taken_over(
    run: Run, watchers: Sequence[Watcher] = (), adapters: Adapters = adapter_for
) -> Iterator[PlanRunner]:
    """An earlier run, with its lock held and none of its old processes left."""
    with run.lock(), contextlib.closing(PlanRunner(run, watchers, adapters)) as runner:
        if runner.plan.start.fleet and not runner.plan.stop:
            raise Refused(f"{run.id} is going on, on its fleet. End it with `tilldone stop`.")
        end_leftovers(run.folder, run.checkouts)
        for task in runner.plan.running:
            if (folder := task_run(run, runner.plan.numbers[task]).folder).is_dir():
                end_leftovers(folder)
        yield runner
