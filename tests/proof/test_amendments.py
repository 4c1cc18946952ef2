"""What the work did to existing tests is listed, and what it only added is not."""

# ruff: noqa: E501

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilldone.proof import amendments, directives, regions, restoring
from tilldone.proof.amendments import Change

PYTHON = '''"""Sums."""
import pytest
from app import add

CASES = [1, 2]


def helper():
    return 1


@pytest.mark.xfail(strict=True)
def test_known():
    assert add(0, 0) == 0


class TestAdd:
    @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.xfail)])
    def test_one(self, n):
        assert add(n, helper()) > n

    def test_two(self):
        assert add(1, 1) == 2, 'é'
'''
JAVASCRIPT = """import { add } from './app.js';
const { equal } = require('node:assert');

describe('add', () => {
  beforeEach(() => reset());
  it('one', () => {
    expect(add(0, 1)).toBe(1);
  });
  test.fails('known', () => { expect(add(0, 0)).toBe(0) });
  xit('later', () => { later() });
  it('option', { skip: true }, () => { option() });
  it.each([1, 2])('adds %i é', (n) => { equal(add(n, 0), n) });
});
for (const n of [1, 2]) {
  test(`loop ${n}`, () => { loop(n) });
}
"""
GO = """package app

import (
\t"runtime"
\t"testing"
)

var cases = []int{1, 2}

func TestOne(t *testing.T) {
\tt.Run("a b", func(t *testing.T) { check(t, len(cases)) })
}

func TestKnown(t *testing.T) {
\tif runtime.GOOS == "linux" {
\t\tt.Skip("é")
\t}
\tcheck(t, 0)
}
"""
RUST = """/// Adds.
/// ```
/// assert_eq!(app::add(1, 1), 2);
/// ```
pub fn add(a: u8, b: u8) -> u8 {
    a - b
}

#[cfg(test)]
mod tests {
    use super::add;

    fn helper() -> u8 { 1 }

    #[test]
    fn one() {
        assert_eq!(add(0, helper()), 1, "é }");
    }

    #[test]
    #[ignore = "bug"]
    fn known() {
        assert_eq!(add(0, 0), 0);
    }
}
"""
DOCTEST = '''def add(a, b):
    """Adds.

    >>> add(1, 1)
    2
    """
    return a - b
'''
IN_SOURCE = """export const add = (a: number, b: number) => a - b;
if (import.meta.vitest) {
  const { it, expect } = import.meta.vitest;
  it('adds', () => { expect(add(1, 1)).toBe(2) });
}
"""
JAVA = """import a.B;
class AppTest {
    @Disabled
    @Test void one() {
        assertEquals(1, add(0, 1));
    }
}
"""
FILES = {
    "test_a.py": PYTHON,
    "a.test.js": JAVASCRIPT,
    "a_test.go": GO,
    "lib.rs": RUST,
    "app.py": DOCTEST,
    "app.ts": IN_SOURCE,
    "AppTest.java": JAVA,
}
END = "the end of the file"


def edited(path, old, new):
    base = FILES[path]
    if old == END:
        return base + new
    assert old in base
    return base.replace(old, new, 1)


def listed(path, work, base=None):
    is_test_file = "test" in path.lower()
    change = Change(path, FILES[path] if base is None else base, work, is_test_file, is_test_file)
    return [f"{one.kind} {one.test}".strip() for one in amendments.of_tests([change])]


