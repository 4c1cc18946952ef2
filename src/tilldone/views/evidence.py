"""A run's evidence in Markdown, for a pull request and for a CI job's page.

What users and agents wrote goes only in code blocks, where it cannot link, mention or command.
"""

import re
from collections.abc import Iterable, Iterator

from tilldone.journal.follow import AnyState
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.rules.text import head, one_line, printable
from tilldone.system.secrets import mask
from tilldone.views import advice, either, plans, summary

SIZE_LIMIT, BLOCK_LIMIT = 60_000, 8000  # GitHub takes a body of 65,536 characters
_PARTS = {
    "clean": "Verify passes on a clean checkout",
    "original_checks": "It passes with the original checks put back",
    "census": "No test is newly missing or skipped",
    "canary": "A planted failing test makes it fail",
    "holdout": "The holdout passes",
}


def markdown(state: AnyState, *, live: bool = False) -> str:
    pieces = [f"## {either.headline(state, live=live).partition(' It was ')[0]}"]
    pieces += [_block([state.stop.detail])] if state.stop and state.stop.detail else []
    pieces.append(f"Spent: {summary.spending(state.usage, state.seconds)}")
    size = 0
    for piece in _plan(state) if isinstance(state, PlanState) else _task(state):
        if (size := size + len(piece) + 2) > SIZE_LIMIT - 2 * BLOCK_LIMIT:
            pieces.append(f"The rest is left out; `tilldone report {state.id}` has it all.")
            break
        pieces.append(piece)
    return "\n\n".join(pieces) + "\n"


def _plan(plan: PlanState) -> Iterator[str]:
    yield _block(plans.task_lines(plan))
    for state in plan.states.values():
        yield f"### {summary.headline(state)}"
        yield from _task(state)


def _task(state: State) -> Iterator[str]:
    proof = state.last.proof if state.last and not state.moved else None
    verdict = state.verdicts.get(state.head.tree)
    criteria = [f"- {one_line(criterion.text)}" for criterion in state.task.criteria]
    yield f"**Task**\n\n{_block([head(mask(state.task.goal), 2000), *criteria])}"
    if proof:
        rows = (
            f"| {_PARTS[name]} | {is_.replace('_', ' ')} |" for name, is_ in proof.parts.items()
        )
        yield "\n".join(["| Proof | Result |", "|---|---|", *rows])
    sections = {
        "Verify": [state.settings.verify] if state.settings.verify else [],
        "Not proven": [*(proof.notes if proof else ()), *advice.unproven(state)],
        "Checks that the work changed": proof.changed_checks if proof else (),
        "Gate": [f"{'APPROVED' if verdict.approves else 'REJECTED'}: {verdict.evidence}"]
        if verdict
        else [],
        "Blockers": advice.blockers(state),
        "Iterations": list(summary.iteration_lines(state)),
    }
    yield from (f"**{name}**\n\n{_block(lines)}" for name, lines in sections.items() if lines)


def _block(lines: Iterable[str]) -> str:
    text = head(mask(printable("\n".join(lines))), BLOCK_LIMIT)
    text = re.sub("`{10,}", "`" * 9, text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
