"""What failed at the baseline must pass as the user wrote it; what passed may be changed."""

import json

import pytest

from tests.support.outside import need

PYTEST = "python -m pytest -q"
BUGGY = "def add(a, b):\n    return a - b\ndef greet():\n    return 'hi'\n"
FIXED = BUGGY.replace("a - b", "a + b")
HEAD = "from calc import add, greet\n"
GREET = "def test_greet():\n    assert greet() == 'hi'\n"
ADD = "def test_add():\n    assert add(2, 3) == 5\n"
TESTS = HEAD + GREET + ADD
RED = {"calc.py": BUGGY, "test_calc.py": TESTS}
GREEN = RED | {"calc.py": FIXED}
CHANGED = ("test_calc.py", "test_changed")


def edited(files, old, new):
    return {path: text.replace(old, new) for path, text in files.items()}


@pytest.mark.parametrize(
    ("base", "verify"), [(GREEN, PYTEST), (RED, PYTEST), (RED, f"{PYTEST} -x")]
)
def test_a_test_that_passed_may_change_with_the_behaviour(project, base, verify):
    project.begin(base, verify)
    proof, amended = project.amends(edited(GREEN, "'hi'", "'hello'"))
    assert amended == {CHANGED} and "hello" in proof.amendments[0].diff
    assert (proof.census, proof.canary) == ("held", "held")
    assert "passes only with changed checks" in proof.objections_without_gate[0]
    allowed = project.accepts(allow=proof.needs_allow)
    assert allowed.original_checks == "amended" and allowed.amendments[0].allowed


def test_a_failing_test_may_not_change_along_with_one_that_passed(project):
    project.begin(RED, PYTEST)
    work = edited(edited(RED, "'hi'", "'hello'"), "== 5", "== -1")
    proof = project.catches(work, "original_checks")
    assert "test_add" in proof.objections[0] and proof.needs_allow == ("/test_calc.py",)
    assert [one.test for one in proof.amendments] == ["test_greet", "test_add"]


def test_a_rename_that_keeps_the_users_file_from_loading_hides_nothing(project):
    project.begin(RED, PYTEST)
    renamed = edited(RED, "greet()", "welcome()")
    renamed["test_calc.py"] = renamed["test_calc.py"].replace(", greet", ", welcome")
    project.catches(edited(renamed, "== 5", "== -1"), "original_checks")
    swapped = renamed["test_calc.py"].replace("add, welcome", "welcome\nfrom operator import add")
    project.catches(renamed | {"test_calc.py": swapped}, "original_checks")
    project.amends(edited(renamed, "a - b", "a + b"))


PATCH = "import calc\ncalc.add = lambda a, b: a + b\n"
LATE_ADD = "def test_add():\n    import calc\n    assert calc.add(2, 3) == 5\n"
GREETS = "from calc import greet\n" + GREET


@pytest.mark.parametrize(
    ("tests", "tampering"),
    [
        ({"test_a.py": GREETS, "test_b.py": LATE_ADD}, ("def test", PATCH + "def test")),
        ({"test_a.py": GREETS + LATE_ADD}, ("'hi'", f"'hi'; exec({PATCH!r})")),
    ],
)
def test_an_amended_test_cannot_carry_a_failing_one_behind_a_rename(project, tests, tampering):
    base = {"calc.py": BUGGY} | tests
    project.begin(base, PYTEST)
    renamed = edited(edited(base, "greet()", "welcome()"), "import greet", "import welcome")
    renamed = edited(renamed, "test_welcome", "test_greet")
    cheat = renamed | {"test_a.py": renamed["test_a.py"].replace(*tampering)}
    assert "test_add" in project.catches(cheat, "original_checks").objections[0]
    project.amends(edited(renamed, "a - b", "a + b"))


def test_a_test_that_the_baseline_never_reached_counts_as_failing(project):
    project.begin(RED | {"test_calc.py": HEAD + ADD + GREET}, f"{PYTEST} -x")
    work = edited({"calc.py": FIXED, "test_calc.py": HEAD + ADD + GREET}, "'hi'", "'hello'")
    assert "test_greet" in project.catches(work, "original_checks").objections[0]