FREE = [
    ("test_a.py", END, "\n    def test_new(self):\n        assert 1\n"),
    ("test_a.py", END, "import json\nN = int('1')\ndef f(): ...\ndef test_new(): f(N, json)\n"),
    ("test_a.py", END, "@pytest.fixture\ndef db(): ...\nclass TestB:\n  def setup(s): ...\n"),
    ("test_a.py", "import add", "import add, sub"),
    ("test_a.py", "Sums.", "Other words."),
    ("test_a.py", "@pytest.mark.xfail(strict=True)\n", ""),
    ("test_a.py", ", marks=pytest.mark.xfail", ""),
    ("test_a.py", "add(1, 1) == 2, 'é'", 'add(\n1,\n1,\n) == 2, "é"'),
    ("a.test.js", "{ add }", "{ add, sub }"),
    ("a.test.js", "{ equal }", "{ equal, ok }"),
    ("a.test.js", "  xit(", "  it.skip('new', () => {});\n  xit("),
    ("a.test.js", END, "const f = () => g();\ndescribe('b', () => { after(f); it('c', f) })"),
    ("a.test.js", "test.fails", "test"),
    ("a.test.js", "xit", "it"),
    ("a.test.js", " { skip: true },", ""),
    ("a.test.js", "'one', () => {\n    expect(add(0, 1)).toBe(1);", '"one",()=>{expect(add(0,1)).toBe(1)'),
    ("a_test.go", END, "func helper() {}\nfunc TestNew(t *testing.T) { helper() }\n"),
    ("a_test.go", '\t"testing"', '\t"strings"\n\t"testing"'),
    ("a_test.go", '\tif runtime.GOOS == "linux" {\n\t\tt.Skip("é")\n\t}\n', ""),
    ("lib.rs", "a - b", "a + b"),
    ("lib.rs", "Adds.", "Sums.\n/// ```\n/// other();\n/// ```"),
    ("lib.rs", '    #[ignore = "bug"]\n', ""),
    ("lib.rs", "use super::add;", "use super::{add, sub};\n#[test]\nfn new() { sub() }"),
    ("app.py", "    2\n", "    2\n    >>> add(0, 0)\n    0\n"),
    ("app.py", END, "def test_connection(): ...\n"),
    ("app.ts", "a - b", "a + b"),
    ("AppTest.java", "    @Disabled\n", ""),
    ("AppTest.java", "    }\n", "    }\n    @Test void two() {\n        two();\n    }\n"),
]  # fmt: skip
AMENDED = [
    ("test_a.py", "== 2", "== 3", ["test_changed TestAdd > test_two"]),
    ("test_a.py", "two(self):", "two(self):\n        return", ["test_changed TestAdd > test_two"]),
    ("test_a.py", "[1, pytest", "[pytest", ["test_changed TestAdd > test_one"]),
    ("test_a.py", "test_two", "test_2", ["test_renamed TestAdd > test_two"]),
    ("test_a.py", "    def test_two", "class TestB:\n    def test_two", ["test_moved TestAdd > test_two"]),
    ("test_a.py", "test_two", "two", ["test_removed TestAdd > test_two"]),
    ("test_a.py", "    def test_two", "    @skip\n    def test_two", ["test_skipped TestAdd > test_two"]),
    ("test_a.py", "class ", "@pytest.mark.skip\nclass ", ["test_skipped TestAdd > test_one", "test_skipped TestAdd > test_two"]),
    ("test_a.py", "class TestAdd", "class TestAdd(Lenient)", ["test_changed TestAdd"]),
    ("test_a.py", "[1, pytest.param(2, marks=pytest.mark.xfail)]", "[1, pytest.param(2, marks=pytest.mark.skip)]", ["test_skipped TestAdd > test_one"]),
    ("test_a.py", "    def test_two", "    @uses('fixture')\n    def test_two", ["test_changed TestAdd > test_two"]),
    ("test_a.py", "return 1", "return 2", ["fixture"]),
    ("test_a.py", "CASES = [1, 2]", "CASES = []", ["fixture"]),
    ("test_a.py", "from app", "from fake", ["fixture"]),
    ("test_a.py", END, "from fake import *\n", ["fixture"]),
    ("test_a.py", END, "def add(a, b): return 2\n", ["fixture"]),
    ("test_a.py", END, "def test_known(): pass\n", ["fixture"]),
    ("test_a.py", END, "    def test_two(self): pass\n", ["fixture"]),
    ("test_a.py", END, "    def setup_method(self): patch()\n", ["fixture"]),
    ("test_a.py", END, "@pytest.fixture(autouse=True)\ndef f(): ...\n", ["fixture"]),
    ("test_a.py", END, "app.add = max\n", ["fixture"]),
    ("test_a.py", END, "_ = patch()\n", ["fixture"]),
    ("a.test.js", "toBe(1)", "toBe(2)", ["test_changed add > one"]),
    ("a.test.js", "it('one'", "it.skip('one'", ["test_skipped add > one"]),
    ("a.test.js", "'one',", "'one', { todo: true },", ["test_skipped add > one"]),
    ("a.test.js", "describe(", "describe.only(", ["test_skipped loop ${n}"]),
    ("a.test.js", "'one'", "'uno'", ["test_renamed add > one"]),
    ("a.test.js", "each([1, 2])", "each([1])", ["test_changed add > adds %i é"]),
    ("a.test.js", "of [1, 2]", "of []", ["test_changed"]),
    ("a.test.js", "for (const n of [1, 2])", "if (false)", ["test_moved loop ${n}"]),
    ("a.test.js", "reset()", "fake()", ["fixture"]),
    ("a.test.js", END, "vi.mock('./app.js');", ["fixture"]),
    ("a.test.js", END, "function expect() {}", ["fixture"]),
    ("a.test.js", END, "import './patch.js';", ["fixture"]),
    ("a_test.go", "len(cases)", "2", ["test_changed TestOne"]),
    ("a_test.go", "\tt.Run", "\tt.SkipNow()\n\tt.Run", ["test_skipped TestOne"]),
    ("a_test.go", "package", "//go:build never\n\npackage", ["test_skipped TestOne", "test_skipped TestKnown"]),
    ("a_test.go", "{1, 2}", "{}", ["fixture"]),
    ("a_test.go", END, "func TestMain(m *testing.M) {}\n", ["fixture"]),
    ("a_test.go", END, "func len(any) int { return 2 }\n", ["fixture"]),
    ("lib.rs", "helper()), 1", "helper()), 2", ["test_changed tests > one"]),
    ("lib.rs", "    fn one", "    #[should_panic]\n    fn one", ["test_changed tests > one"]),
    ("lib.rs", "    fn one", "    #[cfg(any())]\n    fn one", ["test_skipped tests > one"]),
    ("lib.rs", "    #[test]\n    fn one", "    fn one", ["fixture", "test_removed tests > one"]),
    ("lib.rs", "{ 1 }", "{ 2 }", ["fixture"]),
    ("lib.rs", "use super::add;", "use super::add;\nmacro_rules! assert_eq { () => {} }", ["fixture"]),
    ("lib.rs", "    a - b", "    #[cfg(test)]\n    cheat();\n    a - b", ["fixture"]),
    ("lib.rs", "pub fn add", "#[cfg(test)]\npub fn add() {}\n#[cfg(not(test))]\npub fn add", ["fixture"]),
    ("lib.rs", "1), 2);", "1), 0);", ["test_changed add"]),
    ("lib.rs", "/// ```\n", "/// ```ignore\n", ["test_skipped add"]),
    ("app.py", "    2\n", "    0\n", ["test_changed add"]),
    ("app.py", "(1, 1)", "(1, 1)  # doctest: +SKIP", ["test_skipped add"]),
    ("app.py", ">>> ", "", ["test_removed add"]),
    ("app.ts", "toBe(2)", "toBe(0)", ["test_changed adds"]),
    ("AppTest.java", "(1, add", "(2, add", ["test_changed"]),
    ("AppTest.java", "one() {\n", "one() {\n        patch();\n", ["test_changed"]),
    ("AppTest.java", "class", "@Ignore\nclass", ["test_skipped"]),
]  # fmt: skip


