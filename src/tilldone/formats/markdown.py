"""The little Markdown that task files need: what is hidden, headings, and boxes.

This goes line by line, not through a CommonMark parser: write-back needs exact columns, and
people's tables and lists break CommonMark's rules in ways that would lose tasks.
"""

import re
from collections.abc import Iterator
from typing import Literal
from unicodedata import normalize

from msgspec import Struct

from tilldone.formats.source import Edit

Status = Literal["open", "wip", "done", "skip"]
Mark = Literal["open", "wip", "done", "blocked"]

BULLET = r"(?:[-*+•–]|\d{1,9}[.)])"
# Three or more backticks or tildes that the same line does not close.
_FENCE = re.compile(rf"[\s>]*+(?:{BULLET}\s++)?(`{{3,}}+(?!.*`)|~{{3,}}+(?!.*~~))")
_BACKTICKS = re.compile("`+")
_HEADING = re.compile(r" {0,3}(#{1,6})\s++(.*)")
# Short text in brackets, perhaps bold or escaped, after up to three bullets or heading marks.
_BOX = re.compile(
    rf"[\s>]*+(?P<bullet>(?:(?:{BULLET}|#{{1,6}})\s*+){{0,3}})"
    r"(?:\*\*)?\\?\[(?P<mark>[^\[\]\\]{0,14})\\?\](?:\*\*(?!\S))?"
)
_LINK_TARGET = re.compile(r"\(|\[[a-z\d]|: *+(?:https?:|[./#])")  # [x](a), [x][a], [x]: ./a
_BOX_STATUS: dict[str, Status] = {
    **dict.fromkeys(("", "todo", "to do", "pending", "-", "?", "!"), "open"),
    **dict.fromkeys(("in progress", "wip", "doing", "~", "/", ">"), "wip"),
    **dict.fromkeys(("x", "ｘ", "done", "complete", "completed", "✓", "✔", "✅"), "done"),
    **dict.fromkeys(("blocked", "skip", "skipped", "deferred", "cancelled"), "skip"),
}
_INVISIBLE = re.compile("\x1b\\[[0-9;]{0,20}m|[\ufeff\u200b]")  # pasted in with the text
_BOX_WORDS = {"open": "TODO", "wip": "IN PROGRESS", "done": "DONE", "blocked": "BLOCKED"}


class Line(Struct, frozen=True, gc=False):
    number: int
    text: str
    shown: str  # `text` with comments blanked in place; empty inside a fence
    fenced: bool = False

    @property
    def indent(self) -> int:
        return len(
            self.text[: len(self.text) - len(self.text.lstrip("> \t\xa0\u3000"))].expandtabs(4)
        )


class Box(Struct, frozen=True, gc=False):
    line: int
    column: int  # of the mark
    mark: str  # what stands between the brackets
    status: Status
    indent: int  # negative for a box in a heading, which holds the boxes below it
    text: str

    def edits(self, status: Mark) -> list[Edit]:
        if status == self.status:
            return []
        if len(self.mark.strip()) > 2:
            new = _BOX_WORDS[status]
        elif status in ("open", "done"):
            new = "x" if status == "done" else " "
        else:
            return []
        return [Edit(self.line, self.column, self.column + len(self.mark), new)]


def scan(text: str, warnings: list[str]) -> list[Line]:
    """Every line that is not blank, with what fences and comments hide taken out."""
    lines, unclosed, opened = _scan(text)
    if not unclosed:
        return lines
    rest = (Line(line.number, line.text, line.text) for line in lines[opened + 1 :])
    if hidden := sum(bool(box(line)) or line.text.lstrip().startswith("|") for line in rest):
        warnings.append(
            f"line {lines[opened].number}: this {'comment' if unclosed == '-->' else 'code fence'} "
            f"is unclosed and hides {hidden} of the boxes or rows below. Close it."
        )
    return lines


def closer(text: str) -> str:
    """The line that must follow the text for anything after it to show, if one must."""
    unclosed = _scan(text)[1]
    return unclosed and unclosed + "\n"


