"""What the live view shows of a run that is going. `live.py` draws it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tilldone.rules.evidence import VerifyResult
from tilldone.rules.numbers import show_number
from tilldone.rules.quantities import show_duration, show_money, show_tokens
from tilldone.rules.stream import Context
from tilldone.views import metric
from tilldone.views.facts import RunFacts
from tilldone.views.metric import MetricFacts
from tilldone.views.plan_facts import PlanFacts, TaskRow
from tilldone.views.task_facts import TaskFacts
from tilldone.views.wording import deciding_check

_STEPS = {
    "prepare": "preparing the worktree",
    "baseline": "running verify on your files",
    "work": "worker",
    "checkpoint": "saving a checkpoint",
    "list": "reading the list",
    "verify": "running verify",
    "measure": "measuring",
    "restore": "going back to the best tree",
    "review": "verifier",
    "prove": "proving the work",
    "gate": "gate",
}


class Gauge(NamedTuple):
    name: str
    figures: str
    share: float | None = None  # None where there is no limit to draw it against
    colour: str = ""


class Activity(NamedTuple):
    words: str
    style: str = ""  # empty for the colour of the status
    detail: str | None = None


class TaskLine(NamedTuple):
    row: TaskRow
    status: str  # unlike the row's, it tells a paused or waiting worker from a running one
    activity: Activity
    iteration: str = ""
    tests: str = ""


class Bar(NamedTuple):
    """One iteration in the live view's plot."""

    height: float | None  # from 0 to 1; None where nothing was measured
    good: bool


@dataclass
class Contents:
    status: str
    gauges: list[Gauge]
    activity: Activity | None = None
    tasks: list[TaskLine] = field(default_factory=list)
    history: list[Bar] | None = None


def of_task(facts: TaskFacts) -> Contents:
    state = facts.state
    gauges = [
        _against("Iteration", state.number, state.iteration_limit, "{:g}".format),
        _tests(facts.check),
        _context(state.context),
        *_spending(facts),
    ]
    contents = Contents(facts.status, gauges, _activity(facts))
    if state.asked and state.step != "rest":
        contents.status = f"will {state.asked.action} after this iteration"
    number = facts.metric
    if number:
        gauges[1] = _best(number)  # the best tree passes its tests, so they are no news
        contents.history = _metric_bars(number)
    elif state.iterations:
        checks = [deciding_check(each) for each in state.iterations if each.checks]
        contents.history = [_tests_bar(check) for check in checks]
    return contents


def of_plan(facts: PlanFacts) -> Contents:
    plan = facts.state
    count = len(plan.tasks)
    landed = Gauge("Landed", f"{plan.landed} of {count}", plan.landed / max(count, 1), "green")
    tasks = [_task_line(facts, row) for row in facts.rows.values()]
    contents = Contents(facts.status, [landed, *_spending(facts)], tasks=tasks)
    running = [plan.states.get(name) for name in set(plan.running)]
    if plan.asked and any(state and state.step != "rest" for state in running):
        contents.status = f"will {plan.asked.action} after this iteration"
    return contents


def _activity(facts: TaskFacts) -> Activity:
    state = facts.state
    if state.step == "rest":
        return Activity(f"Go on with: tilldone resume {facts.owner_id}", "yellow")
    waiting = state.waiting
    if state.step == "wait" and waiting:
        left = _clock(max(0.0, waiting.until - time.time()))
        return Activity(f"{left} to wait", "bold yellow", waiting.reason)
    between_steps = "finishing" if state.stop else "starting"
    return Activity(_STEPS.get(state.step or "", between_steps), "bold", state.activity)


def _task_line(plan: PlanFacts, row: TaskRow) -> TaskLine:
    needs = [name for name in row.task.depends if name not in plan.state.merged]
    words = row.why or row.status
    if needs and row.status == "waiting":
        words = f"after {', '.join(needs)}"
    facts = row.facts
    if facts is None:
        return TaskLine(row, row.status, Activity(words))
    iteration = f"{facts.state.number}/{facts.state.iteration_limit}".rjust(5)
    tests = ""
    check = facts.check
    if check and check.tests:
        tests = f"{check.tests.passed}/{check.tests.total} pass"
    if row.status != "running":
        return TaskLine(row, row.status, Activity(words), iteration, tests)
    return TaskLine(row, *_while_running(facts), iteration, tests)


def _while_running(facts: TaskFacts) -> tuple[str, Activity]:
    if facts.state.completed:
        return "running", Activity("merging", "bold")
    if facts.status == "paused":
        return "paused", Activity("paused", "yellow")
    if facts.status == "waiting":
        return "waiting", _activity(facts)
    return "running", _activity(facts)


def _tests(check: VerifyResult | None) -> Gauge:
    if check is None:
        return Gauge("Verify", "-")
    tests = check.tests
    if tests and tests.total:
        figures = f"{tests.passed} of {tests.total}"
        return Gauge("Tests", figures, tests.passed / tests.total, "green")
    return Gauge("Verify", "passes" if check.passed else "fails")


def _tests_bar(check: VerifyResult) -> Bar:
    if check.tests and check.tests.total:
        return Bar(check.tests.passed / check.tests.total, check.passed)
    return Bar(float(check.passed), check.passed)


def _best(facts: MetricFacts) -> Gauge:
    """Show the best number, against the way from the base to the target if there is one."""
    if facts.target is None or facts.target == facts.baseline:
        if facts.best_iteration:
            return Gauge("Best", facts.change)
        return Gauge("Best", show_number(facts.best))
    share = (facts.best - facts.baseline) / (facts.target - facts.baseline)
    figures = f"{show_number(facts.best)} for {show_number(facts.target)}"
    return Gauge("Best", figures, max(share, 0), "green")


def _metric_bars(facts: MetricFacts) -> list[Bar]:
    low, high = facts.scale
    bars = []
    for point in facts.points:
        height = None
        if point.value is not None:
            height = metric.height(point.value, low, high)
        bars.append(Bar(height, point.kept))
    return bars


def _context(context: Context | None) -> Gauge:
    if context is None or not context.window:
        return Gauge("Context", "-")
    share = context.tokens / context.window
    figures = f"{share:.0%} of {show_tokens(context.window)}"
    if context.estimated:
        figures = f"~{figures}"
    return Gauge("Context", figures, share, "yellow" if share > 0.7 else "cyan")


def _spending(facts: RunFacts) -> Iterator[Gauge]:
    state = facts.state
    settings = state.settings
    usage = state.usage
    tokens = _against("Tokens", usage.tokens, settings.budget, lambda n: show_tokens(int(n)))
    if usage.estimated:
        tokens = tokens._replace(figures=f"~{tokens.figures}")
    yield tokens
    if usage.cost is None and not settings.max_cost:
        yield Gauge("Cost", "-")
    else:
        yield _against("Cost", usage.cost or 0, settings.max_cost, show_money)
    seconds = state.seconds
    if facts.going and facts.status != "paused":
        seconds += max(0.0, time.time() - state.now)
    yield _against("Time", seconds, settings.max_time, _clock)


def _against(name: str, used: float, limit: float | None, show: Callable[[float], str]) -> Gauge:
    if not limit:
        return Gauge(name, show(used))
    colour = "yellow" if used > 0.8 * limit else "cyan"
    return Gauge(name, f"{show(used)} of {show(limit)}", used / limit, colour)


def _clock(seconds: float) -> str:
    return show_duration(int(seconds))
