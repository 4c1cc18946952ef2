"""The proof that makes a passing verify worth believing."""

from tilldone.proof.case import Bench, Case
from tilldone.proof.verify import run_verify
from tilldone.rules.evidence import Proof

__all__ = ["Bench", "Case", "prove"]


def prove(case: Case, bench: Bench) -> Proof:
    site = bench.site(case.git("rev-parse", f"{case.commit}^{{tree}}"))
    check = run_verify(site, case.verify, case.logs / "clean.log", case.timeout)
    if not check.passed:
        objection = f"Verify fails on a clean checkout of your work:\n{check.excerpt}"
        return Proof(clean="failed", objections=(objection,))
    return Proof(clean="held")
