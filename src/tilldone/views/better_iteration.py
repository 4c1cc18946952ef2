"""When an ordinary run stops unfinished, an earlier iteration may have come closer."""

from typing import NamedTuple

from tilldone.rules.state import Iteration, State
from tilldone.rules.text import counted
from tilldone.views.advice import Command
from tilldone.views.wording import deciding_check


class BetterIteration(NamedTuple):
    number: int
    sentence: str
    rewind: Command | None  # a run in place cannot be rewound


def better_iteration(state: State) -> BetterIteration | None:
    """Find the iteration that passed the most tests, if the work as it stands passes fewer."""
    if not _is_unfinished(state):
        return None
    verified = [iteration for iteration in state.iterations if iteration.checks]
    # What the proof refused may have passed its tests by changing them.
    honest = [iteration for iteration in verified if not _was_refused(iteration)]
    if not honest:
        return None
    closest = max(reversed(honest), key=_tests_passed)
    most = _tests_passed(closest)
    now = _tests_passed(verified[-1])
    if most <= now:
        return None
    best = closest.number
    sentence = f"Iteration {best} passed {counted(most, 'test')}, and the last passes {now}."
    if state.settings.in_place:
        return BetterIteration(best, sentence, None)
    rewind = Command(f"tilldone rewind {best} {state.id}", f"go back to iteration {best}")
    return BetterIteration(best, sentence, rewind)


def _is_unfinished(state: State) -> bool:
    """Tell whether an ordinary run has stopped short, and the user has done nothing about it."""
    if state.search or state.stop is None:
        return False
    return not (state.completed or state.fate or state.moved)


def _tests_passed(iteration: Iteration) -> int:
    tests = deciding_check(iteration).tests
    return tests.passed if tests else 0


def _was_refused(iteration: Iteration) -> bool:
    return iteration.proof is not None and not iteration.proof.holds
