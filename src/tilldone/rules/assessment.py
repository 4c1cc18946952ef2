"""What the evidence says of an iteration. The stop rules and the feedback are built on this."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from tilldone.rules import gating, progress
from tilldone.rules.events import Decided
from tilldone.rules.evidence import Proof
from tilldone.rules.state import Iteration, State

PATIENCE = 3  # for stagnation, crashes, the gate's rejections and the same failure


@dataclass(frozen=True)
class Assessment:
    """An iteration whose evidence is in, and the run that it is the last of."""

    state: State
    now: Iteration
    facts: Decided  # the decision so far: no feedback and no reason to stop yet

    @property
    def false_report(self) -> bool:
        """Whether the worker reported a pass that verify denies, and flakiness is no excuse."""
        return contradicts_report(self.now) and not self.facts.flaky

    @property
    def proof(self) -> Proof | None:
        """The proof, with the gate's answer about its amendments taken into account."""
        return self.facts.proof or self.now.proof

    @property
    def proven(self) -> bool:
        """Whether the work is done by everything short of the gate."""
        if not self.facts.loop_done:
            return False
        if self.proof:
            return self.proof.holds
        return not self.state.settings.verify

    @property
    def approved(self) -> bool:
        """Whether the work is proven, and the gate approves if it is on or was asked."""
        if not self.proven:
            return False
        verdict = gating.verdict_on(self.state, self.now)
        if verdict is None:
            return not self.state.gate_on
        return verdict.approves

    def newest_first(self) -> Iterator[tuple[Iteration, Decided]]:
        """Go back through this stretch's iterations, each with its decision."""
        for iteration in reversed(self.state.iterations[self.state.stretch.start :]):
            yield iteration, iteration.decision or self.facts

    def streak(self, holds: Callable[[Iteration, Decided], bool]) -> int:
        """Count the iterations in a row, up to this one, of which something holds."""
        count = 0
        for iteration, decided in self.newest_first():
            if not holds(iteration, decided):
                break
            count += 1
        return count


def assess(state: State, now: Iteration) -> Assessment:
    amended = gating.amended_proof(state, now)
    flaky = state.known.disagrees_with(state.head.tree, now.checks)
    if now.proof and now.proof.flaky:
        flaky = True
    failure = ""
    # An experiment that fails is undone, so the same failure in the next one is no rut.
    if not (flaky or never_began(now) or state.search):
        failure = _fingerprint(state, now, amended or now.proof)
    facts = Decided(
        iteration=now.number,
        progressed=progress.progressed(state, now),
        loop_done=loop_is_done(state, now),
        flaky=flaky,
        failure=failure,
        proof=amended,
    )
    seen = Assessment(state, now, facts)
    if state.search:
        return Assessment(state, now, replace(facts, kept=seen.approved, progressed=seen.approved))
    return seen


def contradicts_report(now: Iteration) -> bool:
    """Tell whether the worker reported that verify passed, while every run of it failed."""
    report = now.worked.claims.report
    if report is None or report.exit_code != 0:
        return False
    if now.reopened or not now.checks:
        return False
    return not any(check.passed or check.timed_out for check in now.checks)


def loop_is_done(state: State, now: Iteration) -> bool:
    """Tell whether verify passes and the worker, or else the verifier, says that it is done."""
    return now.failed_check is None and is_said_to_be_done(state, now)


def is_said_to_be_done(state: State, now: Iteration) -> bool:
    """Tell whether the verifier, or with none the worker, says that the work is done.

    In a classic loop the list speaks for the worker, and nobody can overrule an open item. With a
    metric the number does, and "done" means only that this experiment is a gain.
    """
    if state.search:
        return now.measurement is not None and now.measurement.better
    if state.checklist and not state.checklist.is_closed:
        return False
    if state.verifier_on:
        review = state.known.reviews.get(state.head.tree)
        return review is not None and review.done
    if state.checklist:
        return True
    return now.worked.claims.promised


def never_began(iteration: Iteration) -> bool:
    """Tell whether the worker crashed before it changed anything."""
    return iteration.worked.end == "crashed" and not iteration.changed


def _fingerprint(state: State, now: Iteration, proof: Proof | None) -> str:
    """Identify the way in which the iteration failed. It is empty where nothing failed."""
    if now.failed_check:
        return now.failed_check.fingerprint
    if proof and not proof.holds and loop_is_done(state, now):
        return hashlib.sha256(repr(proof.objections).encode()).hexdigest()[:16]
    return ""
