"""A plan's run as a record, in words, and in the files of `.ralph/`."""

import itertools
import math
import shlex
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tilldone.rules import events as ev
from tilldone.rules.decision import CODES
from tilldone.rules.plan_state import PlanState, TaskStatus
from tilldone.rules.quantities import show_duration
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.task import Task
from tilldone.rules.task_selection import TaskSelection
from tilldone.rules.text import counted, listed, one_line
from tilldone.views import ralph_files, summary
from tilldone.views.record import Record, plain, record_of, timestamp, usage_of

MOST_ROWS = 100


def status_of(plan: PlanState, *, live: bool) -> str:
    if plan.accepted or plan.discarded:
        return "accepted" if plan.accepted else "discarded"
    if plan.stop or not live:
        return "completed" if plan.completed else "stopped"
    return "paused" if plan.asked and plan.asked.action == "pause" else "running"


def plan_record(plan: PlanState, *, live: bool = False) -> Record:
    reason = plan.stop.reason if plan.stop else None if live else "interrupted"
    statuses = plan.statuses()
    record = {
        "format": ev.FORMAT,
        "id": plan.id,
        "timestamp": timestamp(plan.start.at),
        "plan": plan.place.task_file,
        "status": status_of(plan, live=live),
        "completed": plan.completed,
        "stop_reason": reason,
        "detail": plan.stop.detail if plan.stop else "",
        "budget_exhausted": reason == "budget_exhausted",
        "usage": {**usage_of(plan.usage), "seconds": round(plan.seconds, 1)},
        "branch": plan.place.branch,
        "base": plan.base.commit,
        "commit": plan.head.commit,
        "accepted_commit": plan.accepted and plan.accepted.commit,
        "warnings": plan.start.warnings,
        "left_alone": [{"task_id": t.id, "title": t.title} for t in plan.start.left_alone],
        "tasks": [_task_record(plan, task, *statuses[task.id], live) for task in plan.start.tasks],
    }
    return plain(record)


def _task_record(plan: PlanState, task: Task, status: TaskStatus, why: str, live: bool) -> Record:
    """A task is completed when it has landed. One that never began has an empty history."""
    state = plan.states.get(task.id)
    if state is None:
        name, settings = f"{plan.id}.{plan.numbers[task.id]}", plan.settings_of(task.id)
        start = ev.RunStarted(
            format=ev.FORMAT, id=name, task=task, settings=settings, place=plan.place, at=plan.now
        )
        state = State(start)
    record: Record = {**record_of(state, live=live), "title": task.title, "depends": task.depends}
    record |= {"status": status, "completed": status == "landed"}
    if status == "landed":
        record |= {"branch": plan.place.branch, "commit": plan.merged[task.id].version.commit}
    elif stop := plan.failed.get(task.id):
        record |= {
            "stop_reason": stop.reason,
            "code": CODES.get(stop.reason),
            "detail": stop.detail,
        }
    elif status == "blocked":
        record |= {"stop_reason": "blocked", "detail": f"It {why}."}
    elif task.id not in plan.states or state.completed:
        record["stop_reason"] = plan.stop.reason if plan.stop else None
    return record


def briefing(file: str, selection: TaskSelection, settings: Settings, rights: str) -> Iterator[str]:
    yield f"  Plan     {file}: {counted(len(selection.tasks), 'task')}, {settings.jobs} at a time"
    for line in summary.briefing(Task(goal=""), settings, rights):
        if line.split()[0] in ("Agent", "Rights", "Setup", "Holdout", "Limits"):
            yield line.replace("iterations,", "iterations a task unless it has its own cap,")
    for task in selection.tasks:
        after = f" (after {listed(task.depends)})" if task.depends else ""
        yield f"  {task.id}  {one_line(task.title, 60)}{after}"
        yield f"      verify: {task.verify or settings.verify or 'none; the judges decide'}"
    judged = any(not (task.verify or settings.verify) for task in selection.tasks)
    if (judged or settings.fierce) and not (settings.budget or settings.max_cost):
        yield "Note: judges spend tokens too, and no budget is set. Consider --budget +500k."
    yield from left_alone(selection.left_alone)


def left_alone(tasks: tuple[Task, ...]) -> Iterator[str]:
    if unmarked := [task.id for task in tasks if task.status != "skip"]:
        yield f"Left alone: {listed(unmarked, 30)}. --all or --task ID runs them."
    if held := [task.id for task in tasks if task.status == "skip"]:
        yield f"Left alone, as marked in the plan: {listed(held, 30)}. --task ID runs one."


def narration(plan: PlanState, event: ev.Event) -> Iterator[str]:
    match event:
        case ev.TaskStarted(task):
            yield f"[{task}] {one_line(plan.tasks[task].title, 70)}"
        case ev.TaskStopped(task):
            yield f"[{task}] not done: {event.reason}. {one_line(event.detail, 300)}"
        case ev.Merged(task):
            yield f"[{task}] merged as {event.version.commit[:7]}"
        case ev.Landed():
            yield f"{plan.landed} of {counted(len(plan.tasks), 'task')} on {plan.place.branch}"
        case ev.Returned(task, moved=None):
            yield f"[{task}] goes back in the merge queue"
        case ev.RolledBack(check):
            yield f"`{one_line(check)}` fails on the last batch, so its tasks are merged again."
        case ev.PlanStarted():
            yield from (f"Note: {warning}" for warning in event.warnings)


