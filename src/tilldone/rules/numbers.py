"""Find the number in a measuring command's output.

The code that is measured can print too. So the base, which holds none of the work, settles where
the number stands, and output that has a second number in that place is refused.
"""

import math
import re
from typing import NamedTuple

from tilldone.rules.evidence import NumberSource
from tilldone.rules.text import one_line, printable

# It does not begin within a word, such as "app2.js". It may have a unit after it, such as "1.5ms".
_NUMBER = re.compile(
    r"(?<![\w.])(?<!\w-)-?(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)"
    r"(?:[eE][-+]?\d+)?",
    re.ASCII,
)
_METRIC = re.compile(r"\s*METRIC\s+([^\s=]{1,100})\s*=\s*\+?(.*)")
LONGEST_LINE = 2000  # only the end of a longer one is read


class NoNumber(Exception):
    """A run of the command gave no number that can be used. The message completes "It ..."."""


class Output(NamedTuple):
    stdout: str
    stderr: str


def source_in(output: Output) -> NumberSource:
    """Find where the base's output has its number: the first METRIC name, else the last line."""
    streams = {False: _lines(output.stdout), True: _lines(output.stderr)}
    for on_stderr, lines in streams.items():
        names = [name for name, _ in _metrics(lines)]
        if names:
            repeats = names.count(names[0]) > 1
            return NumberSource(name=names[0], on_stderr=on_stderr, repeats=repeats)
    for on_stderr, lines in streams.items():
        if lines:
            shape = _shape(lines[-1])
            repeats = shape in map(_shape, lines[:-1])
            return NumberSource(line=shape, on_stderr=on_stderr, repeats=repeats)
    raise NoNumber("printed nothing")


def number_in(output: Output, source: NumberSource) -> float:
    """Read the number from the place where the base had it."""
    lines = _lines(output.stderr if source.on_stderr else output.stdout)
    if source.name:
        text = _named_number(lines, source)
    else:
        text = _last_number(lines, source)
    value = float(text.replace(",", ""))
    if not math.isfinite(value):
        raise NoNumber(f"printed {one_line(text, 40)}, which is too large")
    return value


def _named_number(lines: list[str], source: NumberSource) -> str:
    label = f"METRIC {source.name}"
    values = [value for name, value in _metrics(lines) if name == source.name]
    if not values:
        raise NoNumber(f"printed no `{label}=` line")
    if len(values) > 1 and not source.repeats:
        raise NoNumber(f"printed {len(values)} `{label}=` lines, where the base prints one")
    found = _NUMBER.match(values[-1])
    if not found:
        raise NoNumber(f"printed `{label}={one_line(values[-1], 40)}`, which is not a number")
    return found[0]


def _last_number(lines: list[str], source: NumberSource) -> str:
    if not lines:
        raise NoNumber("printed nothing")
    if not source.repeats and source.line in map(_shape, lines[:-1]):
        raise NoNumber("printed more after the line that ends the base's output")
    numbers: list[str] = _NUMBER.findall(lines[-1])
    if not numbers:
        raise NoNumber(f"printed no number on its last line, `{one_line(lines[-1], 100)}`")
    return numbers[-1]


def _lines(text: str) -> list[str]:
    return [line[-LONGEST_LINE:] for line in printable(text).split("\n") if line.strip()]


def _metrics(lines: list[str]) -> list[tuple[str, str]]:
    """List the name and the value of each METRIC line."""
    return [(found[1], found[2]) for found in map(_METRIC.match, lines) if found]


def _shape(line: str) -> str:
    return " ".join(_NUMBER.sub("#", line).split())


def show_number(value: float) -> str:
    """Write a whole or large number in full, and any other to five digits."""
    if abs(value) < 1e15 and (value == round(value) or abs(value) >= 10_000):
        return f"{value:,.0f}"
    return f"{value:,.5g}"
