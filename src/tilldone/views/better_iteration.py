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
    if state.search or state.stop is None or state.completed or state.fate or state.moved:
        return None
    counts = {}
    for iteration in state.iterations:
        if iteration.checks:
            counts[iteration.number] = _tests_passed(iteration)
    if not counts:
        return None
    now = counts[max(counts)]
    # What the proof refused may have passed its tests by changing them.
    honest = [number for number in counts if not _was_refused(state.iterations[number - 1])]
    best = max(reversed(honest), key=counts.__getitem__, default=None)
    if best is None or counts[best] <= now:
        return None
    sentence = (
        f"Iteration {best} passed {counted(counts[best], 'test')}, and the last passes {now}."
    )
    if state.settings.in_place:
        return BetterIteration(best, sentence, None)
    rewind = Command(f"tilldone rewind {best} {state.id}", f"go back to iteration {best}")
    return BetterIteration(best, sentence, rewind)


def _tests_passed(iteration: Iteration) -> int:
    tests = deciding_check(iteration).tests
    return tests.passed if tests else 0


def _was_refused(iteration: Iteration) -> bool:
    return iteration.proof is not None and not iteration.proof.holds
