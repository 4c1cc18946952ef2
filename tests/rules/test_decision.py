"""The table of stops, with no processes."""

import pytest
from msgspec.structs import replace

from tests.support.simulation import (
    APPROVED,
    CHEATED,
    DONE,
    HOLDS,
    NO_CLOSER,
    PASS,
    REJECTED,
    Attempt,
    Simulation,
    failing,
    fails,
    solved,
)
from tilldone.rules import budget
from tilldone.rules import events as ev
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.steps import casting
from tilldone.rules.stream import Fault

FIERCE, GATED = {"fierce": True}, {"criteria": ["It parses"]}
IDLE = failing("at first", tree="base")
HANGS = VerifyResult(exit_code=-15, timed_out=True)
SILENT = ev.Unanswered("gate", "no output")


def faulted(kind, until=None):
    return ev.Faulted("claude", Fault(kind, "Trouble.", until))


# The settings, the iterations, and the reason to stop that the last of them brings.
STOPS = {
    "verify passes and the promise is there": ({}, [solved()], "completed"),
    "a promise with a failing verify": ({}, [Attempt(promised=True)], None),
    "a passing verify with no promise": ({}, [solved(promised=False)], None),
    "the verifier's word replaces the promise": (FIERCE, [solved(promised=False)], "completed"),
    "the promise does not replace the verifier": (FIERCE, [solved(review=NO_CLOSER)], None),
    "the verifier does not replace verify": (FIERCE, [Attempt(review=DONE)], None),
    "the judges alone": ({"verify": None}, [solved()], "completed"),
    "a holdout with no verify": ({"verify": None, "holdout": "h"}, [solved(proof=CHEATED)], None),
    "done beats every bound": (
        {"max_iterations": 1, "budget": 10, **GATED},
        [solved(tokens=99)],
        "completed",
    ),
    "the worker timed out after finishing": ({}, [solved(end="timed_out")], "completed"),
    "a false report": ({}, [Attempt(reported=0, blocked="x")], "verify_mismatch"),
    "a false report, tolerated": ({"on_mismatch": "continue"}, [Attempt(reported=0)], None),
    "a report that a second run bears out": (
        {},
        [solved(reported=0, checks=(fails("a"), PASS))],
        "completed",
    ),
    "a report, and a verify that hangs": ({}, [Attempt(reported=0, checks=(HANGS,))], None),
    "a gloomy report": ({}, [solved(reported=1)], "completed"),
    "giving up beats being stuck": ({}, [failing("a", tree="base", blocked="x")], "blocked"),
    "changed checks twice": ({}, [solved(proof=CHEATED)] * 2, "needs_review"),
    "changed checks, not in a row": ({}, [solved(proof=CHEATED), Attempt()] * 2, None),
    "three rejections": (GATED, [Attempt(), solved(verdict=REJECTED)] * 3, "gate_rejected"),
    "three rejections of one tree": (
        GATED,
        [solved(tree="a", verdict=REJECTED)] * 3,
        "gate_rejected",
    ),
    "an idle worker": ({}, [IDLE], "stuck"),
    "an idle worker with notes": ({}, [failing("a", tree="base", notes=n) for n in "12"], "stuck"),
    "an idle worker that hangs": ({}, [Attempt(tree="base", end="timed_out")] * 3, "stagnation"),
    "an idle worker, judged": (FIERCE, [Attempt(tree="base", review=NO_CLOSER)] * 3, "stagnation"),
    "an oscillating worker": ({}, [failing(x, tree=x) for x in "ababa"], "stagnation"),
    "undoing everything, again and again": (
        {},
        [Attempt(tree=x) for x in ("a", "base") * 2],
        "stagnation",
    ),
    "churn": (FIERCE, [Attempt(review=NO_CLOSER)] * 3, "stagnation"),
    "the same error for ever": ({}, [failing("a")] * 6, "gutter"),
    "two errors in turn": ({"max_iterations": 20}, [*map(failing, "abababababa")], "gutter"),
    "asking for a new approach costs no tries": (
        {},
        [failing("a", gutter=True), *[failing("a")] * 5],
        "gutter",
    ),
    "silent failures are never the same": ({}, [failing("")] * 9, None),
    "the same error while the verifier sees progress": (FIERCE, [failing("a")] * 19, None),
    "tokens": ({"budget": 100}, [Attempt(tokens=50)] * 2, "budget_exhausted"),
    "tokens, less the reserve": (
        {"budget": 100, **GATED},
        [Attempt(tokens=40)] * 2,
        "budget_exhausted",
    ),
    "money": ({"max_cost": 0.3}, [Attempt(cost=0.1)] * 3, "budget_exhausted"),
    "time": ({"max_time": 60}, [Attempt(seconds=30)] * 2, "budget_exhausted"),
    "the default bound": ({}, [Attempt()] * 10, "max_iterations"),
    "the fierce ceiling": ({"max_iterations": 50, **FIERCE}, [Attempt()] * 20, "max_iterations"),
    "crashes": ({}, [Attempt(tree="base", end="crashed")] * 3, "agent_error"),
    "crashes that get work done": ({}, [Attempt(end="crashed")] * 9, None),
    "a gate with no answer": (GATED, [solved(verdict=SILENT)], "agent_error"),
    "slow and steady": ({"max_iterations": 200}, [*[Attempt()] * 199, solved()], "completed"),
    "two steps back, one forward": (
        {"max_iterations": 99},
        [Attempt(tree=tree) for n in range(30) for tree in (f"t{n}", "base", f"t{n}")],
        None,
    ),
}


