"""The merge queue: lands a plan's tasks one at a time, so that its branch is never red.

It merges, runs checks and proofs, and records what came of them. `rules/landing.py` decides.
"""

from collections.abc import Callable, Sequence
from typing import assert_never

from tilldone.engine.plan import guards
from tilldone.engine.plan.checker import EXCERPT_LENGTH, Checker
from tilldone.engine.plan.jobs import Jobs, Tick
from tilldone.engine.plan.stops import stop_for_error
from tilldone.engine.workspace import Workspace
from tilldone.errors import BrokenEnvironment, SetupFailed
from tilldone.rules import events as ev
from tilldone.rules import landing, lessons
from tilldone.rules.agreement import agreed_amendments, standing_objections
from tilldone.rules.evidence import Proof
from tilldone.rules.landing import Candidate, Failure, GiveBack, GiveUp, Merge, RollBack
from tilldone.rules.plan_state import PlanState
from tilldone.rules.schedule import TaskOutcome
from tilldone.rules.state import State
from tilldone.rules.text import one_line, tail
from tilldone.system.files import require_space, trim_logs
from tilldone.system.repository import ABSENT
from tilldone.views.commit_message import commit_message

Outcomes = dict[str, TaskOutcome]  # by task
CONFLICT_MARKER = "^(<{7}|>{7}) [0-9a-f]{40}"  # as our own merges write it, naming a tree


def tip_ref(plan: PlanState) -> str:
    """Name the ref that keeps a batch's commits from `git gc` until the branch has them."""
    return f"refs/tilldone/{plan.id}.queue"


