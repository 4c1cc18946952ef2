"""When the gate is asked about finished work, and what its answer does to the proof.

The gate has two jobs. While `State.gate_on`, it must approve the work as a whole. And whenever the
work amends the user's checks, it is asked whether the task calls for that.

The second job never stops a run for want of an answer. With no gate to agree to them, the
amendments count for nothing, and the work stands or falls by the checks as the user wrote them.
"""

from msgspec.structs import replace

from tilldone.rules.evidence import Proof, Verdict
from tilldone.rules.state import Iteration, State
from tilldone.rules.text import one_line


def is_wanted(state: State, now: Iteration) -> bool:
    """Tell whether the gate has a say in this iteration's work."""
    if state.gate_on:
        return True
    return _has_amendments_to_judge(now) and not state.settings.no_gate


def is_required(state: State, now: Iteration) -> bool:
    """Tell whether the iteration cannot be decided without the gate's answer."""
    if now.proof and _has_amendments_to_judge(now) and now.proof.objections_without_gate:
        return False  # with no answer the proof fails, and failed work is not the gate's to judge
    return state.gate_on


def verdict_on(state: State, now: Iteration) -> Verdict | None:
    """Return the gate's answer about this work, if it has one and has a say."""
    if not is_wanted(state, now):
        return None
    return state.verdicts.get(state.head.tree)


def amended_proof(state: State, now: Iteration) -> Proof | None:
    """Return what the proof comes to, or None where the gate makes no difference to it."""
    proof = now.proof
    if proof is None or not _has_amendments_to_judge(now):
        return None
    verdict = verdict_on(state, now)
    if verdict is None:
        return _without_gate(proof, _why_no_verdict(state, now))
    if verdict.approves:
        return replace(proof, needs_allow=())
    return None  # the blockers are the objections, and `needs_allow` lets the user overrule them


def _has_amendments_to_judge(now: Iteration) -> bool:
    return now.proof is not None and now.proof.holds and bool(now.proof.amendments_to_judge)


def _without_gate(proof: Proof, why: str) -> Proof:
    note = f"No gate saw the amendments to your checks: {why}"
    proof = replace(proof, notes=(*proof.notes, note))
    if not proof.objections_without_gate:
        return replace(proof, needs_allow=())
    return replace(proof, original_checks="failed", objections=proof.objections_without_gate)


def _why_no_verdict(state: State, now: Iteration) -> str:
    if not is_wanted(state, now):
        return "it was off (--no-gate)."
    if state.fault:
        return f"it could not run. {one_line(state.fault.fault.message, 300)}"
    return "it gave no usable answer."
