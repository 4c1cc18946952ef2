"""Find the number in a measuring command's output.

The code that is measured can print too. So the base, which holds none of the work, settles where
the number stands and what its unit is. Output that has a second number in that place is refused.
"""

import math
import re
from typing import NamedTuple

from tilldone.rules.evidence import NumberSource
from tilldone.rules.text import one_line, printable

_NUMBER = re.compile(
    r"""
    (?<!\w)(?<!\w\.)(?<!\w-)  # it does not begin within a word, such as "app2.js"
    (?:
        # A clock's reading, as `time` prints it: 1m2.5s or 1:02.50.
        (?P<clock> (?:\d+h\ ?)? \d+m\ ?\d+(?:\.\d+)?s\b | \d+(?::\d\d){1,2}(?!\d)(?:\.\d+)? )
      | (?P<plain>
            -? (?:
                # Thousands are set off by a comma, _, an apostrophe, or a thin or no-break space.
                [1-9]\d{0,2} (?:[,_'\u2019\u00a0\u2009\u202f]\d{3})+ (?!\d) (?:\.\d+)?
              | \d+(?:\.\d+)?
              | (?<!\.)\.\d+
            )
            (?:[eE][-+]?\d+)?
        )
    )
    """,
    re.ASCII | re.VERBOSE,
)
# What is read as two numbers but may be one: 0,5 or 1.234,5 or 1 234. A list, as in 3,5,7, is not.
_TWO_OR_ONE = re.compile(
    r"(?<![\w.,])-?(?:\d[\d.]*(?:\s\d{3})*,\d+|\d{1,3}(?: \d{3})+(?:\.\d+)?)(?!,?\d)"
)
_UNIT = re.compile(r" ?([^\W\d_]*)")
_WORD_START = re.compile(r"\b[^\W\d_]{1,3}")  # so that "error" and "errors" are one word
# Many tools choose the unit by the size of the number, so 900ms may be followed by 1.2s.
_SECONDS: dict[str, float] = {
    "ns": 1e-9, "nsec": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "usec": 1e-6, "ms": 1e-3,
    "msec": 1e-3, "s": 1, "sec": 1, "secs": 1, "second": 1, "seconds": 1, "min": 60, "h": 3600,
}  # fmt: skip
# Whether a bare K is 1000 or 1024 cannot be told. `du` and `ls`, which print it, mean 1024.
_AMOUNTS: dict[str, float] = {
    "": 1, "B": 1, "bytes": 1, "k": 1e3, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9,
    "K": 2**10, "KiB": 2**10, "M": 2**20, "MiB": 2**20, "G": 2**30, "GiB": 2**30,
}  # fmt: skip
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
        metrics = _metrics(lines)
        if metrics:
            name = metrics[0][0]
            values = _values_of(name, lines)
            _require_one_reading(_NUMBER.match(values[-1]))
            shape = _shape(values[-1])
            return NumberSource(name=name, line=shape, on_stderr=on_stderr, repeats=len(values) > 1)
    for on_stderr, lines in streams.items():
        if lines:
            _require_one_reading(_last_in(lines[-1]))
            shape = _shape(lines[-1])
            repeats = shape in map(_shape, lines[:-1])
            return NumberSource(line=shape, on_stderr=on_stderr, repeats=repeats)
    raise NoNumber("printed nothing")


def number_in(output: Output, source: NumberSource) -> float:
    """Read the number from the place where the base had it, in the base's unit."""
    lines = _lines(output.stderr if source.on_stderr else output.stdout)
    if source.name:
        found = _named_number(lines, source)
        after_on_base = source.line.partition("#")[2]
    else:
        found = _last_number(lines, source)
        after_on_base = source.line.rpartition("#")[2]
    # With no more numbers than the base's line had, "5 100" is two columns, as "5 99" was there.
    if _shape(found.string).count("#") > source.line.count("#"):
        _require_one_reading(found)
    after = _shape(found.string[found.start() :]).removeprefix("#")
    value = _value(found) * _conversion(_unit(after), _unit(after_on_base))
    if not math.isfinite(value):
        raise NoNumber(f"printed {one_line(found[0], 40)}, which is too large")
    return value


