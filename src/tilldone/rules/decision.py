"""The decision after each iteration. Every reason to stop is here, and the first match wins.

Invariants:
- `completed` needs the evidence: verify passes without disagreeing with itself, the worker (or
  the verifier) says done, the proof holds, and the gate, when on, approves.
- Completion beats every bound, so finished work is never thrown away for being late.
- A reason that names a cause beats one that only names a bound.
- The worker is not blamed for a flaky verify, nor for checks that were changed after it worked.
"""

import hashlib
import itertools
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tilldone.rules import budget
from tilldone.rules.events import Decided, StopReason
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.signs import learned, unknown
from tilldone.rules.state import Iteration, State
from tilldone.rules.task import Sign
from tilldone.rules.text import counted, listed, one_line

PATIENCE = 3  # for stagnation, crashes, the gate's rejections and the same failure
GUTTER_WINDOW = 5  # A, B, A, B, A
CODES = {"stuck": "FT-RALPH-01", "verify_mismatch": "FT-RALPH-02", "max_iterations": "FT-RALPH-03"}


def verify_is_flaky(state: State, now: Iteration) -> bool:
    results = {check.passed for check in now.checks}
    if results and state.head.tree in state.passed:
        results.add(state.passed[state.head.tree])
    return len(results) > 1


def contradicts_report(now: Iteration) -> bool:
    report = now.worked.claims.report
    failed = bool(now.checks) and not any(c.passed or c.timed_out for c in now.checks)
    return failed and report is not None and report.exit_code == 0 and not now.reopened


def loop_is_done(state: State, now: Iteration) -> bool:
    if state.settings.verify and (_failed_check(now) or verify_is_flaky(state, now)):
        return False
    if state.verifier_on:
        review = state.reviews.get(state.head.tree)
        return review is not None and review.done
    return now.worked.claims.promised


def decide(state: State, now: Iteration) -> Decided:
    """Call it once the evidence is in."""
    progressed = state.head.tree not in state.seen
    if state.verifier_on:  # a verdict that is only remembered says nothing of this iteration
        progressed = now.review is not None and now.review.progressed
    if now.progressed is not None:
        progressed = now.progressed
    done = loop_is_done(state, now)
    flaky = verify_is_flaky(state, now) or bool(now.proof and now.proof.flaky)
    decision = Decided(
        iteration=now.number,
        progressed=progressed,
        loop_done=done,
        flaky=flaky,
        failure="" if flaky or _never_began(now) else _failure(state, now, done),
    )
    gutter_signs = tuple(_gutter_signs(state, now, decision))
    signs = (*gutter_signs, *_mismatch_signs(state, now, decision))
    decision = replace(
        decision,
        new_approach=bool(gutter_signs) or now.worked.end == "gutter",
        signs=tuple(unknown(signs, state.signs)),
        remarks=tuple(_remarks(state, now, decision)),
    )
    reason, detail = next(_stops(state, now, decision), (None, ""))
    return replace(decision, stop_reason=reason, detail=detail)


def bounds_reached(state: State) -> Iterator[tuple[StopReason, str]]:
    if spent := budget.exhausted(state):
        yield "budget_exhausted", spent
    if len(state.iterations) >= state.iteration_limit:
        limit = counted(state.iteration_limit, "iteration")
        yield "max_iterations", f"The limit of {limit} is reached."


def _stops(state: State, now: Iteration, decision: Decided) -> Iterator[tuple[StopReason, str]]:
    proven = decision.loop_done and (now.proof.holds if now.proof else not state.settings.verify)
    verdict = state.verdicts.get(state.head.tree) if proven and state.gate_on else None
    if proven and not decision.flaky and (not state.gate_on or (verdict and verdict.approves)):
        yield "completed", ""
    if not now.reopened:  # else a worker gets its turn at the new checks first
        yield from _causes(state, now, decision, rejected=bool(verdict and not verdict.approves))
    if any(silence.out_of_budget for silence in state.stretch.unanswered):
        yield "budget_exhausted", "The budget ran out before a judge could answer."
    yield from bounds_reached(state)


