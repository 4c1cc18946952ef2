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
3. No task weakens a check unseen. What its gate agreed to is part of the checks from then on. A
   task goes back to show its gate any other amendment. Where no gate answers, the merged tasks'
   checks get the whole proof, and every later task is proven against the checks from before.
4. A task is not blamed for the batch. A failing check that was not run after each task of the
   batch rolls the batch back. It is a suspect from then on and runs on every merge, so the next
   failure finds its task, and no check rolls back twice.
5. Giving back ends. A tree that has been given back `SAME_OFFERS` times is given up.
6. Checking costs in step with the plan's length, since a batch is half of what has landed.
7. No merge makes a guard worse (`guarding.py`). The one exception is a task that writes failing
   tests for a later one, and the branch does not move until the guard passes again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from tilldone.rules import events as ev
from tilldone.rules.agreement import not_covered
from tilldone.rules.evidence import Amendment, Proof
from tilldone.rules.plan_state import PlanState, in_subshell
from tilldone.rules.settings import Settings
from tilldone.rules.text import listed, one_line

SAME_OFFERS = 2


# The facts.


@dataclass(frozen=True)
class Candidate:
    """A completed task's work, merged onto the queue's tip."""

    task: str
    offered_tree: str  # what the task's own loop proved
    merged_tree: str
    changed_checks: bool = False  # in ways that no gate agreed to
    agreed: tuple[Amendment, ...] = ()
    passed_at_once: bool = False  # its check passed before it did anything
    proof_is_outdated: bool = False

    @property
    def is_proven(self) -> bool:
        """Whether the task's own loop has proven the merged tree, as the plan now asks."""
        return self.merged_tree == self.offered_tree and not self.proof_is_outdated


@dataclass(frozen=True)
class Failure:
    check: str | None  # None when the setup failed, before any check could run
    said: str
    is_the_tasks: bool = False  # it is known that the batch did not cause it


# What must pass.


@dataclass(frozen=True)
class NeededProof:
    check: str | None
    base: ev.Version  # whose checks count as the original ones
    holdout: str | None = None
    agreed_paths: tuple[str, ...] = ()  # whose amendments are not looked at again


# The verdicts.


@dataclass(frozen=True)
class Merge:
    closes_batch: bool  # every check has passed, so the branch moves too if the guards let it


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
        # With no fault that the agent names, it may only be failing on this task.
        return ev.TaskStopped(task, stop.reason, stop.detail, halts=agent_faulted, outside=True)
    halts = stop.reason in ("budget_exhausted", "interrupted")
    return ev.TaskStopped(task, stop.reason, stop.detail, halts)


def with_halt(plan: PlanState, stop: ev.TaskStopped) -> ev.TaskStopped:
    """Have a stop halt the plan if it is the second in a row whose cause may be outside its task.

    A task that stopped so before a resume does not count, or two such tasks would hold up the rest
    for good.
    """
    if stop.outside and plan.last_stop_was_outside and not plan.stopped_outside_before(stop.task):
        return replace(stop, halts=True)
    return stop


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


def paths_of(amendments: Iterable[Amendment]) -> tuple[str, ...]:
    return tuple(_distinct(amendment.path for amendment in amendments))


def other_commands(plan: PlanState, task: str) -> list[str]:
    """List the plan's commands but for the task's own, with those that are in force first."""
    commands = _distinct([*plan.guards, *merged_checks(plan), *map(plan.check_of, plan.tasks)])
    return [command for command in commands if command != plan.check_of(task)]


def has_unjudged_amendments(proof: Proof | None, agreed: Sequence[Amendment]) -> bool:
    """Tell whether a task's own proof found checks changed in ways that no gate agreed to."""
    if proof is None:
        return False
    if proof.amendments:
        return bool(not_covered(proof.amendments, agreed))
    return bool(proof.changed_checks)  # all that an older journal says


def outdates_proof(then: Settings, now: Settings) -> bool:
    """Tell whether a resume has changed a task's commands since the task completed."""
    return (then.verify, then.setup, then.holdout) != (now.verify, now.setup, now.holdout)


def unseen_paths(
    plan: PlanState, task: str, proof: Proof | None, command: str, amended: Sequence[str]
) -> list[str]:
    """Of the paths that a task amends among another command's checks, list those to show a gate.

    A task's proof, and so its gate, knows only the checks that the task's own command reaches.
    """
    if plan.settings.no_gate or {command, never_run(command)} & set(plan.joined.get(task, ())):
        return []
    known: tuple[str, ...] = ()
    if proof:
        known = (*paths_of(proof.amendments), *proof.changed_checks)
    return [path for path in amended if path not in known]


def for_the_gate(command: str, paths: Sequence[str], *, passes: bool) -> Failure:
    """Send a task back so that its gate sees these amendments. `passes` is said of the tip."""
    said = (
        f"It changes {listed(list(paths), 20)}, which `{one_line(command)}` relies on. If the task "
        "calls for that, keep the change and say why: a reviewer will judge it. If not, undo it."
    )
    if not passes:
        command = never_run(command)
    return Failure(command, said, is_the_tasks=True)


def never_run(command: str) -> str:
    """Return a command that passes at once, and yet makes this one's checks its own.

    Joined to a task's verify command, it has the proof list amendments to those checks, though the
    task cannot be asked to make them pass.
    """
    return f"true || {in_subshell(command)}"


def before_unjudged_change(plan: PlanState) -> ev.Version | None:
    """Return the version before the first task that changed checks with no gate's agreement."""
    for version, merged in plan.merged_onto:
        if merged.changed_checks:
            return version
    return None