def _scan(text: str) -> tuple[list[Line], str, int]:
    lines: list[Line] = []
    fence, in_comment, opened, offset = "", False, 0, 0
    last_close = text.rfind("-->")
    for number, raw in enumerate(text.split("\n"), 1):
        offset += len(raw) + 1
        if not raw.strip():
            if fence:
                lines.append(Line(number, raw, "", fenced=True))
        elif fence:
            bare = raw.lstrip("> \t").strip()
            if bare.startswith(fence) and not bare.strip(fence[0]):
                fence = ""
            lines.append(Line(number, raw, "", fenced=True))
        elif not in_comment and (found := _FENCE.match(raw)):
            fence, opened = found[1], len(lines)
            lines.append(Line(number, raw, "", fenced=True))
        elif in_comment or "<!--" in raw:
            opened = opened if in_comment and "-->" not in raw else len(lines)
            shown, in_comment = _blank_comments(raw, in_comment, last_close >= offset)
            lines.append(Line(number, raw, shown))
        else:
            lines.append(Line(number, raw, _INVISIBLE.sub(lambda m: " " * len(m[0]), raw)))
    return lines, "-->" if in_comment else fence, opened


def _blank_comments(text: str, inside: bool, closes_later: bool) -> tuple[str, bool]:
    masked, parts, position = mask_code(text), list[str](), 0
    while (start := position if inside else masked.find("<!--", position)) >= 0:
        end = text.find("-->", start)
        if end < 0:
            # Within a box or a row, an opener with no end on its line is only a word.
            before = text[:start].strip()
            if not before or (closes_later and not _BOX.match(text) and "|" not in before):
                return "".join([*parts, text[position:start]]), True
            break
        parts += [text[position:start], " " * (end + 3 - start)]
        position, inside = end + 3, False
    return "".join([*parts, text[position:]]), False


def mask_code(text: str) -> str:
    """The text at the same length, with each code span filled with backticks."""
    if "`" not in text:
        return text
    last = {run[0]: run.start() for run in _BACKTICKS.finditer(text)}
    parts, position, opener = [], 0, None
    for run in _BACKTICKS.finditer(text):
        if not opener:
            opener = run if run.start() < last[run[0]] else None  # else nothing would close it
        elif run[0] == opener[0]:
            parts += [text[position : opener.start()], "`" * (run.end() - opener.start())]
            position, opener = run.end(), None
    return "".join([*parts, text[position:]])


def heading(line: Line) -> tuple[int, str] | None:
    found = _HEADING.match(line.shown)
    return (len(found[1]), found[2].strip()) if found else None


def box(line: Line) -> Box | None:
    found = _BOX.match(line.shown) if "[" in line.shown else None
    if not found:
        return None
    word = found["mark"].strip().strip("\ufe0f").lower()  # an emoji may bring that selector
    word = re.sub("[-_ ]+(?=pro)", " ", word)  # in-progress, in_progress
    rest = line.shown[found.end() :]
    is_link = word and _LINK_TARGET.match(rest)
    if word not in _BOX_STATUS or is_link:
        return None
    if not found["bullet"] and (word not in ("", "x") or not found["mark"] or rest[:1].strip()):
        return None
    indent = -9 + found["bullet"].count("#") if "#" in found["bullet"] else line.indent
    text = rest.strip().removeprefix(":").strip()
    return Box(line.number, found.start("mark"), found["mark"], _BOX_STATUS[word], indent, text)


def boxes(lines: list[Line], warnings: list[str]) -> Iterator[tuple[Box, str]]:
    """Each box, nested or not, with its whole text: its own line and those indented below it."""
    for index, line in enumerate(lines):
        if not (found := box(line)):
            continue
        parts = [found.text]
        for following in range(index + 1, len(lines)):
            below = lines[following]
            if found.indent < 0 or below.indent < found.indent + 2 or box(below):
                break
            parts.append(below.shown)
        if found.mark.strip() in ("-", "?", "!"):
            warnings.append(f"line {line.number}: [{found.mark}] is read as an open box.")
        if text := normalize("NFC", " ".join(" ".join(parts).split())):
            yield found, text
        else:
            warnings.append(f"line {line.number}: this box has no text, so it is left out.")


def wraps(line: Line, above: int) -> bool:
    """Whether the line goes on with the sentence of the line above, though it is not indented."""
    return line.number == above + 1 and line.shown[:1].isalpha()
