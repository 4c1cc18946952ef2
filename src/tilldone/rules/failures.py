"""What a failure says, and whether two failures are the same."""

import hashlib
import re
from collections.abc import Mapping

from tilldone.rules.text import one_line, printable

EXCERPT_BYTES = 2000
LINE_CHARACTERS = 300
GAP = "[...]"

# A line on which a test runner or a compiler reports an error.
_ERROR_LINE = re.compile(
    r"^E {2,}|^\s*(not ok|--- FAIL|FAIL|ERROR|●|✖|×|error\b|fatal\b|panic\b)"
    r"|[a-z](Error|Exception)\b|panicked at|\berror(\[\w+\])?:|\bError\b|\bFAILED\b"
    r"|^\s*\S+\.go:\d+"
)
# Second best, for output that has no such line.
_ERROR_WORD = re.compile(r"\b(fail|error|expected|assert|cannot|undefined|not found|missing)", re.I)
# Rules, passing tests, and stack frames inside Node and its packages.
_CHATTER = re.compile(
    r"^[\s.=_~^⎯-]*$|^\s+at .*(node:|node_modules)|^\s*(ok \d|# Subtest|duration_ms|✓|✔|=== RUN)"
    r"|\(node:internal|(\.\.\. ok|PASSED\s+\[ *\d+%\])$"
)

# What differs from one run of the same failure to the next. Any other number is kept.
_UNSTEADY_PARTS = (
    r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d[\d:.,]*(Z|[+-]\d\d:?\d\d)?",  # a date with its time
    r"\b\d\d?:\d\d:\d\d([.,]\d+)?",  # a time of day
    r"(?:(?<![\w.])|(?<=\\t))(\d+m ?)?\d+(\.\d+)? ?(ns|[µu]s|ms|s|secs?|seconds?)\b",  # a duration
    r"\b0x[0-9a-f]{6,}|\+0x[0-9a-f]+",  # an address or an offset
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",  # a UUID
    r"(?<![\w.])(/private)?(/tmp|/var/tmp|/var/folders|/dev/shm)/[^\s'\":,)]*",  # a temporary path
    r"\b(line|pid|process|goroutine|port|seed)[ =:]+\d+",
    r"\bid='\d+'",  # a Python mock
    r"(?<=' )\(\d+\)(?= panicked)",  # a Rust thread
    r"(?<=localhost):\d+|(?<=127\.0\.0\.1):\d+",  # a port
    r"(?<=[a-z])-[0-9a-f]{16}\b",  # Cargo's hash in the name of a test program
    r"\(node:\d+\)",  # Node's process
    r"\b(duration_ms|Elapsed)\W+[\d.]+",
    r"^[\s>]{0,12}\d+ *\|",  # the line number beside quoted source
)
_UNSTEADY = re.compile("|".join(_UNSTEADY_PARTS), re.I)
# "a.py:12:3" or "a.ts(12,3)". Group 1 is the end of the file's name.
_POSITION = re.compile(r"(\.[A-Za-z]\w{0,5}|Makefile)(:\d+(:\d+)?|\(\d+,\d+\))")

# The ways in which a line states an error, the surest first. The group `error` is what to quote.
# Where a line only announces the error, the group is the line after it.
_STATEMENTS = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r"^E {2,}(?P<error>\S.*)",  # pytest
        r"^Traceback .*\n(?:[ \t].*\n)+(?P<error>[A-Za-z_].*)",  # Python
        r"^thread .* panicked at .*:\n(?P<error>.*(?:\n +(?:left|right): .*)*)",  # Rust
        r"^ *● (?!Console$).*\n(?P<error>.*(?:\n +(?:Expected|Received).*)*)",  # Jest
        r"^ +error: \|-\n(?P<error>.*(?::\n.*)?(?<!:))$",  # node:test
        r"^(?P<error>panic: .*)",  # Go
        r"^ *--- FAIL.*\n(?P<error> +\S+\.go:\d+: .*)",  # a Go test
        r"^(?P<error>\S+\.go:\d+:\d+: .*)",  # Go's compiler
        r"^(?P<error> *[\w.]*(?:Error|Exception)(?: \[\w+\])?: .*)",  # any other exception
        r"^(?P<error>(?:\S+ (?:- )?)? *(?:fatal )?error(?:\[\w+\]| TS\d+)?: .*)",  # a compiler
    )
)
# What surrounds an error and never states it: stack frames, and the words of npm, yarn, pnpm and
# make about a command of theirs that failed.
_WRAPPING = re.compile(
    r'^\s+(at |File ")|^Node\.js v\d|^npm (error|ERR!|warn|notice)(?! Missing script)|^> '
    r"|^make(\[\d+\])?: (\*\*\* \[|Entering|Leaving)|ELIFECYCLE|^error Command failed|^info Visit"
)

