"""Status markers such as `cc:TODO`: what they mean, and how one takes another's place."""

import re

from msgspec import Struct

from tilldone.formats import markdown
from tilldone.rules.task import Mark, Status, Task

_WORDS_OF_STATUS: dict[Status, str] = {
    "open": "todo|to do|未着手|未完了|依頼中|requested|open|pending|not started|ready|⬜|☐|\\[ \\]",
    "wip": "wip|in[-_ ]progress|doing|作業中|進行中|対応中|🚧|🔄",
    "done": "done|completed?|完了(?!予定|待|前|条件)|완료|確認済み?|confirmed|approved|済み?|"
    "✅|✔|✓|☑|\\[x\\]",
    "skip": "blocked|不要|保留|将来|deferred|skip(?:ped)?|cancell?ed|withdrawn|on hold|wontfix",
}
# Any of those words, in a group that is named after its status.
_GROUPS = "|".join(f"(?P<{status}>{words})" for status, words in _WORDS_OF_STATUS.items())
_WORD = f"(?:{_GROUPS})(?![a-z])"
_PREFIX = r"(?<![a-z])(?:cc|pm|cursor)[:：] ?"

MARKER = re.compile(_PREFIX + _WORD, re.I)
_BARE_WORD = re.compile(_WORD, re.I)
# A marker, known or not, or the word "blocked" at the start of the cell.
_ANY_MARKER = re.compile(
    rf"{_PREFIX}(?:{_WORD}|\w+)|^[\W_]{{0,20}}?(?P<bare>blocked(?![a-z]))", re.I
)
_ARROW_TO_MARKER = re.compile(rf"[`*\s]*+(?:→|->|=>)[`*\s]*+(?={_PREFIX})", re.I)
_STRUCK_OUT = re.compile("~~[^~]*+~~")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_BOX = re.compile(r"\[[ x]\]", re.I)
_EMOJI = re.compile("[✅✔✓☑⬜☐🚧🔄]")
_BLOCKED = re.compile(r"\bblocked\b", re.I)
# The note that follows a marker: a commit in square brackets, or a reason in round ones.
_NOTES = {"done": re.compile(r" ?\[[^\[\]]*+\](?!\()"), "skip": re.compile(r" ?\([^()]*+\)")}
# What may follow the marker that ends an item: markup, remarks in brackets, depends:ID.
_ITEM_END = re.compile(
    r"[\s`*\])]*+(?>(?:[(（\[][^()（）\[\]]*+[)）\]][\s`*]*+|depends:\S++\s*+)*)"
)
# An item's text after its marker. A dash or a colon would make it a legend's entry.
_TEXT_FOLLOWS = re.compile(r"[`*]*+ ++[^-–—:：=→/]")
# Nothing in a note may end its cell or bracket, start markup, or pass for a marker.
_UNSAFE_IN_NOTE = re.compile(rf"[|`\\<>\[\]()（）~✅✔✓☑]|{_PREFIX}", re.I)


class Marker(Struct, frozen=True, gc=False):
    status: Status | None  # None where the words are not known
    start: int
    end: int


def in_cell(cell: str) -> Marker:
    """The marker of a Status cell. It has no width where the cell holds none."""
    cell = _STRUCK_OUT.sub(markdown.blanked, cell)
    if marker := _prefixed_marker(cell) or _plain_marker(cell):
        return marker
    if cell.strip(" \t-–—`"):
        return Marker(None, 0, 0)
    if cell.strip():
        return Marker("open", 0, len(cell))  # a dash, which a new marker replaces
    return Marker("open", 0, 0)


def _prefixed_marker(cell: str) -> Marker | None:
    """The first marker counts, since the rest is remarks, unless an arrow leads to another."""
    found = _ANY_MARKER.search(cell)
    if found is None:
        return None
    if found["bare"]:
        return _with_note(cell, found.span("bare"), "skip")
    while arrow := _ARROW_TO_MARKER.match(cell, found.end()):
        later = _ANY_MARKER.match(cell, arrow.end())
        if later is None:
            break
        found = later
    return _with_note(cell, found.span(), meaning(found))


def _plain_marker(cell: str) -> Marker | None:
    """A word, a box or an emoji. A word counts only at the start: "not done" is not done."""
    if letter := _LETTER_OR_DIGIT.search(cell):
        word = _BARE_WORD.match(cell, letter.start())
        if word:
            return _with_note(cell, word.span(), meaning(word))
    if symbol := _BOX.search(cell) or _EMOJI.search(cell):
        word = _BARE_WORD.match(symbol[0])
        if word:
            return _with_note(cell, symbol.span(), meaning(word))
    if blocked := _BLOCKED.search(cell):
        return _with_note(cell, blocked.span(), "skip")
    return None


def in_item(line: str, text_start: int) -> Marker | None:
    """The marker that ends or starts a list item's text. One elsewhere is only prose."""
    found = list(MARKER.finditer(line))
    if not found:
        return None
    last = found[-1]
    if _ITEM_END.fullmatch(line, last.end()):
        return _with_note(line, last.span(), meaning(last))
    first = found[0]
    marker = _with_note(line, first.span(), meaning(first))
    starts_text = not line[text_start : first.start()].strip("`*")
    if starts_text and _TEXT_FOLLOWS.match(line, marker.end):
        return marker
    return None


def meaning(found: re.Match[str]) -> Status | None:
    """The status that a match of `MARKER` stands for."""
    for status in _WORDS_OF_STATUS:
        if found[status]:
            return status
    return None


def _with_note(text: str, span: tuple[int, int], status: Status | None) -> Marker:
    """The marker at `span`, widened over the commit or the reason that follows it."""
    start, end = span
    if status in _NOTES and (note := _NOTES[status].match(text, end)):
        end = note.end()
    return Marker(status, start, end)


def written(status: Mark, note: str) -> str:
    """How tilldone spells a status and its note."""
    note = " ".join(_UNSAFE_IN_NOTE.sub(" ", note).split())
    if status == "done" and note:
        return f"cc:done [{note}]"
    if status == "blocked" and note:
        return f"blocked ({note})"
    return {"open": "cc:TODO", "wip": "cc:WIP", "done": "cc:done", "blocked": "blocked"}[status]


def written_in_text(status: Mark, note: str) -> str:
    """The same outside a table, where the bare word "blocked" would be prose."""
    if status == "blocked":
        return f"cc:{written(status, note)}"
    return written(status, note)


def is_spelled(task: Task, marker: str) -> bool:
    """Whether a task's marker is this one. A task with only a box or a flag has none to differ."""
    return task.marker is None or task.marker.removeprefix("cc:") == marker.removeprefix("cc:")
