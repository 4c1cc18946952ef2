"""What stands between a task's last iteration and its being done."""

from collections.abc import Iterator

from tilldone.rules.evidence import Verdict, VerifyResult
from tilldone.rules.failures import error_line
from tilldone.rules.state import Iteration, State
from tilldone.rules.text import listed


def blockers_of(state: State, last: Iteration) -> list[str]:
    found = []
    if last.worked.claims.blocked:
        found.append(last.worked.claims.blocked)
    check = last.failed_check
    if check:
        found.append(_how_verify_failed(check))
        found += _against_baseline(check, state.baseline)
    found += _left_in_the_list(state)
    if last.decision:
        unpromised = not (state.verifier_on or state.checklist or last.worked.claims.promised)
        if last.decision.flaky and not _was_outvoted(last):
            found.append("Verify is flaky: it gave different results on the same files.")
        elif unpromised and not found:
            found.append("Verify passes, but the worker has not promised that the task is done.")
    if last.proof:
        found += last.proof.objections
    if last.checkpoint and last.checkpoint.left_out:
        found.append(last.checkpoint.left_out)
    return found


def _left_in_the_list(state: State) -> list[str]:
    history = state.checklist
    if history is None or history.is_closed:
        return []
    if history.now.trouble:
        return [history.now.trouble]
    return [f"Still open in {history.path}: {listed(history.open)}."]


def _was_outvoted(iteration: Iteration) -> bool:
    """Tell whether a run of verify failed, and later runs made it count as a pass."""
    return not iteration.failed_check and not all(check.passed for check in iteration.checks)


def gate_objections(verdict: Verdict | None) -> list[str]:
    if verdict is None or verdict.approves:
        return []
    return list(verdict.blockers) or [verdict.evidence]


def _how_verify_failed(check: VerifyResult) -> str:
    how = f"exits {check.exit_code}"
    if check.timed_out:
        how = "ran out of time"
    what = ": ".join(filter(None, [listed(check.failing), error_line(check.excerpt)]))
    if what:
        return f"Verify {how}: {what}"
    return f"Verify {how}."


def _against_baseline(check: VerifyResult, baseline: VerifyResult | None) -> Iterator[str]:
    if baseline is None:
        return
    old = [name for name in check.failing if name in baseline.failing]
    if old:
        which = listed(old)
        if len(old) == len(check.failing):
            which = "These"
        yield f"{which} failed at the baseline too, before any work was done."
    elif baseline.fingerprint and check.fingerprint == baseline.fingerprint:
        yield "It failed in the same way at the baseline, before any work was done."
