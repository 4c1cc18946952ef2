"""What the plots and the dependency graph show, and where. The templates turn it into SVG."""

from collections import Counter
from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import NamedTuple

from tilldone.journal.follow import AnyState
from tilldone.rules.plan_state import PlanState
from tilldone.rules.quantities import show_money, show_tokens
from tilldone.rules.state import State
from tilldone.rules.task import Task

MOST_POINTS, MOST_NODES = 1000, 200
NODE_WIDTH, NODE_HEIGHT, COLUMN, ROW = 196, 56, 252, 76


class Point(NamedTuple):
    label: str
    value: float
    words: str
    good: bool = False


class Plot(NamedTuple):
    title: str
    kind: str  # line or bars
    points: list[Point]
    top: float
    top_label: str
    zero_label: str = "0"


def plots(state: AnyState) -> Iterator[Plot]:
    if isinstance(state, State):
        yield from _passing(state)
        by, spent = "iteration", [(str(it.number), it.usage) for it in state.iterations]
    else:
        tries = [(task, len(each.iterations)) for task, each in state.states.items()]
        yield from _bars("Iterations by task", [Point(task, n, str(n)) for task, n in tries])
        by, spent = "task", [(task, each.usage) for task, each in state.states.items()]
    if any(usage.cost for _, usage in spent):
        costs = [Point(label, u.cost or 0, show_money(u.cost or 0)) for label, u in spent]
        yield from _bars(f"Cost by {by}", costs)
    else:
        tokens = [Point(label, u.tokens, show_tokens(u.tokens)) for label, u in spent]
        yield from _bars(f"Tokens by {by}", tokens)


def _bars(title: str, points: list[Point]) -> Iterator[Plot]:
    if points and (top := max(points, key=lambda point: point.value)).value:
        yield Plot(title, "bars", points[-MOST_POINTS:], top.value, top.words)


def _passing(state: State) -> Iterator[Plot]:
    checks = [("base", state.baseline)] if state.baseline else []
    checks += [(str(it.number), it.checks[-1]) for it in state.iterations if it.checks]
    checks = checks[-MOST_POINTS:]
    if total := max((check.tests.total for _, check in checks if check.tests), default=0):
        points = [
            Point(label, tests.passed, f"{tests.passed} of {tests.total}", check.passed)
            for label, check in checks
            if (tests := check.tests)
        ]
        yield Plot("Passing tests by iteration", "line", points, total, f"{total:,}")
    elif checks:  # a runner whose tests cannot be counted
        points = [Point(n, c.passed, f"exit {c.exit_code}", c.passed) for n, c in checks]
        yield Plot("Verify by iteration", "line", points, 1, "pass", "fail")


class Graph(NamedTuple):
    nodes: list[tuple[Task, int, int]]
    edges: list[str]  # SVG paths
    width: int
    height: int


def graph(plan: PlanState) -> Graph | None:
    """Each task stands to the right of all that it waits for. None if there are too many."""
    needed = {name for task in plan.start.tasks for name in task.depends}
    tasks = {task.id: task for task in plan.start.left_alone if task.id in needed} | plan.tasks
    if not 0 < len(tasks) <= MOST_NODES:
        return None
    needs = {t: [d for d in tasks[t].depends if d in tasks and t in plan.tasks] for t in tasks}
    columns = _columns(needs)
    at: dict[str, tuple[int, int]] = {}
    filled: Counter[int] = Counter()
    for column in sorted(set(columns.values())):
        # Level with what it needs, so that few edges cross.
        wanted = {
            task: min((at[name][1] // ROW for name in needs[task]), default=0)
            for task in tasks
            if columns[task] == column
        }
        for task in sorted(wanted, key=wanted.__getitem__):
            row = max(filled[column], wanted[task])
            at[task], filled[column] = (column * COLUMN, row * ROW), row + 1
    edges = [_edge(*at[name], *at[task]) for task in tasks for name in needs[task]]
    size = max(filled) * COLUMN + NODE_WIDTH, max(filled.values()) * ROW - 8
    return Graph([(tasks[task], *at[task]) for task in tasks], edges[: 10 * MOST_NODES], *size)


def _columns(needs: dict[str, list[str]]) -> dict[str, int]:
    if not any(needs.values()):
        return {task: index % 4 for index, task in enumerate(needs)}
    columns: dict[str, int] = {}
    for task in TopologicalSorter(needs).static_order():
        columns[task] = max((columns[name] + 1 for name in needs[task]), default=0)
    return columns


def _edge(left: int, top: int, to_left: int, to_top: int) -> str:
    gap, x, y = COLUMN - NODE_WIDTH, left + NODE_WIDTH, top + NODE_HEIGHT // 2

    def bend(x: int, y: int, to_y: int) -> str:
        return f"C{x + gap // 2} {y} {x + gap // 2} {to_y} {x + gap} {to_y}"

    start, to_y = f"M{x} {y}", to_top + NODE_HEIGHT // 2
    if to_left - left == COLUMN:
        return start + bend(x, y, to_y)
    lane = min(top, to_top) + (NODE_HEIGHT + ROW) // 2  # between two rows, clear of every node
    return f"{start}{bend(x, y, lane)}H{to_left - gap}{bend(to_left - gap, lane, to_y)}"
