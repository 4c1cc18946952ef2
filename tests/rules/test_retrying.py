"""What follows a fault, in simulated runs."""

import pytest

from tests.support.simulation import Simulation, solved
from tilldone.rules import events as ev
from tilldone.rules.steps import casting
from tilldone.rules.stream import Fault


def faulted(kind, until=None):
    return ev.Faulted("claude", Fault(kind, "Trouble.", until))


def test_an_outage_of_hours_is_waited_out_and_costs_no_iteration():
    run = Simulation().play(*[faulted("outage")] * 25, solved())
    assert run.result == ("completed", 1)
    assert run.state.seconds_waiting > 2 * 3600


@pytest.mark.parametrize("fault", [faulted("outage"), faulted("limit", until=10**7)])
def test_a_stop_for_the_longest_wait_says_so(fault):
    run = Simulation(max_wait=100).play(*[fault] * 9)
    assert (run.result, run.state.stop.cause) == (("agent_error", 0), "max_wait")
    assert run.state.seconds_waiting <= 100


@pytest.mark.parametrize("kind", ["capped", "fatal"])
def test_what_cannot_pass_is_neither_waited_on_nor_repeated(kind):
    run = Simulation().play(faulted(kind), solved())
    assert (run.result, run.steps.count("work")) == (("agent_error", 0), 1)
    assert "wait" not in run.steps


@pytest.mark.parametrize("kind", ["outage", "capped"])
def test_the_fallback_takes_over_at_once(kind):
    run = Simulation(fallback="codex").play(faulted(kind))
    assert ("wait" in run.steps, casting(run.state, "worker").agent) == (False, "codex")
