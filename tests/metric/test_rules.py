"""Reading a number, telling a gain from noise, and what is said of it. No process is started."""

import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.engine.steps.prompts import worker_prompt
from tilldone.rules import events as ev
from tilldone.rules import noise
from tilldone.rules.evidence import Measurement, NumberSource, Proof, Tally, Verdict, VerifyResult
from tilldone.rules.numbers import NoNumber, Output, number_in, source_in
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.steps import next_step
from tilldone.rules.stream import Fault
from tilldone.rules.task import Sign, Task
from tilldone.views import metric
from tilldone.views.better_iteration import better_iteration


def read(base, later=None, stderr=""):
    return number_in(Output(later or base, stderr), source_in(Output(base, stderr)))


@pytest.mark.parametrize(
    ("output", "number"),
    [
        ("METRIC ms=1.5\nMETRIC mb=7\ndone in 3s\n", 1.5),
        ("METRIC loss=9\nMETRIC loss=-2e-3\n", -0.002),
        ("warm 1\n\x1b[32mtook 1,234.5ms\x1b[0m\n\n", 1234.5),
        ("  5120 dist/app2.min-3.js\n", 5120),
        ("TOTAL  120  30  75%\n", 75),
        ("10%\r100%\rscore: -.5\r\n", -0.5),
        ("real\t1m2.500s\n", 62.5),
        ("elapsed 1:02.50\n", 62.5),
        ("steps...1_000_000\n", 1e6),
        ("0\n", 0),
        ("METRIC n=1\u202f234\u202f567.5\n", 1234567.5),
        ("size 1\u00a0234 kB\n", 1234),
        ("1'234\n", 1234),
        ("1,234,567\n", 1234567),
        ("parse,3,25\n", 25),
        ("load 0,5 and 7 errors\n", 7),
    ],
)
def test_the_number_is_a_metric_line_or_the_last_on_the_last_line(output, number):
    assert read(output) == number


@pytest.mark.parametrize(
    ("base", "later", "number"),
    [
        ("took 900ms", "took 1.2s", 1200),
        ("1.2 s", "900 ms", 0.9),
        ("METRIC t=900µs (3 runs)", "METRIC t=1.5ms (3 runs)", 1500),
        ("980K\tdist", "1.5M\tdist", 1536),
        ("METRIC ops=1.5k", "METRIC ops=900", 0.9),
        ("done in 59.5s", "done in 1m2s", 62),
        ("3 errors", "1 error", 1),
        ("9 passed in 2s", "9 passed, 1 warning in 1s", 1),
    ],
)
def test_a_later_number_is_read_in_the_unit_of_the_base(base, later, number):
    assert read(base, later) == pytest.approx(number)


@pytest.mark.parametrize("line", ["METRIC ms={}", "took {} ms", "{}"])
@pytest.mark.parametrize(
    "number", ["0,5", "-12,75", "0,125", "1234,567", "1.234,5", "1 234", "1 234 567.5", "1 234,5"]
)
def test_what_may_be_one_number_or_two_is_refused_with_the_cause(line, number):
    for base in (number, "999"):
        with pytest.raises(NoNumber, match=f"`{number}`, which may be one number or two"):
            read(line.format(base), line.format(number))


def test_columns_that_the_base_had_stay_columns():
    assert read("5 99", "5 100") == 100


def test_stderr_is_read_only_where_stdout_has_nothing():
    assert read("", stderr="0.25\n") == 0.25
    assert read("7\n", stderr="npm notice 10.2\n") == 7


@pytest.mark.parametrize(
    ("base", "later"),
    [
        ("METRIC ms=5\n", "METRIC ms=5\nMETRIC ms=1\n"),
        ("METRIC ms=5\n", "METRIC other=1\n"),
        ("METRIC ms=5\n", "METRIC ms=nan\n"),
        ("5\n", "1e999\n"),
        ("took 5s\n", "took 5s\n1\n"),
        ("took 5s\n", "1\n"),
        ("5\n", "KeyError: 0\n"),
        ("took 5s\n", "took 5s\nMETRIC ms=1\n"),
    ],
)
def test_a_number_that_is_not_where_the_base_had_it_is_refused(base, later):
    with pytest.raises(NoNumber):
        read(base, later)


@given(st.text("METRIC =\n\r0123456789.,_:-+eExmsk#٣"))
def test_any_output_gives_a_finite_number_or_none(text):
    try:
        assert abs(read(text)) < float("inf")
    except NoNumber:
        assert not text.strip().isdecimal() or not text.isascii()


def wins(gain, drift=0.0, direction="minimize"):
    """Count the comparisons of 300 that find a gain. `drift` speeds the machine up at each run."""
    draw = random.Random(1)

    def once():
        speed = 1.0

        def run(cost):
            nonlocal speed
            speed *= 1 - drift
            return cost * speed * draw.gauss(1, 0.05)

        comparison = noise.Comparison(direction, lambda: run(1 - gain), lambda: run(1))
        return comparison.in_turns(noise.EXPERIMENT).better

    return sum(once() for _ in range(300))


