"""One view of a run. This is the only module of the views that asks: a task or a plan?"""

from collections.abc import Iterator, Mapping

from tilldone.journal.follow import AnyState
from tilldone.rules import events as ev
from tilldone.views import either, evidence


class RunView:
    def __init__(self, state: AnyState, live: bool) -> None:
        self.state = state
        self.live = live

    @property
    def title(self) -> str:
        return either.title(self.state)

    @property
    def status(self) -> str:
        return either.status(self.state, live=self.live)

    @property
    def headline(self) -> str:
        return either.headline(self.state, live=self.live)

    def record(self) -> Mapping[str, object]:
        return either.record(self.state, live=self.live)

    def summary(self) -> Iterator[str]:
        return either.summary(self.state, live=self.live)

    def markdown(self) -> str:
        return evidence.markdown(self.state, live=self.live)

    def higher_limits(self) -> dict[str, str]:
        return either.higher_limits(self.state)


def view_of(state: AnyState, live: bool = False) -> RunView:
    """Return the view of a run as it stands. `live` says that a process is driving the run."""
    return RunView(state, live)


def narration(state: AnyState, event: ev.Event) -> Iterator[str]:
    """Return the lines that tell of an event, which `state` has had applied."""
    return either.narration(state, event)
