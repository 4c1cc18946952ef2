"""The decision after each iteration. Its reasons to stop are `STOP_RULES`, and the first wins.

Invariants:
- `completed` needs the evidence: verify passes, the worker (or the verifier, or a classic loop's
  list) says done, the proof holds, and the gate approves if it is on. `gating` says what
  amendments to the checks need.
- Completion beats every bound, so finished work is never thrown away for being late.
- A reason that names a cause beats one that only names a bound.
- The worker is not blamed for a flaky verify, nor for checks that were changed after it worked.
- With a metric, the same evidence only keeps an experiment, and misses are normal. Such a run has
  the shorter `EXPERIMENT_STOP_RULES`, and completes by its final figure: see `end_of_search`.

To add a stop rule, write a function from an `Assessment` to a `Stopped` or None, and put it in its
place in `STOP_RULES`, at the end of this file. A new reason also joins `events.StopReason`.

The stops that need no iteration are elsewhere: the user's own and a judge's silence in `steps`,
and an agent that cannot be reached in `retrying`.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tilldone.rules import budget, feedback, gating, gutter, progress
from tilldone.rules.assessment import PATIENCE, Assessment, assess, never_began
from tilldone.rules.events import Decided, Stopped
from tilldone.rules.numbers import show_number
from tilldone.rules.search import Search
from tilldone.rules.signs import unknown
from tilldone.rules.state import Iteration, State
from tilldone.rules.text import counted, listed

CODES = {"stuck": "FT-RALPH-01", "verify_mismatch": "FT-RALPH-02", "max_iterations": "FT-RALPH-03"}


def decide(state: State, now: Iteration) -> Decided:
    """Decide on an iteration whose evidence is in: what the next worker hears, or why to stop."""
    seen = assess(state, now)
    dead_ends = feedback.dead_end_signs(seen)
    signs = [*dead_ends, *feedback.false_report_signs(seen)]
    decision = replace(
        seen.facts,
        new_approach=bool(dead_ends) or now.worked.end == "gutter",
        signs=tuple(unknown(signs, state.signs)),
        remarks=tuple(feedback.remarks(seen)),
    )
    stop = _first_stop(seen)
    if stop is None:
        return decision
    return replace(decision, stop_reason=stop.reason, detail=stop.detail)


def hangs_on_progress(state: State, now: Iteration) -> bool:
    """Tell whether a guess about progress is about to order a new approach, or to stop the run."""
    if state.search:
        return False
    seen = assess(state, now)
    stop = _first_stop(seen)
    if stop and stop.reason == "stagnation":
        return progress.may_be_within_an_item(state, state.iterations[-PATIENCE:])
    if stop:
        return stop.reason == "gutter"
    return gutter.needs_warning(seen)


def bound_reached(state: State) -> Stopped | None:
    """Return the stop for a budget or the iteration limit. It is also asked before each worker."""
    spent = budget.exhausted(state)
    if spent:
        return Stopped("budget_exhausted", spent)
    if len(state.iterations) >= state.iteration_limit:
        limit = counted(state.iteration_limit, "iteration")
        return Stopped("max_iterations", f"The limit of {limit} is reached.")
    return None


def target_reached(state: State, search: Search) -> Stopped | None:
    """Complete a run whose final figure meets its target."""
    target = state.settings.target
    if target is not None and search.reaches(target) and search.final and search.final.better:
        return Stopped("completed", f"The target of {show_number(target)} is reached.")
    return None


def end_of_search(state: State, search: Search, bound: Stopped) -> Stopped:
    """Say what a run with a metric comes to at a bound, once any final figure is taken."""
    final = search.final
    target = state.settings.target
    if final is None:
        return bound
    if final.trouble:
        why = f"The final figure could not be taken. {final.trouble}"
    elif not final.better:
        why = "The gain did not hold when it was measured afresh."
    elif target is not None and not search.reaches(target):
        why = f"The target of {show_number(target)} is not reached."
    else:
        return Stopped("completed", bound.detail)
    return replace(bound, detail=f"{bound.detail} {why}")


def _first_stop(seen: Assessment) -> Stopped | None:
    rules = EXPERIMENT_STOP_RULES if seen.state.search else STOP_RULES
    for rule in rules:
        if rule.kind == "cause" and seen.now.reopened:
            continue  # a worker gets its turn at the new checks first
        stop = rule.check(seen)
        if stop:
            return stop
    return None


def _completed(seen: Assessment) -> Stopped | None:
    """The work is proven, and the gate approves if it is on or has judged the amendments."""
    if seen.approved:
        return Stopped("completed")
    return None


def _false_report(seen: Assessment) -> Stopped | None:
    """The worker reported a pass that did not happen."""
    if seen.false_report and seen.state.settings.on_mismatch == "stop":
        runs = len(seen.now.checks)
        detail = f"The worker reported that verify passed, but it failed {runs} times in a row."
        return Stopped("verify_mismatch", detail)
    return None


def _worker_gave_up(seen: Assessment) -> Stopped | None:
    """The worker says that it cannot go on without the user."""
    why = seen.now.worked.claims.blocked
    if why:
        return Stopped("blocked", f"The worker gave up: {why}")
    return None


def _needs_changed_checks(seen: Assessment) -> Stopped | None:
    """Twice in a row, the work passed only with changed checks. The user must judge the change."""

    def needs_allow(iteration: Iteration, decided: Decided) -> bool:
        # A proof that holds may offer an --allow too, with which to overrule the gate.
        proof = decided.proof or iteration.proof
        return proof is not None and not proof.holds and bool(proof.needs_allow)

    if seen.proof and seen.streak(needs_allow) >= 2:
        changed = listed(seen.proof.needs_allow)
        return Stopped("needs_review", f"The work passes only with changed checks: {changed}.")
    return None


def _gate_keeps_rejecting(seen: Assessment) -> Stopped | None:
    """The gate rejects this work, and has done so before in this stretch."""
    state = seen.state
    verdict = gating.verdict_on(state, seen.now)
    if not seen.proven or verdict is None or verdict.approves:
        return None
    rejections = 1
    for earlier in state.iterations[state.stretch.start : -1]:
        if earlier.verdict and not earlier.verdict.approves:
            rejections += 1
    if rejections >= PATIENCE:
        return Stopped("gate_rejected", f"The gate has rejected the work {PATIENCE} times.")
    return None


def _agent_keeps_crashing(seen: Assessment) -> Stopped | None:
    """Workers crash before they change anything."""
    crashes = seen.streak(lambda iteration, _: never_began(iteration))
    # In a run too short for our patience, the crashes still say more than the limit would.
    whole_run = crashes >= 2 and crashes == seen.state.iteration_limit
    if crashes >= PATIENCE or whole_run:
        detail = f"The agent crashed {crashes} times in a row: {seen.now.worked.detail}"
        return Stopped("agent_error", detail)
    return None


def _worker_is_stuck(seen: Assessment) -> Stopped | None:
    """The worker finished with nothing changed and verify failing. The next would do the same."""

    def idled(iteration: Iteration, decided: Decided) -> bool:
        failing = iteration.failed_check is not None and not decided.flaky
        return failing and iteration.worked.end == "finished" and not iteration.changed

    if seen.state.verifier_on:  # then the verifier says what is progress
        return None
    worked = seen.now.worked
    patience = 1
    if worked.notes is not None or worked.claims.gutter:
        patience = 2  # the next worker is told something new, so it gets a try
    if seen.streak(idled) < patience:
        return None
    detail = "The worker changed nothing, and verify still fails."
    if worked.summary:
        detail += f' It said: "{worked.summary}"'
    return Stopped("stuck", detail)


def _no_progress(seen: Assessment) -> Stopped | None:
    """Several iterations in a row made nothing new."""
    state = seen.state
    if state.verifier_on and state.head.tree not in state.known.reviews:
        return None  # the verifier has not seen this work, so it may be progress
    if seen.streak(lambda _, decided: not decided.progressed) >= PATIENCE:
        return Stopped("stagnation", f"{PATIENCE} iterations in a row made no progress.")
    return None


def _same_failure(seen: Assessment) -> Stopped | None:
    """One failure keeps coming back, even after a new approach was ordered."""
    if gutter.outlasted_warning(seen):
        name = gutter.failure_name(seen)
        if seen.proof and not seen.now.failed_check:  # its objections address the worker
            failed = [part for part, held in seen.proof.parts.items() if held == "failed"]
            name = f"the proof fails at {listed(failed).replace('_', ' ')}."
        return Stopped("gutter", f"The same failure keeps coming back: {name}")
    return None


def _out_of_patience(seen: Assessment) -> Stopped | None:
    """Too many experiments in a row were not kept."""
    misses = seen.streak(lambda _, decided: not decided.kept)
    if misses >= seen.state.settings.most_misses:
        return Stopped("stagnation", f"{counted(misses, 'experiment')} in a row brought no gain.")
    return None


def _judge_ran_out_of_budget(seen: Assessment) -> Stopped | None:
    """A judge was cut off, so there is not enough left to judge more work either."""
    if seen.state.stretch.judge_ran_out_of_budget:
        return Stopped("budget_exhausted", "The budget ran out before a judge could answer.")
    return None


def _at_a_bound(seen: Assessment) -> Stopped | None:
    """A budget is spent, or this was the last iteration allowed."""
    return bound_reached(seen.state)


class StopRule(NamedTuple):
    # A cause finds fault with the work, so it is not asked of an iteration that was reopened.
    kind: Literal["success", "cause", "bound"]
    check: Callable[[Assessment], Stopped | None]


# The order is the policy. Among the causes, the more exact comes first: an agent that keeps
# crashing also makes no progress, and the crash is what the user needs to hear of.
STOP_RULES = (
    StopRule("success", _completed),
    StopRule("cause", _false_report),
    StopRule("cause", _worker_gave_up),
    StopRule("cause", _needs_changed_checks),
    StopRule("cause", _gate_keeps_rejecting),
    StopRule("cause", _agent_keeps_crashing),
    StopRule("cause", _worker_is_stuck),
    StopRule("cause", _no_progress),
    StopRule("cause", _same_failure),
    StopRule("bound", _judge_ran_out_of_budget),
    StopRule("bound", _at_a_bound),
)
EXPERIMENT_STOP_RULES: tuple[StopRule, ...] = (
    StopRule("cause", _false_report),
    StopRule("cause", _worker_gave_up),
    StopRule("cause", _agent_keeps_crashing),
    StopRule("cause", _out_of_patience),
    StopRule("bound", _judge_ran_out_of_budget),
    StopRule("bound", _at_a_bound),
)