_AROUND_AN_ERROR = (0, 1, -1, 2, 3, 4, 5, -2, 6)  # lines from it, the most useful first


def excerpt(output: str) -> str:
    """The lines that matter: errors with what surrounds them, and the end."""
    lines = [_shortened(line) for line in _lines(output)]
    if sum(len(line.encode()) + 1 for line in lines) <= EXCERPT_BYTES:
        return "\n".join(lines)
    lines = [line for line in lines if not _CHATTER.search(line)] or lines
    kept = _as_many_as_fit(lines, _by_importance(lines))
    shown = []
    for index in sorted(kept):
        if index > 0 and index - 1 not in kept:
            shown.append(GAP)
        shown.append(lines[index])
    return "\n".join(shown)


def _by_importance(lines: list[str]) -> list[int]:
    """Indexes, with repeats: the last lines, the errors, their neighbours, then the rest."""
    last = len(lines) - 1
    errors = _errors_among(lines)
    wanted = [last, last - 1, *errors[:4], *errors[-2:]]
    for error in errors:
        wanted += [error + distance for distance in _AROUND_AN_ERROR]
    wanted += range(last, last - EXCERPT_BYTES, -1)
    return [index for index in wanted if 0 <= index <= last]


def _as_many_as_fit(lines: list[str], wanted: list[int]) -> set[int]:
    kept: set[int] = set()
    room = EXCERPT_BYTES
    for index in wanted:
        if index in kept:
            continue
        room -= len(lines[index].encode()) + 1
        if index - 1 not in kept:
            room -= len(GAP) + 1
        if room < 0 and kept:
            break
        kept.add(index)
    return kept


def error_line(output: str) -> str:
    """The error that a failed command's output states, on one line. Empty if it printed nothing.

    Of several errors it is the first, as the others often follow from it. Output in no known form
    gives its last line that speaks of an error, or else its last line.
    """
    lines = [_shortened(line) for line in _lines(output) if line != GAP]
    text = "\n".join(lines)
    for statement in _STATEMENTS:
        found = statement.search(text)
        if found:
            return one_line(found["error"])
    if not lines:
        return ""
    return one_line(_likeliest_error(lines))


def _likeliest_error(lines: list[str]) -> str:
    own = [line for line in lines if not (_WRAPPING.search(line) or _CHATTER.search(line))] or lines
    if errors := _errors_among(own):
        return own[errors[-1]]
    return own[-1]


def fingerprint(output: str, failing: Mapping[str, str] | None = None) -> str:
    """Equal for the same failure. `failing` holds the failing tests' messages, by name."""
    said = [f"{name} {' '.join(_lines(text))}" for name, text in (failing or {}).items()]
    if not failing or not all(failing.values()):
        said += _lines(output)
    steady = sorted({_steady(line) for line in said})  # parallel tests end in any order
    if not steady:
        return ""
    return hashlib.sha256("\n".join(steady).encode(errors="replace")).hexdigest()[:16]


def _lines(output: str) -> list[str]:
    return [line.rstrip() for line in printable(output).splitlines() if line.strip()]


def _shortened(line: str) -> str:
    if len(line) <= LINE_CHARACTERS:
        return line
    half = LINE_CHARACTERS // 2
    return f"{line[:half]}{GAP}{line[-half:]}"


def _errors_among(lines: list[str]) -> list[int]:
    """The indexes of the lines that report an error, or else of those that speak of one."""
    return _matching(_ERROR_LINE, lines) or _matching(_ERROR_WORD, lines)


def _matching(pattern: re.Pattern[str], lines: list[str]) -> list[int]:
    return [at for at, line in enumerate(lines) if pattern.search(line)][:200]


def _steady(line: str) -> str:
    """The line without what differs from one run of the same failure to the next."""
    line = _POSITION.sub(r"\1", line)
    line = _UNSTEADY.sub("", line)
    return " ".join(line.strip("= ").split())
