"""Which amendments a gate has agreed to, for whoever proves finished work again.

No gate is asked in a plan's merge queue or on accepting. What one agreed to stands there, and any
other amendment gets the verdict that holds without a gate.
"""

from collections.abc import Iterable, Sequence

from tilldone.rules.evidence import Amendment, Proof
from tilldone.rules.state import State


def listed_amendments(work: State) -> tuple[Amendment, ...]:
    """Return the amendments in the proof of a task's result."""
    iteration = work.result_iteration
    if iteration is None or iteration.proof is None:
        return ()
    return iteration.proof.amendments


def agreed_amendments(work: State) -> tuple[Amendment, ...]:
    """Return the amendments that the gate approved along with the work, or the user allowed."""
    amendments = listed_amendments(work)
    verdict = work.verdicts.get(work.result.tree)
    if verdict and verdict.approves:
        return amendments
    return tuple(amendment for amendment in amendments if amendment.allowed)


def not_covered(found: Iterable[Amendment], agreed: Iterable[Amendment]) -> list[Amendment]:
    """List those of `found` that nobody agreed to.

    The diffs are not compared, since they differ when the same change is made on another base.
    """
    known = {(each.path, each.kind, each.test) for each in agreed}
    return [each for each in found if (each.path, each.kind, each.test) not in known]


def standing_objections(proof: Proof, agreed: Iterable[Amendment]) -> Sequence[str]:
    """Return what speaks against work that is proven again. With nothing, it passes."""
    if not proof.holds:
        return proof.objections or ("The proof does not hold.",)
    if not_covered(proof.amendments_to_judge, agreed):
        return proof.objections_without_gate
    return ()
