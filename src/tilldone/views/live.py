"""The live view: a panel that stays below the narration while a run goes on.

Everything reaches rich as `Text`, never as markup, so an agent's words stay words.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from tilldone.journal.follow import AnyState
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.plan_state import PlanState
from tilldone.rules.quantities import show_duration, show_money, show_tokens
from tilldone.rules.state import State
from tilldone.rules.text import one_line
from tilldone.system.secrets import mask
from tilldone.views import either

WIDEST, TWO_COLUMNS = 110, 74
_DOING = {
    "prepare": "preparing the worktree",
    "baseline": "running verify on your files",
    "work": "worker",
    "checkpoint": "saving a checkpoint",
    "verify": "running verify",
    "review": "verifier",
    "prove": "proving the work",
    "gate": "gate",
}
# Each status of a run or a task: its mark (a spinner if it has none) and its colour.
_LOOKS = {
    "running": ("", "cyan"),
    "paused": ("‖", "yellow"),
    "waiting": ("·", "yellow"),
    "merged": ("✓", "cyan"),
    "landed": ("✓", "green"),
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
}
_URGENCY = ("running", "failed", "merged", "waiting", "blocked", "landed")

Gauge = tuple[str, float | None, str, str]  # name, share, colour, figures


class Dashboard:
    """A renderable of a state that may change under it."""

    def __init__(self, state: AnyState) -> None:
        self.state = state

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        state, width = self.state, min(options.max_width, WIDEST)
        status = either.status(state, live=True)
        gauges = list(_gauges(state))
        rows: list[RenderableType] = []
        if isinstance(state, PlanState):
            room = options.size.height - len(gauges) - 6
            rows += _tasks(state, width, max(3, min(room, 16)))
        else:
            rows.append(Text.assemble(_mark(status), " ", _doing(state)))
        rows += ["", _grid(gauges, width)]
        if isinstance(state, State) and state.iterations:
            rows.append(_history(state, width - 14))
        busy = (
            [state.states.get(t) for t in {*state.running}]
            if isinstance(state, PlanState)
            else [state]
        )
        if state.asked and any(each and each.step != "rest" for each in busy):
            status = f"will {state.asked.action} after this iteration"
        for row in rows:
            if isinstance(row, Text):
                row.no_wrap, row.overflow = True, "ellipsis"
        title = Text.assemble((state.id, "bold"), "  ", _text(either.title(state)), style="none")
        title.truncate(width - 8, overflow="ellipsis")
        yield Panel(
            Group(*rows),
            title=title,
            title_align="left",
            subtitle=Text(status),
            subtitle_align="right",
            border_style=_LOOKS.get(status, ("", "yellow"))[1],
            width=width,
        )


def _text(words: str, style: str = "") -> Text:
    return Text(one_line(mask(words)), style)


def _mark(status: str) -> Text:
    mark, colour = _LOOKS.get(status, ("·", "dim"))
    return Text(mark or "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"[int(time.time() * 4) % 10], colour)


def _doing(state: State) -> Text:
    if state.step == "rest":
        return Text(f"Go on with: tilldone resume {state.id.partition('.')[0]}", "yellow")
    if state.step == "wait" and (waiting := state.waiting):
        left = _clock(max(0.0, waiting.until - time.time()))
        return Text.assemble((f"{left} to wait  ", "bold yellow"), _text(waiting.reason))
    doing = _DOING.get(state.step or "", "finishing" if state.stop else "starting")
    return Text.assemble((doing, "bold"), "  ", _text(state.activity))


def _clock(seconds: float) -> str:
    return show_duration(int(seconds))


def _last_check(state: State) -> VerifyResult | None:
    checked = (it.checks[0] for it in reversed(state.iterations[-2:]) if it.checks)
    return None if state.moved else next(checked, state.baseline)


def _gauges(state: AnyState) -> Iterator[Gauge]:
    settings, usage = state.settings, state.usage
    if isinstance(state, PlanState):
        count = len(state.tasks)
        yield "Landed", state.landed / (count or 1), "green", f"{state.landed} of {count}"
        resting = state.asked is not None and state.asked.action == "pause"
    else:
        yield _against("Iteration", state.number, state.iteration_limit, lambda n: f"{n:g}")
        check, context = _last_check(state), state.context
        if check and check.tests and check.tests.total:
            passed, total = check.tests.passed, check.tests.total
            yield "Tests", passed / total, "green", f"{passed} of {total}"
        else:
            yield "Verify", None, "", "-" if not check else "passes" if check.passed else "fails"
        if context and context.window:
            share = context.tokens / context.window
            figures = f"{'~' * context.estimated}{share:.0%} of {show_tokens(context.window)}"
            yield "Context", share, "yellow" if share > 0.7 else "cyan", figures
        else:
            yield "Context", None, "", "-"
        resting = state.step == "rest"
    about = "~" * usage.estimated
    yield _against("Tokens", usage.tokens, settings.budget, lambda n: show_tokens(int(n)), about)
    if usage.cost is None and not settings.max_cost:
        yield "Cost", None, "", "-"
    else:
        yield _against("Cost", usage.cost or 0, settings.max_cost, show_money)
    running = 0 if resting or state.stop else max(0.0, time.time() - state.now)
    yield _against("Time", state.seconds + running, settings.max_time, _clock)


def _against(
    name: str, used: float, limit: float | None, show: Callable[[float], str], about: str = ""
) -> Gauge:
    if not limit:
        return name, None, "", about + show(used)
    colour = "yellow" if used > 0.8 * limit else "cyan"
    return name, used / limit, colour, f"{about}{show(used)} of {show(limit)}"


def _grid(gauges: list[Gauge], width: int) -> Text:
    columns = 2 if width >= TWO_COLUMNS else 1
    each, height = (width - 4 - 2 * (columns - 1)) // columns, -(-len(gauges) // columns)
    length, cells = each - 27, []
    for name, share, colour, figures in gauges:
        cell = Text.assemble((f"{name:<10}", "dim"))
        if share is not None and length >= 4:
            full = max(round(min(share, 1) * length), share > 0)
            cell.append("━" * full, colour).append("─" * (length - full) + " ", "dim")
        cell.append(figures).truncate(each, overflow="ellipsis", pad=True)
        cells.append(cell)
    return Text("\n").join(Text("  ").join(cells[row::height]) for row in range(height))


def _history(state: State, room: int) -> Text:
    """A mark for each iteration, as high as the share of tests that passed."""
    line = Text.assemble((f"{'History':<10}", "dim"))
    for check in (it.checks[0] for it in state.iterations[-room:] if it.checks):
        tests = check.tests
        share = tests.passed / tests.total if tests and tests.total else check.passed
        line.append("▁▂▃▄▅▆▇█"[int(share * 7)], "green" if check.passed else "yellow")
    return line


def _tasks(plan: PlanState, width: int, most: int) -> Iterator[RenderableType]:
    statuses = plan.statuses()
    shown = set(sorted(statuses, key=lambda task: _URGENCY.index(statuses[task][0]))[:most])
    rows = [_task(plan, task, *statuses[task]) for task in statuses if task in shown]
    names = min(12, max(map(len, shown), default=1))
    tests = max((len(row[4]) for row in rows), default=0)
    titles = max((len(row[2]) for row in rows), default=0)
    room = width - 18 - names - tests
    titles = min(titles, room // 2) if width >= 60 else 0
    table = Table.grid(padding=(0, 1))
    widths = (1, names, titles, 6, tests, room - titles + (not titles) + (not tests) + 2)
    for each in filter(None, widths):
        table.add_column(width=each, no_wrap=True, overflow="ellipsis")
    for row in rows:
        table.add_row(*(cell for cell, each in zip(row, widths, strict=True) if each))
    yield table
    if rest := Counter(status for task, (status, _) in statuses.items() if task not in shown):
        yield Text("  and " + ", ".join(f"{n} {status}" for status, n in rest.items()), "dim")


def _task(plan: PlanState, task: str, status: str, why: str) -> list[Text]:
    state, dull = plan.states.get(task), "dim" if status in ("waiting", "blocked") else ""
    check = state and _last_check(state)
    tests = f"{check.tests.passed}/{check.tests.total} pass" if check and check.tests else ""
    needs = [name for name in plan.tasks[task].depends if name not in plan.merged]
    said = why or (f"after {', '.join(needs)}" if needs and status == "waiting" else status)
    doing = _text(said, dull or _LOOKS[status][1])
    if state and status == "running":
        doing = Text("merging", "bold") if state.completed else _doing(state)
        status = {"rest": "paused", "wait": "waiting"}.get(state.step or "", status)
        doing = Text(status, "yellow") if status == "paused" else doing
    return [
        Text("·", dull) if dull else _mark(status),
        _text(task, dull or "bold"),
        _text(plan.tasks[task].title, dull),
        Text(f"{state.number}/{state.iteration_limit}".rjust(5) if state else "", "dim"),
        Text(tests),
        doing,
    ]
