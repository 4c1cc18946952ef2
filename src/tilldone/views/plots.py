"""What the plots of a run show. The browser's templates turn them into SVG."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from tilldone.rules.evidence import VerifyResult
from tilldone.rules.plan_state import PlanState
from tilldone.rules.quantities import show_money, show_tokens
from tilldone.rules.state import State
from tilldone.rules.usage import Usage
from tilldone.views.wording import deciding_check

MOST_POINTS = 1000


class Point(NamedTuple):
    label: str
    value: float
    words: str
    good: bool = False


class Plot(NamedTuple):
    title: str
    kind: Literal["line", "bars"]
    points: list[Point]
    top: float
    top_label: str
    zero_label: str = "0"


def task_plots(state: State) -> Iterator[Plot]:
    checks = []
    if state.baseline:
        checks.append(("base", state.baseline))
    for iteration in state.iterations:
        if iteration.checks:
            checks.append((str(iteration.number), deciding_check(iteration)))
    if checks:
        yield _passing(checks[-MOST_POINTS:])
    yield from _spending("iteration", {str(each.number): each.usage for each in state.iterations})


def plan_plots(plan: PlanState) -> Iterator[Plot]:
    points = []
    for name, state in plan.states.items():
        count = len(state.iterations)
        points.append(Point(name, count, str(count)))
    yield from _bars("Iterations by task", points)
    yield from _spending("task", {name: state.usage for name, state in plan.states.items()})


def _spending(unit: str, spent: Mapping[str, Usage]) -> Iterator[Plot]:
    costs = []
    tokens = []
    for label, usage in spent.items():
        cost = usage.cost or 0
        costs.append(Point(label, cost, show_money(cost)))
        tokens.append(Point(label, usage.tokens, show_tokens(usage.tokens)))
    if any(point.value for point in costs):
        return _bars(f"Cost by {unit}", costs)
    return _bars(f"Tokens by {unit}", tokens)


def _bars(title: str, points: list[Point]) -> Iterator[Plot]:
    top = max(points, key=lambda point: point.value, default=None)
    if top and top.value:
        yield Plot(title, "bars", points[-MOST_POINTS:], top.value, top.words)


def _passing(checks: list[tuple[str, VerifyResult]]) -> Plot:
    total = 0
    points = []
    for label, check in checks:
        tests = check.tests
        if tests:
            total = max(total, tests.total)
            words = f"{tests.passed} of {tests.total}"
            points.append(Point(label, tests.passed, words, check.passed))
    if total:
        return Plot("Passing tests by iteration", "line", points, total, f"{total:,}")
    # The runner's tests cannot be counted.
    points = [
        Point(label, check.passed, f"exit {check.exit_code}", check.passed)
        for label, check in checks
    ]
    return Plot("Verify by iteration", "line", points, 1, "pass", "fail")