def guards_to_run(plan: PlanState, task: str) -> list[str]:
    """List the guards of a task's merge. Its own check must pass outright, which asks more."""
    return [guard for guard in plan.guards if guard != plan.check_of(task)]


def may_leave_tests_red(plan: PlanState, task: str, guard: str) -> bool:
    """Tell whether a task may write tests that fail in a guard, for a later task to make pass."""
    if guard in plan.suspects:  # it has been tried, and they stayed red
        return False
    for later in plan.start.tasks:
        if later.id == task or later.id in plan.merged or later.id in plan.failed:
            continue
        if task in later.depends or plan.start.groups:
            return True
    return False


def checks_to_run(plan: PlanState, candidate: Candidate) -> list[str]:
    """List the commands that must pass on the merged tree, the task's own first."""
    own = plan.check_of(candidate.task)
    earlier = merged_checks(plan)
    if not batch_is_due(plan):
        earlier = [check for check in earlier if check in plan.suspects]
    others = [check for check in earlier if check != own]
    if candidate.is_proven:
        return others
    return _distinct([own, *others])


def proofs_to_give(plan: PlanState, candidate: Candidate) -> list[NeededProof]:
    """List the checks for which it is not enough that they pass on the merged tree."""
    own = plan.check_of(candidate.task)
    holdout = plan.settings.holdout
    agreed = paths_of(candidate.agreed)
    proofs = []
    if candidate.changed_checks:
        others = [check for check in merged_checks(plan) if check != own]
        proofs = [NeededProof(check, plan.tip, None, agreed) for check in others]
    if not own:
        return proofs
    original = before_unjudged_change(plan)
    if original:  # its loop took the checks that an earlier task had changed for the user's
        proofs.append(NeededProof(own, original, holdout, paths_of(plan.agreed) + agreed))
    elif holdout and not candidate.is_proven:
        proofs.append(NeededProof(own, plan.tip, holdout, agreed))
    return proofs + _proofs_that_it_was_earned(plan, candidate, own)


def _proofs_that_it_was_earned(
    plan: PlanState, candidate: Candidate, own: str
) -> list[NeededProof]:
    """Ask for a proof where an earlier task's amendment may be all that made this check pass.

    That task's gate could not know that the check was failing, since its command never ran it.
    """
    if not candidate.passed_at_once or own in (*merged_checks(plan), *plan.guards):
        return []
    for version, merged in plan.merged_onto:
        if plan.agreed_for(merged.task):
            return [NeededProof(own, version, None, paths_of(candidate.agreed))]
    return []


def judge_conflict(
    plan: PlanState, candidate: Candidate, paths: Sequence[str], others: Sequence[str] = ()
) -> GiveBack | GiveUp:
    """Decide what follows when a task's work conflicts, in these paths, with that of `others`."""
    remark = (
        f"Other tasks landed meanwhile, and your work conflicts with theirs in "
        f"{listed(list(paths), 20)}. Resolve the conflict markers so that both sides work."
    )
    if others:
        names = [one_line(f"task {task} ({plan.tasks[task].title})", 120) for task in others]
        remark += f" The other side is from {listed(names)}."
    why = f"Its work still conflicts with tasks that landed, in {listed(list(paths), 20)}."
    return _blame(plan, candidate, GiveBack(remark, conflicts=tuple(paths)), why)


def judge(plan: PlanState, candidate: Candidate, failure: Failure | None) -> Verdict:
    """Decide what follows from a candidate's checks and proofs, given the first that failed."""
    if failure is None:
        return Merge(closes_batch=batch_is_due(plan))
    check = failure.check
    if check and not failure.is_the_tasks and _batch_may_have_broken(plan, candidate, check):
        return RollBack(check)
    remark = f"Your work was merged with the tasks that landed meanwhile. {failure.said}"
    why = f"It still cannot be merged with the tasks that landed. {failure.said}"
    return _blame(plan, candidate, GiveBack(remark, failure.check), why)


def _batch_may_have_broken(plan: PlanState, candidate: Candidate, check: str) -> bool:
    if not plan.batch or check in plan.suspects:
        return False
    return check != plan.check_of(candidate.task) and check in merged_checks(plan)


def _blame(
    plan: PlanState, candidate: Candidate, give_back: GiveBack, why: str
) -> GiveBack | GiveUp:
    """Give the work back, or give it up if it keeps coming back. `why` is for the user."""
    if plan.offers[candidate.task, candidate.offered_tree] < SAME_OFFERS:
        return give_back
    return GiveUp(ev.TaskStopped(candidate.task, "stagnation", one_line(why, 500)))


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
    a task that changed checks unjudged, they are those from before it. The first task's base is
    the user's alone, so its proof is the one that carries the holdout.

    A task's own amendments are held to the rule again, as they are for a single task: the user's
    later commits may have made a check fail that passed when the gate agreed to change it.
    """
    proofs: dict[str, NeededProof] = {}
    proven: set[str | None] = {None}
    holdout = plan.settings.holdout
    base = plan.base
    checks_were_changed = False
    for landing in plan.landings:
        check = plan.check_of(landing.task)
        if holdout or check not in proven:
            agreed = plan.agreed
            if not checks_were_changed:
                agreed = _agreed_for_others(plan, landing.task)
            proofs[landing.task] = NeededProof(check, base, holdout, paths_of(agreed))
        proven.add(check)
        holdout = None
        checks_were_changed |= landing.changed_checks
        if not checks_were_changed:
            base = landing.version
    return proofs


def _agreed_for_others(plan: PlanState, task: str) -> list[Amendment]:
    agreed: list[Amendment] = []
    for other in plan.merged:
        if other != task:
            agreed += plan.agreed_for(other)
    return agreed


def _distinct(commands: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(command for command in commands if command))
