"""The facts of a plan's run."""

import shlex
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tilldone.rules.agreement import listed_amendments
from tilldone.rules.plan_state import PlanState, TaskStatus
from tilldone.rules.state import State
from tilldone.rules.task import Task, is_on_github
from tilldone.rules.text import counted, listed, one_line
from tilldone.views import advice, wording
from tilldone.views.advice import Command
from tilldone.views.facts import RunFacts
from tilldone.views.task_facts import TaskFacts

MOST_FLAKY_SHOWN = 5


class TaskRow(NamedTuple):
    task: Task
    status: TaskStatus
    why: str  # it failed or is blocked
    facts: TaskFacts | None  # None until the task has begun


class PlanFacts(RunFacts):
    state: PlanState

    @property
    def title(self) -> str:
        location = self.state.place.task_file or ""
        if is_on_github(location):  # a label may hold a slash
            return location
        return Path(location).name

    @property
    def size(self) -> str:
        return f"{self.state.landed} of {counted(len(self.state.tasks), 'task')}"

    @property
    def acceptable(self) -> bool:
        return self.state.landed > 0

    @property
    def verdict(self) -> str:
        if self.going:
            return f"{self.id} is {self.status}: {self.size} landed."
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
            rows[name] = TaskRow(self.state.tasks[name], status, why, facts)
        return rows

    def facts_of(self, task: State) -> TaskFacts:
        return TaskFacts(task, self._live)

    @property
    def landed(self) -> list[TaskFacts]:
        found = [self.rows[landing.task].facts for landing in self.state.landings]
        return [facts for facts in found if facts]

    @property
    def blockers(self) -> list[str]:
        return [f"{name}: {row.why}" for name, row in self.rows.items() if row.why]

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
            amended = {amendment.path for amendment in listed_amendments(facts.state)}
            changed = [path for path in facts.changed_checks if path not in amended]
            if changed:
                found.append(f"{name} changed your checks: {', '.join(changed)}")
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
        return [event.text for event in self.state.steering]

    @property
    def task_states(self) -> list[State]:
        return list(self.state.states.values())

    def higher_limits(self) -> dict[str, str]:
        plan = self.state
        raised = {}
        capped = [name for name, stop in plan.failed.items() if stop.reason == "max_iterations"]
        if capped:
            highest = max(plan.states[name].iteration_limit for name in capped)
            raised["max_iterations"] = str(2 * highest)
        if self.stop_reason == "budget_exhausted":
            raised |= advice.renewed_budgets(plan)
        for name in plan.failed:
            task = plan.states.get(name)
            if task and task.stop and task.stop.cause == "max_wait":
                raised["max_wait"] = advice.longer_wait(task)
        return raised

    def _status_while_going(self) -> str:
        if self.state.paused:
            return "paused"
        return "running"

    def _remedy(self) -> str:
        return ""  # each task that stopped has its own

    def _commands_once_stopped(self) -> list[Command]:
        plan = self.state
        commands = []
        # If all that is left waits for tasks outside the run, resuming could change nothing.
        can_go_on = any(row.status not in ("landed", "blocked") for row in self.rows.values())
        if can_go_on and not plan.completed:
            commands.append(advice.resume_command(self.id, self.higher_limits()))
        for name in plan.failed:
            if self._own_verify_never_ran(name):
                line = shlex.join(["tilldone", "run", plan.place.task_file or "", "--task", name])
                commands.append(Command(line, "if you correct its verify command in the plan"))
        if plan.landed:
            log = f"git log -p {plan.base.commit[:10]}..{plan.place.branch}"
            commands.append(Command(log, "review the work"))
            for earlier in plan.start.builds_on:
                commands.append(Command(f"tilldone accept {earlier}", "it builds on this"))
            commands.append(Command(f"tilldone accept {self.id}", "commit the tasks that landed"))
        commands.append(advice.discard_command(self.id))
        return commands

    def _own_verify_never_ran(self, name: str) -> bool:
        plan = self.state
        if name not in plan.started or not plan.tasks[name].verify:
            return False
        return name not in plan.states or plan.states[name].baseline is None
