"""Status markers such as `cc:TODO`: what they mean, and how one takes another's place."""

import re

from msgspec import Struct

from tilldone.formats.markdown import Mark, Status

_MEANINGS: dict[Status, str] = {
    "open": "todo|to do|未着手|未完了|依頼中|requested|open|pending|not started|ready|⬜|☐|\\[ \\]",
    "wip": "wip|in[-_ ]progress|doing|作業中|進行中|対応中|🚧|🔄",
    "done": "done|completed?|完了(?!予定|待|前|条件)|완료|確認済み?|confirmed|approved|済み?|"
    "✅|✔|✓|☑|\\[x\\]",
    "skip": "blocked|不要|保留|将来|deferred|skip(?:ped)?|cancell?ed|withdrawn|on hold|wontfix",
}
_WORD = "(?:" + "|".join(f"(?P<{name}>{words})" for name, words in _MEANINGS.items()) + ")(?![a-z])"
_PREFIX = r"(?<![a-z])(?:cc|pm|cursor)[:：] ?"
MARKER = re.compile(_PREFIX + _WORD, re.I)
_BARE = re.compile(_WORD, re.I)
# A marker, known or not, or the word "blocked" at the start of the cell.
_FIRST = re.compile(rf"{_PREFIX}(?:{_WORD}|\w+)|^[\W_]{{0,20}}?(?P<bare>blocked(?![a-z]))", re.I)
_NEXT = re.compile(rf"[`*\s]*+(?:→|->|=>)[`*\s]*+(?={_PREFIX})", re.I)
_NOTES = {"done": re.compile(r" ?\[[^\[\]]*+\](?!\()"), "skip": re.compile(r" ?\([^()]*+\)")}
# What may follow the marker that ends an item: markup, remarks in brackets, depends:ID.
_ITEM_END = re.compile(r"[\s`*\])]*+(?:[(（\[][^()（）\[\]]*+[)）\]][\s`*]*+|depends:\S++\s*+)*+")

_TEXT_FOLLOWS = re.compile(
    r"[`*]*+ ++[^-–—:：=→/]"
)  # a dash or a colon would make it a legend's entry


class Marker(Struct, frozen=True, gc=False):
    status: Status | None  # None where the words are not known
    start: int
    end: int


def in_cell(cell: str) -> Marker:
    """The first marker counts, for the rest is remarks, unless it is struck out or has an arrow."""
    cell = re.sub("~~[^~]*+~~", lambda struck: " " * len(struck[0]), cell)
    if found := _FIRST.search(cell):
        if found["bare"]:
            return marker(cell, found.start("bare"), found.end(), "skip")
        while (arrow := _NEXT.match(cell, found.end())) and (
            later := _FIRST.match(cell, arrow.end())
        ):
            found = later
        return marker(cell, *found.span(), meaning(found))
    # A plain word counts only at the start: "not done" is not done. It outranks an emoji.
    letter = re.search(r"[^\W_]", cell)
    found = (letter and _BARE.match(cell, letter.start())) or re.search(r"(?i)\[[ x]\]", cell)
    if found or (found := re.search("[✅✔✓☑⬜☐🚧🔄]", cell)):
        word = _BARE.match(found[0])
        return marker(cell, *found.span(), meaning(word) if word else None)
    if found := re.search(r"(?i)\bblocked\b", cell):
        return marker(cell, *found.span(), "skip")
    if letter or cell.strip(" \t-–—`"):
        return Marker(None, 0, 0)
    return Marker("open", 0, len(cell) if cell.strip() else 0)


def in_item(line: str, text_start: int) -> Marker | None:
    """A list item's marker ends or starts its text. Elsewhere it is prose, or a legend's entry."""
    found = [*MARKER.finditer(line)]
    if found and _ITEM_END.fullmatch(line, found[-1].end()):
        return marker(line, *found[-1].span(), meaning(found[-1]))
    if found and not line[text_start : found[0].start()].strip("`*"):
        first = marker(line, *found[0].span(), meaning(found[0]))
        return first if _TEXT_FOLLOWS.match(line, first.end) else None
    return None


def meaning(found: re.Match[str]) -> Status | None:
    return next((status for status in _MEANINGS if found[status]), None)


def marker(text: str, start: int, end: int, status: Status | None) -> Marker:
    """A marker's place takes in the hash or reason that it was written with."""
    note = _NOTES[status].match(text, end) if status in _NOTES else None
    return Marker(status, start, note.end() if note else end)


def written(status: Mark, note: str) -> str:
    # Nothing in a note may end its cell or bracket, start markup, or pass for a marker.
    note = " ".join(re.sub(rf"(?i)[|`\\<>\[\]()（）~✅✔✓☑]|{_PREFIX}", " ", note).split())
    if status == "done":
        return f"cc:done [{note}]" if note else "cc:done"
    if status == "blocked":
        return f"blocked ({note})" if note else "blocked"
    return "cc:WIP" if status == "wip" else "cc:TODO"