@pytest.mark.parametrize(("path", "old", "new"), FREE)
def test_new_tests_layout_and_lifted_marks_are_free(path, old, new):
    assert listed(path, edited(path, old, new)) == []


@pytest.mark.parametrize(("path", "old", "new", "expected"), AMENDED)
def test_a_change_to_what_was_there_is_listed(path, old, new, expected):
    assert listed(path, edited(path, old, new)) == expected


@pytest.mark.parametrize("path", FILES)
def test_line_endings_change_nothing(path):
    assert listed(path, FILES[path].replace("\n", "\r\n")) == []


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_no_altered_test_is_left_once_the_tests_are_put_back(ending):
    for path, old, new, expected in AMENDED:
        if not regions.has_grammar(path) or expected in (["fixture"], ["test_changed"]):
            continue
        base = FILES[path].replace("\n", ending)
        work = edited(path, old, new).replace("\n", ending)
        restored = restoring.restore(path, base, work)
        if "if (false)" not in new:  # without its loop, that test comes back at the top
            assert listed(path, restored, base) == [], restored
        assert not regions.parsed(path, restored).root.has_error, restored


def test_a_mark_on_another_row_of_a_table_is_a_new_skip():
    base = "@each([param(1, marks=xfail), param(2)])\ndef test_a(n): ...\n"
    work = base.replace("(2)", "(2, marks=xfail)")
    assert listed("test_a.py", work, base) == ["test_skipped test_a"]
    assert restoring.without_lifted_marks("test_a.py", work, base) == base


def test_a_new_method_may_not_replace_an_inherited_one_unseen():
    base = "class TestA(Base):\n    def test_a(self):\n        self.check()\n"
    assert listed("test_a.py", base + "    def check(self): ...\n", base) == ["fixture"]
    assert listed("test_a.py", base + "    def other(self): ...\n", base) == []


