"""Checks that begin alike are joined only where the joined command means the same."""

import itertools
import subprocess

import pytest

from tilldone.rules.chains import includes, joined


def passes(command):
    return subprocess.run(["bash", "-c", command], capture_output=True).returncode == 0


def test_checks_are_joined_by_their_start():
    checks = ["make && pytest && test -f a", "lint && ls a", "make && pytest && ls b", "pytest"]
    assert joined(checks) == {
        "make && pytest && test -f a && ls b": [checks[0], checks[2]],
    }


@pytest.mark.parametrize("start", ["a; b", "a || b", "a & b", "sh -c 'a", "(a", "a # b", "a\nb"])
def test_what_is_more_than_a_chain_is_left_alone(start):
    assert joined([f"{start} && ls x", f"{start} && ls y"]) == {}


@pytest.mark.parametrize("end", ["make b", "cd b", "X=1", "exit 0", "cat a > b", "./test b"])
def test_an_end_that_may_change_anything_gets_a_start_of_its_own(end):
    assert joined([f"make clean && {end}", "make clean && test -f b"]) == {}


def test_a_joined_command_passes_only_if_each_of_its_checks_does():
    ends = ["test -d /", "[ -f / ]", "! test -d /", "! [ -f / ]", "ls / >/dev/null"]
    for start in ("true 2>&1", "false"):
        for pair in itertools.permutations(ends, 2):
            ((command, checks),) = joined(f"{start} && {end}" for end in pair).items()
            assert passes(command) == all(map(passes, checks)), command


@pytest.mark.parametrize("more", ["", " && test -f a", " && ls a && ! grep -q x a"])
def test_a_command_that_only_looks_further_includes_its_start(more):
    assert includes(f"make && pytest{more}", "make && pytest")


@pytest.mark.parametrize(
    "command",
    [
        "pytest tests/a.py && ls a",
        "pytest && pytest -k a",
        "pytest && ls a || true",
        "ls && pytest",
    ],
)
def test_a_command_that_may_run_other_tests_does_not_include_the_suite(command):
    assert not includes(command, "pytest")


def test_the_checks_of_a_long_plan_still_include_their_start():
    (command,) = joined(f"pytest && ls {number}" for number in range(2000))
    assert includes(command, "pytest")
