"""The merge queue: lands a plan's tasks one at a time, so that its branch is never red.

It merges, runs checks and proofs, and records what came of them. `rules/landing.py` decides.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import assert_never

from msgspec.structs import replace

from tilldone.engine.steps.checking import prove_commit
from tilldone.engine.workspace import Workspace
from tilldone.errors import SetupFailed
from tilldone.proof.verify import run_verify
from tilldone.rules import events as ev
from tilldone.rules import landing
from tilldone.rules.landing import Candidate, Failure, GiveBack, GiveUp, Merge, RollBack
from tilldone.rules.plan_state import PlanState
from tilldone.rules.schedule import TaskOutcome
from tilldone.rules.state import State
from tilldone.rules.text import one_line, tail
from tilldone.system.files import trim_logs
from tilldone.system.repository import ABSENT
from tilldone.views.commit_message import commit_message

Outcomes = dict[str, TaskOutcome]  # by task
EXCERPT_LENGTH = 1500
CONFLICT_MARKER = "^(<{7}|>{7}) [0-9a-f]{40}"  # as our own merges write it, naming a tree


class MergeQueue:
    def __init__(
        self, plan: PlanState, workspace: Workspace, record: Callable[[ev.Event], None]
    ) -> None:
        self.plan = plan
        self.workspace = workspace
        self.record = record
        self.repo = workspace.repo
        self._seconds: dict[str, float] = {}  # that each check last took

    def land(self, work: State) -> Outcomes:
        """Take a completed task. Returns what came of it, and of any batch that was rolled back."""
        plan = self.plan
        task = work.task.id
        readiness = landing.readiness(plan, task)
        if readiness == "merged":
            return {task: "merged"}
        if readiness == "waits":
            self.record(ev.Returned(task))
            return {task: "again"}

        tree, conflicts = self.repo.merge(work.base.tree, plan.tip.tree, work.head.tree)
        conflicts = conflicts or self._unresolved_conflicts(task, tree)
        if conflicts:
            candidate = Candidate(task, work.head.tree, tree)
            return self._turn_down(work, tree, landing.judge_conflict(plan, candidate, conflicts))

        candidate = Candidate(task, work.head.tree, tree, self._changes_checks(work, tree))
        commit = self.repo.commit(tree, [plan.tip.commit], commit_message(work))
        version = ev.Version(commit, tree)
        verdict = landing.judge(plan, candidate, self._first_failure(candidate, version))
        if not isinstance(verdict, Merge):
            return self._turn_down(work, tree, verdict)
        self.record(ev.Merged(task, version, candidate.changed_checks))
        if verdict.closes_batch:
            self._remember_seconds(work)
            self._advance_branch()
        return {task: "merged"}

    def finish(self) -> Outcomes:
        """Land the last batch and record the plan's end, once no task is running or can start.

        If the batch fails, the plan goes on, and this returns the tasks to run again.
        """
        plan = self.plan
        if plan.batch:
            failure = self._run_checks(plan.tip, landing.checks_to_sweep(plan), self._logs("sweep"))
            roll_back = landing.judge_sweep(failure)
            if roll_back:
                return self._roll_back(roll_back)
            self._advance_branch()
        self.record(plan.ending())
        return {}

    def prove_landed(self, base: str, commit: str) -> Sequence[str]:
        """Prove every landed task's check, and the holdout, on the way into the user's tree.

        `base` is a commit of the user's tree, and `commit` is that with the landed work merged in.
        Returns the objections of the first proof that fails, and none if all of them hold.
        """
        plan = self.plan
        for task, needed in landing.proofs_to_accept(plan).items():
            settings = replace(plan.settings, verify=needed.check, holdout=needed.holdout)
            original = self._carried_onto(base, needed.base)
            logs = self._logs("accept") / str(plan.numbers[task])
            flaky = plan.states[task].flaky
            proof = prove_commit(self.workspace, settings, original, commit, logs=logs, flaky=flaky)
            trim_logs(logs)
            if not proof.holds:
                objections = proof.objections or ("The proof does not hold.",)
                return [f"Task {task}: {objection}" for objection in objections]
        return []

    # Finding the facts.

    def _unresolved_conflicts(self, task: str, tree: str) -> list[str]:
        """List the files that were given back with conflict markers, and still hold them."""
        returned = self.plan.returned.get(task)
        if returned is None or not returned.conflicts:
            return []
        found = self.repo.git.maybe(
            "grep", "-lz", "-E", CONFLICT_MARKER, tree, "--", *returned.conflicts
        )
        if not found:
            return []
        return [name.removeprefix(f"{tree}:") for name in found.split("\0")[:-1]]

    def _changes_checks(self, work: State, tree: str) -> bool:
        changes = self.repo.changes(self.plan.tip.tree, tree)
        edited = [change.path for change in changes if change.old.mode != ABSENT]
        proof = None
        if work.last:
            proof = work.last.proof
        return landing.changes_checks(self.plan, proof, edited)

    def _first_failure(self, candidate: Candidate, version: ev.Version) -> Failure | None:
        """Run the checks and then the proofs that a candidate needs, until one fails."""
        plan = self.plan
        logs = self._logs(str(plan.numbers[candidate.task]))
        failure = self._run_checks(version, landing.checks_to_run(plan, candidate), logs)
        if failure:
            return failure
        for needed in landing.proofs_to_give(plan, candidate):
            # These settings are the proof's alone. The workspace keeps the plan's, so its sandbox
            # hides the holdout also from a proof that does not run it.
            settings = replace(plan.settings, verify=needed.check, holdout=needed.holdout)
            proof = prove_commit(
                self.workspace, settings, needed.base.commit, version.commit, logs=logs / "proof"
            )
            if not proof.holds:
                command = one_line(needed.check or "")
                said = tail(" ".join(proof.objections), EXCERPT_LENGTH)
                return Failure(needed.check, f"`{command}` must pass as the user wrote it. {said}")
        return None

    def _run_checks(self, version: ev.Version, checks: Sequence[str], logs: Path) -> Failure | None:
        """Run the checks in one clean checkout, until one fails."""
        if not checks:
            return None
        try:
            workdir = self.workspace.clean_workdir(version.tree, version.commit)
        except SetupFailed as error:
            return Failure(None, f"The setup fails: {error}")
        for number, check in enumerate(checks, 1):
            log = logs / f"check-{number}.log"
            began = time.monotonic()
            result = run_verify(workdir, check, log, self.plan.settings.verify_timeout)
            self._seconds[check] = time.monotonic() - began
            if not result.passed:
                excerpt = tail(result.excerpt, EXCERPT_LENGTH)
                return Failure(check, f"`{one_line(check)}` fails:\n{excerpt}")
        return None

    def _carried_onto(self, base: str, version: ev.Version) -> str:
        """Return a commit of the user's `base` with the plan's work up to `version` merged in."""
        plan = self.plan
        if version == plan.base:
            return base
        tree, conflicts = self.repo.merge(plan.base.tree, self.repo.tree_of(base), version.tree)
        if conflicts:  # the user's checks alone are the stricter measure
            return base
        return self.repo.commit(tree, [base], "The tasks that landed earlier")

    def _logs(self, name: str) -> Path:
        return self.workspace.run.folder / "logs" / f"queue-{name}"

    # Doing as the verdict says.

    def _turn_down(self, work: State, tree: str, verdict: GiveBack | GiveUp | RollBack) -> Outcomes:
        task = work.task.id
        match verdict:
            case GiveBack():
                self._give_back(work, tree, verdict)
                return {task: "again"}
            case GiveUp():
                self.record(verdict.stop)
                return {task: "failed"}
            case RollBack():
                self.record(ev.Returned(task))
                return {task: "again", **self._roll_back(verdict)}
            case _:
                assert_never(verdict)

    def _give_back(self, work: State, tree: str, verdict: GiveBack) -> None:
        """Put the merged tree on the task's branch, for its next worker to go on from."""
        tip = self.plan.tip
        parents = dict.fromkeys([work.head.commit, tip.commit])
        commit = self.repo.commit(tree, parents, f"{work.id}: merge the tasks that landed")
        self.repo.git("update-ref", f"refs/heads/{work.place.branch}", commit)
        moved = ev.Moved(ev.Version(commit, tree), verdict.remark, tip)
        self.record(
            ev.Returned(work.task.id, moved, work.head.tree, verdict.check, verdict.conflicts)
        )

    def _roll_back(self, verdict: RollBack) -> Outcomes:
        batch = self.plan.batch
        self.record(ev.RolledBack(verdict.check))
        return dict.fromkeys(batch, "again")

    def _remember_seconds(self, work: State) -> None:
        """Take a check's time from the task's own loop, where the queue has not had to run it."""
        if work.settings.verify and work.last and work.last.checks:
            self._seconds.setdefault(work.settings.verify, work.last.checks[-1].seconds)

    def _advance_branch(self) -> None:
        seconds = sum(self._seconds.get(check, 0) for check in landing.merged_checks(self.plan))
        self.record(ev.Landed(round(seconds, 3)))
        self.workspace.point_branch_at(self.plan.head.commit)