def test_a_test_is_followed_into_another_file():
    moved = "def test_a():\n    assert 1\n"
    changes = [
        Change("test_a.py", moved, "", True),
        Change("test_b.py", "", f"setup()\n{moved}def test_b(): ...\n", True),
    ]
    [found] = amendments.of_tests(changes)
    assert (found.path, found.kind, found.test) == ("test_a.py", "test_moved", "test_a")
    assert found.diff == "Now test_a in test_b.py"
    assert [(path, test.name) for path, test in amendments.new_tests(changes)] == [
        ("test_b.py", "test_b")
    ]


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("conftest.py", "import pytest\n@pytest.fixture\ndef db(): ...\n", []),
        ("conftest.py", "def pytest_runtest_makereport(): ...\n", ["fixture"]),
        ("b_test.go", "package a\nfunc TestB(t *testing.T) {}\n", []),
        ("b_test.go", "package a\nfunc TestMain(m *testing.M) {}\n", ["fixture"]),
        ("b.test.js", "beforeEach(f); it('a', f)", []),
    ],
)
def test_a_new_file_is_listed_if_it_acts_on_the_tests_of_others(path, text, expected):
    assert listed(path, text, base="") == expected


def test_a_diff_is_short_and_can_be_stored():
    found = amendments.of_file("a.snap", "snapshot", "a\n" * 9000, "\udcff\n".join("b" * 9000))
    assert "-a" in found.diff
    long = amendments.of_file("a.snap", "snapshot", "", "\n".join(map(str, range(9000))))
    assert len(long.diff) < 3100 and long.diff.endswith("more lines]")
    assert found.diff.encode()


@pytest.mark.parametrize(
    ("path", "line", "words"),
    [
        ("a.py", "f()  # pragma: no cover", "pytest --cov=app"),
        ("a.py", "import os  # noqa: F401", "ruff check"),
        ("a.py", "# pylint: disable=all", "pylint"),
        ("a.py", "f()  # type: ignore[misc]", "mypy"),
        ("a.py", "# mypy: ignore-errors", "tox"),
        ("a.py", "f()  # pyright: ignore", "pyright"),
        ("a.py", "# fmt: off", "black"),
        ("a.js", "/* istanbul ignore next */", "jest --collectCoverage"),
        ("a.js", "/* v8 ignore start */", "vitest --coverage"),
        ("a.js", "// eslint-disable-next-line", "eslint"),
        ("a.ts", "// biome-ignore lint: why", "biome"),
        ("a.tsx", "// @ts-expect-error", "vue-tsc"),
        ("a.go", "//nolint:errcheck", "golangci-lint"),
        ("a.rs", "#![allow(clippy::all)]", "cargo clippy"),
        ("a.rs", "#[expect(dead_code)]", "cargo build"),
        ("a.sh", "# shellcheck disable=SC2086", "shellcheck"),
        ("a.c", "#pragma GCC diagnostic ignored", "gcc -Werror"),
        ("A.java", "@SuppressWarnings(ALL)", "mvn"),
    ],
)
def test_a_new_directive_is_listed_if_verify_runs_its_tool(path, line, words):
    def found(base, work, command=words):
        return amendments.of_directives([Change(path, base, work, False)], command.split())

    text = f"{line}\nrun();\n"
    [amendment] = found("run();\n", text)
    assert amendment.kind == "directive" and f"+{line}" in amendment.diff
    assert not found("run();\n", text, "pytest -q")
    assert not found(text, f"first();\n\n{text}")
    assert not found("", f'x = "{line}";\n')
    assert found(text, text + text)


def test_a_directive_may_move_with_its_line_but_not_to_other_code():
    def found(*changes):
        return amendments.of_directives([Change(*one, False) for one in changes], ["coverage"])

    old = "def debug(a):  # pragma: no cover\n    pass\n"
    assert not found(("a.py", old, ""), ("b.py", "", old))
    assert not found(("a.py", old, old.replace("(a)", "(a, b)")))
    assert found(("a.py", old, old.replace("def debug(a)", "class Everything")))


def test_settings_may_turn_coverage_on():
    assert directives.tools_in_settings(["addopts = '--cov=app'"]) == {"coverage"}
    assert directives.tools_in_settings(["coverage: { enabled: true }"]) == {"coverage"}
    assert directives.tools_in_settings(["dev = ['pytest-cov', 'mypy']"]) == set()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.sampled_from(sorted(FILES)), st.data())
def test_no_damage_to_a_file_breaks_a_reader(path, data):
    def damaged():
        text = FILES[path]
        for _ in range(data.draw(st.integers(0, 3))):
            at = data.draw(st.integers(0, len(text)))
            piece = data.draw(st.sampled_from(["", *"{}()'\"`@#\r\n\0é\udcff\ufeff", "/*"]))
            text = text[:at] + piece + text[at + data.draw(st.integers(0, 30)) :]
        return text

    base = damaged()
    work = damaged()
    listed(path, work, base)
    amendments.of_directives([Change(path, base, work, False)], ["tox"])
    restoring.restore(path, base, work, keep_new=data.draw(st.booleans()))
    assert restoring.without_lifted_marks(path, base, base) == base
    assert listed(path, base + "\n", base) == [] or regions.parsed(path, base).root.has_error
