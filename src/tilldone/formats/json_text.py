"""Find, add and remove values in valid JSON text, leaving every other character where it is."""

import json
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

Path = Sequence[str | int]
_GAP = re.compile(r"[\s,:]*+")
# It only has to find where a value ends, so it keeps no object that it has read.
_SCANNER = json.JSONDecoder(object_hook=len, parse_int=str, strict=False)
_scan = _SCANNER.raw_decode


class Member(Struct, frozen=True, gc=False):
    name: str  # in a list, its index
    name_start: int
    start: int  # of the value
    end: int


def validate(text: str) -> None:
    """Raises JSONDecodeError. A control character in a string is let through."""
    _SCANNER.decode(text)


def members(text: str) -> Iterator[Member]:
    """Those of the outermost object or list."""
    return members_at(text, _skip(text, 0))


def members_at(text: str, opening: int) -> Iterator[Member]:
    position, index = _skip(text, opening + 1), 0
    while text[position] not in "]}":
        name, after = _scan(text, position) if text[opening] == "{" else (str(index), position)
        start = _skip(text, after)
        end = _scan(text, start)[1]
        yield Member(name, position, start, end)
        position, index = _skip(text, end), index + 1


def added(text: str, path: Path, value: object, key: str | None = None) -> str:
    """With `value` last in the list at `path`, or under `key` in the object there."""
    opening = _find(text, path)
    newline = "\r\n" if "\r\n" in text else "\n"
    step = indent[1] if (indent := re.search(r'\n([ \t]+)"', text)) else "  "
    margin = newline + step * len(path)
    piece = (f"{json.dumps(key)}: " if key else "") + json.dumps(value, indent=step)
    piece = f"\n{piece}".replace("\n", margin + step)
    if others := list(members_at(text, opening)):
        return f"{text[: others[-1].end]},{piece}{text[others[-1].end :]}"
    return text[: opening + 1] + piece + margin + text[opening + 1 :].lstrip()


def removed(text: str, path: Path) -> str:
    opening = _find(text, path[:-1])
    found = list(members_at(text, opening))
    index = max(i for i, member in enumerate(found) if member.name == str(path[-1]))
    if index:
        return text[: found[index - 1].end] + text[found[index].end :]
    if len(found) > 1:
        return text[: found[0].name_start] + text[found[1].name_start :]
    return text[: opening + 1] + text[found[0].end :].lstrip()


def _find(text: str, path: Path) -> int:
    position = _skip(text, 0)
    for key in path:  # of two equal keys the last counts, as for the editors
        position = [m.start for m in members_at(text, position) if m.name == str(key)][-1]
    return position


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
