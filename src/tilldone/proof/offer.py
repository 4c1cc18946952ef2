"""The --allow with which a user can accept the work's changes to the checks."""

from tilldone.proof.ecosystems import homes
from tilldone.proof.globs import globs_for, matcher
from tilldone.proof.inquiry import Inquiry
from tilldone.proof.originals import Leeway
from tilldone.rules.evidence import Proof


def allow_to_offer(inquiry: Inquiry, proof: Proof) -> tuple[str, ...]:
    """Return globs that cover every amendment and with which the proof holds; else none."""
    candidates = _candidates(inquiry, proof)
    if proof.holds:
        # The widest leaves the work's own tree, whose runs have been made already.
        candidates = candidates[-1:]
        if not proof.objections_without_gate:
            return globs_for(candidates[0])
    for paths in filter(None, candidates):
        globs = globs_for(paths)
        if inquiry.unaltered(matcher((*inquiry.case.allow, *globs))).holds:
            return globs
    return ()


def _candidates(inquiry: Inquiry, proof: Proof) -> list[set[str]]:
    """Sets of paths to allow, each wider than the last."""
    base = inquiry.base
    allowed = matcher(inquiry.case.allow)
    attempt = inquiry.attempts.run(Leeway(allowed))
    then = attempt.trial.report
    now = inquiry.clean.report
    lost = inquiry.census(attempt, allowed).missing | (then.failed - now.passed) | then.broken
    places = homes(base, lost)

    # The lost tests of failed work are no reason to offer anything, unless a check has changed.
    amendments = proof.amendments_to_judge
    amended = {one.path for one in amendments if one.path in base or one.path in inquiry.work}
    if not proof.holds:
        amended &= set(inquiry.originals.differing)
    # A source file may have lost its tests along with their feature.
    removed = set(inquiry.originals.differing).intersection(set().union(*places.values()))
    changed = amended | removed | set(attempt.original.changed)
    everything = changed.union(attempt.original.added, inquiry.rewritten(attempt.trial, allowed))
    if not everything:
        return [everything]

    # Only tests that do run with the original checks were silenced by the changed ones.
    ran = then.passed | then.failed | then.broken
    silenced = [paths for test, paths in places.items() if test in ran and test not in now.passed]
    return [changed, everything, everything.union(*silenced)]
