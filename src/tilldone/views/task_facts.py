"""The facts of one task's run, alone or as a task of a plan."""

from collections.abc import Sequence
from functools import cached_property

from tilldone.rules.decision import CODES
from tilldone.rules.events import Stopped, Version
from tilldone.rules.evidence import Proof, Verdict, VerifyResult
from tilldone.rules.state import Iteration, State
from tilldone.rules.steps import BOUNDS
from tilldone.rules.text import counted, one_line
from tilldone.system.secrets import mask
from tilldone.views import advice, wording
from tilldone.views.advice import Command, Remedy
from tilldone.views.amendments import new_test_lines
from tilldone.views.better_iteration import BetterIteration, better_iteration
from tilldone.views.blockers import blockers_of, gate_objections
from tilldone.views.facts import RunFacts, is_at_work
from tilldone.views.metric import MetricFacts, metric_facts

_LIMITS = ("max_iterations", "budget_exhausted")


class TaskFacts(RunFacts):
    state: State

    @property
    def stop(self) -> Stopped | None:
        if self._was_moved_while_stopped():
            return Stopped("interrupted", "It was rewound, and no worker has run since.")
        return self.state.stop

    @property
    def title(self) -> str:
        return one_line(mask(self.state.task.title or self.state.task.goal))

    @property
    def work(self) -> Version:
        return self.state.result

    @property
    def size(self) -> str:
        return counted(len(self.state.iterations), "iteration")

    @property
    def acceptable(self) -> bool:
        return self.state.completed and not self.in_plan

    @property
    def code(self) -> str | None:
        return CODES.get(self.stop_reason or "")

    @property
    def verdict(self) -> str:
        state = self.state
        if self.going:
            at = f"at iteration {state.number} of {state.iteration_limit}"
            return f"{self.id} is {self.standing}, {at}."
        if self.done:
            return f"{self.id} is done: completed in {self.size}."
        why = str(self.stop_reason)
        if self.code:
            why += f" ({self.code})"
        return f"{self.id} is not done: {why} after {self.size}."

    @property
    def last_proof(self) -> Proof | None:
        """The proof of the iteration that made the work, even if the work was moved since."""
        if self.state.result_iteration:
            return self.state.result_iteration.proof
        return None

    @property
    def proof(self) -> Proof | None:
        """The proof of the work as it stands. A rewind or a merge leaves it with none."""
        if self.state.moved:
            return None
        return self.last_proof

    @property
    def changed_checks(self) -> Sequence[str]:
        proof = self.last_proof
        if not proof:
            return ()
        amended = [amendment.path for amendment in proof.amendments]
        return list(dict.fromkeys([*amended, *proof.changed_checks]))

    @property
    def other_changed_checks(self) -> list[str]:
        """The changed checks in which no amendment was found, or none was looked for."""
        if not self.proof:
            return []
        amended = {amendment.path for amendment in self.proof.amendments}
        return [path for path in self.proof.changed_checks if path not in amended]

    @property
    def check(self) -> VerifyResult | None:
        """The latest result of verify."""
        if self.state.moved:
            return None
        for iteration in reversed(self.state.iterations):
            if iteration.checks and (iteration.kept or not self.state.search):
                return wording.deciding_check(iteration)
        return self.state.baseline

    @property
    def gate(self) -> Verdict | None:
        """What the gate said of the work as it stands."""
        return self.state.verdicts.get(self.state.result.tree)

    @property
    def unproven(self) -> list[str]:
        """What was taken on trust because of the run's settings."""
        state = self.state
        if not state.settings.verify:
            return ["There is no verify command, so only the judges vouch for the work."]
        if state.gate_on or not state.needs_gate:
            return []
        what = "the goal is met"
        if state.task.criteria:
            what = "the criteria are met"
        if state.checklist:
            what = f"the items of {state.checklist.path} are done"
        return [f"The gate was off (--no-gate), so only the worker vouched that {what}."]

    @property
    def new_tests(self) -> list[str]:
        """What the tests that the work added show."""
        if self.proof:
            return list(new_test_lines(self.proof))
        return []

    @property
    def caveats(self) -> list[str]:
        """All that is not proven: what the proof could not check, and what was taken on trust."""
        if self.proof:
            return [*self.proof.notes, *self.unproven]
        return self.unproven

    @cached_property
    def blockers(self) -> list[str]:
        last = self.state.last
        if self.state.completed or last is None:
            return []
        if self.state.search:  # a miss is no blocker
            return list(filter(None, [last.worked.claims.blocked]))
        return blockers_of(self.state, last) + gate_objections(self.gate) + self._hidden_stop(last)

    @property
    def steering(self) -> list[str]:
        return list(dict.fromkeys([*self.state.steering, *self._inboxes.get(self.id, ())]))

    @property
    def another_worker_may_start(self) -> bool:
        state = self.state
        if not self.going or state.ending or self.standing == "stopping":
            return False
        begun = len(state.iterations)
        if is_at_work(state):
            begun += 1
        return begun < state.iteration_limit

    @property
    def task_states(self) -> list[State]:
        return [self.state]

    @property
    def remedy(self) -> Remedy:
        """What to do about the task's stop."""
        reason = self.stop_reason or "interrupted"
        last = self.state.last
        if self.stop and self.stop.cause == "max_wait":
            return advice.AFTER_MAX_WAIT
        if self.state.search and reason == "stagnation":
            return advice.AFTER_MANY_MISSES
        if self.done and not self.can_be_revised:
            return advice.AFTER_FINAL_WORK
        remedy = advice.REMEDIES[reason]
        # After a bound the verifier knows best. Any other reason has a remedy of its own.
        if reason in BOUNDS and last and last.review and last.review.next:
            return remedy._replace(text=one_line(last.review.next, 1000))
        return remedy

    @cached_property
    def better_iteration(self) -> BetterIteration | None:
        """An earlier iteration that passed more tests than the work as it stands."""
        if self.going or self.closed:
            return None
        return better_iteration(self.state)

    @cached_property
    def metric(self) -> MetricFacts | None:
        return metric_facts(self.state)

    @property
    def needs_allow(self) -> Sequence[str]:
        """The globs that the user can allow, to let the work's changes to the checks stand."""
        if self.proof and not self.state.completed:
            return self.proof.needs_allow
        return ()

    def higher_limits(self) -> dict[str, str]:
        return advice.task_limits(self.state)

    def _was_moved_while_stopped(self) -> bool:
        """Tell whether the stop's detail is only the remark that a rewind left for a worker."""
        state = self.state
        return bool(state.stop and state.moved and state.stop.detail == state.moved.remark)

    def _hidden_stop(self, last: Iteration) -> list[str]:
        """Recall why the run had stopped, if a resume then only ran into a limit."""
        decision = last.decision
        if not decision or decision.stop_reason in (None, *_LIMITS):
            return []
        if self.stop_reason not in _LIMITS:
            return []
        return [f"Before it was resumed, it stopped as {decision.stop_reason}. {decision.detail}"]

    def _status_while_going(self) -> str:
        if self.state.step == "rest":
            return "paused"
        if self.state.step == "wait":
            return "waiting"
        return "running"

    def _advice_once_stopped(self) -> str:
        return self.remedy.text

    def _commands_once_closed(self) -> list[Command]:
        if not self.done:  # work that was taken unfinished cannot be revised
            return []
        return super()._commands_once_closed()

    def _commands_once_stopped(self) -> list[Command]:
        if self.done:
            review = Command(f"tilldone diff {self.id}", "review the work")
            commands = [review, self._accept_command("commit it")]
            if self.can_be_revised:
                commands.append(advice.revise_command(self.id, self.state))
        else:
            commands = self._commands_to_go_on() + self._commands_to_take_it_unfinished()
        return [*commands, advice.discard_command(self.id)]

    def _commands_to_take_it_unfinished(self) -> list[Command]:
        if self.awaits_push:  # the rest of the work is on the pull request's branch
            return []
        force = f"tilldone accept {self.id} --force"
        if not self.state.search:
            return [Command(force, "take it unfinished")]
        if self.state.search.has_gain:
            return [Command(force, "take the best tree so far")]
        return []

    def _commands_to_go_on(self) -> list[Command]:
        """Changed checks may be a cheat, so reading them comes first, and allowing them last."""
        resume = advice.resume_command(self.owner_id, self.higher_limits())
        diff = f"tilldone diff {self.id}"
        commands = []
        if self.needs_allow:
            commands.append(Command(diff, "read the changes to your checks"))
        if self.better_iteration and self.better_iteration.rewind:
            commands.append(self.better_iteration.rewind)
        commands += self.remedy.commands(self.id)
        if self.stop_reason == "needs_review":
            commands.append(advice.refusing(resume, self.id))
        else:
            commands.append(resume)
        if self.needs_allow:
            commands.append(advice.allowing(resume, self.needs_allow, in_plan=self.in_plan))
        else:
            commands.append(Command(diff, "see the work so far"))
        return commands