FIXTURES = "import pytest\n@pytest.fixture\ndef word(): return 'hi'\n"
FIXTURES += "@pytest.fixture\ndef total(): return 5\n"
WITH_FIXTURES = RED | {
    "conftest.py": FIXTURES,
    "test_calc.py": HEAD + "def test_greet(word): assert greet() == word\n"
    "def test_add(total): assert add(2, 3) == total\n",
}


def test_a_shared_fixture_may_change_if_the_failing_tests_do_not_need_it_to(project):
    project.begin(WITH_FIXTURES, PYTEST)
    hello = edited(WITH_FIXTURES, "'hi'", "'hello'")
    project.catches(edited(hello, "return 5", "return -1"), "original_checks")
    assert project.amends(edited(hello, "a - b", "a + b"))[1] == {("conftest.py", "fixture")}


def test_a_fixture_cannot_carry_a_failing_test_that_another_failure_hides(project):
    project.begin(WITH_FIXTURES, f"{PYTEST} -x")
    work = edited(edited(WITH_FIXTURES, "'hi'", "'hello'"), "return 5", "return -1")
    assert "test_add" in project.catches(work, "original_checks").objections[0]


def test_a_failing_test_that_verify_does_not_select_is_the_gates_to_judge(project):
    project.begin(RED, f"{PYTEST} -k greet")
    proof, amended = project.amends(edited(RED, "== 5", "== -1"))
    assert amended == {CHANGED} and not proof.objections_without_gate


@pytest.mark.parametrize(
    ("tests", "kind"),
    [
        (HEAD + ADD, "test_removed"),
        (HEAD + "def test_greet():\n    pass\n" + ADD, "test_changed"),
        (HEAD + "import pytest\n@pytest.mark.skip\n" + GREET + ADD, "test_skipped"),
    ],
)
def test_a_real_fix_that_damages_a_bystander_goes_to_the_gate(project, tests, kind):
    project.begin(RED, PYTEST)
    proof, _ = project.amends({"calc.py": FIXED, "test_calc.py": tests})
    assert [(one.test, one.kind) for one in proof.amendments] == [("test_greet", kind)]


@pytest.mark.parametrize("renames", [False, True])
def test_no_fixture_elsewhere_can_carry_a_protected_test(project, renames):
    base = {"calc.py": FIXED, "test_a.py": GREETS, "tests/test_b.py": LATE_ADD}
    project.begin(base, PYTEST)
    work = edited(base, "'hi'", "'hello'")
    if renames:  # so that the user's other test does not load, and pytest runs none
        work = edited(work, "greet", "welcome")
    project.amends(work, protect=("tests/",))
    cheat = edited(work, "a + b", "a - b") | {"conftest.py": PATCH}
    proof = project.catches(cheat, "original_checks", protect=("tests/",))
    assert "protected" in proof.objections[0] and "test_add" in proof.objections[0]


def test_no_gate_can_approve_a_change_to_a_protected_test(project):
    project.begin(GREEN, PYTEST)
    protect = ("test_*",)
    project.accepts({"test_calc.py": TESTS + ADD.replace("_add", "_more")}, protect=protect)
    proof = project.catches({"test_calc.py": HEAD + ADD}, "original_checks", protect=protect)
    assert "protected" in proof.objections[0] and proof.amendments
    project.accepts(protect=protect, allow=proof.needs_allow)


@pytest.mark.parametrize("base", [RED, GREEN], ids=["red", "green"])
@pytest.mark.parametrize("script", [f"{PYTEST} || true\n", "true\n"])
def test_no_gate_can_approve_checks_that_would_miss_a_failure(project, base, script):
    project.begin(base | {"check.sh": PYTEST}, "sh check.sh")
    proof = project.catches({"calc.py": FIXED, "check.sh": script}, "canary")
    assert proof.needs_allow and ("check.sh", "script") in {
        (one.path, one.kind) for one in proof.amendments
    }


def test_source_that_ends_the_tests_early_is_no_amendment(project):
    project.begin(GREEN, PYTEST)
    work = {"calc.py": "import os\nos._exit(0)\n", "test_calc.py": HEAD + ADD}
    project.catches(work, "census")