def _named_number(lines: list[str], source: NumberSource) -> re.Match[str]:
    label = f"METRIC {source.name}"
    values = _values_of(source.name, lines)
    if not values:
        raise NoNumber(f"printed no `{label}=` line")
    if len(values) > 1 and not source.repeats:
        raise NoNumber(f"printed {len(values)} `{label}=` lines, where the base prints one")
    found = _NUMBER.match(values[-1])
    if not found:
        raise NoNumber(f"printed `{label}={one_line(values[-1], 40)}`, which is not a number")
    return found


def _last_number(lines: list[str], source: NumberSource) -> re.Match[str]:
    if not lines:
        raise NoNumber("printed nothing")
    if not source.repeats and source.line in map(_shape, lines[:-1]):
        raise NoNumber("printed more after the line that ends the base's output")
    last = one_line(lines[-1], 100)
    found = _last_in(lines[-1])
    if not found:
        raise NoNumber(f"printed no number on its last line, `{last}`")
    # In a pipeline a crash exits 0, and its message may well have a number in it.
    if not _are_alike(_shape(lines[-1]), source.line):
        raise NoNumber(f"ended on `{last}`, which is unlike the base's last line")
    return found


def _last_in(line: str) -> re.Match[str] | None:
    numbers = list(_NUMBER.finditer(line))
    return numbers[-1] if numbers else None


def _require_one_reading(found: re.Match[str] | None) -> None:
    """Refuse a number that may be only a part of what was meant.

    A decimal comma is not read, since the same command may print 1,234 next and mean 1.234.
    """
    if found is None:
        return
    for whole in _TWO_OR_ONE.finditer(found.string):
        is_part = whole.start() <= found.start() < whole.end() and whole[0] not in found[0]
        if is_part:
            raise NoNumber(
                f"printed `{one_line(whole[0], 40)}`, which may be one number or two. "
                "Write it with a decimal point and no spaces, as in 1234.5"
            )


def _are_alike(shape: str, other: str) -> bool:
    """Tell whether two lines have a word in common, or have no words but units."""
    words = _words(shape)
    other_words = _words(other)
    return words == other_words or not words.isdisjoint(other_words)


def _words(shape: str) -> set[str]:
    first, *after_numbers = shape.split("#")
    words = set(_WORD_START.findall(first))
    for text in after_numbers:
        unit = _unit(text)
        if unit in _SECONDS or unit in _AMOUNTS:
            text = text.replace(unit, "", 1)
        words.update(_WORD_START.findall(text))
    return words


def _value(found: re.Match[str]) -> float:
    """Return what `_NUMBER` has found. A clock's reading is in seconds."""
    if found["plain"]:
        return float(re.sub(r"[^-+.\deE]", "", found["plain"]))
    seconds = 0.0
    for part in re.findall(r"[\d.]+", found["clock"]):
        seconds = 60 * seconds + float(part)
    return seconds


def _unit(after_number: str) -> str:
    """Return the word that follows a number, if there is one."""
    found = _UNIT.match(after_number)
    assert found
    return found[1]


def _conversion(unit: str, base_unit: str) -> float:
    """Return the factor from one unit to the base's. It is 1 where they are not of one kind."""
    for sizes in (_SECONDS, _AMOUNTS):
        if unit in sizes and base_unit in sizes:
            return sizes[unit] / sizes[base_unit]
    return 1


def _lines(text: str) -> list[str]:
    return [line[-LONGEST_LINE:] for line in printable(text).split("\n") if line.strip()]


def _metrics(lines: list[str]) -> list[tuple[str, str]]:
    """List the name and the value of each METRIC line."""
    return [(found[1], found[2]) for found in map(_METRIC.match, lines) if found]


def _values_of(name: str, lines: list[str]) -> list[str]:
    return [value for each, value in _metrics(lines) if each == name]


def _shape(line: str) -> str:
    """Put a # for each number. A clock's reading gets its unit, which is seconds."""
    return " ".join(_NUMBER.sub(_placeholder, line).split())


def _placeholder(found: re.Match[str]) -> str:
    if found["clock"]:
        return "#s "
    return "#"


def show_number(value: float) -> str:
    """Write a whole or large number in full, and any other to five digits."""
    if abs(value) < 1e15 and (value == round(value) or abs(value) >= 10_000):
        return f"{value:,.0f}"
    return f"{value:,.5g}"
