"""How a run stands, as lines for a terminal or a chat."""

from collections.abc import Iterator
from pathlib import Path

from tilldone.journal.masking import recall_secrets
from tilldone.rules.evidence import Proof
from tilldone.rules.failures import error_line
from tilldone.rules.text import listed, one_line
from tilldone.system.git import Git
from tilldone.system.secrets import mask
from tilldone.views import amendments, metric, tables, wording
from tilldone.views.facts import RunFacts
from tilldone.views.lines import highlighted, note, verbatim
from tilldone.views.plan_facts import PlanFacts
from tilldone.views.task_facts import TaskFacts

DIFF_LINES = 120
MOST_AMENDMENTS = 20
MOST_OBJECTIONS = 5
MOST_REVISIONS = 5
ALIGNED_WIDTH = 54  # a longer command does not push the others' comments to the right
_PROOF_LABELS = {
    "held": "Proven",
    "amended": "Amended",
    "failed": "Failed",
    "not checked": "Not checked",
}


def task_summary(facts: TaskFacts) -> Iterator[str]:
    yield from _opening(facts)
    yield from metric.summary_lines(facts.state)
    yield from _last_words(facts)
    if facts.state.iterations:
        yield ""
    yield from tables.iteration_lines(facts)
    yield ""
    if facts.proof:
        yield from _proof_lines(facts.proof)
    if facts.other_changed_checks:
        yield f"Checks that the work changed: {listed(facts.other_changed_checks, 20)}"
    yield from facts.new_tests
    yield from facts.unproven
    yield from facts.troubles
    if facts.gate:
        yield f"Gate: {wording.verdict_word(facts.gate)}. {one_line(facts.gate.evidence, 300)}"
    diff = _diff_to_review(facts)
    if diff:
        yield from ("", verbatim(diff), "")
    # The diff shows what the proof's objections tell a worker in words.
    if facts.blockers and not (diff and facts.stop_reason == "needs_review"):
        yield from _blocker_lines(facts)
    if facts.better_iteration:
        yield facts.better_iteration.sentence
    yield f"Spent: {facts.spending}"
    yield from _next(facts)


def _blocker_lines(facts: TaskFacts) -> Iterator[str]:
    """List the blockers, and then the proof's objections, which name the tests and the files."""
    yield "Blockers:"
    for blocker in facts.blockers[:20]:
        yield f"  - {wording.first_line(blocker)}"
    if facts.proof is None:
        return
    for objection in facts.proof.objections[:MOST_OBJECTIONS]:
        if objection in facts.blockers:
            continue
        yield f"  The worker was told: {wording.first_line(objection)}"
        error = error_line(objection.strip().partition("\n")[2])
        if error:
            yield f"    {error}"


def plan_summary(facts: PlanFacts) -> Iterator[str]:
    yield from _opening(facts)
    yield ""
    yield from tables.task_lines(facts)
    yield ""
    yield from facts.troubles
    yield from facts.left_alone
    yield f"Spent: {facts.spending}"
    yield from _next(facts)


def _opening(facts: RunFacts) -> Iterator[str]:
    yield facts.headline
    for text in facts.unheard_steering:
        yield f'No worker has been told: "{one_line(text)}"'
    if facts.detail:
        yield facts.detail
    for text in facts.revisions[-MOST_REVISIONS:]:
        yield f'You asked for a change: "{one_line(text)}"'
    for address in facts.pull_requests:
        yield verbatim(f"Pull request: {address}")
    yield from _amendments(facts.amendments)
    yield from map(note, facts.big_files)


def _amendments(lines: list[str]) -> Iterator[str]:
    if lines:
        yield highlighted("", f"{amendments.HEADING}:", "", "notice")
    for line in lines[:MOST_AMENDMENTS]:
        yield f"  - {line}"
    if len(lines) > MOST_AMENDMENTS:
        yield f"  and {len(lines) - MOST_AMENDMENTS} more, which --json lists"


def _last_words(facts: TaskFacts) -> Iterator[str]:
    """Quote the last worker where no other line does so in full: it may have asked a question."""
    state = facts.state
    if state.last is None or state.stop is None or state.completed:
        return
    said = state.last.worked.summary
    if len(said) > tables.SAID_WIDTH and said not in facts.detail:
        yield f'The last worker said: "{said}"'


def _proof_lines(proof: Proof) -> Iterator[str]:
    rows = list(wording.proof_rows([proof]))
    for result, label in _PROOF_LABELS.items():
        names = [row.part.name for row in rows if row.result == result]
        if names:
            yield f"{label}: {', '.join(names)}"
    for text in proof.notes:
        yield f"  {text}"


def _diff_to_review(facts: TaskFacts) -> str:
    """Return the changes to the user's checks, if the run stopped to have them reviewed."""
    if facts.stop_reason not in ("needs_review", "gate_rejected") or not facts.changed_checks:
        return ""
    state = facts.state
    git = Git(Path(state.place.root))
    recall_secrets(git)
    paths = facts.changed_checks[:200]
    diff = git.maybe("diff-tree", "-p", state.base.tree, state.head.tree, "--", *paths) or ""
    lines = mask(diff).split("\n")
    shown = [line[:300] for line in lines[:DIFF_LINES]]
    if len(lines) > DIFF_LINES:
        shown.append(f"(and {len(lines) - DIFF_LINES} more lines)")
    return "\n".join(shown)


def _next(facts: RunFacts) -> Iterator[str]:
    commands = facts.commands
    if facts.closed and not commands:
        return
    lines = facts.advice.splitlines()
    if len(lines) == 1:
        yield f"Next: {lines[0]}"
    elif lines or commands:
        yield "Next:"
        yield from (f"  - {line}" for line in lines)
    widths = [len(command.line) for command in commands if len(command.line) <= ALIGNED_WIDTH]
    width = max(widths, default=0)
    for command in commands:
        yield verbatim(f"  {command.line:<{width}}  # {command.purpose}")
