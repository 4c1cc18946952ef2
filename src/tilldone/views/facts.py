"""The facts that can be told of every run. Each is derived here or in a subclass, and only once.

Facts describe one instant. Some are cached, so make new ones after the state has changed.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from tilldone.errors import TilldoneError
from tilldone.journal.follow import AnyState
from tilldone.rules import revising
from tilldone.rules.events import Accepted, Denial, Stopped, StopReason, Version
from tilldone.rules.state import State
from tilldone.rules.text import listed
from tilldone.system.repository import Repository
from tilldone.views import wording
from tilldone.views.advice import Command, resume_command
from tilldone.views.amendments import amendment_lines

BIG_FILE_MB = 50
_WINDING_DOWN = {"pause": "pausing", "stop": "stopping"}

# The steering that waits in inboxes for a run to be resumed, by the run's name.
Inboxes = Mapping[str, Sequence[str]]


def is_at_work(state: State) -> bool:
    """Tell whether the journal ends while a worker is running."""
    return state.step == "work" and not state.undecided


class RunFacts(ABC):
    def __init__(self, state: AnyState, live: bool = False, inboxes: Inboxes | None = None) -> None:
        """`live` says that a process is driving the run, or the plan that it is a task of."""
        self.state = state
        self.id = state.id
        # A plan's task, such as RALPH-007.3, is resumed and accepted with its plan, RALPH-007.
        self.owner_id = state.id.partition(".")[0]
        self.in_plan = self.owner_id != state.id
        self._live = live
        self._inboxes = inboxes or {}

    @property
    def going(self) -> bool:
        return self._live and self.state.stop is None

    @property
    def done(self) -> bool:
        return self.state.completed

    @property
    def fate(self) -> Literal["accepted", "discarded"] | None:
        return self.state.fate

    @property
    def stop(self) -> Stopped | None:
        """Why the run stopped, as the user should hear it."""
        return self.state.stop

    @property
    def status(self) -> str:
        if self.fate:
            return self.fate
        if self.going:
            return self._status_while_going()
        if self.done:
            return "completed"
        return "stopped"

    @property
    def stop_reason(self) -> StopReason | None:
        """None while the run is going. One that is neither going nor stopped was killed."""
        if self.stop:
            return self.stop.reason
        if self.going:
            return None
        return "interrupted"

    @property
    def standing(self) -> str:
        """The status, told more exactly for a run that stopped short or is about to."""
        if self.status == "stopped" and self.stop_reason:
            return self.stop_reason
        if self.status == "running" and self.state.asked:
            return _WINDING_DOWN[self.state.asked.action]
        return self.status

    @property
    def detail(self) -> str:
        if self.stop:
            return self.stop.detail
        return ""

    @property
    def headline(self) -> str:
        """The verdict, and then what the user did with the work."""
        if self.closed and not self.going:
            return f"{self.verdict} It was {self.fate}."
        return self.verdict

    @property
    def spending(self) -> str:
        return wording.spending(self.state.usage, self.state.seconds)

    @property
    def closed(self) -> bool:
        """Whether the run was discarded, or accepted with nothing left to resume."""
        if self.fate == "accepted" and self.state.has_work_left:
            return self.state.discarded
        return self.fate is not None

    @property
    def accepted(self) -> Accepted | None:
        """Where the work went, once all of it that is finished has been accepted."""
        return self.state.accepted

    @property
    def pull_requests(self) -> list[str]:
        """The addresses of those that hold its work."""
        return list(self.state.published)

    @property
    def revisions(self) -> list[str]:
        """The changes that the user asked for after the work was finished."""
        return [revised.text for revised in self.state.revisions]

    @property
    def can_be_revised(self) -> bool:
        return not (self.going or self.in_plan) and revising.why_not(self.state) is None

    @property
    def awaits_push(self) -> bool:
        """Whether the work is a change that was asked for on a pull request."""
        return revising.unsent_branch(self.state) is not None

    @property
    def advice(self) -> str:
        """What the user should do next. It is empty where the commands say it all."""
        if self.closed:
            return self._advice_once_closed()
        if not self.going:
            return self._advice_once_stopped()
        if self.status == "paused":
            return "It is paused."
        if self.state.asked:
            return f"It will {self.state.asked.action} after this iteration."
        return "Let it run."

    @property
    def commands(self) -> list[Command]:
        """The exact commands with which the user can go on."""
        if self.status == "paused":
            return [resume_command(self.owner_id, {})]
        if self.going:
            return []
        if self.closed:
            return self._commands_once_closed()
        return self._commands_once_stopped()

    @property
    def why_no_worker(self) -> str:
        """Why steering is refused. It is empty if a worker may come, now or after a resume."""
        if self.closed:
            return f"{self.id} was {self.fate}. Start a new run with `tilldone run`."
        if self.done:
            instead = "Start a new run for a change."
            if self.can_be_revised:
                instead = f'Ask for a change with `tilldone revise "TEXT" {self.id}`.'
            return f"{self.id} has completed, so no worker would hear this. {instead}"
        return ""

    @property
    def has_worker_at_work(self) -> bool:
        return self.going and any(map(is_at_work, self.task_states))

    def when_steering_is_heard(self, *, now: bool) -> str:
        """Say which worker would hear steering that is given at this moment."""
        if now and self.has_worker_at_work:
            return "Any worker that is running starts again, and is told."
        if self.status == "paused":
            return "The next worker will be told, once the run goes on."
        if self.another_worker_may_start:
            return "The next worker will be told, unless the work is done before one starts."
        after = f"after `tilldone resume {self.owner_id}`"
        if self.has_worker_at_work:
            return (
                f"No further worker will start, so it is only heard {after}. "
                "To tell the one that is running, steer and restart it (--now)."
            )
        return f"The next worker will be told, {after}."

    @property
    def unheard_steering(self) -> list[str]:
        heard: set[str] = set()
        for task in self.task_states:
            heard.update(task.steering[: task.heard])
        return [text for text in self.steering if text not in heard]

    @property
    def amendments(self) -> list[str]:
        """What the work as it stands does to the user's checks. Every view shows this first."""
        lines = []
        for task in self.task_states:
            last = task.result_iteration
            if task.moved or not (last and last.proof):
                continue
            label = "" if task is self.state else f"[{task.task.id}] "
            lines += [label + line for line in amendment_lines(last.proof.amendments)]
        return lines

    @property
    def denials(self) -> list[Denial]:
        """The tools that agents were not allowed to use, added up over the run."""
        return wording.added_up(each for task in self.task_states for each in task.denials)

    @property
    def troubles(self) -> list[str]:
        """What hindered the run without being the work's fault: a flaky verify, denied tools."""
        return [*self.unsteady_checks, *wording.denial_lines(self.denials)]

    @property
    def unsteady_checks(self) -> list[str]:
        """Name the checks that both passed and failed on the same files."""
        lines = []
        for task in self.task_states:
            if task.flaky:
                lines.append("Verify is flaky: it both passed and failed on the same files.")
            if task.flaky_tests:
                lines.append(f"Flaky tests: {listed(task.flaky_tests, 20)}")
        return lines

    @cached_property
    def big_files(self) -> list[str]:
        """A warning for each file of the finished work that is too big for a git history."""
        state = self.state
        if self.going or self.closed or self.work == state.base:
            return []
        try:
            repo = Repository.around(Path(state.place.root))
            sizes = repo.big_files(state.base.tree, self.work.tree, BIG_FILE_MB * 2**20)
        except TilldoneError:  # the repository, or the work in it, is gone
            return []
        warnings = []
        for path, size in sizes.items():
            warnings.append(
                f"The work holds a file of {size / 2**20:,.0f} MB: {path}. "
                "Once it is committed, it stays in your history."
            )
        return warnings

    def _advice_once_closed(self) -> str:
        if self._commands_once_closed():
            return "Once the pull request is reviewed, its comments can go to a worker."
        return f"Nothing: the work was {self.fate}."

    def _commands_once_closed(self) -> list[Command]:
        """Where a plan has several pull requests, each task gives the command for its own."""
        if len(self.pull_requests) != 1 or self.state.discarded:
            return []
        return [Command(f"tilldone revise --from-pr {self.id}", "take up its review")]

    def _accept_command(self, purpose: str) -> Command:
        if self.awaits_push:
            return Command(f"tilldone accept {self.owner_id} --pr", "push it to the pull request")
        return Command(f"tilldone accept {self.id}", purpose)

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def work(self) -> Version:
        """What an accept would take."""

    @property
    @abstractmethod
    def verdict(self) -> str:
        """One sentence that says whether the run is done."""

    @property
    @abstractmethod
    def size(self) -> str:
        """How much has been done, in iterations or in tasks."""

    @property
    @abstractmethod
    def acceptable(self) -> bool:
        """Whether there is finished work to accept."""

    @property
    @abstractmethod
    def blockers(self) -> list[str]: ...

    @property
    @abstractmethod
    def changed_checks(self) -> Sequence[str]: ...

    @property
    @abstractmethod
    def steering(self) -> list[str]:
        """All that the user has said to its workers, heard or not."""

    @property
    @abstractmethod
    def another_worker_may_start(self) -> bool:
        """Whether one may start with no resume."""

    @property
    @abstractmethod
    def task_states(self) -> Iterable[State]:
        """The states in which workers run: a task's own, or those of a plan's tasks."""

    @abstractmethod
    def higher_limits(self) -> dict[str, str]:
        """Return a higher value for each limit in the way, by its name in the settings."""

    @abstractmethod
    def _status_while_going(self) -> str: ...

    @abstractmethod
    def _advice_once_stopped(self) -> str: ...

    @abstractmethod
    def _commands_once_stopped(self) -> list[Command]: ...
