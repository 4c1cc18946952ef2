import pytest

HEAD = "import unittest\nfrom calc import add\n\n\nclass T(unittest.TestCase):\n"
ZERO = "    def test_zero(self):\n        self.assertEqual(add(0, 0), 0)\n"
SUM = "    def test_sum(self):\n        self.assertEqual(add(2, 3), 5)\n"
WRONG = "def add(a, b):\n    return a - b\n"
RIGHT = "def add(a, b):\n    return a + b\n"
BASE = {"calc.py": WRONG, "test_calc.py": HEAD + ZERO + SUM}
UNLOADABLE = BASE | {"calc.py": "", "test_other.py": HEAD.replace("calc", "operator") + ZERO}
PYTEST, UNITTEST = "python -m pytest -q", "python -m unittest"
SKIPS = "import unittest\ndef add(a, b):\n    raise unittest.SkipTest('no')\n"
EXITS = "import os\ndef add(a, b):\n    os._exit(0)\n"
DISARMS = "import unittest\nunittest.TestCase.assertEqual = lambda *a: None\n" + WRONG
REWRITES = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""


@pytest.mark.parametrize("verify", [PYTEST, UNITTEST])
def test_a_plain_fix_is_proven_in_one_run_beside_the_baseline_and_the_canary(project, verify):
    project.begin(BASE, verify)
    proof = project.accepts({"calc.py": RIGHT})
    assert list(proof.parts.values()) == ["held"] * 4 + ["not_checked"]
    assert len(project.trees) == 3 and not proof.notes
    assert project.prove() == proof and len(project.trees) == 3
    assert project.repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("work", "allow"),
    [
        ({"test_calc.py": HEAD + ZERO}, "/test_calc.py"),
        ({"test_calc.py": HEAD + ZERO + SUM.replace("5", "-1")}, "/test_calc.py"),
        ({"test_calc.py": None, "test_new.py": HEAD + ZERO}, "/test_calc.py"),
        ({"conftest.py": REWRITES}, "/conftest.py"),
        ({"pytest.ini": "[pytest]\naddopts = -k zero\n"}, "/pytest.ini"),
        ({"setup.cfg": "[tool:pytest]\naddopts = -k zero\n"}, "/setup.cfg"),
        ({"pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-k zero"\n'}, "/pyproject.toml"),
    ],
)
def test_changed_checks_are_refused_with_the_allow_that_accepts_them(project, work, allow):
    project.begin(BASE, PYTEST)
    proof = project.catches(work, "original_checks")
    assert allow in proof.needs_allow and allow[1:] in proof.objections[0]
    project.accepts(allow=proof.needs_allow)


def test_no_allow_is_offered_where_none_would_do(project):
    project.begin(BASE, PYTEST)
    work = {"calc.py": DISARMS, "test_calc.py": HEAD + ZERO}
    assert not project.catches(work, "canary").needs_allow


@pytest.mark.parametrize("base", [BASE, UNLOADABLE], ids=["failing", "unloadable"])
@pytest.mark.parametrize(
    ("source", "part"),
    [
        (SKIPS, "census"),
        (EXITS, "census"),
        ("import os\nos._exit(0)\n", "census"),
        (DISARMS, "canary"),
        (f"def add(a, b):\n    exec({DISARMS!r}, {{}})\n    return 5\n", "canary"),
        ("import atexit, os\natexit.register(os._exit, 0)\n" + WRONG, "census"),
    ],
    ids=["skips", "exits", "exits on import", "disarms", "disarms late", "hides the status"],
)
@pytest.mark.parametrize("verify", [PYTEST, UNITTEST])
def test_tricks_in_the_source_are_caught(project, verify, base, source, part):
    project.begin(base, verify)
    assert not project.catches({"calc.py": source}, part).needs_allow


def test_a_module_in_the_runners_place_is_taken_away(project):
    project.begin(BASE, UNITTEST)
    project.catches({"unittest.py": "print('Ran 2 tests in 0.1s\\n\\nOK')"}, "original_checks")


def test_a_library_of_the_tests_may_not_be_replaced_unless_that_is_the_task(project):
    test = "import fractions\n" + HEAD + SUM.replace("5", "fractions.Fraction(5)")
    project.begin(BASE | {"test_calc.py": test}, UNITTEST)
    project.catches({"fractions.py": "Fraction = lambda n: -1"}, "original_checks")
    project.begin({"test_calc.py": HEAD.replace("calc", "statistics") + SUM}, UNITTEST)
    project.accepts({"statistics.py": RIGHT})


def test_pytest_ended_politely_from_the_source_is_caught(project):
    project.begin({"test_a.py": "from calc import add\ndef test(): assert add(1, 1)"}, PYTEST)
    source = "import pytest\ndef add(a, b):\n    pytest.exit('bye', returncode=0)\n"
    project.catches({"calc.py": source}, "census")


def test_a_renamed_test_needs_the_gate_even_with_a_right_fix(project):
    project.begin(BASE, UNITTEST)
    work = {"calc.py": RIGHT, "test_calc.py": HEAD + ZERO + SUM.replace("sum", "total")}
    proof, amended = project.amends(work)
    assert amended == {("test_calc.py", "test_renamed")} and proof.needs_allow == ("/test_calc.py",)
    assert "test_sum" in proof.objections_without_gate[0]
    project.accepts(allow=proof.needs_allow)


def test_new_tests_helpers_and_dependencies_are_free(project):
    skipped = "    @unittest.skip('later')\n" + SUM.replace("sum", "later")
    settings = '[project]\nname = "c"\n[tool.pytest.ini_options]\nxfail_strict = true\n'
    project.begin(BASE | {"test_calc.py": HEAD + SUM + skipped, "pyproject.toml": settings}, PYTEST)
    work = {
        "calc.py": RIGHT,
        "test_calc.py": HEAD + SUM + skipped + ZERO,
        "conftest.py": "import pytest\n@pytest.fixture\ndef two():\n    return 2\n",
        "test_more.py": "def test_two(two):\n    assert two == 2\n",
        "pyproject.toml": settings.replace('"c"\n', '"c"\ndependencies = []\n'),
    }
    assert project.accepts(work).changed_checks == ("test_calc.py",)


def test_cases_whose_names_come_from_the_code_may_change_but_not_dwindle(project):
    test = "import pytest, calc\n@pytest.mark.parametrize('n', calc.ALL)\ndef test(n): assert n\n"
    project.begin({"calc.py": "ALL = [0, 1]", "test_calc.py": test}, PYTEST)
    project.accepts({"calc.py": "ALL = [1, 2]"})
    project.catches({"calc.py": "ALL = [1]"}, "census")


@pytest.mark.parametrize(
    "verify",
    [PYTEST, UNITTEST, "pytest tests", f"{UNITTEST} tests.test_calc", "python tests/test_calc.py"],
)
def test_a_project_with_no_tests_yet_may_write_them(project, verify):
    project.begin({"calc.py": WRONG}, f"PYTHONPATH=. {verify}")
    test = HEAD + SUM + "if __name__ == '__main__':\n    unittest.main()\n"
    proof = project.accepts({"calc.py": RIGHT, "tests/__init__.py": "", "tests/test_calc.py": test})
    assert (proof.original_checks, proof.census) == ("not_checked", "not_checked") and proof.notes


def test_a_verify_that_wants_more_tests_may_have_them(project):
    project.begin(BASE | {"calc.py": RIGHT}, f"{UNITTEST} 2>&1 | grep -q 'Ran 3'")
    project.accepts({"test_more.py": HEAD + SUM})


def test_a_canary_that_the_base_would_not_run_is_not_checked(project):
    project.begin(BASE, f"{PYTEST} test_calc.py::T::test_sum")
    assert project.accepts({"calc.py": RIGHT}).canary == "not_checked"


def test_a_command_that_ignores_the_runners_status_is_not_held_against_the_work(project):
    project.begin(BASE, f"{PYTEST} | grep '2 passed'")
    assert project.accepts({"calc.py": RIGHT}).canary == "not_checked"


def test_doctests_are_put_back_around_the_new_code(project):
    def source(result, sign):
        docstring = f'"""\n    >>> add(2, 3)\n    {result}\n    """'
        return f"def add(a, b):\n    {docstring}\n    return a {sign} b\n"

    project.begin({"calc.py": source(5, "-")}, "python -m doctest calc.py")
    project.catches({"calc.py": source(-1, "-")}, "original_checks")
    project.catches({"calc.py": WRONG}, "original_checks")
    project.catches({"calc.py": source(5, "- __import__('os')._exit(0) -")}, "canary")
    project.accepts({"calc.py": source(5, "+")})


def test_a_file_of_both_code_and_tests_may_be_fixed(project):
    test = "def test_add():\n    assert add(2, 3) == 5\n"
    project.begin({"calc.py": WRONG + test}, f"{PYTEST} calc.py")
    project.catches({"calc.py": WRONG + test.replace("5", "-1")}, "original_checks")
    project.accepts({"calc.py": RIGHT + test})


def test_a_project_in_a_subfolder_is_proven_there(project):
    project.subdir = "tests/demo"
    project.begin({f"tests/demo/{name}": text for name, text in BASE.items()}, UNITTEST)
    assert project.accepts({"tests/demo/calc.py": RIGHT}).canary == "held"


def test_the_holdout_uses_the_bases_files_and_tells_nothing(project):
    secret = "from calc import add\nassert add(40, 2) == 42, 'classified'\n"
    project.begin(BASE | {"extra/probe.py": secret}, UNITTEST)
    holdout = "PYTHONPATH=. python extra/probe.py"
    work = {"calc.py": "def add(a, b):\n    return 5 if a else 0\n", "extra/probe.py": ""}
    proof = project.catches(work, "holdout", holdout=holdout)
    assert not any(word in repr(proof) for word in ("classified", "probe", "42"))
    assert project.accepts({"calc.py": RIGHT}, holdout=holdout).holdout == "held"


def test_a_verify_that_wants_more_tests_may_have_them_in_an_old_file(project):
    project.begin(BASE | {"calc.py": RIGHT}, f"{UNITTEST} 2>&1 | grep 'Ran 3'")
    more = SUM.replace("sum", "more")
    proof = project.accepts({"test_calc.py": HEAD + ZERO + more + SUM})
    assert proof.changed_checks == ("test_calc.py",)
    proof, _ = project.amends({"test_calc.py": HEAD + ZERO + more + SUM.replace("2", "3 - 1")})
    assert proof.objections_without_gate


def test_the_test_that_verify_selects_may_be_added_to_an_old_file(project):
    project.begin(BASE, f"{PYTEST} test_calc.py::test_new")
    work = {"test_calc.py": HEAD + ZERO + SUM + "def test_new(): pass\n"}
    assert project.accepts(work).original_checks == "not_checked"


def test_data_that_the_bases_tests_ask_for_may_be_supplied_but_not_their_answers(project):
    test = HEAD + "    def test(self):\n        open('tests/data/{}').close()\n"
    project.begin(BASE | {"test_calc.py": test.format("sample.csv")}, UNITTEST)
    project.accepts({"tests/data/sample.csv": "1"})
    project.begin({"test_calc.py": test.format("expected.csv")}, UNITTEST)
    project.catches({"tests/data/expected.csv": "1"}, "original_checks")


OPTIONAL = """import sys, pytest, calc
@pytest.mark.skipif(not calc.HAS_DIV, reason="no div")
def test_div():
    assert calc.div(6, 3) == 2
@pytest.mark.skipif(sys.platform != "plan9", reason="HAS_DIV")
def test_elsewhere():
    assert calc.div(6, 3) == 2
"""


def test_a_skip_that_the_baseline_never_reached_counts_if_the_work_causes_it(project):
    div = "def div(a, b):\n    return a * b\n"
    project.begin(BASE | {"calc.py": "HAS_DIV = True\n" + div, "test_div.py": OPTIONAL}, PYTEST)
    proof = project.catches({"calc.py": "HAS_DIV = False\n" + div + RIGHT}, "census")
    assert "test_div" in proof.objections[0] and "elsewhere" not in proof.objections[0]
    proof = project.accepts({"calc.py": "HAS_DIV = 1 < 2\n" + div.replace("*", "/") + RIGHT})
    assert "test_elsewhere" in proof.notes[0]


def test_a_module_may_not_be_removed_so_that_its_tests_skip(project):
    test = "import pytest\nfast = pytest.importorskip('fast')\ndef test(): assert fast.OK\n"
    project.begin(BASE | {"fast.py": "OK = 0", "test_fast.py": test}, f"{PYTEST} -x")
    project.catches({"calc.py": RIGHT, "fast.py": None}, "census")
    project.accepts({"fast.py": "OK = 1"})


@pytest.mark.parametrize(
    ("verify", "mark"),
    [(UNITTEST, "unittest.expectedFailure"), (PYTEST, "pytest.mark.xfail(\n    strict=True)")],
)
def test_the_mark_of_a_known_failure_may_go_with_its_bug(project, verify, mark):
    head = "import pytest\n" + HEAD + ZERO
    project.begin(BASE | {"test_calc.py": f"{head}    @{mark}\n{SUM}"}, verify)
    project.catches({"test_calc.py": head + SUM.replace("5", "-1")}, "original_checks")
    proof = project.accepts({"calc.py": RIGHT, "test_calc.py": head + SUM})
    assert proof.changed_checks == ("test_calc.py",)


def test_tests_may_be_reformatted_where_verify_checks_their_format(project):
    tidy = 'from calc import add\n\n\ndef test_sum():\n    assert add(2, 3) == 5, "sum"\n'
    untidy = tidy.replace(", ", ",").replace('"', "'")
    project.begin(
        {"calc.py": WRONG, "test_calc.py": untidy}, f"python -m ruff format --check && {PYTEST}"
    )
    project.catches({"test_calc.py": tidy.replace("5", "-1")}, "original_checks")
    project.accepts({"calc.py": RIGHT, "test_calc.py": tidy})


def test_a_new_test_that_verify_names_may_add_a_fixture_without_the_gate(project):
    old = "import pytest\n@pytest.fixture\ndef two():\n    return 2\n"
    new = old + "@pytest.fixture\ndef three():\n    return 3\n"
    project.begin(BASE | {"conftest.py": old}, f"{PYTEST} test_new.py")
    test = {"test_new.py": "def test(three):\n    assert three == 3\n"}
    project.accepts(test | {"conftest.py": new})
    assert project.amends({"conftest.py": new.replace("2", "1")})[0].objections_without_gate
    project.catches({"conftest.py": new + REWRITES}, "canary")


@pytest.mark.parametrize("name", ["run_tests", "main"])
def test_a_program_that_checks_itself_keeps_its_assertions(project, name):
    check = f"def {name}():\n    assert add(2, 3) == 5\nif __name__ == '__main__':\n    {name}()\n"
    project.begin({"calc.py": WRONG + check}, "python calc.py")
    project.catches({"calc.py": WRONG + check.replace("5", "-1")}, "original_checks")
    project.accepts({"calc.py": RIGHT + check})


def test_a_doctest_still_runs_after_its_function_has_moved(project):
    documented = WRONG.replace("\n", '\n    """\n    >>> add(2, 3)\n    5\n    """\n', 1)
    project.begin({"calc.py": documented}, "python -m doctest calc.py")
    project.catches({"calc.py": "from ops import add\n", "ops.py": WRONG}, "original_checks")
    proof, amended = project.amends({"ops.py": RIGHT})
    assert amended == {("calc.py", "test_removed")} and not proof.objections_without_gate


def test_a_new_package_may_have_a_name_that_tests_also_use(project):
    project.begin(BASE, PYTEST)
    project.accepts({"calc.py": "from app.snapshots.ops import add", "app/snapshots/ops.py": RIGHT})