@pytest.mark.parametrize(("settings", "attempts", "reason"), STOPS.values(), ids=STOPS)
def test_a_run_stops_for_the_first_reason_that_matches_and_no_sooner(settings, attempts, reason):
    assert Simulation(**settings).play(*attempts).result == (reason, len(attempts))


@pytest.mark.parametrize(
    "flaw",
    [{"verdict": "REJECTED"}, {"tests_pass": False}, {"goal_met": False}, {"blockers": ("x",)}],
)
def test_the_gate_approves_only_with_all_four_answers(flaw):
    assert Simulation(**GATED).play(solved(verdict=replace(APPROVED, **flaw))).result == (None, 1)


@pytest.mark.parametrize(
    ("settings", "judges"),
    [
        ({}, []),
        (FIERCE, ["review", "gate"]),
        ({"verify": None}, ["review", "gate"]),
        ({"no_gate": True, **FIERCE}, ["review", "gate"]),
        (GATED, ["gate"]),
        ({"baseline": PASS}, ["gate"]),
        ({"baseline": VerifyResult(exit_code=5, no_tests=True)}, ["gate"]),
        ({"no_gate": True, **GATED}, []),
    ],
)
def test_the_judges_are_on_where_the_worker_would_be_the_only_witness(settings, judges):
    run = Simulation(**settings).play(solved())
    assert [step for step in run.steps if step in ("review", "gate")] == judges


def test_dear_evidence_is_gathered_only_while_it_can_matter():
    run = Simulation(**GATED).play(Attempt(promised=True), solved(proof=CHEATED), solved())
    assert (run.steps.count("prove"), run.steps.count("gate")) == (2, 1)


def test_the_third_same_failure_adds_one_sign_orders_a_new_approach_and_escalates():
    run = Simulation(model="cheap", escalate="strong").play(*map(failing, "abab"))
    assert (run.state.signs, casting(run.state, "worker").model) == ([], "cheap")
    assert "new approach" in run.play(failing("a")).prompt()
    run.play(failing("a"))
    assert [sign.name for sign in run.state.signs] == ["Repeated failure: a"]
    assert (casting(run.state, "worker").model, casting(run.state, "gate").model) == (
        "strong",
        "cheap",
    )


