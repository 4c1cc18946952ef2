"""The former names of what `run_view.py` offers."""

from collections.abc import Mapping

from tilldone.journal.follow import AnyState
from tilldone.views.run_view import view_of


def title(state: AnyState) -> str:
    return view_of(state).title


def record(state: AnyState, *, live: bool = False) -> Mapping[str, object]:
    return view_of(state, live).record()


def higher_limits(state: AnyState) -> dict[str, str]:
    return view_of(state).higher_limits()
