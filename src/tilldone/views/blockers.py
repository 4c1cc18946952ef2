"""What stands between a task and its being done, in words for the user.

The proof's objections and the merge queue's remarks give orders to a worker. So the sentences
here are made from the same facts, and the page shows the others as what the worker was told.
"""

from collections.abc import Iterator

from tilldone.rules.evidence import Proof, Verdict, VerifyResult
from tilldone.rules.failures import error_line
from tilldone.rules.landing import never_run
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import Iteration, State
from tilldone.rules.text import listed, one_line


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
        found += proof_blockers(last.proof)
    if last.checkpoint and last.checkpoint.left_out:
        found.append(last.checkpoint.left_out)
    return found


def proof_blockers(proof: Proof) -> Iterator[str]:
    if proof.clean == "failed" and proof.flaky:
        yield "Verify is flaky: on a clean checkout it both passed and failed."
    elif proof.clean == "failed":
        yield (
            "Verify passes in the worktree, but not on a clean checkout, which has no ignored "
            "files, edited dependencies or processes left running."
        )
    if proof.original_checks == "failed":
        paths = proof.changed_checks or proof.needs_allow
        if paths:
            yield f"Verify passes only with changed checks: {listed(paths)}."
        else:
            yield "Verify passes only with checks that the work changed, added or rewrites."
    if proof.census == "failed":
        yield from proof.objections  # the census only states facts, and names the tests
    if proof.canary == "failed":
        yield "A planted failing test did not make verify fail, so its pass proves nothing."
    if proof.holdout == "failed":
        yield "Your holdout checks fail."


def merge_blockers(plan: PlanState, state: State) -> list[str]:
    """Say why the merge queue gave a task back, unless it has been merged since."""
    task = state.task.id
    returned = plan.returned.get(task)
    if returned is None or task in plan.merged:
        return []
    start = "Merged with the tasks that landed,"
    found = []
    if returned.conflicts:
        found.append(
            f"{start} it had conflicts in {listed(returned.conflicts)}. "
            "Its diff shows the conflict markers until a worker resolves them."
        )
    elif returned.check is None:
        found.append(f"{start} it could not be set up.")
    elif returned.check == plan.check_of(task):
        found.append(f"{start} it failed its own check, `{one_line(returned.check)}`.")
    # The queue also gives back a task that only amended another's check, for the gate to see.
    did = "broke or changed"
    if state.last and state.last.failed_check:
        did = "broke"
    for check in plan.joined.get(task, ()):
        found.append(f"{start} it {did} {_whose_check(plan, check)}.")
    return found


def _whose_check(plan: PlanState, joined: str) -> str:
    for task in plan.tasks:
        check = plan.check_of(task)
        if check and joined in (check, never_run(check)) and check not in plan.guards:
            return f"the check of task {task}, `{one_line(check)}`"
    return f"the plan's own check, `{one_line(joined)}`"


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
