"""Find, add and remove values in valid JSON text, leaving every other character where it is."""

import json
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

KeyPath = Sequence[str | int]  # the keys and indexes that lead to a value

_GAP = re.compile(r"[\s,:]*+")  # between a key and its value, or two members
_FIRST_INDENT = re.compile(r'\n([ \t]+)"')
# It only has to find where a value ends, so it keeps no object that it has read.
_SCANNER = json.JSONDecoder(object_hook=len, parse_int=str, strict=False)


class Member(Struct, frozen=True, gc=False):
    name: str  # in a list, its index
    name_start: int
    start: int  # of the value
    end: int


def validate(text: str) -> None:
    """Raises JSONDecodeError. A control character in a string is let through."""
    _SCANNER.decode(text)


def members(text: str) -> Iterator[Member]:
    """The members of the outermost object or list."""
    return members_at(text, _skip_gap(text, 0))


def members_at(text: str, opening: int) -> Iterator[Member]:
    """The members of the object or list whose bracket is at `opening`."""
    position = _skip_gap(text, opening + 1)
    index = 0
    while text[position] not in "]}":
        name = str(index)
        start = position
        if text[opening] == "{":
            name, name_end = _SCANNER.raw_decode(text, position)
            start = _skip_gap(text, name_end)
        _, end = _SCANNER.raw_decode(text, start)
        yield Member(name, position, start, end)
        position = _skip_gap(text, end)
        index += 1


def added(text: str, path: KeyPath, value: object, key: str | None = None) -> str:
    """The text with `value` last in the list at `path`, or under `key` in the object there."""
    opening = _find(text, path)
    newline = "\n"
    if "\r\n" in text:
        newline = "\r\n"
    step = "  "
    if indent := _FIRST_INDENT.search(text):
        step = indent[1]
    margin = newline + step * len(path)
    piece = json.dumps(value, indent=step)
    if key:
        piece = f"{json.dumps(key)}: {piece}"
    piece = f"\n{piece}".replace("\n", margin + step)
    if others := list(members_at(text, opening)):
        end = others[-1].end
        return f"{text[:end]},{piece}{text[end:]}"
    return text[: opening + 1] + piece + margin + text[opening + 1 :].lstrip()


def removed(text: str, path: KeyPath) -> str:
    """The text without the member at `path`, and without the comma that went with it."""
    opening = _find(text, path[:-1])
    siblings = list(members_at(text, opening))
    index = _index_of(path[-1], siblings)
    if index > 0:
        return text[: siblings[index - 1].end] + text[siblings[index].end :]
    if len(siblings) > 1:
        return text[: siblings[0].name_start] + text[siblings[1].name_start :]
    return text[: opening + 1] + text[siblings[0].end :].lstrip()


def _find(text: str, path: KeyPath) -> int:
    """Where the value at `path` starts."""
    position = _skip_gap(text, 0)
    for key in path:
        siblings = list(members_at(text, position))
        position = siblings[_index_of(key, siblings)].start
    return position


def _index_of(key: str | int, siblings: list[Member]) -> int:
    """Of two equal keys the last counts, as it does for the editors."""
    return max(index for index, member in enumerate(siblings) if member.name == str(key))


def _skip_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    assert gap is not None  # it matches nothing too
    return gap.end()
