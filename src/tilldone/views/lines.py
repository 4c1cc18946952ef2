"""A line of output that says how a terminal should show it."""

from collections.abc import Mapping
from typing import Literal

Tone = Literal["heading", "good", "bad", "notice", "label"]


class Line(str):
    """Text like any other, with hints that only a terminal reads."""

    highlights: Mapping[str, Tone] = {}  # words of the line, and the tone of each
    wraps = True
    indent: int | None = None  # of the rows that it wraps onto


def highlighted(before: str, words: str, after: str, tone: Tone) -> Line:
    line = Line(before + words + after)
    line.highlights = {words: tone}
    return line


def labelled(label: str, text: str) -> Line:
    """Put `[label]` before a line, which keeps its highlights."""
    line = Line(f"[{label}] {text}")
    line.highlights = {f"[{label}]": "label"}
    if isinstance(text, Line):
        line.highlights = {**line.highlights, **text.highlights}
    return line


def note(text: str) -> Line:
    return highlighted("", "Note:", f" {text}", "notice")


def verbatim(text: str) -> Line:
    """Mark text that is never wrapped, so that it can be copied: a command or a diff."""
    line = Line(text)
    line.wraps = False
    return line


def row(name: str, value: str) -> Line:
    """Make a row of two columns. A long value wraps within its own column."""
    start = f"  {name:<9}"
    line = Line(start + value)
    line.indent = len(start)
    return line
