"""Notice the same failure coming back across iterations.

It happens in two stages. When a failure has shown three times in five iterations, the next worker
is ordered to take a new approach. When it shows three more times after that order, the run stops.

Good work can leave a failure as it was for a long time: a port passes no test until its last file
is done. So the verifier is asked before each stage, and its yes starts the count anew.
"""

import itertools

from tilldone.rules.assessment import PATIENCE, Assessment
from tilldone.rules.failures import error_line
from tilldone.rules.progress import got_closer
from tilldone.rules.text import listed, one_line

WINDOW = 5  # wide enough for A, B, A, B, A


def needs_warning(seen: Assessment) -> bool:
    """Tell whether this failure has reached the first stage."""
    return _repeats(seen, after=0) >= PATIENCE and _warned_at(seen) is None


def outlasted_warning(seen: Assessment) -> bool:
    """Tell whether this failure has reached the second stage."""
    warned = _warned_at(seen)
    return warned is not None and _repeats(seen, after=warned) >= PATIENCE


def failure_name(seen: Assessment) -> str:
    """Name the failure in one line: by its tests, its error or the proof's objections."""
    check = seen.now.failed_check
    name = ""
    if check:
        name = listed(check.failing, 3) or error_line(check.excerpt)
    elif seen.proof:
        name = " ".join(seen.proof.objections)
    return one_line(name, 160)


def _repeats(seen: Assessment, *, after: int) -> int:
    """Count this failure in the window, in the iterations whose number is above `after`."""
    failure = seen.facts.failure
    if not failure:
        return 0
    count = 0
    for iteration, decided in itertools.islice(seen.newest_first(), WINDOW):
        if iteration.number <= after:
            break
        if got_closer(seen.state, iteration, decided.progressed):
            break
        if decided.failure == failure:
            count += 1
    return count


def _warned_at(seen: Assessment) -> int | None:
    """Find the iteration at which this failure's third showing led to a new approach.

    A worker may ask for a new approach by itself, earlier. Such an order is not the warning.
    """
    state = seen.state
    failure = seen.facts.failure
    if not failure:
        return None
    for number in state.stretch.gutters.get(failure, ()):
        window = state.iterations[max(state.stretch.start, number - WINDOW) : number]
        failures = [iteration.decision.failure for iteration in window if iteration.decision]
        if failures.count(failure) >= PATIENCE:
            return number
    return None