def _causes(
    state: State, now: Iteration, decision: Decided, *, rejected: bool
) -> Iterator[tuple[StopReason, str]]:
    def streak(holds: Callable[[Iteration, Decided], object]) -> int:
        latest = itertools.takewhile(lambda pair: holds(*pair), _back(state, decision))
        return sum(1 for _ in latest)

    if _lied(now, decision) and state.settings.on_mismatch == "stop":
        yield "verify_mismatch", "The worker reported that verify passed, but it failed twice."
    if now.worked.claims.blocked:
        yield "blocked", f"The worker gave up: {now.worked.claims.blocked}"
    if now.proof and streak(lambda it, _: it.proof and it.proof.needs_allow) >= 2:
        changed = listed(now.proof.needs_allow)
        yield "needs_review", f"The work passes only with changed checks: {changed}."
    if rejected and 1 + _earlier_rejections(state) >= PATIENCE:
        yield "gate_rejected", f"The gate has rejected the work {PATIENCE} times."
    crashes = streak(lambda it, _: _never_began(it))
    if crashes >= PATIENCE or (crashes >= 2 and crashes == state.iteration_limit):
        yield "agent_error", f"The agent crashed {crashes} times in a row: {now.worked.detail}"
    idle = streak(_idled)
    earned_a_try = now.worked.notes is not None or now.worked.claims.gutter
    if not state.verifier_on and idle >= (2 if earned_a_try else 1):
        said = f' It said: "{now.worked.summary}"' if now.worked.summary else ""
        yield "stuck", f"The worker changed nothing, and verify still fails.{said}"
    judged = not state.verifier_on or state.head.tree in state.reviews
    if judged and streak(lambda _, decided: not decided.progressed) >= PATIENCE:
        yield "stagnation", f"{PATIENCE} iterations in a row made no progress."
    warned = _warned_at(state, decision.failure)
    if warned is not None and _repeats(state, decision, after=warned) >= PATIENCE:
        yield "gutter", f"The same failure keeps coming back: {_failure_name(now)}"


def _back(state: State, decision: Decided) -> Iterator[tuple[Iteration, Decided]]:
    """This stretch's iterations, newest first."""
    for index in range(len(state.iterations) - 1, state.stretch.start - 1, -1):
        yield state.iterations[index], state.iterations[index].decision or decision


def _earlier_rejections(state: State) -> int:
    earlier = state.iterations[state.stretch.start : -1]
    return sum(1 for it in earlier if it.verdict and not it.verdict.approves)


def _failed_check(now: Iteration) -> VerifyResult | None:
    return next((check for check in now.checks if not check.passed), None)


def _lied(now: Iteration, decision: Decided) -> bool:
    return contradicts_report(now) and not decision.flaky


def _never_began(it: Iteration) -> bool:
    return it.worked.end == "crashed" and not it.changed


def _idled(it: Iteration, decision: Decided) -> bool:
    failing = _failed_check(it) is not None and not decision.flaky
    return it.worked.end == "finished" and not it.changed and failing


def _failure(state: State, now: Iteration, done: bool) -> str:
    if check := _failed_check(now):
        return check.fingerprint
    if done and now.proof and not now.proof.holds:
        return hashlib.sha256(repr(now.proof.objections).encode()).hexdigest()[:16]
    return ""


def _failure_name(now: Iteration) -> str:
    if check := _failed_check(now):
        return one_line(listed(check.failing, 3) or check.excerpt.strip().split("\n")[-1], 160)
    return one_line(" ".join(now.proof.objections if now.proof else ()), 160)


def _repeats(state: State, decision: Decided, *, after: int = 0) -> int:
    """How often this failure is in the window. What the verifier calls progress starts it anew."""
    count = 0
    for it, decided in itertools.islice(_back(state, decision), GUTTER_WINDOW):
        if it.number <= after or not decision.failure or (state.verifier_on and decided.progressed):
            break
        count += decided.failure == decision.failure
    return count


def _warned_at(state: State, failure: str) -> int | None:
    """When this failure, on its third showing, led to an order to take a new approach."""
    for number in state.stretch.gutters.get(failure, ()) if failure else ():
        window = state.iterations[max(state.stretch.start, number - GUTTER_WINDOW) : number]
        if sum(it.decision.failure == failure for it in window if it.decision) >= PATIENCE:
            return number
    return None


def _gutter_signs(state: State, now: Iteration, decision: Decided) -> Iterator[Sign]:
    if _repeats(state, decision) >= PATIENCE and not _warned_at(state, decision.failure):
        name = _failure_name(now)
        advice = f'Several attempts left "{name}" as it was. Find its cause before editing again.'
        yield learned(f"Repeated failure: {name}", f"When you see: {name}", advice, now.number)
    elif now.worked.claims.gutter:
        tried = now.worked.summary or "the last approach"
        advice = f"A worker found this to be a dead end; try another way: {tried}"
        yield learned("A dead end", "When choosing an approach", advice, now.number)


def _mismatch_signs(state: State, now: Iteration, decision: Decided) -> Iterator[Sign]:
    if _lied(now, decision) and state.settings.on_mismatch == "continue":
        advice = "Run the exact verify command after your last edit, and report its real exit code."
        yield learned("Report only what you ran", "When writing the report", advice, now.number)


def _remarks(state: State, now: Iteration, decision: Decided) -> Iterator[str]:
    claims = now.worked.claims
    if decision.flaky:
        yield (
            "Verify gave different results on the same files, so it counts as failing. It is "
            "flaky, or depends on something that is not committed."
        )
    if state.verifier_on or decision.loop_done:
        return
    if claims.near_miss:
        yield f"The promise did not count: {claims.near_miss}."
    if claims.promised and _failed_check(now):
        yield "The promise was made, but verify fails."
    if not (claims.promised or claims.blocked or _failed_check(now)):
        yield "Verify passes, but no promise was made. If the whole task is done, make it."
