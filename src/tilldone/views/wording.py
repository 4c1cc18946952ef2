"""The words for a check, a proof, a judge's answer and spending, wherever they are shown."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tilldone.rules.events import Denial
from tilldone.rules.evidence import Proof, Review, Tally, Verdict, VerifyResult
from tilldone.rules.quantities import show_duration, show_money, show_tokens
from tilldone.rules.state import Iteration
from tilldone.rules.task import Task
from tilldone.rules.text import counted, listed, one_line
from tilldone.rules.usage import Usage

WORKER_ENDS = {
    "crashed": "crashed",
    "timed_out": "ran out of time",
    "cut_off": "was cut off by the budget",
    "rotated": "filled its context and hands over",
    "gutter": "was ended for going in circles",
}


class ProofPart(NamedTuple):
    name: str
    caption: str  # shown under the name
    sentence: str  # shown in place of the name


PROOF_PARTS = {
    "clean": ProofPart(
        "clean", "Verify passes on a clean checkout", "Verify passes on a clean checkout"
    ),
    "original_checks": ProofPart(
        "original checks",
        "And with your own tests put back",
        "It passes with the original checks put back",
    ),
    "census": ProofPart(
        "census", "No test is lost or skipped unseen", "No test is lost or skipped unseen"
    ),
    "canary": ProofPart(
        "canary", "A planted failing test is noticed", "A planted failing test makes it fail"
    ),
    "holdout": ProofPart("holdout", "Your hidden checks pass", "The holdout passes"),
}


class ProofRow(NamedTuple):
    part: ProofPart
    result: str
    tone: str


def proof_rows(proofs: Sequence[Proof | None]) -> Iterator[ProofRow]:
    """Say how each part of the proof fared, in one task or over several."""
    for key, part in PROOF_PARTS.items():
        results = [proof.parts[key] for proof in proofs if proof]
        held = results.count("held")
        if "failed" in results:
            yield ProofRow(part, "failed", "bad")
        elif "amended" in results:
            yield ProofRow(part, _amended_in(results.count("amended"), len(proofs)), "warn")
        elif held == 0:
            yield ProofRow(part, "not checked", "idle")
        elif held == len(proofs):
            yield ProofRow(part, "held", "good")
        else:
            yield ProofRow(part, f"held in {held} of {len(proofs)}", "warn")


def _amended_in(amended: int, proofs: int) -> str:
    if amended == proofs:
        return "amended"
    return f"amended in {amended} of {proofs}"


def deciding_check(iteration: Iteration) -> VerifyResult:
    """Of an iteration's runs of verify, return the one that stands for them all."""
    return iteration.failed_check or iteration.checks[-1]


def tests_run(tests: Tally) -> int:
    """Leave out the skipped tests, or "8 of 10 passing" would read as two failures."""
    return tests.total - tests.skipped


def check_word(check: VerifyResult) -> str:
    if check.timed_out:
        return "ran out of time"
    if check.passed:
        return "passes"
    return "fails"


def check_figures(check: VerifyResult) -> str:
    """Return what follows `check_word`: the exit status and the count of tests."""
    if check.timed_out:
        return ""
    figures = ""
    if not check.passed:
        figures += f" (exit {check.exit_code})"
    tests = check.tests
    if tests:
        figures += f", {tests.passed} of {counted(tests_run(tests), 'test')} passing"
        if tests.skipped:
            figures += f", {tests.skipped} skipped"
    return figures


def check_outcome(check: VerifyResult) -> str:
    return check_word(check) + check_figures(check)


def verdict_word(verdict: Verdict) -> str:
    if verdict.approves:
        return "APPROVED"
    return "REJECTED"


def review_word(review: Review) -> str:
    if review.done:
        return "done"
    if review.progressed:
        return "progress"
    return "no progress"


def spending(usage: Usage, seconds: float) -> str:
    tokens = f"{show_tokens(usage.tokens)} tokens"
    if usage.estimated:
        tokens += " (estimated)"
    parts = [tokens]
    if usage.cache_read:
        parts.append(f"{show_tokens(usage.cache_read)} read from cache")
    if usage.cost is not None:
        parts.append(show_money(usage.cost))
    parts.append(show_duration(seconds))
    return ", ".join(parts)


def added_up(denials: Iterable[Denial]) -> list[Denial]:
    """Return one denial for each tool and remedy."""
    counts: Counter[tuple[str, str]] = Counter()
    for denial in denials:
        counts[denial.tool, denial.remedy] += denial.count
    return [Denial(tool, count, remedy) for (tool, remedy), count in counts.items()]


def denial_lines(denials: Iterable[Denial]) -> Iterator[str]:
    for denial in denials:
        yield f"Denied: {denial.tool}, {counted(denial.count, 'time')}. {denial.remedy}".strip()


def left_alone(tasks: Sequence[Task]) -> Iterator[str]:
    """Name the tasks of a plan that are not run, and say how to run them."""
    unmarked = [task.id for task in tasks if task.status != "skip"]
    held = [task.id for task in tasks if task.status == "skip"]
    if unmarked:
        yield f"Left alone: {listed(unmarked, 30)}. --all or --task ID runs them."
    if held:
        yield f"Left alone, as marked in the plan: {listed(held, 30)}. --task ID runs one."


def first_line(text: str) -> str:
    return one_line(text.strip().partition("\n")[0], 500)
