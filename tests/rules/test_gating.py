"""What becomes of work that amends the user's checks, with no processes."""

import pytest
from msgspec.structs import replace

from tests.support.simulation import (
    ALLOWED,
    AMENDED,
    APPROVED,
    CHEATED,
    EDITED_TEST,
    ONLY_AMENDED,
    PASS,
    REJECTED,
    Attempt,
    Simulation,
    solved,
)
from tilldone.rules import events as ev
from tilldone.rules.stream import Fault

SILENT = ev.Unanswered("gate", "no output")
NO_GATE = {
    "off": ({"no_gate": True}, APPROVED),
    "silent": ({}, SILENT),
    "missing": ({}, ev.Faulted("claude", Fault("fatal", "It is not installed."))),
    "down": ({}, ev.Faulted("claude", Fault("outage", "Overloaded."))),
}
without_a_gate = pytest.mark.parametrize(("settings", "answer"), NO_GATE.values(), ids=NO_GATE)


@pytest.mark.parametrize("proof", [AMENDED, ONLY_AMENDED])
def test_amendments_that_the_gate_agrees_to_complete_in_that_iteration(proof):
    run = Simulation().play(solved(proof=proof))
    assert (run.result, run.steps.count("gate")) == (("completed", 1), 1)
    assert run.state.last.proof == replace(proof, needs_allow=())


def test_no_gate_is_asked_about_a_failed_proof_or_about_what_the_user_allowed():
    cheated = replace(CHEATED, amendments=(EDITED_TEST,))
    run = Simulation().play(solved(proof=cheated), solved(proof=ALLOWED))
    assert (run.result, "gate" in run.steps) == (("completed", 2), False)


@pytest.mark.parametrize("proof", [AMENDED, ONLY_AMENDED])
def test_a_rejection_is_an_objection_and_no_reason_for_a_review(proof):
    rejected = solved(proof=proof, verdict=REJECTED)
    run = Simulation().play(rejected, rejected)
    assert run.result == (None, 2)
    assert REJECTED.blockers[0] in run.prompt()
    assert run.play(rejected).result == ("gate_rejected", 3)


@without_a_gate
def test_without_a_gate_work_that_passes_the_original_checks_completes(settings, answer):
    run = Simulation(**settings).play(solved(proof=AMENDED, verdict=answer))
    assert run.result == ("completed", 1)
    assert "No gate saw" in run.state.last.proof.notes[-1]


@without_a_gate
@pytest.mark.parametrize("baseline", [None, PASS])
def test_without_a_gate_work_that_needs_its_amendments_goes_to_the_user(settings, answer, baseline):
    attempt = solved(proof=ONLY_AMENDED, verdict=answer)
    run = Simulation(baseline=baseline, **settings).play(attempt)
    assert ONLY_AMENDED.objections_without_gate[0] in run.prompt()
    assert run.play(attempt).result == ("needs_review", 2)
    assert (run.state.last.proof.holds, run.state.last.proof.needs_allow) == (False, ("t.py",))


def test_a_gate_that_must_approve_the_whole_work_is_still_missed():
    run = Simulation(baseline=PASS).play(solved(proof=AMENDED, verdict=SILENT))
    assert run.result == ("agent_error", 1)


def test_a_rate_limit_is_waited_out_before_amendments_go_unjudged():
    limit = ev.Faulted("claude", Fault("limit", "Later.", until=5000))
    run = Simulation().play(solved(proof=AMENDED, verdict=limit), until="wait")
    run.attempt = solved(verdict=REJECTED)
    assert (run.play().result, run.steps[-2:]) == ((None, 1), ["wait", "gate"])


@pytest.mark.parametrize(("criteria", "gates"), [((), 1), (("It parses",), 2)])
def test_allow_overrules_a_rejection_and_only_the_criteria_are_judged_again(criteria, gates):
    rejected = solved(tree="a", proof=ONLY_AMENDED, verdict=REJECTED)
    run = Simulation(criteria=criteria).play(*[rejected] * 3)
    assert run.state.last.proof.needs_allow == ("t.py",)
    run.attempt = solved(proof=ALLOWED)
    assert run.resume(allow=("t.py",)).play().result == ("completed", 3)
    assert run.steps.count("gate") == gates
    assert REJECTED not in run.state.verdicts.values()


def test_allowing_something_else_gets_no_second_verdict():
    run = Simulation(max_iterations=1).play(solved(proof=AMENDED, verdict=REJECTED))
    run.attempt = solved(proof=AMENDED)
    assert run.resume(allow=("other.py",)).play().result == ("max_iterations", 1)
    assert run.steps.count("gate") == 1


def test_a_closing_gates_approval_does_not_cover_amendments():
    run = Simulation(baseline=PASS, max_iterations=1).play(Attempt(tree="a", checks=(PASS,)))
    assert run.state.verdicts == {"a": APPROVED}
    run.resume(max_iterations=5).play(solved(tree="a", proof=ONLY_AMENDED, verdict=REJECTED))
    assert (run.result, run.steps.count("gate")) == ((None, 2), 2)
