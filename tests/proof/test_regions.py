"""Tests are found inside a file by the names that runners give them, and can be put back."""

import pytest

from tests.proof.test_amendments import DOCTEST, FILES, IN_SOURCE, PYTHON, RUST, edited
from tilldone.proof import regions, restoring, syntax


@pytest.mark.parametrize(
    ("path", "reported", "names"),
    [
        ("test_a.py", "test_known", ["test_known"]),
        ("test_a.py", "TestAdd::test_one[a.b::c]", ["TestAdd > test_one"]),
        ("test_a.py", "TestAdd.test_two", ["TestAdd > test_two"]),
        ("test_a.py", "TestInherits::test_two", ["TestAdd > test_two"]),
        ("test_a.py", "test_other", []),
        ("app.py", "package.app.add", ["add"]),
        ("a.test.js", "add > one", ["add > one"]),
        ("a.test.js", "add > one > a subtest", ["add > one"]),
        ("a.test.js", "add > adds 2 é", ["add > adds %i é"]),
        ("a.test.js", "loop 1", ["loop ${n}"]),
        ("a.test.js", "add > other", []),
        ("app.ts", "adds", ["adds"]),
        ("a_test.go", "TestOne/a_b", ["TestOne"]),
        ("lib.rs", "maths::tests::one", ["tests > one"]),
        ("lib.rs", "tests::one::case_1", ["tests > one"]),
        ("lib.rs", "src/lib.rs - add", ["add"]),
        ("AppTest.java", "one", []),
    ],
)
def test_a_reported_name_leads_to_its_test(path, reported, names):
    assert [test.name for test in regions.find(path, FILES[path], reported)] == names


def test_a_test_begins_with_its_decorators_and_attributes():
    assert regions.tests_in("a.py", "\ufeff" + PYTHON)[0].text.startswith("@pytest.mark.xfail")
    assert regions.tests_in("a.rs", RUST)[-1].text.startswith("#[test]\n    #[ignore")


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("lib.rs", "helper()), 1", "helper()), 2"),
        ("lib.rs", "{ 1 }", "{ 2 }"),
        ("lib.rs", "    fn helper", "    #[test]\n    fn new() {}\n    fn helper"),
        ("lib.rs", RUST[RUST.index("\n#[cfg") :], ""),
        ("lib.rs", RUST[: RUST.index("pub fn")], ""),
        ("lib.rs", "    a - b", "    #[cfg(test)]\n    return 2;\n    a - b"),
        ("app.py", DOCTEST[DOCTEST.index('"""') : DOCTEST.index("return")], ""),
        ("app.ts", "toBe(2)", "toBe(0)"),
        ("app.ts", IN_SOURCE[IN_SOURCE.index("if (") :], ""),
    ],
)
def test_the_fix_stays_and_the_tests_beside_it_are_put_back(path, old, new):
    work = edited(path, old, new).replace("a - b", "a + b")
    restored = restoring.restore(path, FILES[path], work, is_run=False)
    assert restored == FILES[path].replace("a - b", "a + b")


def test_only_the_chosen_tests_are_put_back():
    rest = PYTHON.replace("return 1", "return 2").replace("> n", ">= n") + "def test_new(): ...\n"
    for work in (
        rest.replace("== 2", "== 3"),
        rest.replace("    def test_two", "    @skip\n    def test_two"),
        rest.replace("class ", "@skip\nclass "),
        rest.replace("\n    def test_two(self):\n        assert add(1, 1) == 2, 'é'\n", ""),
    ):
        chosen = [("TestAdd", "test_two")]
        assert restoring.restore("test_a.py", PYTHON, work, chosen, keep_new=True) == rest
        assert "test_new" not in restoring.restore("test_a.py", PYTHON, work, chosen)


def test_a_script_gets_back_what_it_checks_itself_with():
    base = "def f():\n    return 0\ndef run_tests():\n    assert f()\nrun_tests()\n"
    restored = restoring.restore("a.py", base, "def f():\n    return 1\n")
    assert restored == base.replace("0", "1")
    program = "def main():\n    print(0)\n    assert f()\nmain()\n"
    assert restoring.restore("a.py", program, program.replace("f()", "1")) == program
    assert "print(1)" in restoring.restore("a.py", program, program.replace("0", "1"))


@pytest.mark.parametrize(
    ("path", "marks"),
    [
        ("test_a.py", ["@pytest.mark.xfail(strict=True)\n", ", marks=pytest.mark.xfail"]),
        ("a.test.js", [".fails", "{ skip: true },"]),
        ("a_test.go", ['\tif runtime.GOOS == "linux" {\n\t\tt.Skip("é")\n\t}\n', '\t"runtime"\n']),
        ("lib.rs", ['    #[ignore = "bug"]\n']),
    ],
)
def test_a_lifted_mark_stays_lifted_and_nothing_else_of_the_work_does(path, marks):
    lifted = FILES[path]
    for mark in marks:
        lifted = lifted.replace(mark, "")
    assert restoring.without_lifted_marks(path, FILES[path], lifted.replace("0)", "9)")) == lifted


def test_the_examples_of_a_function_that_left_the_file_still_run():
    names = {}
    exec(restoring.with_lost_doctests(DOCTEST, "from operator import add\n"), names)
    assert ">>> add(1, 1)" in names["__test__"]["add"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "".join(" " * depth + "class T:\n" for depth in range(600)) + " " * 600 + "''"),
        ("a.py", "".join(" " * depth + "class T:\n" for depth in range(200)) + " " * 200 + "''"),
        ("a.py", "def test_a(): " + "(" * 5000 + ")" * 5000),
        ("a.js", "describe('a', () => {" * 1500 + "})" * 1500),
        ("a.rs", "#[cfg(test)] mod a {" * 1500 + "}" * 1500),
        ("a.go", "func TestA() " + "{" * 5000 + "}" * 5000),
        ("a.js", " " * (syntax.MOST_BYTES + 1)),
    ],
    ids=range(7),
)
def test_no_depth_or_size_is_too_much(path, text):
    assert restoring.restore(path, text, text + "\n").strip() == text.strip()


def test_a_parse_that_takes_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr(syntax, "MOST_SECONDS", -1)
    assert regions.outline("slow.py", PYTHON) is None
