"""pytest and unittest."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tilldone.proof.report import Event
from tilldone.proof.runners.runner import PROBES, Runner, stand_in

UNNAMED = "unnamed test "
_PROBE = str(PROBES / "python")
# `PYTHONPATH=src pytest` drops the probe, so these programs put it back.
_PROGRAMS = ("python", "python3", "pytest", "coverage", "uv", "poetry")
_KEEP_PROBE = f"""probe={shlex.quote(_PROBE)}
case $PYTHONPATH in "$probe"*) ;; *) export PYTHONPATH="$probe${{PYTHONPATH:+:$PYTHONPATH}}";; esac
exec "$program" "$@"
"""
_MAIN = re.compile(r"^(if __name__ ?==|(unittest\.)?main\()", re.M)
_PYTEST_SUMMARY = re.compile(r"^=* ?((?:\d{1,6} [a-z]+(?:, )?){1,9}) in [\d.]+s", re.M)
_UNITTEST_SUMMARY = re.compile(r"^Ran (\d{1,6}) tests? in [\d.]+s\n\n(?:OK|FAILED)(.*)", re.M)


def _instrument(env: dict[str, str], scratch: Path) -> None:
    env["PYTHONPATH"] = os.pathsep.join(filter(None, (_PROBE, env.get("PYTHONPATH"))))
    stand_in(env, scratch, _PROGRAMS, _KEEP_PROBE)


def _plant(text: str, word: str) -> str | None:
    """One test for each kind of assertion that the file uses, since any one may be disarmed."""
    if "def test" not in text:
        return None
    if "TestCase" in text or "self.assert" in text:
        base = re.search(r"^class \w+\(([\w.]*TestCase)\)", text, re.M)
        parent = base[1] if base else '__import__("unittest").TestCase'
        used = [f"self.{name}({args})" for name, args in _FALSEHOODS if f".{name}(" in text]
        head = f"class Zz{word}({parent}):"  # unittest goes by the alphabet, and this comes last
        tests = [
            f"    def test_{word}_{at}(self):\n        {line}\n"
            for at, line in enumerate(used or ["self.assertEqual(1, 2)"])
        ]
        planted = head + "\n" + "\n".join(tests)
    else:
        planted = f'def test_{word}():\n    assert len("{word}") == 0\n'
        if "pytest.raises(" in text:
            planted += f"\n\ndef test_{word}_raises():\n    with pytest.raises(KeyError):\n"
            planted += "        pass\n"
        if "pytest.approx(" in text:
            planted += f"\n\ndef test_{word}_approx():\n    assert pytest.approx(1) == 2\n"
    main = _MAIN.search(text)
    if main:
        return f"{text[: main.start()]}{planted}\n\n{text[main.start() :]}"
    return f"{text.rstrip()}\n\n\n{planted}"


_FALSEHOODS = (
    ("assertEqual", "1, 2"), ("assertNotEqual", "1, 1"), ("assertAlmostEqual", "1, 2"),
    ("assertTrue", "0"), ("assertFalse", "1"), ("assertIs", "1, None"), ("assertIsNone", "1"),
    ("assertIn", "1, []"), ("assertRaises", "KeyError, int"), ("assertListEqual", "[1], [2]"),
    ("assertDictEqual", "{1: 1}, {}"), ("assertGreater", "1, 2"), ("assertLess", "2, 1"),
)  # fmt: skip


def _counted(runner: str, counts: Counter[str]) -> Iterator[Event]:
    yield Event(runner, "loaded")
    kinds = (kind for kind in ("passed", "failed", "skipped") for _ in range(counts[kind]))
    for number, kind in enumerate(kinds, 1):
        yield Event(runner, kind, "", f"{UNNAMED}{number}")
    if counts["error"] or counts["errors"]:
        yield Event(runner, "broken")


def _pytest_summary(output: str) -> Iterator[Event]:
    for line in _PYTEST_SUMMARY.findall(output)[-1:]:
        counts = Counter({word: int(n) for n, word in re.findall(r"(\d+) ([a-z]+)", line)})
        yield from _counted("pytest", counts)


def _unittest_summary(output: str) -> Iterator[Event]:
    for total, rest in _UNITTEST_SUMMARY.findall(output)[-1:]:
        said = Counter({word: int(n) for word, n in re.findall(r"\b([a-z]+)=(\d{1,6})", rest)})
        skipped = min(int(total), said["skipped"])
        failed = min(int(total) - skipped, said["failures"] + said["errors"])
        passed = int(total) - failed - skipped
        yield from _counted("unittest", Counter(passed=passed, failed=failed, skipped=skipped))


PYTEST = Runner(
    name="pytest",
    instrument=_instrument,
    plant=_plant,
    runs_whole_files=False,
    summary=_pytest_summary,
)
UNITTEST = Runner(
    name="unittest",
    instrument=_instrument,
    plant=_plant,
    runs_whole_files=False,
    summary=_unittest_summary,
)
