"""What stands in a run's way, and what the user can do about it."""

import math
import shlex
from collections.abc import Iterator

from tilldone.rules import budget
from tilldone.rules.quantities import show_duration
from tilldone.rules.state import State
from tilldone.rules.steps import BOUNDS
from tilldone.rules.text import listed, one_line

_NEXT = {
    "completed": "Review the work, then accept it.",
    "verify_mismatch": "Run verify in the worktree to see why it fails, then resume.",
    "blocked": "Clear what blocks the worker, then resume.",
    "needs_review": "Read the changes to your checks. If they are right, allow them.",
    "gate_rejected": "Clear the gate's blockers or reword the task, then resume.",
    "stuck": "Read what the worker said, give it what it lacks, then resume.",
    "stagnation": "Narrow the task or add a sign, then resume.",
    "gutter": "Add a sign about this failure or try a stronger model, then resume.",
    "budget_exhausted": "Resume with a higher limit.",
    "max_iterations": "Resume with more iterations.",
    "agent_error": "Fix the agent's problem or choose another agent, then resume.",
    "interrupted": "Resume to go on from where it stopped.",
}


def next_step(state: State, *, live: bool = False) -> str:
    if state.accepted or state.discarded:
        return f"Nothing: the work was {'accepted' if state.accepted else 'discarded'}."
    if live and not state.stop:
        return "Let it run."
    review = state.last and state.last.review
    reason = state.stop.reason if state.stop else "interrupted"
    if review and review.next and reason in BOUNDS:  # any other reason has a remedy of its own
        return one_line(review.next, 1000)
    return _NEXT[reason]


def blockers(state: State) -> list[str]:
    last = state.last
    if state.completed or not last:
        return []
    found = [last.worked.claims.blocked] if last.worked.claims.blocked else []
    if check := next((check for check in last.checks if not check.passed), None):
        how = "ran out of time" if check.timed_out else f"exits {check.exit_code}"
        what = listed(check.failing) or one_line(check.excerpt.strip().rpartition("\n")[2])
        found.append(f"Verify {how}{': ' if what else '.'}{what}")
        before = state.baseline.failing if state.baseline else ()
        if old := [name for name in check.failing if name in before]:
            which = "These" if len(old) == len(check.failing) else listed(old)
            found.append(f"{which} failed at the baseline too, before any work was done.")
        elif state.baseline and check.fingerprint == (state.baseline.fingerprint or None):
            found.append("It failed in the same way at the baseline, before any work was done.")
    if last.decision and last.decision.flaky:
        found.append("Verify is flaky: it gave different results on the same files.")
    elif last.decision and not (check or state.verifier_on or last.worked.claims.promised or found):
        found.append("Verify passes, but the worker has not promised that the task is done.")
    found += last.proof.objections if last.proof else ()
    if last.checkpoint and last.checkpoint.left_out:
        found.append(last.checkpoint.left_out)
    if verdict := state.verdicts.get(state.head.tree):
        found += verdict.blockers or ([] if verdict.approves else [verdict.evidence])
    return found


def unproven(state: State) -> Iterator[str]:
    if not state.settings.verify:
        yield "There is no verify command, so only the judges vouch for the work."
    elif state.needs_gate and not state.gate_on:
        what = "the criteria are met" if state.task.criteria else "the goal is met"
        yield f"The gate was off (--no-gate), so only the worker vouched that {what}."


def higher_limits(state: State) -> dict[str, str]:
    """The limits that would stop a resumed run at once, doubled, by their names in the settings."""
    settings, left, count = state.settings, budget.left(state), len(state.iterations)
    raised = {}
    if count >= settings.iteration_limit:
        raised["max_iterations"] = str(count + settings.iteration_limit)
    short = bool(state.stop and state.stop.reason == "budget_exhausted")
    short = short and not budget.exhausted(state)  # a wait or a judge would have overrun it
    if settings.budget and (left.tokens <= 0 or short):
        raised["budget"] = f"+{math.ceil((state.usage.tokens + settings.budget) / 1000)}k"
    if settings.max_cost and (left.cost <= 1e-9 or short):
        raised["max_cost"] = f"{(state.usage.cost or 0) + settings.max_cost + 0.005:.2f}"
    if settings.max_time and (left.seconds <= 0 or short):
        raised["max_time"] = show_duration(math.ceil(state.seconds + settings.max_time))
    return raised


def commands(state: State) -> list[tuple[str, str]]:
    """The exact commands to go on, each with what it does."""
    if state.accepted or state.discarded:
        return []
    name, in_plan, _ = state.id.partition(".")  # a task goes on, and is accepted, with its plan
    review = f"git diff {state.base.commit[:10]} {state.place.branch}"
    discard = (f"tilldone discard {name}", "throw it away")
    if state.completed and in_plan:
        return [(f"tilldone diff {state.id}", "review the work")]
    if state.completed:
        return [(review, "review the work"), (f"tilldone accept {name}", "commit it"), discard]
    flags = {"max_iterations": "--max-iter", "max_cost": "--max-cost", "max_time": "--max-time"}
    words = [w for k, v in higher_limits(state).items() for w in (flags.get(k, f"--{k}"), v)]
    resume = [(shlex.join(["tilldone", "resume", name, *words]), "go on")]
    proof = state.last.proof if state.last and not state.moved else None
    if proof and (allow := proof.needs_allow):
        words = [word for glob in allow for word in ("--allow", glob)]
        line = shlex.join(["tilldone", "resume", name, *words, "--accept"])
        resume.insert(0, (line, "allow and accept"))
    force = (f"tilldone accept {name} --force", "take it unfinished")
    return [*resume, (review, "see the work so far"), *([] if in_plan else [force, discard])]