class MergeQueue:
    def __init__(
        self,
        plan: PlanState,
        workspace: Workspace,
        jobs: Jobs,
        record: Callable[[ev.Event], None],
        tick: Tick,
    ) -> None:
        self.plan = plan
        self.workspace = workspace
        self.record = record
        self.repo = workspace.repo
        self._jobs = jobs
        self._tick = tick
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
        return self._merge(work)

    def set_aside(self, task: str, error: BrokenEnvironment | OSError) -> Outcomes:
        """Stop a task because git, a file or the setup failed in `land`. It stays open.

        The error is raised again if it is not this one task's trouble.
        """
        require_space(self.workspace.run.folder)
        if task not in self.plan.running:
            raise error
        self.record(landing.with_halt(self.plan, stop_for_error(task, error)))
        return {task: "failed"}

    def finish(self) -> Outcomes:
        """Land the last batch and record the plan's end, once no task is running or can start.

        If the batch fails, the plan goes on, and this returns the tasks to run again.
        """
        plan = self.plan
        if plan.batch:
            roll_back = landing.judge_sweep(self._sweep())
            if roll_back is None:
                self._advance_branch()
            elif not (roll_back.check in plan.guards and landing.is_winding_down(plan)):
                return self._roll_back(roll_back)
            # Otherwise the batch waits for a resume, in which a task may yet mend that guard.
        if not plan.batch:
            self.repo.git("update-ref", "-d", tip_ref(plan))
        self.record(plan.ending())
        return {}

    def prove_landed(self, base: str, commit: str) -> Sequence[str]:
        """Prove the landed tasks' checks, the holdout and the guards, on the way to the user.

        `base` is a commit of the user's tree, and `commit` is that with the landed work merged in.
        Returns the objections of the first that fails, and none if all of them hold.
        """
        plan = self.plan
        checker = self._checker("", "accept")
        needed_proofs = landing.proofs_to_accept(plan)
        try:
            for task, needed in needed_proofs.items():
                original = self._carried_onto(base, needed.base)
                proof = checker.prove(needed, original, commit, name=str(plan.numbers[task]))
                objections = standing_objections(proof, plan.agreed)
                if objections:
                    return [f"Task {task}: {objection}" for objection in objections]
            proven = {needed.check for needed in needed_proofs.values()}
            old, new = (ev.Version(each, self.repo.tree_of(each)) for each in (base, commit))
            for guard in plan.guards:
                if guard not in proven:
                    said = guards.accept_failure(checker, guard, old, new)
                    if said:
                        return [said]
        finally:
            trim_logs(checker.logs)
        return []

    def _merge(self, work: State) -> Outcomes:
        plan = self.plan
        task = work.task.id
        tree, conflicts = self.repo.merge(work.base.tree, plan.tip.tree, work.head.tree)
        conflicts = conflicts or self._unresolved_conflicts(task, tree)
        if conflicts:
            candidate = Candidate(task, work.head.tree, tree)
            others = self._tasks_that_changed(conflicts, since=work.base)
            conflict = landing.judge_conflict(plan, candidate, conflicts, others)
            return self._turn_down(work, tree, conflict)

        commit = self.repo.commit(tree, [plan.tip.commit], commit_message(work))
        self.repo.git("update-ref", tip_ref(plan), commit)
        version = ev.Version(commit, tree)
        checker = self._checker(task, str(plan.numbers[task]))
        amended = self._amended_elsewhere(checker, work, tree)
        candidate = _candidate(plan, work, tree, amends_other_checks=bool(amended))
        try:
            failure = self._first_failure(checker, candidate, version)
            failure = failure or self._unseen_amendment(checker, work, amended)
        except SetupFailed as error:
            # The task's own files could be set up before. If they cannot now, this raises, since
            # the fault is then the machine's or the network's.
            self.workspace.clean_workdir(work.head.tree, work.head.commit)
            failure = Failure(None, f"The setup fails: {error}")
        self._seconds |= checker.seconds
        verdict = landing.judge(plan, candidate, failure)
        if not isinstance(verdict, Merge):
            return self._turn_down(work, tree, verdict)
        red_guard = guards.turned_red(checker, version, landing.guards_to_run(plan, task))
        self.record(
            ev.Merged(task, version, candidate.changed_checks, lessons.of_landed_task(work))
        )
        if verdict.closes_batch and not red_guard:
            self._remember_seconds(work)
            self._advance_branch()
        return {task: "merged"}

    # Finding the facts.

    def _tasks_that_changed(self, paths: Sequence[str], since: ev.Version) -> list[str]:
        """Name the tasks that were merged after a version and changed any of these paths."""
        tasks = []
        for before, merged in reversed(self.plan.merged_onto):
            if merged.version == since:
                break
            changes = self.repo.changes(before.tree, merged.version.tree)
            if any(change.path in paths for change in changes):
                tasks.append(merged.task)
        return tasks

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

    def _amended_elsewhere(
        self, checker: Checker, work: State, tree: str
    ) -> dict[str, Sequence[str]]:
        """Find what a task amends, with nobody's consent, of the checks of each other command."""
        tip = self.plan.tip.tree
        allow = checker.consented(landing.paths_of(agreed_amendments(work)))

        def amended(command: str) -> Sequence[str]:
            return checker.put_back(command, tip, tree, allow).paths

        commands = landing.other_commands(self.plan, work.task.id)
        if all(change.old.mode == ABSENT for change in self.repo.changes(tip, tree)):
            # Only a new file of settings could matter, and that is found as well by any command.
            commands = commands[:1]
        return _paths_by_command(commands, amended)

    def _unseen_amendment(
        self, checker: Checker, work: State, amended: dict[str, Sequence[str]]
    ) -> Failure | None:
        plan = self.plan
        for command, paths in amended.items():
            unseen = landing.unseen_paths(plan, work.task.id, _proof_of(work), command, paths)
            if unseen:
                passes = command in landing.merged_checks(plan)
                if command in plan.guards:
                    passes = checker.guard_result(command, plan.tip).passed
                return landing.for_the_gate(command, unseen, passes=passes)
        return None

    def _first_failure(
        self, checker: Checker, candidate: Candidate, version: ev.Version
    ) -> Failure | None:
        """Run a candidate's checks, the guards and then its proofs, until one fails."""
        plan = self.plan
        failure = checker.first_failure(version, landing.checks_to_run(plan, candidate))
        failure = failure or guards.merge_failure(checker, candidate, version)
        if failure:
            return failure
        for needed in landing.proofs_to_give(plan, candidate):
            proof = checker.prove(needed, needed.base.commit, version.commit, name="proof")
            objections = standing_objections(proof, [*plan.agreed, *candidate.agreed])
            if objections:
                command = one_line(needed.check or "")
                said = tail(" ".join(objections), EXCERPT_LENGTH)
                return Failure(needed.check, f"`{command}` must pass as the user wrote it. {said}")
        return None

    def _sweep(self) -> Failure | None:
        """Find the first check or guard that keeps the last batch from landing."""
        plan = self.plan
        checker = self._checker("", "sweep")
        try:
            failure = checker.first_failure(plan.tip, landing.checks_to_sweep(plan))
            if failure:
                return failure
            unchecked = [each for each in plan.guards if each not in landing.merged_checks(plan)]
            guard = guards.turned_red(checker, plan.tip, unchecked)
        except SetupFailed as error:
            return Failure(None, f"The setup fails: {error}")
        finally:
            self._seconds |= checker.seconds
        if guard:
            return Failure(guard, f"`{one_line(guard)}` still fails.")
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

    def _checker(self, task: str, name: str) -> Checker:
        logs = self.workspace.run.folder / "logs" / f"queue-{name}"
        return Checker(
            self.plan, self.workspace, self._jobs, self.record, self._tick, task=task, logs=logs
        )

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
        overview = lessons.overview(self.plan, work.task.id)
        moved = ev.Moved(ev.Version(commit, tree), verdict.remark, tip, overview)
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


def _paths_by_command(
    commands: Sequence[str], find: Callable[[str], Sequence[str]]
) -> dict[str, Sequence[str]]:
    """Keep the commands for which `find` gives any paths.

    A long plan has many commands, and most work amends nothing, so it is first asked of all at
    once. A command that changes folder is kept out of that, since it would mislead those after it.
    """
    plain = [command for command in commands if "cd " not in command]
    if len(plain) > 1 and not find("\n".join(plain)):
        commands = [command for command in commands if "cd " in command]
    found = {command: find(command) for command in commands}
    return {command: paths for command, paths in found.items() if paths}


def _proof_of(work: State) -> Proof | None:
    if work.last is None:
        return None
    return work.last.proof


def _candidate(
    plan: PlanState, work: State, merged_tree: str, *, amends_other_checks: bool
) -> Candidate:
    agreed = agreed_amendments(work)
    changed = amends_other_checks or landing.has_unjudged_amendments(_proof_of(work), agreed)
    return Candidate(
        task=work.task.id,
        offered_tree=work.head.tree,
        merged_tree=merged_tree,
        changed_checks=changed,
        agreed=agreed,
        passed_at_once=work.baseline is not None and work.baseline.passed,
        proof_is_outdated=landing.outdates_proof(work.settings, plan.settings_of(work.task.id)),
    )