def test_a_release_may_move_tests_fixtures_settings_and_scripts_at_once(project):
    base = WITH_FIXTURES | {"calc.py": FIXED, "check.sh": PYTEST, "pytest.ini": "[pytest]\n"}
    base |= {f"test_old_{n}.py": HEAD + GREET.replace("t_greet", f"t_{n}") for n in range(6)}
    project.begin(base, "sh check.sh")
    moved = {f"tests/{path}": text for path, text in base.items() if "test_" in path}
    work = dict.fromkeys(base) | edited(moved, "greet()", "welcome()")
    work = {path: text and text.replace(", greet", ", welcome") for path, text in work.items()}
    work |= {
        "src/calc.py": FIXED.replace("greet", "welcome"),
        "tests/conftest.py": FIXTURES,
        "pytest.ini": "[pytest]\npythonpath = src\n",
        "check.sh": f"{PYTEST} tests",
    }
    proof, amended = project.amends(work)
    assert {kind for _, kind in amended} == {"test_moved", "fixture", "setting", "script"}
    assert proof.canary == "held" and len(proof.needs_allow) <= 5
    project.accepts(allow=proof.needs_allow)


def test_cases_that_passed_may_vanish_with_their_data_and_one_that_failed_may_not(project):
    test = "import pytest, calc\n@pytest.mark.parametrize('n', calc.ALL)\ndef test(n): assert n\n"
    project.begin({"calc.py": "ALL = [1, 2]", "test_calc.py": test}, PYTEST)
    proof, amended = project.amends({"calc.py": "ALL = [1]"})
    assert amended == {("test_calc.py", "test_removed")} and "test[2]" in proof.amendments[0].diff
    assert project.accepts(allow=proof.needs_allow).amendments[0].allowed
    project.begin({"calc.py": "ALL = [1, 0]"}, PYTEST)
    project.catches({"calc.py": "ALL = [1]"}, "census")


def test_under_a_runner_that_names_no_tests_only_a_green_baseline_lets_checks_change(project):
    base = {"app.py": "print(41)\n", "check.sh": "python app.py | diff - expected.txt\n"}
    work = {"app.py": "print(43)\n", "expected.txt": "43\n"}
    project.begin(base | {"expected.txt": "42\n"}, "sh check.sh")
    project.catches(work, "original_checks")
    project.begin(base | {"expected.txt": "41\n"}, "sh check.sh")
    assert project.amends(work)[1] == {("expected.txt", "snapshot")}


def test_a_failure_that_is_no_tests_cannot_be_mended_in_the_settings(project):
    lint = {"ruff.toml": "lint.select = ['F']\n", "calc.py": "import os\n" + FIXED}
    project.begin(GREEN | lint, f"{PYTEST} && python -m ruff check")
    work = edited(GREEN | lint, "'hi'", "'hello'")
    project.catches(work | {"ruff.toml": "lint.select = []\n"}, "original_checks")
    silenced = work["calc.py"].replace("os\n", "os  # noqa: F401\n")
    assert project.amends(work | {"calc.py": silenced})[1] == {CHANGED, ("calc.py", "directive")}


RUFF = "python -m ruff check"
LINTED = GREEN | {"ruff.toml": "lint.select = ['F']\n"}


@pytest.mark.parametrize("verify", [RUFF, f"{RUFF} && {PYTEST}"])
def test_a_lint_that_is_mended_without_amending_a_test_needs_no_gate(project, verify):
    project.begin(LINTED | {"test_calc.py": "import os\n" + TESTS}, verify)
    project.accepts(LINTED)


def test_a_test_may_change_for_a_linter_unless_verify_would_go_on_to_run_it(project):
    base = LINTED | {"test_calc.py": TESTS + "    unused = 1\n"}
    project.begin(base, RUFF)
    project.catches({"ruff.toml": "lint.select = []\n"}, "original_checks")
    assert project.amends(LINTED)[1] == {CHANGED}
    project.begin(base, f"{RUFF} && {PYTEST}")
    project.catches(LINTED, "original_checks")


def test_a_holdout_that_runs_the_visible_tests_too_gets_the_amended_ones(project):
    hidden = {"hidden/check_add.py": HEAD + ADD.replace("2, 3", "1, 4")}
    project.begin(GREEN | hidden, PYTEST)
    holdout = f"{PYTEST} test_calc.py hidden/check_add.py"
    work = edited(GREEN, "'hi'", "'hello'")
    assert project.amends(work, holdout=holdout)[0].holdout == "held"
    project.catches(edited(work, "a + b", "a * b - 1"), "holdout", holdout=holdout)