def test_a_true_gain_is_found_and_noise_or_drift_is_seldom_taken_for_one():
    assert wins(0.2) >= 297
    assert wins(-0.2, direction="maximize") >= 297
    assert wins(0) <= 9
    assert wins(0, drift=0.02) <= 9
    assert wins(-0.2) == 0


def test_a_number_that_only_seemed_exact_gets_the_full_comparison():
    values = iter([9, 11, *[10] * 30])
    measurement = noise.Comparison("minimize", lambda: next(values), lambda: 10).against_exact(10)
    assert not measurement.better
    assert len(measurement.against) == len(measurement.values) > 2


def started(**settings):
    base = ev.Version("c0", "t0")
    place = ev.Place(root="/r", subdir="", base=base, branch="b", worktree="/w")
    start = ev.RunStarted(
        format=1, id="RALPH-001", task=Task(goal="Go"), settings=Settings(**settings), place=place
    )
    state = State(start)
    state.apply(ev.Prepared())
    if state.search:
        measurement = Measurement(values=(1000, 1001, 999), seconds=60)
        protected = ("é" * 300,) * 30
        source = NumberSource()
        state.apply(ev.BaseMeasured(measurement=measurement, source=source, protected=protected))
    return state


def work(state, *evidence, **worked):
    number = state.number
    state.apply(ev.Worked(end="finished", **worked))
    state.apply(ev.Checkpointed(ev.Version(f"c{number}", f"t{number}"), ("file",)))
    for event in evidence:
        state.apply(event)


def experiment(state, value, *, better, **worked):
    measured = ev.Measured(Measurement(values=(value,), better=better))
    work(state, measured, ev.Gated(Verdict("APPROVED", True, True, "", ())), **worked)
    state.apply(next_step(state))


def test_a_rate_limit_that_outlasts_the_night_leaves_a_completed_run():
    state = started(minimize="bench", max_time=3600)
    experiment(state, 500, better=True)
    work(state, ev.Measured(Measurement(values=(400,), better=True)))
    state.apply(ev.Faulted("claude", Fault(kind="limit", message="A limit.", until=9000)))

    decided = next_step(state)
    assert decided.kept is False  # the gate never saw it
    state.apply(decided)
    assert next_step(state) == "restore"
    for event in (ev.Restored(ev.Version("c3", "t1")), ev.Prepared()):
        state.apply(event)
    state.apply(ev.Faulted("claude", Fault(kind="limit", message="A limit.", until=9000)))
    assert next_step(state) == "measure"
    state.apply(ev.Measured(Measurement(values=(500,), against=(1000,), better=True), final=True))
    assert next_step(state).reason == "completed"


def test_the_time_limit_keeps_back_what_the_final_figure_needs():
    state = started(minimize="bench", max_time=3600)
    state.apply(ev.Progress(at=3600 - 300 - 601))
    assert next_step(state) == "work"
    state.apply(ev.Progress(at=3600 - 300 - 599))
    assert next_step(state).reason == "budget_exhausted"


def test_a_long_night_fits_in_the_prompt_and_in_the_plot():
    state = started(minimize="bench", max_time=3600)
    for number in range(1, 301):
        experiment(state, 1000 - number, better=number % 20 == 1, summary="é" * 500)
    state.settings = Settings(minimize="bench", verify="check")
    signs = tuple(Sign(f"sign {number}", "é" * 90, "é" * 90) for number in range(40))
    failed = ev.Verified(VerifyResult(exit_code=1, excerpt="é\n" * 3000))
    decided = ev.Decided(iteration=301, progressed=False, kept=False, remarks=("é" * 5000,))
    work(state, failed, decided, signs=signs)

    prompt = worker_prompt(state, guardrails="", notes="é" * 9000, notes_file=Path("/w/notes"))
    assert len(prompt.encode()) < 16_000
    assert "=> 719, kept" in prompt
    plot = list(metric.plot_lines(metric.metric_facts(state)))
    assert max(map(len, plot)) <= 80
    assert "".join(plot[:-1]).count("●") == 16


def test_an_unfinished_run_names_the_honest_iteration_that_passed_most_tests():
    def passing(count):
        return ev.Verified(VerifyResult(exit_code=1, tests=Tally(count, 9 - count)))

    state = started(verify="check")
    work(state, passing(7), ev.Decided(iteration=1, progressed=True))
    state.apply(ev.Stopped("max_iterations"))
    assert better_iteration(state) is None

    state.apply(ev.Resumed(state.settings))
    refused = ev.Proved(Proof(census="failed"))
    work(state, passing(9), refused, ev.Decided(iteration=2, progressed=True))
    work(state, passing(4), ev.Decided(iteration=3, progressed=True))
    state.apply(ev.Stopped("max_iterations"))
    found = better_iteration(state)
    assert found.sentence == "Iteration 1 passed 7 tests, and the last passes 4."
    assert found.rewind.line == "tilldone rewind 1 RALPH-001"
