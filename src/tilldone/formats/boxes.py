"""Checkboxes in Markdown, such as `- [x] text`: how they are read and ticked."""

import re
from collections.abc import Iterator
from unicodedata import normalize

from msgspec import Struct

from tilldone.formats.markdown import BULLET, Line
from tilldone.formats.source import Edit
from tilldone.rules.task import Mark, Status

# Short text in brackets, perhaps bold or escaped, after up to three bullets or heading marks.
BOX = re.compile(
    rf"[\s>]*+(?P<bullet>(?:(?:{BULLET}|#{{1,6}})\s*+){{0,3}})"
    r"(?:\*\*)?\\?\[(?P<mark>[^\[\]\\]{0,14})\\?\](?:\*\*(?!\S))?"
)
_LINK_TARGET = re.compile(r"\(|\[[a-z\d]|: *+(?:https?:|[./#])")  # [x](a), [x][a], [x]: ./a
_GAP_BEFORE_PROGRESS = re.compile("[-_ ]+(?=pro)")  # in-progress, in_progress
_EMOJI_SELECTOR = "\ufe0f"
_UNCLEAR_MARKS = ("-", "?", "!")
_STATUS_OF_MARK: dict[str, Status] = {
    **dict.fromkeys(("", "todo", "to do", "pending", *_UNCLEAR_MARKS), "open"),
    **dict.fromkeys(("in progress", "wip", "doing", "~", "/", ">"), "wip"),
    **dict.fromkeys(("x", "ｘ", "done", "complete", "completed", "✓", "✔", "✅"), "done"),
    **dict.fromkeys(("blocked", "skip", "skipped", "deferred", "cancelled"), "skip"),
}
# What is written into a box that holds a word, and into one that holds a character.
_WORDS = {"open": "TODO", "wip": "IN PROGRESS", "done": "DONE", "blocked": "BLOCKED"}
_CHARACTERS = {"open": " ", "done": "x"}
# A box in a heading holds the boxes below it, so its indent is less than that of any line.
_HEADING_INDENT = -9


class Box(Struct, frozen=True, gc=False):
    line: int
    column: int  # of the mark
    mark: str  # what stands between the brackets
    status: Status
    indent: int  # negative for a box in a heading
    text: str

    @property
    def end(self) -> int:
        """The column after the mark."""
        return self.column + len(self.mark)

    @property
    def holds_a_word(self) -> bool:
        """Whether it is of the style `[TODO]`, rather than `[ ]`."""
        return len(self.mark.strip()) > 2

    def emptied_in(self, line: str) -> str:
        """Its line with the box empty. Goals show boxes so, since a tick must not change a goal."""
        return f"{line[: self.column]} {line[self.end :]}"

    def edits(self, status: Mark) -> list[Edit]:
        """The edit that shows a status in the box's own style, if that style can show it."""
        spellings = _CHARACTERS
        if self.holds_a_word:
            spellings = _WORDS
        if status == self.status or status not in spellings:
            return []
        return [Edit(self.line, self.column, self.end, spellings[status])]


def parse(line: Line) -> Box | None:
    """The box that the line starts with, if it has one."""
    found = BOX.match(line.shown)
    if found is None:
        return None
    word = found["mark"].strip().strip(_EMOJI_SELECTOR).lower()
    word = _GAP_BEFORE_PROGRESS.sub(" ", word)
    rest = line.shown[found.end() :]
    if word not in _STATUS_OF_MARK or _is_prose(found, word, rest):
        return None
    indent = line.indent
    if "#" in found["bullet"]:
        indent = _HEADING_INDENT + found["bullet"].count("#")
    text = rest.strip().removeprefix(":").strip()
    return Box(line.number, found.start("mark"), found["mark"], _STATUS_OF_MARK[word], indent, text)


def _is_prose(found: re.Match[str], word: str, rest: str) -> bool:
    """Whether brackets that could be a box are a link, or ordinary text."""
    if word and _LINK_TARGET.match(rest):
        return True
    if found["bullet"]:
        return False
    # With no bullet, only [ ] and [x] count, and only with a space after them.
    return word not in ("", "x") or not found["mark"] or bool(rest[:1].strip())


def find_all(lines: list[Line], warnings: list[str]) -> Iterator[tuple[Box, str]]:
    """Each box, nested or not, with its whole text: its own line and those indented below it."""
    for index, line in enumerate(lines):
        box = parse(line)
        if box is None:
            continue
        if box.mark.strip() in _UNCLEAR_MARKS:
            warnings.append(f"line {line.number}: [{box.mark}] is read as an open box.")
        text = _whole_text(box, lines, index)
        if text:
            yield box, text
        else:
            warnings.append(f"line {line.number}: this box has no text, so it is left out.")


def _whole_text(box: Box, lines: list[Line], index: int) -> str:
    words = box.text.split()
    for following in range(index + 1, len(lines)):
        below = lines[following]
        if box.indent < 0 or below.indent < box.indent + 2 or parse(below):
            break
        words += below.shown.split()
    return normalize("NFC", " ".join(words))
