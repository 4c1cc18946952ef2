"""The run record: the JSON that `--json` prints and `.ralph/runs/` keeps. Keys are only added."""

from datetime import UTC, datetime
from typing import Any, TypedDict, cast

import msgspec
from msgspec.structs import asdict

from tilldone.journal.log import encode
from tilldone.rules.decision import CODES
from tilldone.rules.events import FORMAT
from tilldone.rules.evidence import Proof, Verdict, VerifyResult
from tilldone.rules.settings import Settings
from tilldone.rules.state import Iteration, State
from tilldone.rules.usage import Usage
from tilldone.views import advice

Record = dict[str, Any]
_SHOWN_SETTINGS = (
    "agent", "model", "verify", "fierce", "no_gate", "protect", "allow", "sandbox", "in_place",
    "budget", "max_cost", "max_time", "timeout", "verify_timeout",
)  # fmt: skip


class RunRecord(TypedDict):
    """The keys that every task's record has. docs/reference.md describes them and the others."""

    format: int
    id: str
    timestamp: str
    goal: str
    iterations: int
    loop_done: bool
    stop_reason: str | None
    code: str | None
    stagnated: bool
    budget_exhausted: bool
    completed: bool
    gate: dict[str, Any] | None
    proof: dict[str, Any]
    next: str
    usage: dict[str, Any]
    branch: str
    worktree: str
    history: list[dict[str, Any]]


def record_of(state: State, *, live: bool = False) -> RunRecord:
    """A run that has not stopped and is not `live` was killed."""
    reason = state.stop.reason if state.stop else None if live else "interrupted"
    decision = state.last and state.last.decision
    record = {
        "format": FORMAT,
        "id": state.id,
        "task_id": state.task.id or None,
        "timestamp": timestamp(state.start.at),
        "goal": state.task.goal,
        "status": status_of(state, live=live),
        "iterations": len(state.iterations),
        "loop_done": bool(decision and decision.loop_done),
        "completed": state.completed,
        "stop_reason": reason,
        "code": CODES.get(reason or ""),
        "detail": state.stop.detail if state.stop else "",
        "stagnated": reason == "stagnation",
        "budget_exhausted": reason == "budget_exhausted",
        "gate": gate_of(state),
        "proof": _proof(state),
        "blockers": advice.blockers(state),
        "next": advice.next_step(state, live=live),
        "usage": {
            **usage_of(state.usage),
            "seconds": round(state.seconds, 1),
            "seconds_waiting": round(state.seconds_waiting, 1),
        },
        "criteria": [criterion.text for criterion in state.task.criteria],
        "settings": _settings(state.settings),
        "resumes": [{"timestamp": timestamp(r.at), **_settings(r.settings)} for r in state.resumes],
        "baseline": state.baseline and _check(state.baseline),
        "flaky": state.flaky,
        "signs": state.signs,
        "warnings": state.warnings,
        "branch": state.place.branch,
        "worktree": state.place.worktree,
        "base": state.base.commit,
        "commit": state.head.commit,
        "accepted_commit": state.accepted and state.accepted.commit,
        "history": [_entry(iteration) for iteration in state.iterations],
    }
    return cast(RunRecord, plain(record))


def plain(record: Record) -> Record:
    """With only what JSON would give back."""
    decoded: Record = msgspec.json.decode(encode(record))
    return decoded


def status_of(state: State, *, live: bool) -> str:
    if state.accepted or state.discarded:
        return "accepted" if state.accepted else "discarded"
    if state.stop or not live:
        return "completed" if state.completed else "stopped"
    return {"rest": "paused", "wait": "waiting"}.get(state.step or "", "running")


def gate_of(state: State) -> Verdict | None:
    """The verdict on the work as it stands, or else the latest one."""
    earlier = (it.verdict for it in reversed(state.iterations) if it.verdict)
    return state.verdicts.get(state.head.tree) or next(earlier, None)


def usage_of(usage: Usage) -> Record:
    cost = None if usage.cost is None else round(usage.cost, 6)
    return {"tokens": usage.tokens, **asdict(usage), "cost": cost}


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def _settings(settings: Settings) -> Record:
    """Never the holdout: a worker that runs in place can read the record."""
    shown = {name: getattr(settings, name) for name in _SHOWN_SETTINGS}
    return {**shown, "max_iterations": settings.iteration_limit}


def _proof(state: State) -> Record:
    proof = (state.last and not state.moved and state.last.proof) or Proof()
    return {**asdict(proof), "notes": [*proof.notes, *advice.unproven(state)]}


def _check(check: VerifyResult) -> Record:
    return {
        "exit_code": check.exit_code,
        "timed_out": check.timed_out,
        "tests": check.tests,
        "failing": check.failing,
    }


def _entry(it: Iteration) -> Record:
    check = next((check for check in it.checks if not check.passed), it.checks and it.checks[-1])
    claims = it.worked.claims
    return {
        "iteration": it.number,
        "summary": it.worked.summary,
        "progressed": bool(it.decision and it.decision.progressed),
        "verify_exit_code": check.exit_code if check else None,
        "files_changed": it.checkpoint.files_changed if it.checkpoint else (),
        "commit": it.checkpoint and it.checkpoint.version.commit,
        "worker": it.worked.end,
        "promised": claims.promised,
        "report": claims.report,
        "verify": _check(check) if check else None,
        "verifier": it.review,
        "objections": it.proof.objections if it.proof else (),
        "gate": it.verdict,
        "notes": [*(it.decision.remarks if it.decision else ()), *_report_notes(it)],
        "usage": usage_of(it.usage),
    }


def _report_notes(it: Iteration) -> list[str]:
    report = it.worked.claims.report
    if report is None:
        return ["The worker's report is missing or broken."]
    if report.exit_code and it.checks and all(check.passed for check in it.checks):
        return ["The worker reported that verify failed, but it passes."]
    return []
