"""A run's evidence in Markdown, for a pull request and for a CI job's page.

What users and agents wrote goes only in code blocks, where it cannot link, mention or command.
"""

import re
from collections.abc import Container, Iterable, Iterator

from tilldone.rules.text import head, one_line, printable
from tilldone.system.secrets import mask
from tilldone.views import amendments, metric, tables, wording
from tilldone.views.facts import RunFacts
from tilldone.views.plan_facts import PlanFacts
from tilldone.views.task_facts import TaskFacts

SIZE_LIMIT = 60_000  # GitHub takes a body of 65,536 characters
BLOCK_LIMIT = 8000


def document(facts: RunFacts, sections: Iterable[str]) -> str:
    """Put the verdict above as many of the sections as there is room for."""
    pieces = [f"## {facts.verdict}"]
    if facts.detail:
        pieces.append(_block([facts.detail]))
    pieces += _section(amendments.HEADING, facts.amendments)
    pieces += _section("Troubles", facts.troubles)
    pieces.append(f"Spent: {facts.spending}")
    room = SIZE_LIMIT - 4 * BLOCK_LIMIT
    for section in sections:
        room -= len(section) + 2
        if room < 0:
            pieces.append(f"The rest is left out; `tilldone report {facts.id}` has it all.")
            break
        pieces.append(section)
    return "\n\n".join(pieces) + "\n"


def plan_sections(facts: PlanFacts) -> Iterator[str]:
    yield _block(tables.task_lines(facts))
    yield from sections_of(facts, facts.state.tasks)


def sections_of(facts: PlanFacts, tasks: Container[str]) -> Iterator[str]:
    """Yield the evidence of these tasks of a plan."""
    for state in facts.task_states:
        if state.task.id in tasks:
            task = facts.facts_of(state)
            yield f"### {task.verdict}"
            yield from task_sections(task)


def task_sections(facts: TaskFacts) -> Iterator[str]:
    task = facts.state.task
    criteria = [f"- {one_line(criterion.text)}" for criterion in task.criteria]
    yield from _section("Task", [head(mask(task.goal), 2000), *criteria])
    if facts.metric:
        yield from _section("The number", [metric.headline(facts.metric)])
    if facts.proof:
        table = ["| Proof | Result |", "|---|---|"]
        for row in wording.proof_rows([facts.proof]):
            table.append(f"| {row.part.sentence} | {row.result} |")
        yield "\n".join(table)
    if facts.state.settings.verify:
        yield from _section("Verify", [facts.state.settings.verify])
    yield from _section("Not proven", facts.caveats)
    yield from _section("Checks that the work changed", facts.other_changed_checks)
    yield from _section("New tests", facts.new_tests)
    if facts.gate:
        yield from _section("Gate", [f"{wording.verdict_word(facts.gate)}: {facts.gate.evidence}"])
    yield from _section("Blockers", facts.blockers)
    yield from _section("Iterations", tables.iteration_lines(facts))


def _section(name: str, lines: Iterable[str]) -> Iterator[str]:
    lines = list(lines)
    if lines:
        yield f"**{name}**\n\n{_block(lines)}"


def _block(lines: Iterable[str]) -> str:
    """Make a code block, with a fence longer than any run of backticks inside it."""
    text = head(mask(printable("\n".join(lines))), BLOCK_LIMIT)
    text = re.sub("`{10,}", "`" * 9, text)
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}text\n{text}\n{fence}"