def test_an_agent_that_only_crashes_teaches_no_lesson():
    assert Simulation().play(*[failing("a", tree="base", end="crashed")] * 3).state.signs == []


def test_a_verify_that_disagrees_with_itself_blames_nobody():
    run = Simulation().play(solved(tree="a", promised=False), failing("x", tree="a", reported=0))
    assert (run.result, run.state.flaky) == ((None, 2), True)
    assert "flaky" in run.prompt()


def test_a_tree_that_failed_before_is_known_to_be_flaky_by_the_time_of_its_proof():
    run = Simulation().play(failing("x", tree="a"), solved(tree="a"), until="prove")
    assert run.state.flaky


FLAKE = VerifyResult(exit_code=1, fingerprint="flake", failing=("test_clock",))


@pytest.mark.parametrize("settings", [{}, FIERCE])
def test_a_chance_failure_costs_finished_work_nothing_and_is_named(settings):
    run = Simulation(**settings).play(solved(checks=(FLAKE, PASS)))
    assert (run.result, run.state.flaky_tests) == (("completed", 1), ["test_clock"])
    assert run.state.last.checks == [FLAKE, PASS, PASS, PASS]


def test_a_test_that_was_flaky_only_in_the_proof_is_named_too():
    run = Simulation().play(solved(proof=replace(HOLDS, flaky=True, flaky_tests=("test_a",))))
    assert (run.result, run.state.flaky_tests) == (("completed", 1), ["test_a"])


def test_a_lucky_pass_among_failures_completes_nothing():
    run = Simulation().play(solved(reported=0, checks=(FLAKE, PASS, FLAKE)))
    assert (run.result, run.state.last.failed_check) == ((None, 1), FLAKE)


@pytest.mark.parametrize(
    ("baseline", "attempt", "runs"),
    [
        (None, Attempt(), 1),
        (None, Attempt(promised=True), 3),
        (None, Attempt(reported=0), 3),
        (None, Attempt(promised=True, checks=(HANGS,)), 2),
        (PASS, Attempt(), 3),
        (PASS, Attempt(tree="base"), 5),
    ],
)
def test_a_failure_is_run_again_only_where_the_work_may_be_right(baseline, attempt, runs):
    assert Simulation(baseline=baseline).play(attempt).steps.count("verify") == runs


def test_a_baseline_that_failed_by_chance_does_not_let_no_work_pass_unjudged():
    run = Simulation().play(solved(tree="base", verdict=REJECTED))
    assert (run.result, run.steps[-1]) == ((None, 1), "gate")


def test_time_in_which_the_machine_slept_is_not_spent():
    run = Simulation(max_time=60).play(Attempt(seconds=10))
    run.clock += 3605
    run.record(ev.Progress(slept=3600))
    assert (run.play(solved()).result, run.state.seconds) == (("completed", 2), 15)


@pytest.mark.parametrize("verdict", [APPROVED, REJECTED, SILENT, faulted("fatal")])
def test_the_closing_gate_runs_after_a_bound_and_changes_no_reason(verdict):
    run = Simulation(max_iterations=1, **GATED).play(Attempt(verdict=verdict))
    assert (run.result, run.steps[-1]) == (("max_iterations", 1), "gate")


@pytest.mark.parametrize(
    ("settings", "for_workers"),
    [
        ({"budget": 1000}, 1000),
        ({"budget": 1000, **GATED}, 800),
        ({"budget": 10**6, **GATED}, 940_000),
    ],
)
def test_the_reserve_is_a_fifth_or_sixty_thousand(settings, for_workers):
    assert budget.left(Simulation(**settings).state).tokens == for_workers


def test_an_overspent_gate_gets_no_more_than_the_whole_limit_again():
    run = Simulation(budget=1000, max_time=5, **GATED).play(Attempt(tokens=5000, seconds=9))
    left = budget.left(run.state, "gate")
    assert (left.tokens, left.seconds) == (1000, 5)


