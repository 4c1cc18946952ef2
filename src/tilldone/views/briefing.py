"""What a run is about to do: its commands, its limits, and what the agent is allowed to do."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from tilldone.rules.checklist import iteration_cap
from tilldone.rules.numbers import show_number
from tilldone.rules.quantities import show_duration, show_money, show_tokens
from tilldone.rules.settings import FIERCE_ITERATIONS, Settings
from tilldone.rules.task import Task
from tilldone.rules.task_selection import TaskSelection
from tilldone.rules.text import counted, listed, one_line
from tilldone.views import lines, wording

_BOTH_JUDGES = "the verifier after each iteration, and the gate"


def task_briefing(task: Task, settings: Settings, rights: str) -> Iterator[str]:
    iterations = _iterations(replace(settings, max_iterations=iteration_cap(task, settings)))
    if task.checklist and not settings.max_iterations:
        iterations += " (more if the list grows)"
    rows = {
        "Task": one_line(task.title or task.goal, 200),
        "Criteria": len(task.criteria),
        "Until": _until(task),
        "Agent": _agent(settings),
        "Rights": _rights(settings, rights),
        "Setup": settings.setup,
        "Verify": settings.verify or "none",
        "Metric": _metric(settings),
        "Holdout": settings.holdout,
        "Judges": _judges(task, settings),
        "Limits": ", ".join([iterations, *_other_limits(settings)]),
    }
    yield from _filled(rows)
    if settings.fierce or not settings.verify:
        yield from _cost_of_judges(settings)


def plan_briefing(
    file: str, selection: TaskSelection, settings: Settings, rights: str
) -> Iterator[str]:
    iterations = _iterations(settings)
    if settings.iteration_limit != 1 and not _stops_in_between(settings):
        iterations += " a task unless it has its own cap"
    rows = {
        "Plan": f"{file}: {counted(len(selection.tasks), 'task')}, {settings.jobs} at a time",
        "Agent": _agent(settings),
        "Rights": _rights(settings, rights),
        "Setup": settings.setup,
        "Holdout": settings.holdout,
        "Limits": ", ".join([iterations, *_other_limits(settings)]),
    }
    yield from _filled(rows)
    judged = settings.fierce
    for task in selection.tasks:
        line = f"  {task.id}  {one_line(task.title, 60)}"
        if task.depends:
            line += f" (after {listed(task.depends)})"
        yield line
        verify = task.verify or settings.verify
        if not verify:
            verify = "none; the judges decide"
            judged = True
        yield f"      verify: {verify}"
    if judged:
        yield from _cost_of_judges(settings)
    yield from wording.left_alone(selection.left_alone)


def _filled(rows: Mapping[str, object]) -> Iterator[str]:
    for name, value in rows.items():
        if value:
            yield lines.row(name, str(value))


def _until(task: Task) -> str:
    if task.checklist is None:
        return ""
    items = task.checklist.items
    left = sum(item.status == "open" for item in items)
    return f"nothing in {task.checklist.path} is open; now {left} of {len(items)}"


def _metric(settings: Settings) -> str:
    metric = settings.metric
    if metric is None:
        return ""
    text = f"{metric.direction} what `{metric.command}` prints"
    if settings.target is not None:
        text += f", to {show_number(settings.target)}"
    return text


def _agent(settings: Settings) -> str:
    agent = " ".join([settings.agent_cmd or settings.agent or "none", *settings.agent_args])
    if settings.model:
        return f"{agent} ({settings.model})"
    return agent


def _rights(settings: Settings, rights: str) -> str:
    if settings.sandbox:
        rights = "The sandbox lets it write only there and in temp."
    if settings.in_place:
        return f"It works in your checkout itself. {rights}"
    return f"It works in a worktree of its own. {rights}"


def _judges(task: Task, settings: Settings) -> str:
    judges = _judges_on(task, settings)
    if not judges:
        return "none"
    played_by = [name for name in (settings.judge, settings.judge_model) if name]
    if played_by:
        return f"{judges} ({', '.join(played_by)})"
    return judges


def _judges_on(task: Task, settings: Settings) -> str:
    """Say which judges the run has, and when they are asked. It is empty if there are none."""
    if settings.fierce:
        return _BOTH_JUDGES
    if settings.no_gate and settings.verify:
        return ""
    if settings.metric:
        return "the gate, for each gain"
    if task.checklist:
        return "the gate"
    if not settings.verify:
        return _BOTH_JUDGES
    if task.criteria:
        return "the gate"
    return "the gate, if the work amends your checks, or verify passes already or finds no tests"


def _stops_in_between(settings: Settings) -> bool:
    return settings.fierce and settings.iteration_limit > FIERCE_ITERATIONS


def _iterations(settings: Settings) -> str:
    limit = counted(settings.iteration_limit, "iteration")
    if _stops_in_between(settings):
        return f"{limit} (--fierce stops after each {FIERCE_ITERATIONS})"
    return limit


def _other_limits(settings: Settings) -> Iterator[str]:
    if settings.metric:
        yield f"{settings.most_misses} in a row with no gain"
    if settings.budget:
        yield f"{show_tokens(settings.budget)} tokens"
    if settings.max_cost:
        yield show_money(settings.max_cost)
    if settings.max_time:
        yield f"{show_duration(settings.max_time)} in all"
    yield f"{show_duration(settings.timeout)} a worker"
    yield f"{show_duration(settings.verify_timeout)} a verify"


def _cost_of_judges(settings: Settings) -> Iterator[str]:
    if not (settings.budget or settings.max_cost):
        yield lines.note("judges spend tokens too, and no budget is set. Consider --budget +500k.")