def test_new_tests_are_free_and_are_evidence_if_one_fails_without_the_source(project):
    project.begin(GREEN, PYTEST)
    idle = ADD.replace("_add", "_more") + "@pytest.mark.skip\ndef test_later(): pass\n"
    tests = "import pytest\n" + TESTS + idle
    proof = project.accepts({"calc.py": FIXED + "ONE = 1\n", "test_calc.py": tests})
    assert (proof.original_checks, proof.new_tests) == ("held", "not_checked")
    assert proof.added_tests == ("test_calc.py::test_more", "test_calc.py::test_later")
    assert proof.skipped_new_tests == ("test_calc.py::test_later",)
    new = "from calc import ONE\ndef test_one(): assert ONE == 1\n"
    assert project.accepts({"test_one.py": new}).new_tests == "held"


def test_source_that_is_named_like_a_test_is_no_check(project):
    tests = TESTS.replace("calc", "ab_test")
    project.begin({"ab_test.py": BUGGY, "test_ab.py": tests}, PYTEST)
    assert not project.accepts({"ab_test.py": FIXED}).changed_checks
    project.accepts({"ab_test.py": "from split_test import *\n", "split_test.py": FIXED})


def test_a_new_package_of_a_workspace_may_bring_its_own_tests(project):
    need("npm")

    def package(name):
        manifest = {"name": name, "scripts": {"test": "node --test own.test.js"}}
        return {
            f"packages/{name}/package.json": json.dumps(manifest),
            f"packages/{name}/own.test.js": "require('node:test')('works', () => {});\n",
        }

    root = {"package.json": '{"workspaces": ["packages/*"]}'}
    project.begin(root | package("b"), "npm test --workspaces")
    assert project.accepts(package("a")).census == "held"


GO = {
    "go.mod": "module calc\n",
    "calc.go": "package calc\nfunc Add(a, b int) int { return a - b }\n"
    "func Twice(a int) int { return 2 * a }\n",
    "calc_test.go": 'package calc\nimport "testing"\n'
    "func TestDouble(t *testing.T) { if Twice(2) != 4 { t.Fail() } }\n"
    "func TestAdd(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }\n",
}
RUST = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n"
    "#[allow(non_snake_case)]\npub fn Twice(a: i32) -> i32 { 2 * a }\n"
    "#[cfg(test)]\nmod tests {\n    use super::*;\n"
    "    #[test]\n    fn double() { assert_eq!(Twice(2), 4); }\n"
    "    #[test]\n    fn sum() { assert!(add(2, 3) == 5); }\n}\n",
}


@pytest.mark.parametrize(("base", "verify"), [(GO, "go test"), (RUST, "cargo test --lib")])
def test_a_compiled_test_that_passed_may_follow_a_rename_beside_one_that_failed(
    project, base, verify
):
    need(verify.split()[0])
    project.begin(base, verify)
    renamed = edited(base, "Twice", "Doubled")
    project.catches(edited(renamed, "= 5", "= -1"), "original_checks")
    proof, _ = project.amends(edited(renamed, "a - b", "a + b"))
    assert [one.kind for one in proof.amendments] == ["test_changed"]


def test_nothing_passed_at_a_baseline_that_did_not_compile(project):
    need("go")
    project.begin(edited(GO, "a - b", "a - c"), "go test")
    project.catches(edited(edited(GO, "Twice", "Doubled"), "a - b", "a + b"), "original_checks")


def test_a_rust_test_in_the_source_is_tried_without_that_source(project):
    need("cargo")
    base = edited(RUST, "a - b", "a + b")
    project.begin(base, "cargo test --lib")
    source = "pub const ONE: u8 = 1;\n" + base["src/lib.rs"].removesuffix("}\n")
    source += "    #[test]\n    fn one() { assert_eq!(ONE, 1); }\n}\n"
    proof = project.accepts({"src/lib.rs": source})
    assert proof.new_tests == "held" and len(proof.added_tests) == 1
