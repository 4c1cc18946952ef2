"""Lands a plan's tasks one at a time, so that its branch is never red.

Each task is merged onto the queue's tip and checked there with its own command and those of the
tasks before it. Once those take longer than `recheck_time`, they run after batches that grow with
the plan, and at its end. The branch moves only when all of them have passed.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from tilldone.engine.steps.checking import prove_commit
from tilldone.engine.workspace import Workspace
from tilldone.errors import SetupFailed
from tilldone.proof.verify import run_verify
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.schedule import TaskOutcome
from tilldone.rules.state import State
from tilldone.rules.text import listed, one_line, tail
from tilldone.system.repository import ABSENT
from tilldone.views.commit_message import commit_message

SAME_OFFERS = 2  # of one tree that the queue has returned, before the task is given up


class Failure(NamedTuple):
    check: str | None
    said: str


class MergeQueue:
    def __init__(
        self, plan: PlanState, workspace: Workspace, record: Callable[[ev.Event], None]
    ) -> None:
        self.plan, self.workspace, self.record = plan, workspace, record
        self.repo = workspace.repo
        self._seconds: dict[str, float] = {}  # that each check last took

    def land(self, work: State) -> dict[str, TaskOutcome]:
        """Take a completed task. Returns what came of it, and of any batch that it closed."""
        plan, task, tip = self.plan, work.task.id, self.plan.tip
        if task in plan.merged:
            return {task: "merged"}
        if any(name not in plan.merged for name in work.task.depends):  # they were rolled back
            self.record(ev.Returned(task))
            return {task: "again"}
        tree, conflicts = self.repo.merge(work.base.tree, tip.tree, work.head.tree)
        if conflicts := conflicts or self._still_marked(task, tree):
            remark = (
                f"Other tasks landed meanwhile, and your work conflicts with theirs in "
                f"{listed(conflicts, 20)}. Resolve the conflict markers so that both sides work."
            )
            return self._give_back(work, tree, Failure(None, remark), conflicts)
        version = ev.Version(self.repo.commit(tree, [tip.commit], commit_message(work)), tree)
        earlier = self._checks()
        whole = self._batch_is_due()
        checks = [plan.check_of(task), *(c for c in earlier if whole or c in plan.suspects)]
        proven = [plan.check_of(task)] if tree == work.head.tree else []
        unproven = [check for check in checks if check not in proven]
        alters = self._alters_checks(work, tree, earlier)
        failure = self._run(version, unproven, task) or self._prove(work, version, alters)
        unchecked = set(earlier) - {checks[0], *plan.suspects}
        if failure and failure.check in unchecked and len(plan.merged) > plan.landed:
            self.record(ev.Returned(task))  # any task of the batch may be to blame
            return {task: "again", **self._roll_back(failure)}
        if failure:
            said = f"Your work was merged with the tasks that landed meanwhile. {failure.said}"
            return self._give_back(work, tree, failure._replace(said=said))
        self.record(ev.Merged(task, version, alters))
        if whole:
            self._advance_branch(work)
        return {task: "merged"}

    def sweep(self) -> dict[str, TaskOutcome]:
        """Close the last batch. Returns the tasks to run again, if it fails."""
        plan = self.plan
        if len(plan.merged) == plan.landed:
            return {}
        checks = [check for check in self._checks() if check not in plan.suspects]
        if failure := self._run(plan.tip, checks, "sweep"):
            return self._roll_back(failure)
        self._advance_branch(None)
        return {}

    def objections(self, commit: str) -> Sequence[str]:
        """What is wrong with the landed work on top of another base."""
        version = ev.Version(commit, self.repo.tree_of(commit))
        checks = [self.plan.check_of(each.task) for each in self.plan.landings]
        failure = self._run(version, [*checks, self.plan.settings.holdout], "accept")
        return [failure.said] if failure else []

    def _checks(self) -> list[str]:
        checks = map(self.plan.check_of, self.plan.merged)
        return list(dict.fromkeys(check for check in checks if check))

    def _batch_is_due(self) -> bool:
        """Batches of half the landed tasks keep the total cost linear in the plan's length."""
        plan = self.plan
        quick = plan.check_seconds <= plan.settings.recheck_time or len(self._checks()) <= 1
        return quick or 2 * (len(plan.merged) + 1 - plan.landed) >= plan.landed

    def _run(self, version: ev.Version, checks: Iterable[str | None], why: str) -> Failure | None:
        commands = list(dict.fromkeys(check for check in checks if check))
        if not commands:
            return None
        try:
            workdir = self.workspace.clean_workdir(version.tree, version.commit)
        except SetupFailed as error:
            return Failure(None, f"The setup fails: {error}")
        for index, command in enumerate(commands):
            log = self._logs(why) / f"check-{index + 1}.log"
            began = time.monotonic()
            check = run_verify(workdir, command, log, self.plan.settings.verify_timeout)
            self._seconds[command] = time.monotonic() - began
            if not check.passed:
                said = f"`{one_line(command)}` fails:\n{tail(check.excerpt, 1500)}"
                return Failure(command, said)
        return None

    def _alters_checks(self, work: State, tree: str, commands: Sequence[str]) -> bool:
        """Whether it changed checks that its own proof did not run."""
        if work.last and work.last.proof and work.last.proof.changed_checks:
            return True
        plan = self.plan
        named = " ".join([*commands, *(task.verify or "" for task in plan.start.tasks)])
        changes = self.repo.changes(plan.tip.tree, tree)
        edited = (PurePosixPath(c.path) for c in changes if c.old.mode != ABSENT)
        unproven = not (work.last and work.last.proof)
        return any(unproven or (path.name in named and _may_run(path)) for path in edited)

    def _prove(self, work: State, version: ev.Version, alters: bool) -> Failure | None:
        """The whole proof, for the checks that a task other than their own has tampered with."""
        plan, own = self.plan, self.plan.check_of(work.task.id)
        cases = [(check, plan.tip) for check in self._checks() if alters and check != own]
        tampered = any(each.changed_checks for each in plan.merged.values())
        if own and (tampered or (plan.settings.holdout and version.tree != work.head.tree)):
            cases.append((own, plan.base if tampered else plan.tip))
        for check, base in cases:
            holdout = plan.settings.holdout if check == own else None
            settings = replace(plan.settings, verify=check, holdout=holdout)
            logs = self._logs(work.task.id) / "proof"
            proof = prove_commit(self.workspace, settings, base.commit, version.commit, logs=logs)
            if not proof.holds:
                said = tail(" ".join(proof.objections), 1500)
                return Failure(check, f"`{one_line(check)}` must pass as the user wrote it. {said}")
        return None

    def _still_marked(self, task: str, tree: str) -> list[str]:
        returned = self.plan.returned.get(task)
        if not (returned and returned.conflicts):
            return []
        asked = ("grep", "-lz", "-E", "^(<{7}|>{7}) [0-9a-f]{40}", tree, "--", *returned.conflicts)
        found = (self.repo.git.maybe(*asked) or "").split("\0")[:-1]
        return [name.partition(":")[2] for name in found]

    def _give_back(
        self, work: State, tree: str, failure: Failure, conflicts: Sequence[str] = ()
    ) -> dict[str, TaskOutcome]:
        plan, task = self.plan, work.task.id
        if plan.offers[task, work.head.tree] >= SAME_OFFERS:
            self.record(ev.TaskStopped(task, "stagnation", one_line(failure.said, 500)))
            return {task: "failed"}
        parents = dict.fromkeys([work.head.commit, plan.tip.commit])
        commit = self.repo.commit(tree, parents, f"{work.id}: merge the tasks that landed")
        self.repo.git("update-ref", f"refs/heads/{work.place.branch}", commit)
        moved = ev.Moved(ev.Version(commit, tree), failure.said, plan.tip)
        self.record(ev.Returned(task, moved, work.head.tree, failure.check, tuple(conflicts)))
        return {task: "again"}

    def _roll_back(self, failure: Failure) -> dict[str, TaskOutcome]:
        batch = list(self.plan.merged)[self.plan.landed :]
        self.record(ev.RolledBack(failure.check or "true"))
        return dict.fromkeys(batch, "again")

    def _advance_branch(self, work: State | None) -> None:
        if work and work.settings.verify and work.last and work.last.checks:
            self._seconds.setdefault(work.settings.verify, work.last.checks[-1].seconds)
        seconds = sum(self._seconds.get(check, 0) for check in self._checks())
        self.record(ev.Landed(round(seconds, 3)))
        self.workspace.point_branch_at(self.plan.head.commit)

    def _logs(self, why: str) -> Path:
        return self.workspace.run.folder / "logs" / f"queue-{self.plan.numbers.get(why, why)}"


def _may_run(path: PurePosixPath) -> bool:
    """A command that names a file may run it, or may only look at it."""
    return path.suffix in ("", ".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
