"""A plan's landing policy: what a task must pass to land, and what follows when it does not.

Nothing here does I/O. The merge queue finds the facts, asks these rules, and does as they say, on
one machine and on a fleet alike.

A completed task is *merged* onto the queue's tip, where later tasks build on it. It has *landed*
once the plan's branch has moved past it. The tasks that are merged and have not landed are the
*batch*.

Invariants:

1. The branch is never red. It moves only to a tree on which every merged task's check has passed.
2. A task is merged only after the tasks that it depends on, and only if its own check has passed
   on the merged tree itself.
3. No task weakens another's check. If it changed checks, the others get the whole proof, and every
   later task is proven against the checks that the plan began with.
4. A task is not blamed for the batch. A failing check that was not run after each task of the
   batch rolls the batch back. It is a suspect from then on and runs on every merge, so the next
   failure finds its task, and no check rolls back twice.
5. Giving back ends. A tree that has been given back `SAME_OFFERS` times is given up.
6. Checking costs in step with the plan's length, since a batch is half of what has landed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from tilldone.rules import events as ev
from tilldone.rules.evidence import Proof
from tilldone.rules.plan_state import PlanState
from tilldone.rules.text import listed, one_line

SAME_OFFERS = 2
SCRIPT_SUFFIXES = ("", ".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")


# The facts.


@dataclass(frozen=True)
class Candidate:
    """A completed task's work, merged onto the queue's tip."""

    task: str
    offered_tree: str  # what the task's own loop proved
    merged_tree: str
    changed_checks: bool = False

    @property
    def is_as_offered(self) -> bool:
        return self.merged_tree == self.offered_tree


@dataclass(frozen=True)
class Failure:
    check: str | None  # None when the setup failed, before any check could run
    said: str


# What must pass.


@dataclass(frozen=True)
class NeededProof:
    check: str | None
    base: ev.Version  # whose checks count as the original ones
    holdout: str | None = None


# The verdicts.


@dataclass(frozen=True)
class Merge:
    closes_batch: bool  # every check has passed, so the branch moves too


@dataclass(frozen=True)
class GiveBack:
    """The task's next worker gets the merged files and this remark."""

    remark: str
    check: str | None = None  # which the task must pass from now on
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class GiveUp:
    stop: ev.TaskStopped


@dataclass(frozen=True)
class RollBack:
    """The batch leaves the queue, and its tasks are merged again one by one."""

    check: str


Verdict = Merge | GiveBack | GiveUp | RollBack


# Driving a plan.


def may_start_tasks(plan: PlanState) -> bool:
    return not (plan.paused or is_winding_down(plan))


def is_winding_down(plan: PlanState) -> bool:
    """Tell whether the plan ends once its running tasks have. A paused plan does not."""
    if plan.halt:
        return True
    return plan.asked is not None and plan.asked.action == "stop"


def stop_of_task(task: str, stop: ev.Stopped, *, agent_faulted: bool) -> ev.TaskStopped:
    """Tell the plan that a task stopped. It halts the plan if no other task would fare better."""
    if stop.reason == "agent_error":
        halts = agent_faulted  # the agent cannot work at all, as opposed to failing on this task
    else:
        halts = stop.reason in ("budget_exhausted", "interrupted")
    return ev.TaskStopped(task, stop.reason, stop.detail, halts)


# Landing a task.


def readiness(plan: PlanState, task: str) -> Literal["ready", "merged", "waits"]:
    """Tell whether a completed task can be merged. It waits if a dependency was rolled back."""
    if task in plan.merged:
        return "merged"
    if any(needed not in plan.merged for needed in plan.tasks[task].depends):
        return "waits"
    return "ready"


def merged_checks(plan: PlanState) -> list[str]:
    return _distinct(plan.check_of(task) for task in plan.merged)


def batch_is_due(plan: PlanState) -> bool:
    """Tell whether the next merge closes the batch. While the checks are quick, each one does."""
    if plan.check_seconds <= plan.settings.recheck_time:
        return True
    if len(merged_checks(plan)) <= 1:
        return True
    size_with_next = len(plan.batch) + 1
    return 2 * size_with_next >= plan.landed


def changes_checks(plan: PlanState, proof: Proof | None, edited: Sequence[str]) -> bool:
    """Tell whether a task may have changed a check, given its proof and the files that it edited.

    Its proof knows only what its own command reaches. So any script that another task's command
    names counts too, and without a proof every edit does. New files are not among `edited`.
    """
    if proof is None:
        return bool(edited)
    if proof.changed_checks:
        return True
    own_commands = _distinct(task.verify for task in plan.start.tasks)
    commands = " ".join([*merged_checks(plan), *own_commands])
    for path in map(PurePosixPath, edited):
        if path.name in commands and path.suffix in SCRIPT_SUFFIXES:
            return True
    return False


