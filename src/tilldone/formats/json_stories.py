"""Stories in JSON text. Values are located in the text, so writing one moves no other byte."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tilldone.errors import BadInput
from tilldone.formats import fields, json_text, stories
from tilldone.formats.format import Document
from tilldone.formats.json_text import Member
from tilldone.formats.source import Edit
from tilldone.formats.status_values import Span, StatusValues
from tilldone.formats.stories import Values
from tilldone.rules.task import Mark

STORY_LISTS = ("userstories", "stories")

_STARTS_AS_JSON = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
# Numbers stay as written: the ids 1.1 and 1.10 differ.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def is_json(document: Document) -> bool:
    suffix = document.path.suffix.lower()
    if suffix == ".json":
        return True
    return suffix != ".md" and bool(_STARTS_AS_JSON.match(document.text))


@contextlib.contextmanager
def decoding() -> Iterator[None]:
    """Turn the faults of JSON into BadInput."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise BadInput(f"line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from None
    except RecursionError:
        raise BadInput("the JSON is nested too deeply to be a plan. Flatten it.") from None


def root_of(text: str) -> int:
    """Check the text, and return where its outermost value starts."""
    json_text.validate(text)
    return len(text) - len(text.lstrip())


def keyed(text: str, start: int) -> dict[str, Member]:
    """The members of an object, by their names as `fields.key` spells them. Others have none."""
    if text[start] != "{":
        return {}
    return {fields.key(member.name): member for member in json_text.members_at(text, start)}


def list_under(key: str, text: str, start: int) -> list[int] | None:
    """Where the items start, if the object at `start` has a list under this key."""
    member = keyed(text, start).get(key)
    if member is None or text[member.start] != "[":
        return None
    return [item.start for item in json_text.members_at(text, member.start)]


def value_at(text: str, start: int) -> Any:
    return _DECODER.raw_decode(text, start)[0]


def values_of(text: str, members: Iterable[Member]) -> Values:
    """A plan's own values."""
    return Values({member.name: value_at(text, member.start) for member in members}, line=1)


def stories_at(text: str, starts: Iterable[int]) -> Iterator[Values]:
    line = 1
    position = 0
    for start in starts:
        line += text.count("\n", position, start)
        position = start
        written = {}
        if text[start] == "{":
            written = value_at(text, start)
        yield Values(written, line)


def spans(text: str, start: int, keys: tuple[str, ...]) -> list[Span]:
    """Where the object at `start` has its values under these keys."""
    members = []
    if text[start] == "{":
        members = list(json_text.members_at(text, start))
    return [(each.start, each.end) for each in members if fields.key(each.name) in keys]


def status_values(
    document: Document, start: int, spellings: Mapping[Mark, str], new_member: str
) -> StatusValues:
    """The status of the story at `start`. If it has none, `new_member` says that it is done."""
    text = document.text
    *_, last = json_text.members_at(text, start)
    return StatusValues(
        document=document,
        flags=spans(text, start, stories.DONE_FLAGS),
        words=spans(text, start, ("status",)),
        spellings=spellings,
        new_flag=(last.end, f",{_gap_before(text, last.name_start)}{new_member}"),
    )


def appended(document: Document, starts: list[int], title: str, open_word: str) -> list[Edit]:
    """The edit that adds a story after the last, with that one's keys and layout."""
    text = document.text
    if not starts or text[starts[-1]] != "{":
        return []
    members = list(json_text.members_at(text, starts[-1]))
    all_stories = list(stories_at(text, starts))
    new = stories.new_like(all_stories, title, open_word)
    pairs = []
    for name, value in new.items():
        spelled = json.dumps(value, ensure_ascii=False)
        model = next((each for each in members if each.name == name), None)
        if fields.key(name) == "id" and model and text[model.start].isdigit():
            spelled = value
        pairs.append(f"{json.dumps(name)}: {spelled}")
    end = _DECODER.raw_decode(text, starts[-1])[1]
    first_gap = _gap_before(text, members[0].name_start)
    inside = first_gap + f",{first_gap or ' '}".join(pairs) + _gap_before(text, end - 1)
    return [document.edit_at(end, end, f",{_gap_before(text, starts[-1])}{{{inside}}}")]


def _gap_before(text: str, position: int) -> str:
    start = position
    while text[start - 1].isspace():
        start -= 1
    return text[start:position]
