"""A narrowed run spares the suite, and shows what the whole run would have shown."""

import pytest

UNITTEST = "python -m unittest -q"
SIZE = 24
APP = "import sys\ndef add(a, b): return a - b\ndef double(a): return 2 * a\n"
FIXED = APP.replace("a - b", "a + b")
HEAD = "import os, unittest, app\nclass T(unittest.TestCase):\n"
COUNT = "open(os.environ['EXECUTED'], 'a').write('.')"


def method(name, body):
    return f"    def test_{name}(self): {COUNT}; {body}\n"


TESTS = (
    HEAD
    + method("add", "total = app.add(2, 3); self.assertEqual(total, 5)")
    + method("double", "twice = app.double(2); self.assertEqual(twice, 4)")
    + "".join(method(f"other_{number:02}", "app.ready = True") for number in range(SIZE - 2))
)


@pytest.fixture
def executed(project, tmp_path):
    """Give the number of whole suites that have been executed."""
    counter = tmp_path / "executed"
    counter.write_text("")
    project.env["EXECUTED"] = str(counter)
    return lambda: counter.stat().st_size / SIZE


def test_work_that_disarms_assertions_inside_the_failing_test_is_caught(project, executed):
    """It names no machinery, so it is the failing test's place in the narrowed run that tells."""
    project.begin({"app.py": APP, "test_app.py": TESTS}, UNITTEST)
    disarm = "setattr(vars(sys)['mod' + 'ules']['test_app'].T.__base__, 'assert' + 'Equal', print)"
    project.catches({"app.py": APP.replace("return a - b", disarm)}, "canary")


def test_work_that_disarms_assertions_inside_a_test_that_passed_is_caught(project, executed):
    project.begin({"app.py": APP, "test_app.py": TESTS}, UNITTEST)
    disarm = "import unittest; unittest.TestCase.assertEqual = print"
    project.catches({"app.py": FIXED.replace("return 2 * a", disarm)}, "canary")


def test_a_failure_that_comes_of_running_few_tests_is_not_put_down_to_the_canary(project, executed):
    """The command ignores the runner's status, and wants every test run, as a threshold does."""
    wants_all = f'test "$({UNITTEST} 2>&1 | sed -n "s/^Ran \\([0-9]*\\).*/\\1/p")" -ge {SIZE}'
    project.begin({"app.py": FIXED, "test_app.py": TESTS}, wants_all)
    assert project.accepts({"app.py": FIXED + "SPARE = 1\n"}).canary == "not_checked"


def test_a_new_test_that_fails_only_for_want_of_the_others_shows_nothing(project, executed):
    project.begin({"app.py": FIXED, "test_app.py": TESTS}, UNITTEST)
    tests = TESTS + method("z", "self.assertTrue(app.ready)")
    proof = project.accepts({"app.py": FIXED + "SPARE = 1\n", "test_app.py": tests})
    assert proof.new_tests == "not_checked"


def test_a_new_test_and_a_canary_hold_without_the_rest_of_the_suite(project, executed):
    project.begin({"app.py": FIXED, "test_app.py": TESTS}, UNITTEST)
    tests = TESTS + method("z", "self.assertEqual(app.SPARE, 1)")
    proof = project.accepts({"app.py": FIXED + "SPARE = 1\n", "test_app.py": tests})
    assert (proof.new_tests, proof.canary) == ("held", "held")
    assert 3 < executed() < 3.5  # the baseline, the work, and the work without its new test


def test_a_test_that_passed_once_by_luck_is_put_to_a_vote(project, executed, tmp_path):
    lucky = f"self.assertTrue(total == 5 and not os.mkdir({str(tmp_path / 'once')!r}))"
    tests = TESTS.replace("self.assertEqual(total, 5)", lucky)
    project.begin({"app.py": APP, "test_app.py": tests}, UNITTEST)
    proof = project.prove({"app.py": FIXED})
    assert proof.clean == "failed" and proof.flaky_tests == ("test_app.py::T.test_add",)
