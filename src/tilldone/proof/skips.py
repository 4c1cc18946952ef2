"""Whether the work caused a skip, for a test that the baseline never reached.

The base cannot be asked, so the test's own condition is read: does it name something that the work
defines differently? A platform or a missing library does not.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from tilldone.proof.ecosystems.interface import without_case
from tilldone.proof.report import Test
from tilldone.proof.trees import Tree

MOST_LINES = 8  # of a test, or of a definition, that are read
# Each has the condition as its one group.
_CONDITIONS = (
    re.compile(r"\bskip: ([^,}\n]{1,200})"),
    re.compile(r"\b(?:skip[iI]f|skipUnless|runIf)\(\s*([^,}\n]{1,200})"),
    re.compile(r"\bif\b([^\n]{1,200})\s{1,40}(?:return )?[\w.]{0,40}[sS]kip\w*\("),
    re.compile(r"([\w.]{1,80}) \? (?:it|test|describe)\b"),
)
_FILE_MARK = re.compile(r"pytestmark|(\w+ = )?pytest\.import")
_NEEDS_MODULE = re.compile(r"importorskip\([\"']([\w.]+)")
_STRING = re.compile(r"\"[^\"]*\"|'[^']*'")
_CONSTANT = re.compile(r"=(true|false)$", re.I)
_KEYWORDS = r"(?:(?:export|const|let|var|def|func|function) |(?:module\.)?exports\.){0,3}"
_LAYOUT_AND_COMMENTS = re.compile(r"(#|//).*|[\s\"';]")


def is_caused(test: Test, text: str, base: Tree, work: Tree, sources: list[str]) -> bool:
    """`text` is that of the test's file. `sources` are the other files that the work changed."""
    near = "\n".join(_lines_about(test, text.splitlines()))
    removed = [path for path in sources if path not in work]
    if any(_is_among(module, removed) for module in _NEEDS_MODULE.findall(near)):
        return True
    for name in _names_in_conditions(near):
        before = _definitions(name, base.texts(sources).values())
        after = _definitions(name, work.texts(sources).values())
        is_redefined = bool(before - after)
        is_new_switch = any(map(_CONSTANT.search, after - before))
        if is_redefined or is_new_switch:
            return True
    return False


def _is_among(module: str, paths: list[str]) -> bool:
    stem = "/" + module.replace(".", "/")
    return any(f"/{path}".endswith((f"{stem}.py", f"{stem}/__init__.py")) for path in paths)


def _names_in_conditions(text: str) -> set[str]:
    names = set()
    for pattern in _CONDITIONS:
        for condition in pattern.findall(text):
            names.update(re.findall(r"[A-Za-z_]\w*", _STRING.sub("", condition)))
    return names


def _lines_about(test: Test, lines: list[str]) -> Iterator[str]:
    """The file's own marks, and the decorators and first lines of the test and its groups."""
    yield from filter(_FILE_MARK.match, lines)
    *groups, own = re.split(r"::| > |\.(?=test)", without_case(test.name))
    for name in filter(None, (*groups, own)):
        at = _line_that_declares(name, lines)
        if at is None:
            continue
        above = reversed(lines[max(0, at - MOST_LINES) : at])
        yield from takewhile(lambda line: line.lstrip().startswith("@"), above)
        if name == own:
            yield from _block(lines, at)
        else:
            yield lines[at]


def _line_that_declares(name: str, lines: list[str]) -> int | None:
    declares = re.compile(rf"(def|class|func) {re.escape(name)}\b|\([\"'`]{re.escape(name)}[\"'`]")
    for at, line in enumerate(lines):
        if declares.search(line):
            return at
    return None


def _definitions(name: str, texts: Iterable[str]) -> set[str]:
    """Without spaces, quotes and comments, so that a formatter or a move changes nothing."""
    defines = re.compile(rf"{_KEYWORDS}{name}\b(?: ?[:=]|\(.*[:{{])")
    found = set()
    for text in texts:
        if name not in text:
            continue
        lines = text.splitlines()
        for at, line in enumerate(lines):
            if defines.match(line):
                found.add(_LAYOUT_AND_COMMENTS.sub("", "\n".join(_block(lines, at))))
    return found


def _block(lines: list[str], at: int) -> list[str]:
    """A line, and the first of those below it that are indented more."""
    rest = lines[at + 1 : at + MOST_LINES]
    return [lines[at], *takewhile(lambda line: _depth(line) > _depth(lines[at]), rest)]


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
