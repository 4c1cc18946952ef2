"""Each benchmark at its smallest, with no peer. No speed is judged."""

import sys

import pytest

from benchmarks import cost, hopeless, plans, rig
from tests.support.outside import unavailable
from tests.support.real_agents import unshare


@pytest.fixture
def rows(capsys):
    def rows(benchmark, flags):
        if not unshare():
            unavailable("network namespaces are not available")
        benchmark.main(["--python", sys.executable, *flags.split()])
        lines = capsys.readouterr().out.splitlines()
        return [line.strip("| ").split(" | ") for line in lines if line.startswith("|")]

    return rows


def judged(rows):
    return [row[0] for row in rows if row[-1] in ("met", "**missed**")]


def test_a_figure_over_its_limit_is_missed():
    assert [rig.at_most("", figure, 1.5)[-1] for figure in (1.5, 1.501)] == ["met", "**missed**"]


def test_cost_judges_every_target(rows):
    flags = "--peers --files 20 --iterations 4 --rounds 1 --long 11 --runs 3 --samples 1"

    assert len(set(judged(rows(cost, flags)))) == 9


def test_plans_judges_a_parallel_run_and_each_format(rows):
    flags = "--tasks 3 --jobs 2 --seconds 0.1 --size 20 --samples 1"

    assert len(set(judged(rows(plans, flags)))) == 1 + len(plans.FORMATS)


def test_hopeless_agents_are_stopped_early_and_steady_ones_are_not(rows):
    table = rows(hopeless, "--peers --pause 0.1")

    assert [row[1:] for row in table[2:10]] == [
        *[[f"{calls}, not done", "10, not done"] for calls in (1, 5, 8)],
        *[[f"{calls}, done", "10, done"] for calls in (10, 12, 10, 13, 13)],
    ]
    assert [row[-1] for row in table[-3:]] == ["met"] * 3
