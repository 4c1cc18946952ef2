"""Whether the work caused a skip, for a test that the baseline never reached.

The base cannot be asked, so the test's own condition is read: does it name something that the work
defines differently? A platform or a missing library does not.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from tilldone.proof.report import Test
from tilldone.proof.trees import Tree

MOST_LINES = 8  # of a test, or of a definition, that are read
_CONDITION = re.compile(
    r"\b(?:skip: |(?:skip[iI]f|skipUnless|runIf)\(\s*)([^,}\n]{1,200})"
    r"|\bif\b([^\n]{1,200})\s{1,40}(?:return )?[\w.]{0,40}[sS]kip\w*\("
    r"|([\w.]{1,80}) \? (?:it|test|describe)\b"
)
_NEEDS_MODULE = re.compile(r"importorskip\([\"']([\w.]+)")
_STRING = re.compile(r"\"[^\"]*\"|'[^']*'")
_CONSTANT = re.compile(r"=(true|false)$", re.I)


def is_caused(test: Test, text: str, base: Tree, work: Tree, sources: list[str]) -> bool:
    """`text` is that of the test's file. `sources` are the other files that the work changed."""
    near = "\n".join(_lines_about(test, text.splitlines()))
    removed = ["/" + path for path in sources if path not in work]
    for module in _NEEDS_MODULE.findall(near):
        stem = "/" + module.replace(".", "/")
        if any(path.endswith((f"{stem}.py", f"{stem}/__init__.py")) for path in removed):
            return True
    conditions = " ".join(_STRING.sub("", "".join(found)) for found in _CONDITION.findall(near))
    for name in set(re.findall(r"[A-Za-z_]\w*", conditions)):
        then, now = (_definitions(name, tree.texts(sources).values()) for tree in (base, work))
        if then - now or any(map(_CONSTANT.search, now - then)):
            return True
    return False


def _lines_about(test: Test, lines: list[str]) -> Iterator[str]:
    """The file's own marks, and the decorators and first lines of the test and its groups."""
    yield from (line for line in lines if re.match(r"pytestmark|(\w+ = )?pytest\.import", line))
    *groups, own = re.split(r"::| > |\.(?=test)", re.split(r"[\[/]", test.name)[0])
    for name in filter(None, (*groups, own)):
        declares = re.compile(
            rf"(def|class|func) {re.escape(name)}\b|\([\"'`]{re.escape(name)}[\"'`]"
        )
        at = next((n for n, line in enumerate(lines) if declares.search(line)), None)
        if at is not None:
            above = reversed(lines[max(0, at - MOST_LINES) : at])
            marks = takewhile(lambda line: line.lstrip().startswith("@"), above)
            yield from (*marks, *(_block(lines, at) if name == own else [lines[at]]))


def _definitions(name: str, texts: Iterable[str]) -> set[str]:
    """Without spaces, quotes and comments, so that a formatter or a move changes nothing."""
    lead = r"(?:(?:export|const|let|var|def|func|function) |(?:module\.)?exports\.){0,3}"
    defines = re.compile(rf"{lead}{name}\b(?: ?[:=]|\(.*[:{{])")
    return {
        re.sub(r"(#|//).*|[\s\"';]", "", "\n".join(_block(lines, at)))
        for lines in (text.splitlines() for text in texts if name in text)
        for at, line in enumerate(lines)
        if defines.match(line)
    }


def _block(lines: list[str], at: int) -> list[str]:
    def depth(line: str) -> int:
        return len(line) - len(line.lstrip())

    rest = lines[at + 1 : at + MOST_LINES]
    return [lines[at], *takewhile(lambda line: depth(line) > depth(lines[at]), rest)]
