"""The run record: the JSON that `--json` prints and `.ralph/runs/` keeps. Keys are only added."""

from datetime import UTC, datetime
from typing import Any, TypedDict

import msgspec
from msgspec.structs import asdict

from tilldone.journal.log import encode
from tilldone.rules import events as ev
from tilldone.rules.decision import CODES
from tilldone.rules.events import FORMAT
from tilldone.rules.evidence import Proof, Verdict, VerifyResult
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import Settings
from tilldone.rules.state import Iteration, State
from tilldone.rules.task import Task
from tilldone.rules.usage import Usage
from tilldone.views import metric
from tilldone.views.plan_facts import PlanFacts, TaskRow
from tilldone.views.task_facts import TaskFacts
from tilldone.views.wording import deciding_check

Record = dict[str, Any]
_SHOWN_SETTINGS = (
    "agent", "model", "verify", "fierce", "no_gate", "protect", "allow", "sandbox", "in_place",
    "budget", "max_cost", "max_time", "timeout", "verify_timeout", "until",
    "minimize", "maximize", "target", "patience",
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
    metric: dict[str, Any] | None
    next: str
    usage: dict[str, Any]
    branch: str
    worktree: str
    history: list[dict[str, Any]]


def task_record(facts: TaskFacts) -> Record:
    state = facts.state
    reason = facts.stop_reason
    decision = state.result_iteration and state.result_iteration.decision
    record = {
        "format": FORMAT,
        "id": state.id,
        "task_id": state.task.id or None,
        "timestamp": _timestamp(state.start.at),
        "goal": state.task.goal,
        "status": facts.status,
        "iterations": len(state.iterations),
        "loop_done": bool(decision and decision.loop_done),
        "completed": facts.done,
        "stop_reason": reason,
        "code": facts.code,
        "detail": facts.detail,
        "stagnated": reason == "stagnation",
        "budget_exhausted": reason == "budget_exhausted",
        "gate": _latest_verdict(facts),
        "proof": _proof(facts),
        "metric": _metric(state),
        "blockers": facts.blockers,
        "next": facts.advice,
        "usage": {
            **_usage(state.usage),
            "seconds": round(state.seconds, 1),
            "seconds_waiting": round(state.seconds_waiting, 1),
        },
        "criteria": [criterion.text for criterion in state.task.criteria],
        "settings": {**_settings(state.settings), "max_iterations": state.iteration_cap},
        "resumes": [
            {"timestamp": _timestamp(r.at), **_settings(r.settings)} for r in state.resumes
        ],
        "baseline": state.baseline and _check(state.baseline),
        "flaky": state.flaky,
        "flaky_tests": state.flaky_tests,
        "denials": facts.denials,
        "signs": state.signs,
        "warnings": state.warnings,
        "branch": state.place.branch,
        "worktree": state.place.worktree,
        "base": state.base.commit,
        "commit": state.result.commit,
        "accepted_commit": _accepted_commit(state),
        "history": [_history_entry(iteration) for iteration in state.iterations],
    }
    return _plain(record)


def plan_record(facts: PlanFacts) -> Record:
    plan = facts.state
    record = {
        "format": FORMAT,
        "id": plan.id,
        "timestamp": _timestamp(plan.start.at),
        "plan": plan.place.task_file,
        "status": facts.status,
        "completed": plan.completed,
        "stop_reason": facts.stop_reason,
        "detail": facts.detail,
        "budget_exhausted": facts.stop_reason == "budget_exhausted",
        "usage": {**_usage(plan.usage), "seconds": round(plan.seconds, 1)},
        "branch": plan.place.branch,
        "base": plan.base.commit,
        "commit": plan.head.commit,
        "accepted_commit": _accepted_commit(plan),
        "warnings": plan.start.warnings,
        "denials": facts.denials,
        "left_alone": [{"task_id": task.id, "title": task.title} for task in plan.start.left_alone],
        "tasks": [_row_record(facts, row) for row in facts.rows.values()],
    }
    return _plain(record)


def _row_record(facts: PlanFacts, row: TaskRow) -> Record:
    """Return a task's record as its plan sees it: the task is completed once it has landed."""
    plan = facts.state
    task = row.task
    record = task_record(row.facts or facts.facts_of(_not_begun(plan, task)))
    record["title"] = task.title
    record["depends"] = task.depends
    record["status"] = row.status
    record["completed"] = row.status == "landed"
    taken = plan.taken.get(task.id)
    if taken:
        record["accepted_commit"] = taken.tasks.get(task.id) or taken.commit
    failure = plan.failed.get(task.id)
    if row.status == "landed":
        record["branch"] = plan.place.branch
        record["commit"] = plan.merged[task.id].version.commit
    elif failure:
        record["stop_reason"] = failure.reason
        record["code"] = CODES.get(failure.reason)
        record["detail"] = failure.detail
    elif row.status == "blocked":
        record["stop_reason"] = "blocked"
        record["detail"] = f"It {row.why}."
    elif row.facts is None or row.facts.state.completed:
        record["stop_reason"] = plan.stop and plan.stop.reason
    return record


def _not_begun(plan: PlanState, task: Task) -> State:
    """Make up the state of a task that has no journal, so that its record has every key."""
    start = ev.RunStarted(
        format=FORMAT,
        id=f"{plan.id}.{plan.numbers[task.id]}",
        task=task,
        settings=plan.settings_of(task.id),
        place=plan.place,
        at=plan.now,
    )
    return State(start)


def _accepted_commit(state: State | PlanState) -> str | None:
    """Return the latest: a run may be accepted in parts, and again after a revision."""
    if not state.acceptances:
        return None
    return state.acceptances[-1].commit


def _plain(record: Record) -> Record:
    """Return the record with only the types that JSON has."""
    decoded: Record = msgspec.json.decode(encode(record))
    return decoded


def _latest_verdict(facts: TaskFacts) -> Verdict | None:
    """Return the gate's verdict on the work as it stands, or else its latest one."""
    if facts.gate or facts.state.completed:  # an earlier rejection is of work that is no more
        return facts.gate
    for iteration in reversed(facts.state.iterations):
        if iteration.verdict:
            return iteration.verdict
    return None


def _usage(usage: Usage) -> Record:
    cost = None if usage.cost is None else round(usage.cost, 6)
    return {"tokens": usage.tokens, **asdict(usage), "cost": cost}


def _timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def _settings(settings: Settings) -> Record:
    """Leave out the holdout: a worker that runs in place can read the record."""
    shown = {name: getattr(settings, name) for name in _SHOWN_SETTINGS}
    return {**shown, "max_iterations": settings.iteration_limit}


def _proof(facts: TaskFacts) -> Record:
    return {**asdict(facts.proof or Proof()), "notes": facts.caveats}


def _metric(state: State) -> Record | None:
    facts = metric.metric_facts(state)
    if facts is None:
        return None
    return {
        "name": facts.name,
        "direction": facts.direction,
        "baseline": facts.baseline,
        "best": facts.best,
        "noise": facts.noise,
        "target": facts.target,
        "best_iteration": facts.best_iteration,
        "confirmed": facts.final is not None and facts.final.better,
    }


def _check(check: VerifyResult) -> Record:
    return {
        "exit_code": check.exit_code,
        "timed_out": check.timed_out,
        "tests": check.tests,
        "failing": check.failing,
    }


def _history_entry(iteration: Iteration) -> Record:
    entry: Record = {
        "iteration": iteration.number,
        "summary": iteration.worked.summary,
        "progressed": False,
        "verify_exit_code": None,
        "files_changed": (),
        "commit": None,
        "worker": iteration.worked.end,
        "promised": iteration.worked.claims.promised,
        "report": iteration.worked.claims.report,
        "verify": None,
        "verify_runs": [_check(check) for check in iteration.checks],
        "verifier": iteration.review,
        "objections": (),
        "gate": iteration.verdict,
        "notes": _report_notes(iteration),
        "usage": _usage(iteration.usage),
        "metric": metric.value_of(iteration),
        "kept": None,
    }
    if iteration.checkpoint:
        entry["files_changed"] = iteration.checkpoint.files_changed
        entry["commit"] = iteration.checkpoint.version.commit
    if iteration.checks:
        check = deciding_check(iteration)
        entry["verify_exit_code"] = check.exit_code
        entry["verify"] = _check(check)
    if iteration.proof:
        entry["objections"] = iteration.proof.objections
    if iteration.decision:
        entry["progressed"] = iteration.decision.progressed
        entry["notes"] = [*iteration.decision.remarks, *entry["notes"]]
        entry["kept"] = iteration.decision.kept
    if iteration.undone:
        entry["notes"].insert(0, f"It was {metric.fate_of(iteration)}.")
    return entry


def _report_notes(iteration: Iteration) -> list[str]:
    report = iteration.worked.claims.report
    if report is None:
        return ["The worker's report is missing or broken."]
    if report.exit_code and iteration.checks and not iteration.failed_check:
        return ["The worker reported that verify failed, but it passes."]
    return []