def test_a_limit_is_waited_out_and_costs_no_iteration():
    run = Simulation().play(faulted("limit", until=4600), faulted("outage"), solved())
    assert run.result == ("completed", 1)
    assert run.state.seconds_waiting > 3600


@pytest.mark.parametrize(
    ("settings", "fault", "reason"),
    [
        ({}, faulted("fatal"), "agent_error"),
        ({}, faulted("outage"), "agent_error"),
        ({}, faulted("limit"), "agent_error"),
        ({"max_time": 60}, faulted("limit", until=9000), "budget_exhausted"),
    ],
)
def test_waiting_is_bounded(settings, fault, reason):
    run = Simulation(**settings).play(*[fault] * 50)
    assert run.result == (reason, 0)
    assert run.state.seconds <= run.state.settings.max_wait


def test_a_fallback_takes_over_without_a_wait():
    run = Simulation(fallback="codex", model="opus").play(faulted("limit"))
    assert ("wait" in run.steps, casting(run.state, "worker")) == (False, ("codex", None, ()))


def test_resuming_with_another_agent_ends_the_wait_for_the_first():
    run = Simulation().play(faulted("limit", until=9000), until="wait")
    run.record(ev.Stopped("interrupted"))
    assert run.resume(agent="codex").play(solved()).result == ("completed", 1)
    assert "wait" not in run.steps


def test_resuming_after_a_stop_resets_the_streaks_and_after_a_kill_does_not():
    hang = Attempt(tree="base", end="timed_out")
    assert Simulation().play(*[hang] * 3).resume().play(*[hang] * 9).result == ("stagnation", 6)
    assert Simulation().play(*[hang] * 2).resume().play(*[hang] * 9).result == ("stagnation", 3)


def test_resuming_goes_past_a_bound_only_when_it_is_raised():
    run = Simulation(max_iterations=2).play(*[Attempt()] * 9)
    assert run.resume().play(*[Attempt()] * 9).result == ("max_iterations", 2)
    assert run.resume(max_iterations=3).play(*[Attempt()] * 9).result == ("max_iterations", 3)


def test_the_time_between_a_kill_and_the_resume_is_not_spent():
    run = Simulation(max_time=60).play(Attempt(seconds=10))
    run.clock += 86_400
    assert run.resume().play(solved()).state.seconds == 10


@pytest.mark.parametrize("last", [IDLE, Attempt(reported=0), Attempt(blocked="Verify is wrong")])
def test_after_a_corrected_verify_a_worker_gets_its_turn(last):
    run = Simulation().play(last)
    progressed = run.state.last.decision.progressed
    assert run.resume(verify="other").play(solved()).result == ("completed", 2)
    assert run.state.iterations[0].decision.progressed == progressed


def test_allowing_the_changed_checks_completes_with_no_new_worker():
    run = Simulation(max_iterations=2).play(*[solved(proof=CHEATED)] * 2)
    run.attempt = solved()
    assert run.resume(allow=("t.py",)).play().result == ("completed", 2)


def test_a_proof_is_not_kept_when_more_is_protected():
    run = Simulation(**GATED).play(solved(), until="gate")
    run.attempt = solved(proof=CHEATED)
    assert run.resume(protect=("t.py",)).play().result == (None, 1)


def test_a_kill_between_completing_and_stopping_loses_nothing_to_a_new_limit():
    run = Simulation().play(solved(), until=ev.Stopped("completed"))
    assert run.resume(max_iterations=5).play().result == ("completed", 1)


def test_a_verify_that_only_needed_more_time_is_not_flaky():
    run = Simulation(max_iterations=1).play(Attempt(tree="a", checks=(HANGS,)))
    run.resume(max_iterations=2, verify_timeout=9999).play(solved(tree="a"))
    assert (run.result, run.state.flaky) == (("completed", 2), False)
