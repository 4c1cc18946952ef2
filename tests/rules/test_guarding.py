"""What counts as making a guard worse, and which amendments count as agreed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tilldone.rules import guarding
from tilldone.rules.agreement import standing_objections
from tilldone.rules.evidence import Amendment, Proof
from tilldone.rules.guarding import GuardResult, NamedTest


def result(passing="", failing="", skipped="", passed=None):
    """Each letter is a test, and all are in one file."""

    def named(letters):
        return frozenset(NamedTest("f", letter) for letter in letters)

    if passed is None:
        passed = not failing
    return GuardResult(
        passed=passed, passing=named(passing), failing=named(failing), skipped=named(skipped)
    )


@pytest.mark.parametrize(
    ("before", "after", "amended", "lost"),
    [
        (result(), result(passed=False), False, ""),
        (result(passed=False), result(passed=False), False, None),
        (result("a", "b"), result("a", "bc"), False, None),
        (result("a", "b"), result("b", "a"), True, "a"),
        (result("ab"), result("a"), False, "b"),
        (result("ab"), result("a"), True, None),
        (result("ab"), result("ac"), False, None),
        (result("ab"), result("ac", skipped="b"), False, "b"),
        (result("a", "b"), result(passed=False), True, "a"),
        (result("a", "b"), result("", "c"), True, "a"),
        (result("a"), result("a", "b"), False, ""),
    ],
)
def test_what_is_a_regression(before, after, amended, lost):
    expected = None
    if lost is not None:
        expected = guarding.Regression(tuple(f"f::{letter}" for letter in lost))
    assert guarding.regression(before, after, amended=amended) == expected


@given(st.sets(st.sampled_from("abcd")), st.sets(st.sampled_from("abcd")), st.booleans())
def test_of_the_same_tests_just_those_that_turn_red_are_regressions(red, red_after, amended):
    before, after = (result(set("abcd") - each, each) for each in (red, red_after))
    found = guarding.regression(before, after, amended=amended)
    assert (found is not None) == bool(red_after - red)


def test_an_amendment_stands_only_if_it_was_agreed_or_is_not_needed():
    change = Amendment(path="t.py", kind="test_changed", test="test_a", diff="-1")
    proof = Proof(amendments=(change,), objections_without_gate=("It needs the change.",))
    assert not standing_objections(proof, [replace(change, diff="-2")])
    assert standing_objections(proof, [replace(change, test="test_b")])
    assert not standing_objections(replace(proof, objections_without_gate=()), [])
    assert standing_objections(replace(proof, canary="failed"), [change])
