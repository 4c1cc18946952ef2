from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.rules.failures import EXCERPT_BYTES, error_line, excerpt, fingerprint


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1 failed in 0.12s", "1 failed in 13.50s"),
        ("--- FAIL: TestA (0.00s)", "--- FAIL: TestA (1.25s)"),
        ("Time: 5 ms", "Time: 1.2 s"),
        ("2026-01-02T03:04:05.678Z boom", "2026-02-03T04:05:06.789Z boom"),
        ("<Cart at 0x7f3a1c2b4d90>", "<Cart at 0x7f00aa11bb22>"),
        ("no /tmp/pytest-1/a/b.txt", "no /tmp/pytest-27/c/b.txt"),
        ('File "a.py", line 10, in f', 'File "a.py", line 14, in f'),
        ("a_test.go:10: wrong", "a_test.go:31: wrong"),
        ("thread 'a' (41) panicked at src/a.rs:1:2:", "thread 'a' (97) panicked at src/a.rs:8:9:"),
        ("\x1b[31mFAIL\x1b[0m a\nFAIL b", "FAIL b\nFAIL a"),
    ],
)
def test_times_addresses_and_places_do_not_make_a_failure_new(one, other):
    assert fingerprint(one) == fingerprint(other) != ""


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("9 failed", "8 failed"),
        ("assert 3 == 5", "assert 4 == 5"),
        ("coverage 71.5%", "coverage 78.0%"),
        ("got 0x1f", "got 0x2f"),
        ("FAIL test_1", "FAIL test_2"),
    ],
)
def test_other_numbers_do(one, other):
    assert fingerprint(one) != fingerprint(other)


def test_failing_tests_and_their_messages_decide_where_they_are_known():
    assert fingerprint("noise", {"a": "1 != 2"}) == fingerprint("other", {"a": "1 != 2"})
    assert fingerprint("noise", {"a": "1 != 2"}) != fingerprint("noise", {"a": "3 != 2"})
    assert fingerprint("got 1", {"a": ""}) != fingerprint("got 2", {"a": ""})


@pytest.mark.parametrize("output", ["", " \n\n", "\x1b[0m\n"])
def test_empty_output_is_never_the_same(output):
    assert fingerprint(output) == ""


def test_an_excerpt_keeps_the_error_amid_chatter_and_the_end():
    chatter = "".join(f"compiling part {number}\n" for number in range(5000))
    text = excerpt(f"{chatter}\x1b[31mValueError: bad\x1b[0m\n  in parse\n{chatter}1 failed\n")
    assert "ValueError: bad\n  in parse" in text and text.endswith("1 failed")


@given(st.lists(st.text() | st.sampled_from(["FAIL", "é" * 900, "\x1b[1m", "...."]), max_size=80))
def test_an_excerpt_is_small_and_printable(lines):
    text = excerpt("\n".join(lines * 5))
    assert len(text.encode()) <= EXCERPT_BYTES and "\x1b" not in text


# Each file in `outputs` is what the real tool printed for a small fault, with shorter paths.
ERRORS = {
    "pytest": "assert -1 == 5",
    "pytest-import": "ImportError: cannot import name 'mul' from 'calc' (/project/calc.py)",
    "unittest": "AssertionError: -1 != 5",
    "unittest-import": "ImportError: cannot import name 'mul' from 'calc' (/project/calc.py)",
    "node": "TypeError: no column named date",
    "node-module": "Error: Cannot find module './parser'",
    "node-test": "Expected values to be strictly equal: -1 !== 5",
    "npm": "TypeError: no column named date",
    "npm-script": 'npm error Missing script: "lint"',
    "jest": "expect(received).toBe(expected) // Object.is equality Expected: 5 Received: -1",
    "jest-module": "Cannot find module './parser' from 'k.test.js'",
    "go": "a_test.go:6: Add(2, 3) = -1, want 5",
    "go-build": "./a_test.go:6:2: undefined: Add",
    "go-panic": "panic: assignment to entry in nil map [recovered]",
    "cargo": "assertion `left == right` failed left: -1 right: 5",
    "cargo-build": "error[E0308]: mismatched types",
    "make": "a.c:1:25: error: ‘total’ undeclared (first use in this function)",
    "make-plain": "the answer is 7",
    "make-target": "make: *** No rule to make target 'lint'. Stop.",
    "tsc": "t.ts(1,7): error TS2322: Type 'string' is not assignable to type 'number'.",
    "tsc-pretty": "t.ts:1:7 - error TS2322: Type 'string' is not assignable to type 'number'.",
}


@pytest.mark.parametrize("tool", ERRORS)
@pytest.mark.parametrize("before", ["", "building a module\n" * 500], ids=["short", "long"])
def test_the_error_is_quoted_and_not_what_surrounds_it(tool, before):
    output = (Path(__file__).with_name("outputs") / f"{tool}.txt").read_text(encoding="utf-8")
    assert error_line(excerpt(before + output)) == ERRORS[tool]


@given(st.text())
def test_an_error_is_one_short_line(output):
    line = error_line(output)
    assert len(line) <= 200 and "\n" not in line and "\x1b" not in line