def checks_to_run(plan: PlanState, candidate: Candidate) -> list[str]:
    """List the commands that must pass on the merged tree, the task's own first."""
    own = plan.check_of(candidate.task)
    earlier = merged_checks(plan)
    if not batch_is_due(plan):
        earlier = [check for check in earlier if check in plan.suspects]
    others = [check for check in earlier if check != own]
    if candidate.is_as_offered:  # its loop has proven its own check on this very tree
        return others
    return _distinct([own, *others])


def proofs_to_give(plan: PlanState, candidate: Candidate) -> list[NeededProof]:
    """List the checks for which it is not enough that they pass on the merged tree."""
    own = plan.check_of(candidate.task)
    holdout = plan.settings.holdout
    proofs = []
    if candidate.changed_checks:
        proofs = [NeededProof(check, plan.tip) for check in merged_checks(plan) if check != own]
    if not own:
        return proofs
    if any(merged.changed_checks for merged in plan.merged.values()):
        # Its loop took the checks that an earlier task had changed for the user's.
        proofs.append(NeededProof(own, plan.base, holdout))
    elif holdout and not candidate.is_as_offered:
        proofs.append(NeededProof(own, plan.tip, holdout))
    return proofs


def judge_conflict(
    plan: PlanState, candidate: Candidate, paths: Sequence[str]
) -> GiveBack | GiveUp:
    """Decide what follows when a task's work conflicts with the queue's tip in these paths."""
    remark = (
        f"Other tasks landed meanwhile, and your work conflicts with theirs in "
        f"{listed(list(paths), 20)}. Resolve the conflict markers so that both sides work."
    )
    return _blame(plan, candidate, GiveBack(remark, conflicts=tuple(paths)))


def judge(plan: PlanState, candidate: Candidate, failure: Failure | None) -> Verdict:
    """Decide what follows from a candidate's checks and proofs, given the first that failed."""
    if failure is None:
        return Merge(closes_batch=batch_is_due(plan))
    if failure.check and _batch_may_have_broken(plan, candidate, failure.check):
        return RollBack(failure.check)
    remark = f"Your work was merged with the tasks that landed meanwhile. {failure.said}"
    return _blame(plan, candidate, GiveBack(remark, failure.check))


def _batch_may_have_broken(plan: PlanState, candidate: Candidate, check: str) -> bool:
    if not plan.batch or check in plan.suspects:
        return False
    return check != plan.check_of(candidate.task) and check in merged_checks(plan)


def _blame(plan: PlanState, candidate: Candidate, give_back: GiveBack) -> GiveBack | GiveUp:
    if plan.offers[candidate.task, candidate.offered_tree] < SAME_OFFERS:
        return give_back
    return GiveUp(ev.TaskStopped(candidate.task, "stagnation", one_line(give_back.remark, 500)))


# The last batch.


def checks_to_sweep(plan: PlanState) -> list[str]:
    """List the commands that close the last batch. The suspects have run on every merge."""
    return [check for check in merged_checks(plan) if check not in plan.suspects]


def judge_sweep(failure: Failure | None) -> RollBack | None:
    """Decide whether the last batch is rolled back. If not, it lands."""
    if failure is None:
        return None
    # If the setup failed there is no suspect, and a command that always passes stands in for one.
    return RollBack(failure.check or "true")


# Accepting.


def proofs_to_accept(plan: PlanState) -> dict[str, NeededProof]:
    """List the proofs that the landed work needs on another base, each by the task that it is for.

    Each command is proven once, against the checks that its first task had to keep when it landed.
    Those include what earlier tasks added, since one task may write the tests for the next. After
    a task that changed checks, they are those that the plan began with. The first task's base is
    the user's alone, so its proof is the one that carries the holdout.
    """
    proofs: dict[str, NeededProof] = {}
    proven: set[str | None] = {None}
    holdout = plan.settings.holdout
    base = plan.base
    checks_were_changed = False
    for landing in plan.landings:
        check = plan.check_of(landing.task)
        if holdout or check not in proven:
            proofs[landing.task] = NeededProof(check, base, holdout)
        proven.add(check)
        holdout = None
        checks_were_changed |= landing.changed_checks
        base = landing.version
        if checks_were_changed:
            base = plan.base
    return proofs


def _distinct(commands: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(command for command in commands if command))
