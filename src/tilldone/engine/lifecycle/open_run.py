"""A run whose journal is open for writing, and all that differs between its kinds.

Starting, resuming, accepting and discarding are each written once, against `OpenRun`. Whatever a
task and a plan do differently on the way is a method here, answered by `OpenTask` and `OpenPlan`.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilldone.engine.preflight import Adapters, require_installed, require_sound
from tilldone.engine.steps.checking import require_runnable
from tilldone.engine.workspace import Workspace
from tilldone.journal.follow import AnyState, Observer
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.task import Sign


class Piece(NamedTuple):
    """One task's work."""

    before: str  # the tree that it was built on
    after: str  # the tree with the work in it
    work: State
    owner: str = ""  # in a plan: the task that it is a change to, or else its own id
    subject: str = ""  # of its commit, if the task's own would not say what is new

    @property
    def task(self) -> str:
        """Its id in a plan. It is empty for a run of one task."""
        return self.work.task.id


class Work(NamedTuple):
    """What one accept takes."""

    pieces: Sequence[Piece]  # in the order of their commits; none if all was taken before
    proven_tree: str  # the one result that needs no new proof
    builds_on: Sequence[tuple[Piece, ev.Accepted]] = ()  # what it needs of earlier accepts
    left: Sequence[Piece] = ()  # what is finished too, and stays for a later accept


class OpenRun(ABC):
    """Whoever makes one holds the run's lock, and closes it afterwards."""

    workspace: Workspace

    def __init__(self, run: Run, observers: Sequence[Observer], adapters: Adapters) -> None:
        self.run = run
        self.adapters = adapters
        self.held = contextlib.ExitStack()  # what is released when the run is closed

    def close(self) -> None:
        self.held.close()

    @property
    @abstractmethod
    def state(self) -> AnyState: ...

    @property
    @abstractmethod
    def has_begun_work(self) -> bool:
        """Whether any worker was started, so that there may be something to lose."""

    @abstractmethod
    def record(self, event: ev.Event) -> None:
        """Append an event to the journal, apply it to the state, and tell the observers."""

    @abstractmethod
    def advance(self) -> AnyState:
        """Drive the run until it stops."""

    # Resuming

    @abstractmethod
    def end_leftovers(self) -> None:
        """End the processes that an earlier holder of the run left behind."""

    @abstractmethod
    def require_resumable(self, settings: Settings) -> None:
        """Refuse settings with which the run could not go on. Nothing is changed."""

    @abstractmethod
    def record_resume(self, settings: Settings) -> None:
        """Record that the run goes on with these settings."""

    def require_able_here(self, settings: Settings, version: ev.Version, goal: str = "") -> None:
        """Refuse settings that this machine cannot run. A new command is tried on `version`."""
        require_sound(settings, self.adapters)
        require_installed(settings, self.adapters)
        require_runnable(self.workspace, settings, version, goal)

    def require_own_branch(self) -> None:
        self.workspace.repo.require_own_branch(self.state.place.branch, self.state.base.commit)

    # Accepting

    @abstractmethod
    def work_to_accept(self, tasks: Sequence[str], *, force: bool) -> Work:
        """Return the work of these tasks, or with none all of it. Refuse if it is not finished."""

    @abstractmethod
    def objections(self, base: str, commit: str, trees: Mapping[str, str]) -> Sequence[str]:
        """Prove the work again as `commit`, which has it merged onto `base`. Say what is wrong.

        `trees` has the tasks that were merged, and the tree after each.
        """

    @abstractmethod
    def signs(self, accepted: ev.Accepted) -> Sequence[Sign]:
        """Return what was learned in the work that is accepted."""

    @abstractmethod
    def settle_accept(self, accepted: ev.Accepted) -> list[str]:
        """Mark the tasks and put things in order, once the work is delivered. Return notes."""

    @abstractmethod
    def remove_accepted_checkouts(self) -> None:
        """Remove the checkouts that hold nothing but accepted work."""

    # Discarding

    def branches(self) -> dict[str, ev.Version]:
        """Return each branch of the run, with the base that it began on."""
        return {self.state.place.branch: self.state.base}

    def other_refs(self) -> list[str]:
        """Return the refs, other than branches, that keep the run's commits."""
        return []
