"""The text of the pages in `.ralph/`."""

from collections import Counter
from collections.abc import Iterator

from tilldone.rules.criteria import standing_of
from tilldone.rules.quantities import show_tokens
from tilldone.rules.state import Iteration, State
from tilldone.rules.text import listed, one_line
from tilldone.rules.usage import estimate_tokens
from tilldone.views import tables, wording
from tilldone.views.blockers import gate_objections
from tilldone.views.plan_facts import PlanFacts
from tilldone.views.task_facts import TaskFacts

PAGES = ("state.md", "progress.md", "failures.md", "context-log.md")


def task_pages(facts: TaskFacts) -> dict[str, Iterator[str]]:
    state = facts.state
    pages = (_state(facts), _progress(state), _failures(state), _context(state))
    return dict(zip(PAGES, pages, strict=True))


def plan_pages(facts: PlanFacts) -> dict[str, Iterator[str]]:
    """A plan has a state of its own. Its other pages are its tasks', one after another."""
    of_tasks = [task_pages(facts.facts_of(state)) for state in facts.task_states]
    pages = {name: _joined(of_tasks, name) for name in PAGES}
    pages["state.md"] = _plan_state(facts)
    return pages


def _joined(of_tasks: list[dict[str, Iterator[str]]], name: str) -> Iterator[str]:
    for pages in of_tasks:
        yield from pages[name]
        yield ""


def _plan_state(facts: PlanFacts) -> Iterator[str]:
    yield f"# {facts.headline}\n"
    for line in tables.task_lines(facts, len(facts.rows)):
        yield f"  {line}"


def _state(facts: TaskFacts) -> Iterator[str]:
    state = facts.state
    status = facts.status
    if state.stop and not state.completed:
        status += f" ({state.stop.reason})"
    yield f"# State of {state.id}\n"
    yield f"- Task: {facts.title}"
    yield f"- Iteration: {state.number} of {state.iteration_limit}"
    yield f"- Status: {status}"
    yield f"- Spent: {facts.spending}"
    yield from _criteria(state)


def _criteria(state: State) -> Iterator[str]:
    standing = standing_of(state)
    groups = (
        ("Open criteria", "[ ]", standing.open),
        ("Claimed by a worker, not proven", "[ ]", standing.claimed),
        ("Proven criteria", "[x]", standing.proven),
        ("Ticked before the run", "[x]", standing.ticked_before),
    )
    for heading, box, texts in groups:
        if texts:
            yield f"\n## {heading}\n"
        for text in texts:
            yield f"- {box} {one_line(text)}"


def _progress(state: State) -> Iterator[str]:
    yield f"# Progress of {state.id}"
    for iteration in state.iterations:
        yield f"\n## Iteration {iteration.number}\n"
        yield f"{iteration.worked.summary or '(no summary)'}\n"
        if iteration.checkpoint:
            files = listed(iteration.checkpoint.files_changed, 20) or "nothing"
            yield f"- Changed: {files} ({iteration.checkpoint.version.commit[:7]})"
        for check in iteration.checks:
            yield f"- Verify {wording.check_outcome(check)}"
        if iteration.review:
            yield f"- Verifier: {one_line(iteration.review.evidence, 400)}"
    if state.notes:
        yield f"\n## The workers' notes\n\n{state.notes}"


def _failures(state: State) -> Iterator[str]:
    yield f"# Failures of {state.id}"
    first_seen: dict[str, int] = {}  # the iteration, by the failure's fingerprint
    counts: Counter[int] = Counter()  # by the iteration in which the failure was first seen
    for iteration in state.iterations:
        if iteration.decision is None:
            continue
        first = iteration.number
        if iteration.decision.failure:
            first = first_seen.setdefault(iteration.decision.failure, first)
            counts[first] += 1
        yield from _failure(iteration, first)
    repeated = [number for number, count in counts.items() if count > 1]
    if repeated:
        yield "\n## Patterns\n"
    for number in repeated:
        yield f"- The failure of iteration {number} came {counts[number]} times."


def _failure(iteration: Iteration, first_seen: int) -> Iterator[str]:
    check = iteration.failed_check
    worked = iteration.worked
    reasons: list[str] = []
    if iteration.proof:
        reasons += iteration.proof.objections
    reasons += gate_objections(iteration.verdict)
    if worked.end in ("gutter", "crashed"):
        reasons.append(f"The worker {wording.WORKER_ENDS[worked.end]}: {worked.detail}")
    if check or reasons:
        yield f"\n## Iteration {iteration.number}\n"
    if first_seen != iteration.number:
        yield f"The same failure as in iteration {first_seen}."
    elif check:
        yield f"Verify {wording.check_outcome(check)}\n"
        for line in check.excerpt.split("\n"):
            yield f"    {line}"
    for reason in reasons:
        yield f"- {one_line(reason, 500)}"


def _context(state: State) -> Iterator[str]:
    yield f"# Context log of {state.id}"
    for iteration in state.iterations:
        yield f"\n## Iteration {iteration.number}\n"
        context = iteration.context
        if context:
            held = f"{show_tokens(context.tokens)} of {show_tokens(context.window)} tokens"
            if context.estimated:
                held += " (estimated)"
            if iteration.worked.end == "rotated":
                held += ". The worker was rotated"
            yield f"The context held {held}.\n"
        for name, size in iteration.worked.reads:
            yield f"- {name}: {size:,} bytes, about {show_tokens(estimate_tokens(size))} tokens"
