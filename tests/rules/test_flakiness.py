"""The vote among the runs of one check."""

import itertools
import random

import pytest

from tilldone.rules import flakiness
from tilldone.rules.evidence import VerifyResult

RESULTS = {
    "P": VerifyResult(exit_code=0),
    "F": VerifyResult(exit_code=1, failing=("test_a",)),
    "T": VerifyResult(exit_code=-15, timed_out=True),
}


@pytest.mark.parametrize(
    ("standing", "letters", "outcome"),
    [
        ("unknown", "P", "passed"),
        ("unknown", "FPPP", "passed"),
        ("unknown", "TPPP", "passed"),
        ("unknown", "FFPPPP", "passed"),
        ("unknown", "FPPFPP", "passed"),
        ("unknown", "FFF", "failed"),
        ("unknown", "TT", "failed"),
        ("unknown", "FFPFF", "failed"),
        ("unknown", "FP" * 5, "failed"),
        ("passed_before", "P", "passed"),
        ("passed_before", "FFFFF", "failed"),
        ("flaky", "PPP", "passed"),
        ("flaky", "PFPP", "passed"),
        ("flaky", "PFFFFFF", "failed"),
    ],
)
def test_a_check_is_run_until_one_side_has_clearly_won(standing, letters, outcome):
    results = (RESULTS[letter] for letter in itertools.cycle(letters))
    runs = flakiness.settle(lambda: next(results), standing)
    assert (len(runs), flakiness.outcome(runs, standing)) == (len(letters), outcome)
    assert (flakiness.failure(runs) is None) == (outcome == "passed")


def share_that_passes(failure_rate, standing):
    dice = random.Random(1)

    def run():
        return dice.choices([RESULTS["F"], RESULTS["P"]], [failure_rate, 1 - failure_rate])[0]

    votes = [flakiness.settle(run, standing) for _ in range(5000)]
    return sum(flakiness.failure(runs) is None for runs in votes) / len(votes)


@pytest.mark.parametrize("standing", ["unknown", "passed_before", "flaky"])
def test_running_again_saves_a_rare_failure_and_hardly_helps_a_usual_one(standing):
    assert share_that_passes(0.1, standing) > 0.997
    assert share_that_passes(0.9, standing) < 0.115  # one run alone passes one time in ten
    assert share_that_passes(1, standing) == 0


def test_a_test_is_named_as_flaky_only_if_a_run_passed():
    assert flakiness.flaky_tests([RESULTS["F"], RESULTS["P"]]) == ("test_a",)
    assert flakiness.flaky_tests([RESULTS["F"]] * 3) == ()
