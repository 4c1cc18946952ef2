"""The proof that makes a passing verify worth believing. docs/proof.md describes it.

This module orders the work. `inquiry.py` runs the parts against the user's own checks, and
`amending.py` decides whether a gate may approve what the work has changed in them.
"""

from msgspec.structs import replace as amend

from tilldone.errors import SetupFailed
from tilldone.proof.amending import Amending
from tilldone.proof.baseline import Baseline
from tilldone.proof.case import Case, Checkouts
from tilldone.proof.globs import matcher
from tilldone.proof.inquiry import Inquiry
from tilldone.proof.listing import list_amendments
from tilldone.proof.new_tests import with_new_tests
from tilldone.proof.offer import allow_to_offer
from tilldone.proof.originals import Leeway
from tilldone.proof.report import Report
from tilldone.proof.trees import Tree
from tilldone.proof.trials import BASELINE, Trial, Trials, what_it_said
from tilldone.rules.evidence import Proof
from tilldone.rules.flakiness import Standing, disagree, flaky_tests
from tilldone.rules.text import encodable, printable

__all__ = ["Case", "Checkouts", "prove"]


def prove(case: Case, bench: Checkouts) -> Proof:
    trials = Trials(case, bench)
    work = Tree(case.git, case.commit)
    proof = _parts(trials, work)
    proof = _with_flakiness(proof, trials)
    return amend(
        proof,
        objections=tuple(map(printable, proof.objections)),
        objections_without_gate=tuple(map(printable, proof.objections_without_gate)),
        notes=tuple(map(printable, proof.notes)),
    )


def _parts(trials: Trials, work: Tree) -> Proof:
    standing: Standing = "passed_before"
    if trials.case.flaky:
        standing = "flaky"
    clean = _clean(trials, work, standing)
    if isinstance(clean, str):
        return Proof(clean="failed", objections=(clean,))
    proof = _beyond_clean(Inquiry(trials, _baseline(trials), work, clean))
    if proof.holds and trials.saw_stray_failure:  # so the one clean pass may have been luck
        trials.doubt_pass(work, "clean")
        clean = _clean(trials, work, "flaky")
        if isinstance(clean, str):
            return Proof(clean="failed", objections=(clean,))
    return proof


def _clean(trials: Trials, work: Tree, standing: Standing) -> Trial | str:
    """Return the passing trial of the work as it is, or else the objection."""
    try:
        trial = trials.settle(work, "clean", standing)
    except SetupFailed as error:
        return f"A clean checkout of your work could not be set up: {error}"
    if trial.check.passed:
        return trial
    if disagree(trial.runs):
        return f"Verify is flaky: it passed and failed on the same files.{what_it_said(trial)}"
    return (
        "Verify fails on a clean checkout of your work. Ignored files, edits to installed"
        f" dependencies and processes that you left running are not there.{what_it_said(trial)}"
    )


def _baseline(trials: Trials) -> Baseline:
    case = trials.case
    base = Tree(case.git, case.base)
    if case.baseline:
        check, log = case.baseline
        return Baseline(base, case.verify, check, Report.load(log))
    trial = trials.run(base, BASELINE)
    trials.plain = trial.check.plain
    return Baseline(base, case.verify, trial.check, trial.report)


def _beyond_clean(inquiry: Inquiry) -> Proof:
    proof = _verdict(inquiry)
    # A failure is expected where the work has changed the checks. Any other may be chance.
    is_expected = proof.holds and inquiry.changes.amendments
    if not is_expected and inquiry.trials.overturn_failures():
        proof = _verdict(inquiry)
    checks_are_at_fault = "failed" in (proof.original_checks, proof.census)
    if checks_are_at_fault or proof.amendments_to_judge:
        proof = amend(proof, needs_allow=allow_to_offer(inquiry, proof))
    keep = inquiry.attempts.run(Leeway(matcher(inquiry.case.allow))).leeway.keep
    changed = inquiry.originals.put_back(Leeway(keep=keep)).changed
    proof = amend(proof, changed_checks=tuple(map(encodable, changed)))
    return with_new_tests(proof, inquiry)


def _verdict(inquiry: Inquiry) -> Proof:
    """The verdict with the user's own checks, or, if that is not the end of it, with a gate."""
    allowed = matcher(inquiry.case.allow)
    without_gate = inquiry.unaltered(allowed)
    is_amended = any(not allowed(one.path) for one in inquiry.changes.amendments)
    checks_are_at_fault = "failed" in (without_gate.original_checks, without_gate.census)
    if checks_are_at_fault or (without_gate.holds and is_amended):
        proof, census = Amending(inquiry, allowed).prove(without_gate)
    else:
        proof = without_gate
        census = inquiry.census(inquiry.attempts.run(Leeway(allowed)), allowed)

    proof = amend(proof, amendments=list_amendments(inquiry, allowed, census))
    if not proof.holds:
        return proof
    if not without_gate.holds and not proof.amendments_to_judge:
        return amend(without_gate, amendments=proof.amendments)  # there is nothing to agree to
    if not proof.amendments:
        return proof
    return amend(proof, original_checks="amended", objections_without_gate=without_gate.objections)


def _with_flakiness(proof: Proof, trials: Trials) -> Proof:
    """Say so if verify disagreed with itself, even where its passes won the vote."""
    for runs in trials.votes():
        failures = sum(not run.passed for run in runs)
        note = f"Verify failed {failures} of {len(runs)} runs on the same files."
        tests = sorted({*proof.flaky_tests, *flaky_tests(runs)})
        proof = amend(proof, flaky=True, flaky_tests=tuple(tests), notes=(*proof.notes, note))
    return proof
