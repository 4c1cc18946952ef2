"""The former names of what `run_view.py` offers."""

from collections.abc import Iterator

from tilldone.rules.state import State
from tilldone.views.run_view import briefing_of as briefing
from tilldone.views.run_view import narration, view_of

__all__ = ["briefing", "narration", "summary"]


def summary(state: State) -> Iterator[str]:
    return view_of(state).summary()
