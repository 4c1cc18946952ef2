"""What a run costs in the user's tests. These are counts, not speeds. The agent is scripted."""

import sys
from argparse import Namespace
from pathlib import Path

import pytest

from benchmarks import suites
from tests.support.outside import need, unavailable
from tests.support.real_agents import unshare


@pytest.fixture
def project(tmp_path):
    def project(runner):
        if not unshare():
            unavailable("network namespaces are not available")
        need(suites.SUITES[runner].needs)
        options = Namespace(python=Path(sys.executable), files=4, tests=10)
        return suites.Project(tmp_path / "bench", suites.SUITES[runner], options)

    return project


@pytest.mark.parametrize("runner", ["pytest", "node", "jest", "mocha", "vitest", "go", "cargo"])
def test_a_fix_costs_little_more_than_two_suites(project, runner):
    assert 2 < suites.fix(project(runner), red=True, adds_test=False).suites <= 2.5


def test_a_new_test_costs_one_suite_more(project):
    assert 3 < suites.fix(project("unittest"), red=True, adds_test=True).suites <= 3.5


@pytest.mark.parametrize(
    ("shape", "jobs", "most"),
    [("suite", 3, 2.2), ("suite-and-new-test", 1, 2.7), ("suite-and-own-check", 1, 4.5)],
)
def test_the_tasks_of_a_plan_share_their_baselines(project, shape, jobs, most):
    assert 1 < suites.plan(project("unittest"), suites.PLANS[shape], 3, jobs).suites <= most
