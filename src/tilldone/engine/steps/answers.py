"""A judge's answer: the form that it is asked for, and finding it in the judge's last message.

Not every agent program can be held to a schema, so the message may be prose with JSON in it. It
may also quote JSON that only looks like an answer. A wrong approval is worse than asking again,
so whatever is in doubt is refused.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec

from tilldone.agents.envelopes import unwrapped
from tilldone.rules.evidence import Review, Verdict
from tilldone.rules.text import encodable, one_line

Answer = TypeVar("Answer", Review, Verdict)

ANSWER_LIMIT = 64 * 1024  # characters, counted from the end of the message
MOST_OBJECTS = 200  # that are tried, counted from the end too

_OBJECT_START = re.compile(r'\{\s*+"')


class _Candidate(NamedTuple):
    """A JSON object, and its place in the text."""

    value: dict[str, Any]
    start: int
    end: int


def schema_of(kind: type[Answer]) -> dict[str, Any]:
    """Return the JSON Schema of an answer, in the strict form that structured output takes."""
    schema = msgspec.json.schema(kind)["$defs"][kind.__name__]
    properties = {}
    for name, form in schema["properties"].items():
        properties[name] = {"type": "string", **form}  # every key needs a type, an enum included
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def read_answer(message: str, kind: type[Answer], prompt: str = "") -> Answer:
    """Read the last JSON object that is meant as the answer. A ValueError says why none is."""
    if not message.strip():
        raise ValueError("no output")
    key = kind.__struct_fields__[0]  # the one that says yes or no
    end_of_message = message[-ANSWER_LIMIT:]
    for text in (end_of_message, unwrapped(end_of_message)):
        value = _final_answer(text, key, prompt)
        if value is not None:
            return msgspec.json.decode(encodable(json.dumps(value, ensure_ascii=False)), type=kind)
    raise ValueError(f"it said: {one_line(message[-300:], 300)}")


def _final_answer(text: str, key: str, prompt: str) -> dict[str, Any] | None:
    """Return the judge's last answer, or raise ValueError if it may not be its last word."""
    # An answer that the prompt holds, in the task or in verify's output, is not the judge's.
    own = [each for each in _candidates(text, key) if text[each.start : each.end] not in prompt]
    if not own:
        return None
    last = own[-1]
    rest = text[last.end :]
    starts_another = re.search(rf'\{{\s*+"{key}"', rest)
    if starts_another and rest.strip() not in prompt:
        raise ValueError("its last answer is not valid JSON")
    disagree = any(each.value[key] != last.value[key] for each in own)
    if disagree and re.search(r"\w", rest):
        raise ValueError("it gave answers that disagree, and did not end with one")
    return last.value


def _candidates(text: str, key: str) -> Iterator[_Candidate]:
    """Find the outermost JSON objects that have this key, among the last objects in the text."""
    starts = [brace.start() for brace in _OBJECT_START.finditer(text)]
    end = 0
    for start in starts[-MOST_OBJECTS:]:
        if start < end:  # it is inside the object before
            continue
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        value = value.get("structured_output", value)
        if isinstance(value, dict) and key in value:
            yield _Candidate(value, start, end)
