"""Add to and remove from valid JSON text, leaving every other character where it is."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

Path = Sequence[str | int]
_GAP = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


def added(text: str, path: Path, value: object, key: str | None = None) -> str:
    """With `value` last in the list at `path`, or under `key` in the object there."""
    opening = _find(text, path)
    members = _members(text, opening)
    newline = "\r\n" if "\r\n" in text else "\n"
    step = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    margin = newline + step * len(path)
    piece = (f"{json.dumps(key)}: " if key else "") + json.dumps(value, indent=step)
    piece = f"\n{piece}".replace("\n", margin + step)
    if members:
        return f"{text[: members[-1].end]},{piece}{text[members[-1].end :]}"
    return text[: opening + 1] + piece + margin + text[opening + 1 :].lstrip()


def removed(text: str, path: Path) -> str:
    opening = _find(text, path[:-1])
    members = _members(text, opening)
    index = max(i for i, member in enumerate(members) if member.key == path[-1])
    if index:
        return text[: members[index - 1].end] + text[members[index].end :]
    if len(members) > 1:
        return text[: members[0].start] + text[members[1].start :]
    return text[: opening + 1] + text[members[0].end :].lstrip()


def _find(text: str, path: Path) -> int:
    position = _skip(text, 0)
    for key in path:  # of two equal keys the last counts, as for the editors
        position = [member.value for member in _members(text, position) if member.key == key][-1]
    return position


def _members(text: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    position = opening + 1
    while text[start := _skip(text, position)] not in "]}":
        key, position = _decode(text, start) if text[opening] == "{" else (len(members), start)
        value = _skip(text, position)
        position = _decode(text, value)[1]
        members.append(_Member(key, start, value, position))
    return members


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position
