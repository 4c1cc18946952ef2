"""The former name of `RunView.markdown`."""

from tilldone.journal.follow import AnyState
from tilldone.views.run_view import view_of


def markdown(state: AnyState, *, live: bool = False) -> str:
    return view_of(state, live).markdown()
