"""Draw the live view: a panel that stays below the narration while a run goes on.

Everything reaches rich as `Text`, never as markup, so an agent's words stay words.
"""

import math
import time
from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from tilldone.journal.follow import AnyState
from tilldone.rules.text import one_line
from tilldone.system.secrets import mask
from tilldone.views.dashboard import Activity, Bar, Gauge, TaskLine
from tilldone.views.run_view import view_of
from tilldone.views.tables import other_tasks

WIDEST = 110
TWO_COLUMNS = 74  # the least width at which gauges stand side by side
_COLOURS = {
    "running": "cyan",
    "paused": "yellow",
    "waiting": "yellow",
    "merged": "cyan",
    "landed": "green",
    "completed": "green",
    "failed": "red",
}
_MARKS = {"paused": "‖", "merged": "✓", "landed": "✓", "completed": "✓", "failed": "✗"}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_URGENCY = ("running", "failed", "merged", "waiting", "blocked", "landed")


class Dashboard:
    """A renderable of a state that may change under it."""

    def __init__(self, state: AnyState) -> None:
        self.state = state

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        view = view_of(self.state, live=True)
        contents = view.dashboard()
        width = min(options.max_width, WIDEST)
        rows: list[RenderableType] = []
        if contents.activity:
            rows.append(Text.assemble(_mark(view.status), " ", _activity(contents.activity)))
        room = options.size.height - len(contents.gauges) - 6
        if contents.tasks:
            rows += _tasks(contents.tasks, width, max(3, min(room, 16)))
        rows += ["", _grid(contents.gauges, width)]
        if contents.history is not None:
            most_bars = width - 14  # what the frame and the name leave
            rows.append(_history(contents.history[-most_bars:]))
        for row in rows:
            if isinstance(row, Text):
                row.no_wrap = True
                row.overflow = "ellipsis"
        title = Text.assemble((view.id, "bold"), "  ", _text(view.title), style="none")
        title.truncate(width - 8, overflow="ellipsis")
        yield Panel(
            Group(*rows),
            title=title,
            title_align="left",
            subtitle=Text(contents.status),
            subtitle_align="right",
            border_style=_COLOURS.get(contents.status, "yellow"),
            width=width,
        )


def _text(words: str, style: str = "") -> Text:
    return Text(one_line(mask(words)), style)


def _mark(status: str) -> Text:
    mark = _MARKS.get(status, "·")
    if status == "running":
        mark = _SPINNER[int(time.time() * 4) % len(_SPINNER)]
    return Text(mark, _COLOURS.get(status, "dim"))


def _activity(activity: Activity, colour: str = "") -> Text:
    words = _text(activity.words, activity.style or colour)
    if activity.detail is None:
        return words
    return Text.assemble(words, "  ", _text(activity.detail))


def _grid(gauges: list[Gauge], width: int) -> Text:
    """Lay the gauges out from top to bottom, in two columns where they fit."""
    columns = 2 if width >= TWO_COLUMNS else 1
    cell_width = (width - 4 - 2 * (columns - 1)) // columns
    height = math.ceil(len(gauges) / columns)
    cells = [_gauge(gauge, cell_width) for gauge in gauges]
    rows = [Text("  ").join(cells[row::height]) for row in range(height)]
    return Text("\n").join(rows)


def _gauge(gauge: Gauge, width: int) -> Text:
    cell = Text.assemble((f"{gauge.name:<10}", "dim"))
    length = width - 27  # what the name and the figures leave for the bar
    if gauge.share is not None and length >= 4:
        full = round(min(gauge.share, 1) * length)
        if gauge.share > 0:
            full = max(full, 1)
        cell.append("━" * full, gauge.colour)
        cell.append("─" * (length - full) + " ", "dim")
    cell.append(gauge.figures)
    cell.truncate(width, overflow="ellipsis", pad=True)
    return cell


def _history(bars: list[Bar]) -> Text:
    """Draw a mark for each iteration, as high as its number or its share of passing tests."""
    line = Text.assemble((f"{'History':<10}", "dim"))
    for bar in bars:
        if bar.height is None:
            line.append("x", "dim")
        else:
            line.append("▁▂▃▄▅▆▇█"[int(bar.height * 7)], "green" if bar.good else "yellow")
    return line


def _tasks(tasks: list[TaskLine], width: int, most: int) -> Iterator[RenderableType]:
    """Draw the `most` tasks that are most urgent, in the plan's order, and count the others."""
    by_urgency = sorted(tasks, key=lambda line: _URGENCY.index(line.row.status))
    shown = {line.row.task.id for line in by_urgency[:most]}
    rows = [_cells(line) for line in tasks if line.row.task.id in shown]
    widths = _column_widths(rows, width)
    columns = [index for index, each in enumerate(widths) if each]
    table = Table.grid(padding=(0, 1))
    for index in columns:
        table.add_column(width=widths[index], no_wrap=True, overflow="ellipsis")
    for row in rows:
        table.add_row(*(row[index] for index in columns))
    yield table
    if len(shown) < len(tasks):
        yield Text(other_tasks([line.row for line in tasks], shown), "dim")


def _column_widths(rows: list[list[Text]], width: int) -> list[int]:
    """Share the width among the cells of `_cells`. A column of no width is left out."""
    _, names, titles, _, tests, _ = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    names = min(12, names)
    room = width - 18 - names - tests
    titles = min(titles, room // 2)
    if width < 60:
        titles = 0
    freed_gaps = [titles, tests].count(0)
    return [1, names, titles, 6, tests, room - titles + freed_gaps + 2]


def _cells(line: TaskLine) -> list[Text]:
    task = line.row.task
    progress = [Text(line.iteration, "dim"), Text(line.tests)]
    if line.row.status in ("waiting", "blocked"):
        about = [Text("·", "dim"), _text(task.id, "dim"), _text(task.title, "dim")]
        return [*about, *progress, _activity(line.activity, "dim")]
    about = [_mark(line.status), _text(task.id, "bold"), _text(task.title)]
    return [*about, *progress, _activity(line.activity, _COLOURS[line.row.status])]
