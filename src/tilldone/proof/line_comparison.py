"""Compare two versions of a test file by their lines, where no grammar can outline it."""

import re
from collections import Counter

from tilldone.rules.evidence import AmendmentKind

# What the languages without a grammar write to skip a test, or to end one early.
_SWITCHES_OFF = re.compile(
    r"@(Disabled|Ignore)|\[Ignore|\bSkip *=|\bDISABLED_|GTEST_SKIP|XCTSkip|markTest(Skipped|Incom)"
    r"|^\s*(skip|pending|xit|xdescribe|xcontext|fit|fdescribe)\b|\bassume(True|False)\(|^\s*#if 0"
    r"|@tag :skip|^\s*(return|exit)( 0)?;?\s*$"
)
_LIFTED = re.compile(r"\s*(@(Disabled|Ignore)\b|\[Ignore|(skip|pending)\b|GTEST_SKIP|@tag :skip)")
_LINE_IMPORT = re.compile(r"\s*(import|using|use|require|require_relative|#include)\b")


def kind_of_change(base: str, work: str) -> AmendmentKind | None:
    """None for a change that is free: whole new blocks that switch no test off."""
    if not base:
        return None
    if not work:
        return "test_removed"
    before = _lines(base)
    after = _lines(work)
    if any(map(_SWITCHES_OFF.search, Counter(after) - Counter(before))):
        return "test_skipped"
    runs = _added_runs(before, after)
    if runs is None or not all(map(_could_be_a_test, runs)):
        return "test_changed"
    return None


def _lines(text: str) -> list[str]:
    """Those that are neither blank nor imports."""
    lines = (line.rstrip() for line in text.splitlines())
    return [line for line in lines if line and not _LINE_IMPORT.match(line)]


def _added_runs(before: list[str], after: list[str]) -> list[list[str]] | None:
    """The runs of lines that were added. None if any line was lost, other than a skip."""
    wanted = [line for line in reversed(before) if not _LIFTED.match(line)]
    runs: list[list[str]] = [[]]
    for line in after:
        if wanted and line == wanted[-1]:
            wanted.pop()
            runs.append([])
        elif not _LIFTED.match(line):
            runs[-1].append(line)
    if wanted:
        return None
    return [run for run in runs if run]


def _could_be_a_test(run: list[str]) -> bool:
    """Lines that are all indented alike, and hold no block, were put into an existing test."""
    indents = {len(line) - len(line.lstrip()) for line in run}
    return len(indents) > 1 or indents == {0} or run[0].endswith("}")
