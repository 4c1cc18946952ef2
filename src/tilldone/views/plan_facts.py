"""The facts of a plan's run."""

import shlex
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tilldone.rules import taking
from tilldone.rules.events import Version
from tilldone.rules.landing import is_winding_down
from tilldone.rules.plan_state import PlanState, TaskStatus
from tilldone.rules.state import State
from tilldone.rules.task import Task, is_on_github
from tilldone.rules.text import counted, listed, one_line
from tilldone.views import advice, wording
from tilldone.views.advice import Command, Remedy
from tilldone.views.facts import RunFacts
from tilldone.views.plan_task_facts import PlanTaskFacts

MOST_FLAKY_SHOWN = 5
MOST_REMEDIES = 12


class TaskRow(NamedTuple):
    task: Task
    status: TaskStatus
    standing: str  # the status, told more exactly for a task that is held or was interrupted
    why: str  # it failed or is blocked
    facts: PlanTaskFacts | None  # None until the task has begun

    @property
    def blockers(self) -> list[str]:
        if not self.why:
            return []
        if self.facts:
            return [self.why, *self.facts.merge_blockers]
        return [self.why]


class PlanFacts(RunFacts):
    state: PlanState

    @property
    def title(self) -> str:
        location = self.state.place.task_file or ""
        if is_on_github(location):  # a label may hold a slash
            return location
        return Path(location).name

    @property
    def work(self) -> Version:
        return self.state.head

    @property
    def size(self) -> str:
        return f"{self.state.landed} of {counted(len(self.state.tasks), 'task')}"

    @property
    def acceptable(self) -> bool:
        return bool(self.state.to_take)

    @property
    def awaits_push(self) -> bool:
        return bool(taking.changes_to_push(self.state))

    @property
    def headline(self) -> str:
        if self.state.taken and not (self.closed and self.fate == "accepted"):
            return f"{super().headline} Accepted so far: {listed(list(self.state.taken), 10)}."
        return super().headline

    @property
    def revisions(self) -> list[str]:
        return [f"{name}: {change.text}" for name, change in self.state.changes.items()]

    @property
    def verdict(self) -> str:
        if self.going:
            return f"{self.id} is {self.standing}: {self.size} landed."
        if self.state.completed:
            return f"{self.id} is done, {self.size} landed."
        return f"{self.id} is not done: {self.stop_reason}, {self.size} landed."

    @cached_property
    def rows(self) -> dict[str, TaskRow]:
        """Every task of the plan by its id, in the plan's order."""
        rows = {}
        for name, (status, why) in self.state.statuses().items():
            facts = None
            if name in self.state.states:
                facts = self.facts_of(self.state.states[name])
            if facts and status == "failed":
                why = f"{facts.stop_reason}: {facts.detail}".removesuffix(": ")
            standing = self._standing_of(status, facts)
            rows[name] = TaskRow(self.state.tasks[name], status, standing, why, facts)
        return rows

    def facts_of(self, task: State) -> PlanTaskFacts:
        return PlanTaskFacts(task, self.state, self._live, self._inboxes)

    def _standing_of(self, status: TaskStatus, facts: PlanTaskFacts | None) -> str:
        """`facts` is None for a task that has not begun."""
        if status == "running" and not self.going:
            return "interrupted"
        if facts is None:
            return status
        if facts.fate == "accepted":
            return "accepted"
        if status == "running" and facts.standing in ("pausing", "paused", "stopping"):
            return facts.standing
        if status == "waiting" and facts.standing == "interrupted":
            return facts.standing
        return status

    @property
    def landed(self) -> list[PlanTaskFacts]:
        found = [self.rows[landing.task].facts for landing in self.state.landings]
        return [facts for facts in found if facts]

    @property
    def blockers(self) -> list[str]:
        return [f"{name}: {text}" for name, row in self.rows.items() for text in row.blockers]

    @property
    def changed_checks(self) -> Sequence[str]:
        return ()  # each task answers for its own, and `caveats` names them

    @property
    def caveats(self) -> list[str]:
        """What a reviewer should know about the tasks that landed."""
        found = []
        for facts in self.landed:
            name = facts.state.task.id
            found += [f"{name}: {text}" for text in facts.unproven]
            if facts.other_changed_checks:
                found.append(f"{name} changed your checks: {', '.join(facts.other_changed_checks)}")
        for guard in self.state.unguarded:
            found.append(f"`{one_line(guard)}` failed at the start, and named no test to guard.")
        return found

    @property
    def unsteady_checks(self) -> list[str]:
        """Name the checks that are flaky, and say if checks had to take turns."""
        plan = self.state
        tests_by_check: dict[str, set[str]] = {}
        for flaked in plan.flaked:
            tests_by_check.setdefault(flaked.check, set()).update(flaked.tests)
        for task in self.task_states:
            if task.flaky:
                check = task.settings.verify or ""
                tests_by_check.setdefault(check, set()).update(task.flaky_tests)
        lines = []
        for check, tests in tests_by_check.items():
            where = ""
            if tests:
                where = f", in {listed(sorted(tests), 10)}"
            lines.append(f"`{one_line(check)}` is flaky{where}.")
        if len(lines) > MOST_FLAKY_SHOWN + 1:
            lines[MOST_FLAKY_SHOWN:] = [f"{len(lines) - MOST_FLAKY_SHOWN} more checks are flaky."]
        if plan.crowded:
            lines.append(
                f"`{one_line(plan.crowded.check)}` failed beside other checks and passed alone, so "
                "checks then ran one at a time. TILLDONE_JOB can give each job a port of its own."
            )
        return lines

    @property
    def left_alone(self) -> list[str]:
        return list(wording.left_alone(self.state.start.left_alone))

    @property
    def steering(self) -> list[str]:
        texts = [event.text for event in self.state.steering]
        for task in self.task_states:
            texts += task.steering
        for waiting in self._inboxes.values():
            texts += waiting
        return list(dict.fromkeys(texts))

    @property
    def why_no_worker(self) -> str:
        if self.closed or self.done or self.state.has_work_left:
            return super().why_no_worker
        return f"No task of {self.id} is left that can run, so no worker would hear this."

    @property
    def another_worker_may_start(self) -> bool:
        if not self.going or is_winding_down(self.state):
            return False
        for row in self.rows.values():
            if row.facts is None and row.status in ("waiting", "running"):
                return True
            if row.facts and row.facts.another_worker_may_start:
                return True
        return False

    @property
    def has_worker_at_work(self) -> bool:
        return any(row.facts.has_worker_at_work for row in self.rows.values() if row.facts)

    @property
    def task_states(self) -> list[State]:
        return list(self.state.states.values())

    def higher_limits(self) -> dict[str, str]:
        return advice.plan_limits(self.state)

    def _status_while_going(self) -> str:
        """A plan that was asked to pause is paused once each of its running tasks is."""
        running = [row for row in self.rows.values() if row.status == "running"]
        if self.state.paused and all(row.standing == "paused" for row in running):
            return "paused"
        return "running"

    @cached_property
    def _failed_by_remedy(self) -> dict[Remedy, list[PlanTaskFacts]]:
        groups: dict[Remedy, list[PlanTaskFacts]] = {}
        for row in self.rows.values():
            if row.status == "failed" and row.facts:
                groups.setdefault(row.facts.remedy, []).append(row.facts)
        return groups

    def _advice_once_stopped(self) -> str:
        """Give the advice of the tasks that failed, with a line for each remedy."""
        if self.done and self.acceptable:
            return advice.REMEDIES["completed"].text
        lines = []
        for remedy, tasks in list(self._failed_by_remedy.items())[:MOST_REMEDIES]:
            lines.append(f"{listed([task.state.task.id for task in tasks])}: {remedy.text}")
        return "\n".join(lines)

    def _commands_to_go_on(self) -> list[Command]:
        """Where several tasks need the same remedy, its commands name the first of them."""
        resume = advice.resume_command(self.id, self.higher_limits())
        groups = list(self._failed_by_remedy.items())
        failed = [task for _, tasks in groups for task in tasks]
        to_allow = [task for task in failed if task.needs_allow]
        to_review = [task for task in failed if task.stop_reason == "needs_review"]
        commands = []
        for task in to_allow[:MOST_REMEDIES]:
            purpose = f"read how {task.state.task.id} changed your checks"
            commands.append(Command(f"tilldone diff {task.id}", purpose))
        for remedy, tasks in groups[:MOST_REMEDIES]:
            commands += remedy.commands(tasks[0].id)
        if to_review:
            line, purpose = advice.refusing(resume, to_review[0].id)
            commands.append(Command(line, f"{purpose} of {to_review[0].state.task.id}"))
        left = [row for row in self.rows.values() if row.status not in ("landed", "blocked")]
        if len(left) > len(to_review):  # or a bare resume could only stop in the same way
            commands.append(resume)
        if to_allow:
            globs = [glob for task in to_allow for glob in task.needs_allow]
            commands.append(advice.allowing(resume, globs, in_plan=True))
        return list(dict.fromkeys(commands))

    def _commands_once_stopped(self) -> list[Command]:
        plan = self.state
        commands = self._commands_to_go_on()
        for name in plan.failed:
            if self._own_verify_never_ran(name):
                line = shlex.join(["tilldone", "run", plan.place.task_file or "", "--task", name])
                commands.append(Command(line, "if you correct its verify command in the plan"))
        if self.acceptable:
            commands.append(Command(f"tilldone diff {self.id}", "review the work"))
            for earlier in plan.start.builds_on:
                commands.append(Command(f"tilldone accept {earlier}", "it builds on this"))
            commands.append(self._accept_command("commit the tasks that landed"))
        if self.can_be_revised:
            commands.append(advice.revise_command(self.id, plan))
        commands.append(advice.discard_command(self.id))
        return commands

    def _own_verify_never_ran(self, name: str) -> bool:
        plan = self.state
        if name not in plan.started or not plan.tasks[name].verify:
            return False
        return name not in plan.states or plan.states[name].baseline is None
