"""What a failure says, and whether two failures are the same."""

import hashlib
import re
from collections.abc import Mapping

from tilldone.rules.text import printable

EXCERPT_BYTES = 2000
LINE_CHARACTERS = 300
GAP = "[...]"

_TELLING = re.compile(
    r"^E {2,}|^\s*(not ok|--- FAIL|FAIL|ERROR|●|✖|×|error\b|fatal\b|panic\b)"
    r"|[a-z](Error|Exception)\b|panicked at|\berror(\[\w+\])?:|\bError\b|\bFAILED\b"
    r"|^\s*\S+\.go:\d+"
)
_SUGGESTIVE = re.compile(r"\b(fail|error|expected|assert|cannot|undefined|not found|missing)", re.I)
_CHATTER = re.compile(
    r"^[\s.=_~^⎯-]*$|^\s+at .*(node:|node_modules)|^\s*(ok \d|# Subtest|duration_ms|✓|✔|=== RUN)"
    r"|\(node:internal|(\.\.\. ok|PASSED\s+\[ *\d+%\])$"
)

# What differs from one run of the same failure to the next. Any other number is kept.
_UNSTEADY = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d[\d:.,]*(Z|[+-]\d\d:?\d\d)?|\b\d\d?:\d\d:\d\d([.,]\d+)?"
    r"|(?:(?<![\w.])|(?<=\\t))(\d+m ?)?\d+(\.\d+)? ?(ns|[µu]s|ms|s|secs?|seconds?)\b"
    r"|\b0x[0-9a-f]{6,}|\+0x[0-9a-f]+|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|(?<![\w.])(/private)?(/tmp|/var/tmp|/var/folders|/dev/shm)/[^\s'\":,)]*"
    r"|\b(line|pid|process|goroutine|port|seed)[ =:]+\d+|\bid='\d+'|(?<=' )\(\d+\)(?= panicked)"
    r"|(?<=localhost):\d+|(?<=127\.0\.0\.1):\d+|(?<=[a-z])-[0-9a-f]{16}\b|\(node:\d+\)"
    r"|\b(duration_ms|Elapsed)\W+[\d.]+|^[\s>]{0,12}\d+ *\|",
    re.I,
)
_POSITION = re.compile(r"(\.[A-Za-z]\w{0,5}|Makefile)(:\d+(:\d+)?|\(\d+,\d+\))")


def excerpt(output: str) -> str:
    """The lines that matter: errors with what surrounds them, and the end."""
    lines = [_cut(line) for line in _lines(output)]
    if sum(len(line.encode()) + 1 for line in lines) <= EXCERPT_BYTES:
        return "\n".join(lines)
    lines = [line for line in lines if not _CHATTER.search(line)] or lines
    last = len(lines) - 1
    telling = _matching(_TELLING, lines) or _matching(_SUGGESTIVE, lines)
    wanted = [last, last - 1, *telling[:4], *telling[-2:]]
    wanted += [at + step for at in telling for step in (0, 1, -1, 2, 3, 4, 5, -2, 6)]
    wanted += range(last, max(-1, last - EXCERPT_BYTES), -1)
    kept: set[int] = set()
    room = EXCERPT_BYTES
    for at in wanted:
        if 0 <= at <= last and at not in kept:
            room -= len(lines[at].encode()) + 1 + (0 if at - 1 in kept else len(GAP) + 1)
            if room < 0 and kept:
                break
            kept.add(at)
    return "\n".join(
        lines[at] if at == 0 or at - 1 in kept else f"{GAP}\n{lines[at]}" for at in sorted(kept)
    )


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


def _cut(line: str) -> str:
    half = LINE_CHARACTERS // 2
    return line if len(line) <= LINE_CHARACTERS else f"{line[:half]}{GAP}{line[-half:]}"


def _matching(pattern: re.Pattern[str], lines: list[str]) -> list[int]:
    return [at for at, line in enumerate(lines) if pattern.search(line)][:200]


def _steady(line: str) -> str:
    return " ".join(_UNSTEADY.sub("", _POSITION.sub(r"\1", line)).strip("= ").split())