def headline(plan: PlanState, *, live: bool = False) -> str:
    status = status_of(plan, live=live)
    count = f"{plan.landed} of {counted(len(plan.tasks), 'task')} landed"
    if live and not plan.stop:
        return f"{plan.id} is {status}: {count}."
    fate = f" It was {status}." if plan.accepted or plan.discarded else ""
    reason = plan.stop.reason if plan.stop else "interrupted"
    return f"{plan.id} is {'done' if plan.completed else f'not done: {reason}'}, {count}.{fate}"


def task_lines(plan: PlanState, most: int = MOST_ROWS) -> Iterator[str]:
    """In a long plan, only the tasks that need attention."""
    statuses = plan.statuses()
    width = min(16, max(map(len, statuses), default=0))
    dull = ("landed", "waiting") if len(statuses) > most else ()
    shown = list(itertools.islice((t for t in statuses if statuses[t][0] not in dull), most))
    for task in shown:
        (status, why), state = statuses[task], plan.states.get(task)
        tries = counted(len(state.iterations), "iteration") if state else ""
        title = one_line(plan.tasks[task].title, 52 - width)
        yield f"  {task:<{width}}  {status:<8} {tries:<14} {title}"
        if why:
            where = f" See: tilldone status {state.id}" if state else ""
            yield f"  {'':<{width}}  {one_line(why, 300)}{where}"
    if rest := Counter(status for task, (status, _) in statuses.items() if task not in shown):
        yield "  and " + ", ".join(f"{count} {status}" for status, count in rest.items())


def plan_summary(plan: PlanState, *, live: bool = False) -> Iterator[str]:
    yield headline(plan, live=live)
    if plan.stop and plan.stop.detail:
        yield plan.stop.detail
    yield from ("", *task_lines(plan), "", *left_alone(plan.start.left_alone))
    yield f"Spent: {summary.spending(plan.usage, plan.seconds)}"
    if (plan.stop or not live) and (lines := list(summary.command_lines(commands(plan)))):
        yield from ("Next:", *lines)


def higher_limits(plan: PlanState) -> dict[str, str]:
    """The limits that stopped it, doubled, by their names in the settings."""
    settings, raised = plan.settings, {}
    capped = [plan.states[t] for t, stop in plan.failed.items() if stop.reason == "max_iterations"]
    if capped:
        raised["max_iterations"] = str(2 * max(state.iteration_limit for state in capped))
    if plan.stop and plan.stop.reason == "budget_exhausted":
        if settings.budget:
            raised["budget"] = f"+{math.ceil((plan.usage.tokens + settings.budget) / 1000)}k"
        if settings.max_cost:
            raised["max_cost"] = f"{(plan.usage.cost or 0) + settings.max_cost + 0.005:.2f}"
        if settings.max_time:
            raised["max_time"] = show_duration(math.ceil(plan.seconds + settings.max_time))
    return raised


def _needs_other_tasks(plan: PlanState) -> bool:
    """All that is left waits for tasks outside the run, so resuming could change nothing."""
    return all(status in ("landed", "blocked") for status, _ in plan.statuses().values())


def commands(plan: PlanState) -> list[tuple[str, str]]:
    if plan.accepted or plan.discarded:
        return []
    flags = {"max_iterations": "--max-iter", "max_cost": "--max-cost", "max_time": "--max-time"}
    words = [w for k, v in higher_limits(plan).items() for w in (flags.get(k, f"--{k}"), v)]
    found = (
        []
        if plan.completed or _needs_other_tasks(plan)
        else [(shlex.join(["tilldone", "resume", plan.id, *words]), "go on")]
    )
    for task in filter(plan.started.__contains__, plan.failed):
        if plan.tasks[task].verify and not (task in plan.states and plan.states[task].baseline):
            anew = ["tilldone", "run", plan.place.task_file or "", "--task", task]
            found.append((shlex.join(anew), "if you correct its verify command in the plan"))
    if plan.landed:
        found.append(
            (f"git log -p {plan.base.commit[:10]}..{plan.place.branch}", "review the work")
        )
        found += [(f"tilldone accept {name}", "it builds on this") for name in plan.start.builds_on]
        found.append((f"tilldone accept {plan.id}", "commit the tasks that landed"))
    return [*found, (f"tilldone discard {plan.id}", "throw it away")]


class PlanFiles:
    """A watcher that keeps the plan's record and `.ralph/` true, less often as the plan grows."""

    def __init__(self, plan: PlanState) -> None:
        self._plan, self._stale, self._not_before = plan, False, 0.0

    def __call__(self, _: object, event: ev.Event) -> None:
        plan, began = self._plan, time.monotonic()
        self._stale |= not isinstance(event, ev.StepStarted | ev.Progress | ev.SpentElsewhere)
        if self._stale and (plan.stop or began > self._not_before):
            root, states = Path(plan.place.root), list(plan.states.values())
            of_tasks = [ralph_files.pages_of(state) for state in states]
            pages = {name: _joined([each[name] for each in of_tasks]) for name in ralph_files.PAGES}
            lines = task_lines(plan, len(plan.tasks))
            pages["state.md"] = iter(
                [f"# {headline(plan, live=True)}\n", *(f"  {x}" for x in lines)]
            )
            ralph_files.write_record(root, plan.settings, plan_record(plan, live=True))
            ralph_files.write_pages(root, pages)
            self._stale, self._not_before = False, began + 50 * (time.monotonic() - began)


def _joined(pages: list[Iterator[str]]) -> Iterator[str]:
    return itertools.chain.from_iterable(itertools.chain(page, [""]) for page in pages)
