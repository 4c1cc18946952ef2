"""A task's iterations and a plan's tasks as rows of plain text, 80 columns wide."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from tilldone.rules.state import Iteration
from tilldone.rules.text import counted, one_line
from tilldone.views.metric import short_result_of
from tilldone.views.plan_facts import PlanFacts, TaskRow
from tilldone.views.task_facts import TaskFacts
from tilldone.views.wording import WORKER_ENDS, deciding_check, tests_run

MOST_ITERATIONS = 50
MOST_TASKS = 100
RESULT_WIDTH = 10
SAID_WIDTH = 53  # what is left of 80 columns in an iteration's row


def iteration_lines(facts: TaskFacts) -> Iterator[str]:
    shown = facts.state.iterations[-MOST_ITERATIONS:]
    hidden = len(facts.state.iterations) - len(shown)
    if hidden:
        yield f"      ({counted(hidden, 'earlier iteration')} in the record)"
    result_of = _result
    if facts.state.search:
        result_of = short_result_of
    results = [result_of(iteration) for iteration in shown]
    width = max([RESULT_WIDTH, *map(len, results)])
    for iteration, result in zip(shown, results, strict=True):
        changed = 0
        if iteration.checkpoint:
            changed = len(iteration.checkpoint.files_changed)
        ended = f"(the worker {WORKER_ENDS.get(iteration.worked.end, 'gave no summary')})"
        said = one_line(iteration.worked.summary or ended, SAID_WIDTH + RESULT_WIDTH - width)
        yield f"{iteration.number:>4}  {result:<{width}} {counted(changed, 'file'):<9} {said}"


def _result(iteration: Iteration) -> str:
    if _was_refused(iteration):
        return "refused"
    if not iteration.checks:
        return "-"
    check = deciding_check(iteration)
    word = "pass" if check.passed else "fail"
    if check.tests:
        return f"{word} {check.tests.passed}/{tests_run(check.tests)}"
    return word


def _was_refused(iteration: Iteration) -> bool:
    """Tell whether the work looked done, and the proof or the gate said no."""
    if not (iteration.decision and iteration.decision.loop_done):
        return False
    if iteration.proof and not iteration.proof.holds:
        return True
    return iteration.verdict is not None and not iteration.verdict.approves


def task_lines(facts: PlanFacts, most: int = MOST_TASKS) -> Iterator[str]:
    """List the tasks. In a plan of more than `most`, list only those that need attention."""
    rows = facts.rows
    width = min(16, max(map(len, rows), default=0))
    shown = list(rows)
    if len(shown) > most:
        shown = [name for name in shown if rows[name].status not in ("landed", "waiting")][:most]
    standing_width = max([8, *(len(rows[name].standing) for name in shown)])
    for name in shown:
        row = rows[name]
        size = ""
        where = ""
        if row.facts:
            size = row.facts.size
            where = f" See: tilldone status {row.facts.id}"
        title = one_line(row.task.title, 60 - width - standing_width)
        yield f"  {name:<{width}}  {row.standing:<{standing_width}} {size:<14} {title}"
        if row.blockers:
            said = " ".join(one_line(text, 300) for text in row.blockers)
            yield f"  {'':<{width}}  {said}{where}"
    if len(shown) < len(rows):
        yield other_tasks(rows.values(), set(shown))


def other_tasks(rows: Iterable[TaskRow], shown: Collection[str]) -> str:
    """Count the tasks that are not shown, by status."""
    rest = Counter(row.standing for row in rows if row.task.id not in shown)
    return "  and " + ", ".join(f"{count} {status}" for status, count in rest.items())
