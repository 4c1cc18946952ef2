"""The facts of a task of a plan. Its own journal does not say whether its work has landed."""

import shlex
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from tilldone.rules import revising
from tilldone.rules.events import Accepted, Stopped
from tilldone.rules.landing import is_winding_down
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.views import advice
from tilldone.views.advice import Command, Remedy
from tilldone.views.blockers import merge_blockers
from tilldone.views.facts import Inboxes
from tilldone.views.task_facts import TaskFacts


class PlanTaskFacts(TaskFacts):
    def __init__(
        self, state: State, plan: PlanState, live: bool = False, inboxes: Inboxes | None = None
    ) -> None:
        super().__init__(state, live, inboxes)
        self.plan = plan
        self._name = state.task.id
        self._failure = plan.failed.get(self._name)
        self._plan_is_going = live and plan.stop is None

    @cached_property
    def done(self) -> bool:
        return self._name in self.plan.merged and self._name not in self.plan.batch

    @property
    def going(self) -> bool:
        """A task is going until it lands or fails, also while it waits for its turn."""
        return self._plan_is_going and not (self.done or self._failure)

    @property
    def fate(self) -> Literal["accepted", "discarded"] | None:
        if self.accepted:
            return "accepted"
        if self.plan.discarded:
            return "discarded"
        return None

    @property
    def accepted(self) -> Accepted | None:
        accepted = self.plan.taken.get(self._name)
        if accepted and accepted.commit and self._name in accepted.tasks:
            return replace(accepted, commit=accepted.tasks[self._name])
        return accepted

    @property
    def acceptable(self) -> bool:
        return self.done and not (self.accepted or self._plan_is_going)

    @property
    def pull_requests(self) -> list[str]:
        if self.accepted is None:
            return []
        published = self.plan.published.values()
        return [each.url for each in published if each.branch == self.accepted.branch]

    @property
    def revisions(self) -> list[str]:
        changes = self.plan.changes.items()
        return [f"{name}: {change.text}" for name, change in changes if self._name in change.tasks]

    @property
    def can_be_revised(self) -> bool:
        return not self._plan_is_going and revising.why_not(self.plan, self._name) is None

    @property
    def awaits_push(self) -> bool:
        change = self.plan.changes.get(self._name)
        return change is not None and change.branch is not None

    @property
    def stop(self) -> Stopped | None:
        own = super().stop
        failure = self._failure
        if self.going:
            return None
        if self.done or self._was_moved_while_stopped():
            return own
        if failure and self._was_refused_by_the_queue():
            return Stopped(failure.reason, "The merge queue gave up on it, so it has not landed.")
        if failure and not (own and own.reason == failure.reason):
            return Stopped(failure.reason, failure.detail)
        if self.state.completed:
            return Stopped("interrupted", "Its own check passes, but it has not landed yet.")
        return own

    @cached_property
    def merge_blockers(self) -> list[str]:
        return merge_blockers(self.plan, self.state)

    @cached_property
    def blockers(self) -> list[str]:
        return [*self.merge_blockers, *super().blockers]

    @property
    def steering(self) -> list[str]:
        texts = super().steering
        if self._name not in self.plan.merged:
            texts += [each.text for each in self.plan.steering if each.task in (None, self._name)]
            texts += self._inboxes.get(self.plan.id, ())
        return list(dict.fromkeys(texts))

    @property
    def has_worker_at_work(self) -> bool:
        return self._name in self.plan.running and super().has_worker_at_work

    @property
    def another_worker_may_start(self) -> bool:
        if is_winding_down(self.plan) or self._name in self.plan.merged:
            return False
        if self.status == "waiting" and self._name not in self.plan.running:
            return True
        return super().another_worker_may_start

    @property
    def remedy(self) -> Remedy:
        if self._was_refused_by_the_queue():
            return advice.AFTER_THE_MERGE_QUEUE
        if self.stop_reason == "blocked" and not self.state.touched:
            return advice.AFTER_NO_WORKER
        return super().remedy

    def higher_limits(self) -> dict[str, str]:
        """A resume is of the whole plan, so its limits must do for every task."""
        return advice.plan_limits(self.plan)

    def _was_refused_by_the_queue(self) -> bool:
        failure = self._failure
        return self.state.completed and failure is not None and failure.reason == "stagnation"

    def _status_while_going(self) -> str:
        if self._name in self.plan.merged:
            return "merged"
        if self._name not in self.plan.running:
            return "waiting"
        if self.state.completed:
            return "merging"
        return super()._status_while_going()

    def _advice_once_stopped(self) -> str:
        if self._plan_is_going and self.done:
            return f"It has landed. Accept or revise it once {self.plan.id} has stopped."
        if self._plan_is_going:
            return f"{self.remedy.text} {self.plan.id} can be resumed once it has stopped."
        return self.remedy.text

    def _commands_once_stopped(self) -> list[Command]:
        diff = f"tilldone diff {self.id}"
        if self.done:
            commands = [Command(diff, "review the work")]
            if self.acceptable:
                commands.append(self._accept_command("commit it, with the tasks that it needs"))
            if self.can_be_revised:
                commands.append(advice.revise_command(self.id, self.plan))
            return commands
        if self._plan_is_going:
            return [*self.remedy.commands(self.id), Command(diff, "see the work so far")]
        return self._commands_to_go_on()

    def _accept_command(self, purpose: str) -> Command:
        if self.awaits_push:
            return super()._accept_command(purpose)
        words = ["tilldone", "accept", self.plan.id, "--task", self._name]
        return Command(shlex.join(words), purpose)
