"""Lay out a plan's dependency graph, and the plot of a number. The templates make the SVG."""

import itertools
from graphlib import TopologicalSorter
from typing import NamedTuple

from tilldone.rules.plan_state import PlanState
from tilldone.rules.task import Task
from tilldone.views.metric import Experiment, MetricFacts, height

MOST_NODES = 200
# Five columns fit the page as they are. It shrinks a graph of up to seven, and scrolls a wider one.
MOST_SHRUNK_WIDTH = 1500
NODE_WIDTH = 180
NODE_HEIGHT = 56
COLUMN = 220  # from one node's left edge to the next one's
ROW = 76
MOST_DOTS = 1000
PLOT_HEIGHT = 190  # a plot is as wide as the page, so places across it are in percent


class Dot(NamedTuple):
    experiment: Experiment
    x: float
    y: float | None  # None for an experiment that gave no number


class Stair(NamedTuple):
    """The best number so far, from one kept experiment to the next."""

    left: float
    right: float
    y: float
    next_y: float


class NumberPlot(NamedTuple):
    dots: list[Dot]
    stairs: list[Stair]
    low: float
    high: float
    baseline_y: float
    noise_top: float  # of the band around the baseline
    noise_height: float


def number_plot(facts: MetricFacts) -> NumberPlot:
    """Place the base and each experiment. The scale has room for the noise around the base."""
    low, high = facts.scale
    low = min(low, facts.baseline - facts.noise)
    high = max(high, facts.baseline + facts.noise)

    def y_of(value: float) -> float:
        return round(PLOT_HEIGHT * (1 - height(value, low, high)), 1)

    points = facts.points[-MOST_DOTS:]
    dots = []
    for index, point in enumerate(points):
        y = None
        if point.value is not None:
            y = y_of(point.value)
        dots.append(Dot(point, round(100 * (index + 0.5) / len(points), 2), y))
    kept = [(dot.x, dot.y) for dot in dots if dot.experiment.kept and dot.y is not None]
    stairs = [Stair(x, to_x, y, to_y) for (x, y), (to_x, to_y) in itertools.pairwise(kept)]
    if kept:
        x, y = kept[-1]
        stairs.append(Stair(x, 100, y, y))
    top = y_of(facts.baseline + facts.noise)
    bottom = y_of(facts.baseline - facts.noise)
    return NumberPlot(dots, stairs, low, high, y_of(facts.baseline), top, round(bottom - top, 1))


class Graph(NamedTuple):
    nodes: list[tuple[Task, int, int]]
    edges: list[str]  # SVG paths
    width: int
    height: int


def graph(plan: PlanState) -> Graph | None:
    """Place each task to the right of all that it waits for. Return None if there are too many."""
    needed = {name for task in plan.start.tasks for name in task.depends}
    tasks = {task.id: task for task in plan.start.left_alone if task.id in needed} | plan.tasks
    if not 0 < len(tasks) <= MOST_NODES:
        return None
    needs: dict[str, list[str]] = {name: [] for name in tasks}
    for name, task in plan.tasks.items():
        needs[name] = [other for other in task.depends if other in tasks]
    return _laid_out(tasks, needs)


def _laid_out(tasks: dict[str, Task], needs: dict[str, list[str]]) -> Graph:
    columns = _columns(needs)
    rows = _rows(needs, columns)
    at = {name: (columns[name] * COLUMN, rows[name] * ROW) for name in tasks}
    nodes = [(task, *at[name]) for name, task in tasks.items()]
    edges = [_edge(*at[other], *at[name]) for name in tasks for other in needs[name]]
    width = max(columns.values()) * COLUMN + NODE_WIDTH
    height = (max(rows.values()) + 1) * ROW - 8
    return Graph(nodes, edges[: 10 * MOST_NODES], width, height)


def _rows(needs: dict[str, list[str]], columns: dict[str, int]) -> dict[str, int]:
    """Put each task level with what it needs, or in the next free row, so that few edges cross."""
    rows: dict[str, int] = {}
    for column in sorted(set(columns.values())):
        wanted = {}
        for name in needs:
            if columns[name] == column:
                wanted[name] = min((rows[other] for other in needs[name]), default=0)
        first_free = 0
        for name in sorted(wanted, key=wanted.__getitem__):
            rows[name] = max(first_free, wanted[name])
            first_free = rows[name] + 1
    return rows


def _columns(needs: dict[str, list[str]]) -> dict[str, int]:
    if not any(needs.values()):
        return {task: index % 4 for index, task in enumerate(needs)}
    columns: dict[str, int] = {}
    for task in TopologicalSorter(needs).static_order():
        columns[task] = max((columns[name] + 1 for name in needs[task]), default=0)
    return columns


def _edge(left: int, top: int, to_left: int, to_top: int) -> str:
    gap = COLUMN - NODE_WIDTH
    x = left + NODE_WIDTH
    y = top + NODE_HEIGHT // 2

    def bend(x: int, y: int, to_y: int) -> str:
        return f"C{x + gap // 2} {y} {x + gap // 2} {to_y} {x + gap} {to_y}"

    start = f"M{x} {y}"
    to_y = to_top + NODE_HEIGHT // 2
    if to_left - left == COLUMN:
        return start + bend(x, y, to_y)
    lane = min(top, to_top) + (NODE_HEIGHT + ROW) // 2  # between two rows, clear of every node
    return f"{start}{bend(x, y, lane)}H{to_left - gap}{bend(to_left - gap, lane, to_y)}"
