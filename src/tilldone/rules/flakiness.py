"""When to run a check again, and what its runs on the same files come to.

One rule serves a task's verify, the proof and a plan's merge queue. A pass at the first try is a
pass. After a failure the runs are a vote that one side must win clearly:

- The check passes once its passes lead its failures by two. One failure therefore takes three
  passes to outweigh, and a check that fails more often than it passes does not get through by
  being run until it is lucky.
- It fails once its failures lead by three, or by five where there is reason to think that the work
  is right. A check that fails one time in ten is then wrongly failed about once in 800 votes, or
  once in 30,000.
- It also fails if the vote drags on, or if it runs out of time twice, which is too dear to repeat.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from tilldone.rules.evidence import VerifyResult

Outcome = Literal["passed", "failed", "undecided"]

# What is known of the check before these runs.
Standing = Literal[
    "unknown",
    "passed_before",  # on this very work, so a failure is more likely to be chance
    "flaky",  # it has disagreed with itself, so neither one pass nor a few failures say much
]

PASSING_LEAD = 2
FLAKY_PASSES = 3  # the fewest that a flaky check needs
MOST_TIMEOUTS = 2
FAILING_LEAD: dict[Standing, int] = {"unknown": 3, "passed_before": 5, "flaky": 5}
MOST_RUNS: dict[Standing, int] = {"unknown": 10, "passed_before": 16, "flaky": 16}


def outcome(runs: Sequence[VerifyResult], standing: Standing = "unknown") -> Outcome:
    """Tell what these runs of one check on the same files come to. Undecided means: run again."""
    passes = sum(run.passed for run in runs)
    failures = len(runs) - passes
    if _passes_win(passes, failures, standing):
        return "passed"
    if failures - passes >= FAILING_LEAD[standing] or len(runs) >= MOST_RUNS[standing]:
        return "failed"
    if sum(run.timed_out for run in runs) >= MOST_TIMEOUTS:
        return "failed"
    return "undecided"


def _passes_win(passes: int, failures: int, standing: Standing) -> bool:
    if passes and not failures and standing != "flaky":
        return True
    return passes >= FLAKY_PASSES and passes - failures >= PASSING_LEAD


def settle(run: Callable[[], VerifyResult], standing: Standing = "unknown") -> list[VerifyResult]:
    """Call `run` until the outcome is decided, and return every result."""
    runs: list[VerifyResult] = []
    while outcome(runs, standing) == "undecided":
        runs.append(run())
    return runs


def failure(runs: Sequence[VerifyResult]) -> VerifyResult | None:
    """Return the first run that failed, unless there is none or the passes have outweighed it."""
    if outcome(runs) == "passed":
        return None
    for run in runs:
        if not run.passed:
            return run
    return None


def disagree(runs: Sequence[VerifyResult]) -> bool:
    """Tell whether the check both passed and failed."""
    return len({run.passed for run in runs}) > 1


def flaky_tests(runs: Sequence[VerifyResult]) -> tuple[str, ...]:
    """Name the tests that failed, if another run passed. A check may well name no tests."""
    if not disagree(runs):
        return ()
    return tuple(sorted({name for run in runs for name in run.failing}))
