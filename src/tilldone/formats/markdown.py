"""The little Markdown that task files need: lines, headings and code spans.

This goes line by line, not through a CommonMark parser: write-back needs exact columns, and
people's tables and lists break CommonMark's rules in ways that would lose tasks.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

BULLET = r"(?:[-*+•–]|\d{1,9}[.)])"

_BACKTICKS = re.compile("`+")
_HEADING = re.compile(r" {0,3}(?P<marks>#{1,6})\s++(?P<text>.*)")
_INDENT_CHARACTERS = "> \t\xa0\u3000"  # with a quote's mark, and no-break and wide spaces


class Line(Struct, frozen=True, gc=False):
    number: int
    text: str
    shown: str  # `text` with comments blanked in place; empty inside a fence
    fence: int = 0  # the number of the line that opens the code fence which it is part of

    @property
    def fenced(self) -> bool:
        return self.fence > 0

    @property
    def indent(self) -> int:
        width = len(self.text) - len(self.text.lstrip(_INDENT_CHARACTERS))
        return len(self.text[:width].expandtabs(4))


class Heading(NamedTuple):
    level: int
    text: str


def heading(line: Line) -> Heading | None:
    found = _HEADING.match(line.shown)
    if found is None:
        return None
    return Heading(len(found["marks"]), found["text"].strip())


def fenced_blocks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """The lines of each code fence, with those that open and close it."""
    for fence, block in groupby(lines, key=lambda line: line.fence):
        if fence:
            yield list(block)


def joined(lines: Iterable[Line]) -> str:
    """The text of these lines, with an empty line wherever some are left out."""
    parts = []
    previous = 0
    for line in lines:
        if line.number != previous + 1:
            parts.append("")
        parts.append(line.text)
        previous = line.number
    return "\n".join(parts).strip("\n")


def continues_sentence(line: Line, above: int) -> bool:
    """Whether an unindented line goes on with the sentence of the line numbered `above`."""
    return line.number == above + 1 and line.shown[:1].isalpha()


def mask_code(text: str) -> str:
    """The text at the same length, with each code span filled with backticks."""
    if "`" not in text:
        return text
    # A run of backticks opens a span only if a run of the same length follows it.
    last_start = {run[0]: run.start() for run in _BACKTICKS.finditer(text)}
    parts = []
    position = 0
    opener = None
    for run in _BACKTICKS.finditer(text):
        if opener is None:
            if run.start() < last_start[run[0]]:
                opener = run
        elif run[0] == opener[0]:
            parts.append(text[position : opener.start()])
            parts.append("`" * (run.end() - opener.start()))
            position = run.end()
            opener = None
    parts.append(text[position:])
    return "".join(parts)


def blanked(found: re.Match[str]) -> str:
    """Spaces in the place of a match, so that the columns after it stay as they are."""
    return " " * len(found[0])
