"""Amendments come first in every view of a run."""

import pytest

from tests.support.simulation import Simulation, solved
from tilldone.rules.evidence import Amendment, Proof
from tilldone.views.amendments import amendment_lines
from tilldone.views.run_view import view_of

ALLOWED = Amendment(path="tests/test_a.py", kind="test_removed", test="test_old", allowed=True)


def view_with(proof):
    run = Simulation()
    run.play(solved(proof=proof))
    return view_of(run.state)


def test_one_line_holds_the_tests_that_changed_alike_in_one_file():
    changed = [Amendment(path="t.py", kind="test_changed", test=name) for name in "ab"]
    assert amendment_lines([*changed, Amendment(path="m.py", kind="directive"), ALLOWED]) == [
        "t.py: changed: a, b",
        "m.py: a new directive silences a tool",
        "tests/test_a.py: removed: test_old (you allowed this)",
    ]


@pytest.mark.parametrize("render", [lambda v: "\n".join(v.summary()), lambda v: v.markdown()])
def test_amendments_stand_above_the_proof_and_the_spending(render):
    text = render(view_with(Proof(clean="held", original_checks="amended", amendments=(ALLOWED,))))
    assert text.index("tests/test_a.py: removed") < min(text.index("Spent"), text.index("clean"))


def test_the_user_is_told_of_new_tests_that_prove_nothing():
    proof = Proof(clean="held", added_tests=("test_a", "test_b"), skipped_new_tests=("test_b",))
    summary = list(view_with(proof).summary())
    assert "The work adds tests, but none was seen to fail without it." in summary
    assert "New tests that are skipped: test_b." in summary
