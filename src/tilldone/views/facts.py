"""The facts that can be told of every run. Each is derived here or in a subclass, and only once.

Facts describe one instant. Some are cached, so make new ones after the state has changed.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from tilldone.errors import TilldoneError
from tilldone.journal.follow import AnyState
from tilldone.rules.events import Denial, StopReason
from tilldone.rules.state import State
from tilldone.rules.text import listed
from tilldone.system.repository import Repository
from tilldone.views import wording
from tilldone.views.advice import Command
from tilldone.views.amendments import amendment_lines

BIG_FILE_MB = 50


class RunFacts(ABC):
    def __init__(self, state: AnyState, live: bool = False) -> None:
        self.state = state
        self.id = state.id
        self.going = live and state.stop is None
        # A plan's task, such as RALPH-007.3, is resumed and accepted with its plan, RALPH-007.
        self.owner_id = state.id.partition(".")[0]
        self.in_plan = self.owner_id != state.id
        self._live = live

    @property
    def status(self) -> str:
        if self.state.fate:
            return self.state.fate
        if self.going:
            return self._status_while_going()
        if self.state.completed:
            return "completed"
        return "stopped"

    @property
    def stop_reason(self) -> StopReason | None:
        """None while the run is going. One that is neither going nor stopped was killed."""
        if self.state.stop:
            return self.state.stop.reason
        if self.going:
            return None
        return "interrupted"

    @property
    def standing(self) -> str:
        """The status, or for a run that stopped short, the reason."""
        if self.status == "stopped" and self.stop_reason:
            return self.stop_reason
        return self.status

    @property
    def detail(self) -> str:
        if self.state.stop:
            return self.state.stop.detail
        return ""

    @property
    def headline(self) -> str:
        """The verdict, and then what the user did with the work."""
        if self.state.fate and not self.going:
            return f"{self.verdict} It was {self.state.fate}."
        return self.verdict

    @property
    def spending(self) -> str:
        return wording.spending(self.state.usage, self.state.seconds)

    @property
    def advice(self) -> str:
        """What the user should do next. It is empty where the commands say it all."""
        if self.state.fate:
            return f"Nothing: the work was {self.state.fate}."
        if self.going:
            return "Let it run."
        return self._remedy()

    @property
    def commands(self) -> list[Command]:
        """The exact commands with which the user can go on."""
        if self.going or self.state.fate:
            return []
        return self._commands_once_stopped()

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
            if task.moved or not (task.last and task.last.proof):
                continue
            label = "" if task is self.state else f"[{task.task.id}] "
            lines += [label + line for line in amendment_lines(task.last.proof.amendments)]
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
        if self.going or state.fate or state.head == state.base:
            return []
        try:
            repo = Repository.around(Path(state.place.root))
            sizes = repo.big_files(state.base.tree, state.head.tree, BIG_FILE_MB * 2**20)
        except TilldoneError:  # the repository, or the work in it, is gone
            return []
        warnings = []
        for path, size in sizes.items():
            warnings.append(
                f"The work holds a file of {size / 2**20:,.0f} MB: {path}. "
                "Once it is committed, it stays in your history."
            )
        return warnings

    @property
    @abstractmethod
    def title(self) -> str: ...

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
    def steering(self) -> list[str]: ...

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
    def _remedy(self) -> str: ...

    @abstractmethod
    def _commands_once_stopped(self) -> list[Command]: ...
