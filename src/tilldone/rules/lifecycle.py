"""The life that every run has, whether it is one task's or a plan's.

A run starts, stops, may be resumed or revised any number of times, and is at last accepted or
discarded. `State` and `PlanState` add what is particular to each kind. Code that needs only what is
here does not have to ask which kind it was given.

Two things open an accepted run again: resuming a plan that has tasks left, and revising work that
went to a pull request. So a run can be accepted more than once, each time for what is new.
"""

from collections.abc import Mapping
from typing import Literal

from tilldone.errors import Refused
from tilldone.rules import events as ev
from tilldone.rules.settings import Settings


class Lifecycle:
    def __init__(self, start: ev.RunStarted | ev.PlanStarted) -> None:
        self.id = start.id
        self.place = start.place
        self.settings = start.settings
        self.base = start.place.base  # what the work is built on
        self.head = start.place.base  # the work so far
        self.now = start.at  # the time of the latest event
        self.asked: ev.Asked | None = None  # a pause or a stop that the user has asked for
        self.stop: ev.Stopped | None = None
        self.revisions: list[ev.Revised] = []
        self.accepting: ev.Accepting | None = None  # announced, and not yet recorded as done
        self.acceptances: list[ev.Accepted] = []
        self.accepted: ev.Accepted | None = None  # the last of them, if it left nothing to take
        self.last_accepted = (self.base, self.base)  # the base and the head at that time
        self.published: dict[str, ev.Published] = {}  # the latest for each pull request, by address
        self.discarded = False

    @property
    def completed(self) -> bool:
        return self.stop is not None and self.stop.reason == "completed"

    @property
    def fate(self) -> Literal["accepted", "discarded"] | None:
        """What the user did with the work in the end. None while that is still open."""
        if self.accepted:
            return "accepted"
        if self.discarded:
            return "discarded"
        return None

    @property
    def fleet(self) -> Mapping[str, str]:
        """Where the run's work is done. It is empty for a run on this machine."""
        return {}

    @property
    def has_tasks(self) -> bool:
        """False only for a plan in which nothing was left to run."""
        return True

    @property
    def has_work_left(self) -> bool:
        """Whether a resume would have something to do even after an accept. Only a plan can."""
        return False

    @property
    def has_more_to_accept(self) -> bool:
        """Whether an accept would take more than the last one took."""
        return False

    def apply_lifecycle(self, event: ev.Event) -> None:
        """Fold the part of an event that means the same to every kind of run."""
        self.now = event.at
        self._apply_running(event)
        self._apply_handover(event)

    def _apply_running(self, event: ev.Event) -> None:
        match event:
            case ev.Asked(action="go_on"):
                self.asked = None
            case ev.Asked():
                self.asked = event
            case ev.Stopped():
                self.stop = event
            case ev.Resumed():
                self.settings = event.settings
                self.stop = None
                self.asked = None
            case ev.Revised():
                self.revisions.append(event)
                self.stop = ev.Stopped("interrupted", "You asked for one more change.")

    def _apply_handover(self, event: ev.Event) -> None:
        match event:
            case ev.Resumed() | ev.Revised():
                self.accepting = None
                self.accepted = None
            case ev.Accepting():
                self.accepting = event
            case ev.Accepted():
                self.accepting = None
                self.acceptances.append(event)
                self.last_accepted = (self.base, self.head)
                if not self.has_more_to_accept:
                    self.accepted = event
            case ev.Moved(delivered=True):  # others have pushed to its pull request
                self.last_accepted = (event.base or self.base, event.version)
            case ev.Published():
                self.published[event.url] = event
            case ev.Discarded():
                self.discarded = True


def require_open(state: Lifecycle) -> None:
    """Refuse a run that was discarded, or was accepted with nothing left to do."""
    if state.accepted and not state.has_work_left:
        raise Refused(f"{state.id} was accepted. Start a new run with `tilldone run`.")
    if state.discarded:
        raise Refused(f"{state.id} was discarded. Start a new run with `tilldone run`.")


def can_go_on(state: Lifecycle, settings: Settings) -> bool:
    """Tell whether a resume with these settings has anything to do.

    It has nothing to do for a run that has completed. It is refused where it would seem to have
    done something that it has not.
    """
    if state.discarded or not state.completed:
        require_open(state)
        return True
    if (settings.verify, settings.protect) != (state.settings.verify, state.settings.protect):
        raise Refused(
            f"{state.id} has completed, so other checks would not be run. "
            "Accept it, then start a new run with them."
        )
    return False
