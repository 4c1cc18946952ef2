"""Whether work that keeps failing in one way is getting closer, with no processes."""

import pytest

from tests.support.simulation import CLOSER, DONE, NO_CLOSER, Attempt, Simulation, failing, solved
from tilldone.rules import events as ev
from tilldone.rules.stream import Fault

NO_ANSWERS = [
    ev.Unanswered("verifier", "no output"),
    ev.Faulted("claude", Fault("fatal", "It is not installed.")),
]


def test_a_port_that_needs_eight_iterations_gets_them():
    run = Simulation().play(*[failing("a", review=CLOSER)] * 7, solved())
    assert (run.result, run.steps.count("review")) == (("completed", 8), 2)
    assert (run.state.signs, run.state.escalated) == ([], False)


@pytest.mark.parametrize("answer", [NO_CLOSER, *NO_ANSWERS])
def test_with_a_no_or_no_answer_the_same_failure_warns_and_then_stops(answer):
    run = Simulation().play(*[failing("a", review=answer)] * 3)
    assert run.state.last.decision.new_approach
    assert run.play(*[failing("a", review=answer)] * 9).result == ("gutter", 6)
    assert run.steps.count("review") == 2


def test_work_that_gets_closer_after_the_warning_is_not_stopped():
    run = Simulation().play(*[failing("a", review=NO_CLOSER)] * 5, failing("a", review=CLOSER))
    assert run.result == (None, 6)


def test_the_question_about_progress_completes_nothing():
    assert Simulation().play(*[failing("a", review=DONE)] * 10).result == ("max_iterations", 10)


@pytest.mark.parametrize(
    ("settings", "attempts"),
    [
        ({}, [failing(tree, tree=tree) for tree in "ababa"]),
        ({"max_iterations": 3}, [failing("a")] * 3),
        ({"budget": 30}, [failing("a", tokens=10)] * 3),
    ],
)
def test_nobody_is_asked_when_the_run_stops_anyway(settings, attempts):
    run = Simulation(**settings).play(*attempts)
    assert run.state.stop and "review" not in run.steps


@pytest.mark.parametrize("path", ["NOTES.md", "agent/TODO.md", "claude-progress.txt", "run.log"])
def test_notes_alone_are_no_progress(path):
    run = Simulation().play(*[failing("at first", files=(path,), review=CLOSER)] * 9)
    assert run.result == ("stagnation", 3)


@pytest.mark.parametrize(
    "attempt",
    [
        Attempt(files=("NOTES.md",)),  # verify fails in another way each time
        failing("at first", files=("NOTES.md", "code.py")),
        failing("at first", files=("progress.py",)),
        failing("at first", files=("docs/guide.md",)),
    ],
)
def test_other_changes_are_not_taken_for_notes(attempt):
    assert Simulation().play(*[attempt] * 4).result == (None, 4)


def test_a_newly_claimed_criterion_with_real_changes_needs_no_judge():
    criteria = tuple("abcdefgh")
    attempts = [failing("a", claimed=criteria[:count]) for count in range(1, 9)]
    run = Simulation(criteria=criteria).play(*attempts)
    assert (run.result, "review" in run.steps, run.state.claimed) == ((None, 8), False, criteria)


def test_ticks_with_no_changes_or_the_same_ticks_again_are_no_progress():
    idle = [Attempt(tree="base", end="timed_out", claimed=(text,)) for text in "abc"]
    assert Simulation(criteria="abc").play(*idle).result == ("stagnation", 3)
    again = [failing("a", claimed=(text,)) for text in "ab" * 5]
    assert Simulation(criteria="ab").play(*again).result == ("gutter", 8)
