"""Run one task of a plan through the loop, from the queue's tip or from where it was left."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from tilldone.agents.registry import adapter_for
from tilldone.engine.loop import Loop, Observer
from tilldone.engine.plan.jobs import JOB_VARIABLE, Jobs
from tilldone.engine.plan.stops import stop_for_error
from tilldone.engine.plan.task_checks import TaskChecks
from tilldone.engine.preflight import Adapters
from tilldone.engine.steps import plan_copy
from tilldone.errors import BadInput, SetupFailed
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules import landing, lessons
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.rules.task import with_context
from tilldone.system.process import end_leftovers


class TaskLoop(Loop):
    """A loop whose checks take turns with those of the other tasks, and whose workers see them."""

    jobs: Jobs
    plan: PlanState

    def perform(self, step: ev.Step) -> ev.Event | None:
        checks = TaskChecks(self, self.jobs)
        match step:
            case "baseline":
                return checks.baseline()
            case "verify":
                return checks.verify()
            case "prove":
                return checks.prove()
            case "work":
                merged = [self.plan.tasks[task] for task in list(self.plan.merged)]
                plan_copy.show(self.state, self.workspace, merged)
        return super().perform(step)


def work_on(
    plan: PlanState,
    task: str,
    run: Run,
    jobs: Jobs,
    observers: Sequence[Observer],
    news: Callable[[State], Iterable[ev.Event]],
    adapters: Adapters = adapter_for,
) -> State | ev.TaskStopped:
    """Run a task's loop, and return the completed task or why it stopped.

    The loop polls `news` for what the plan has to tell it.
    """
    run.folder.mkdir(parents=True, exist_ok=True)
    with run.lock(), jobs.number() as number:
        is_new = run.first_event() is None
        if is_new:
            run.begin(_start_of(plan, task, run))
        else:
            end_leftovers(run.folder, run.checkouts)

        def inbox() -> Iterable[ev.Event]:
            yield from run.received()
            yield from news(loop.state)

        with TaskLoop(run, observers, inbox, adapters) as loop:
            loop.jobs = jobs
            loop.plan = plan
            loop.workspace.extra_env[JOB_VARIABLE] = str(number)
            plan.states[task] = loop.state
            if is_new:
                for observe in observers:
                    observe(loop.state, loop.state.start)
            else:
                _resume(loop, plan, task)
            try:
                with loop.workspace.pool.in_use(lambda: loop.state.completed):
                    loop.advance()
            except BadInput as error:  # its own verify cannot run
                return ev.TaskStopped(task, "blocked", str(error))
            except SetupFailed as error:
                return stop_for_error(task, error)
            finally:
                plan.states[task] = loop.state
    state = loop.state
    if state.completed or not state.stop:
        return state
    return landing.stop_of_task(task, state.stop, agent_faulted=state.fault is not None)


def _start_of(plan: PlanState, task: str, run: Run) -> ev.RunStarted:
    place = replace(
        plan.place,
        base=plan.tip,
        branch=plan.place.branch.replace(plan.id, run.id),
        worktree=str(run.worktree),
    )
    return ev.RunStarted(
        format=ev.FORMAT,
        id=run.id,
        task=with_context(plan.tasks[task], plan.start.passages),
        settings=plan.settings_of(task),
        place=place,
        texts=plan.start.texts,
        lessons=lessons.for_task(plan, task),
        overview=lessons.overview(plan, task),
    )


def _resume(loop: Loop, plan: PlanState, task: str) -> None:
    """Go on with a task that has run before, from the merged tree if the queue gave it back."""
    state = loop.state
    returned = plan.returned.get(task)
    if returned and returned.moved and state.completed:
        merge = returned.moved.version.commit
        if not loop.workspace.repo.is_ancestor(merge, state.head.commit):  # else it has moved there
            loop.record(returned.moved)
    if not state.completed:
        loop.record(ev.Resumed(plan.settings_of(task)))
