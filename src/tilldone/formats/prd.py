"""prd.json. Values are located in the text, so that writing one moves no other byte."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import Struct

from tilldone.errors import BadInput
from tilldone.formats import fields, markers
from tilldone.formats.fields import Entry
from tilldone.formats.markdown import Mark, Status, mask_code
from tilldone.formats.source import Edit
from tilldone.rules.task import Criterion, Plan, Task
from tilldone.rules.text import one_line

_LISTS = ("userstories", "stories")
_DONE = ("passes", "complete", "completed", "done", "passed")
_TITLE = ("title", "name", "description", "story", "task")
_CRITERIA = ("acceptancecriteria", "steps", "acceptance", "criteria")
_DEPENDS = ("dependson", "dependencies", "blockedby")
_VERIFY = ("verificationcommand", "verificationcommands", "verifycommand", "verifycommands")
_READ = {"id", "title", "description", "priority", "status", "maxiterations"}
_READ |= {*_DONE, *_CRITERIA, *_DEPENDS, *_VERIFY}
_RANKS = {"critical": 0, "high": 1, "medium": 2, "low": 3}
_GAP = re.compile(r"[ \t\n,:]*+")
# Numbers stay as written: the ids 1.1 and 1.10 differ.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


class Member(Struct, frozen=True, gc=False):
    name: str  # "" in an array
    value: Any
    name_start: int
    start: int
    end: int


def read(text: str, name: str, warnings: list[str]) -> tuple[Plan, list[Entry]]:
    root, items = _stories(text)
    stories, lines, line, position = [], [], 1, 0
    for item in items:
        line, position = line + text.count("\n", position, item.start), item.start
        story = _by_key(item.value) if isinstance(item.value, dict) else {}
        if not _texts(story, _TITLE + _CRITERIA):
            raise BadInput(f"line {line}: this is not a story. Give it a title or a description.")
        stories.append(story)
        lines.append(line)
    titles = [_texts(story, _TITLE + _CRITERIA)[0] for story in stories]
    derived = fields.derived_ids(titles, [""] * len(titles))
    ids = [_text(story.get("id")) or made for story, made in zip(stories, derived, strict=True)]
    # A dependency may name a story by its issue number or its title. An id comes first.
    aliases = {_alias(_text(s.get("githubissue"))): i for s, i in zip(stories, ids, strict=True)}
    aliases |= {_alias(text): i for text, i in zip(titles + ids, ids + ids, strict=True)}
    aliases |= {name: name for name in ids}
    about = one_line(": ".join(_texts(root, ("project", "name", "description"))), 1000)
    closing = f"This is one story of a plan ({name}). Do this story only. {about}".strip()
    entries = []
    for item, story, task_id, line in zip(items, stories, ids, lines, strict=True):
        needs = [
            aliases.get(need) or aliases.get(_alias(need), need) for need in _texts(story, _DEPENDS)
        ]
        limit = _text(story.get("maxiterations"))
        title = _texts(story, _TITLE + _CRITERIA)[0]
        task = Task(
            goal=_goal(item.value, story, closing),
            title=fields.title(title),
            id=task_id,
            criteria=tuple(map(Criterion, dict.fromkeys(_texts(story, _CRITERIA)))),
            verify=_verify(story, line, warnings),
            max_iterations=fields.iterations(limit, line) if limit else None,
            ralph="[ralph]" in mask_code(title).lower(),
            depends=tuple(dict.fromkeys(needs)),
            status=_status(story, line, warnings),
            line=line,
        )
        entries.append((_priority(story), Entry(task, partial(_edits, text, item))))
    ordered = [entry for _, entry in sorted(entries, key=lambda pair: pair[0])]
    plan = Plan(tasks=tuple(entry.task for entry in ordered), verify=_verify(root, 1, warnings))
    return plan, ordered


def _alias(name: str) -> str:
    return name.casefold().lstrip("#").removesuffix(".0")


def _stories(text: str) -> tuple[dict[str, Any], list[Member]]:
    try:
        root = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise BadInput(f"line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from None
    except RecursionError:
        raise BadInput("the JSON is nested too deeply to be a plan. Flatten it.") from None
    start = len(text) - len(text.lstrip())
    if isinstance(root, list):
        return {}, list(_members(text, start))
    members = list(_members(text, start)) if isinstance(root, dict) else []
    lists = [m for m in members if fields.key(m.name) in _LISTS and isinstance(m.value, list)]
    if not lists:
        found = one_line(", ".join(member.name for member in members), 200) or "none"
        raise BadInput(
            f"unknown JSON shape (its keys: {found}). "
            "Put the tasks in a list named userStories or stories, or in a top-level array."
        )
    return _by_key(root), [item for found in lists for item in _members(text, found.start)]


def _members(text: str, start: int) -> Iterator[Member]:
    """The members of the object or array at `start`, in text known to be valid JSON."""
    position = _skip(text, start + 1)
    while text[position] not in "]}":
        name, value_start = "", position
        if text[start] == "{":
            name, after = _DECODER.raw_decode(text, position)
            value_start = _skip(text, after)
        value, end = _DECODER.raw_decode(text, value_start)
        yield Member(name, value, position, value_start, end)
        position = _skip(text, end)


def _skip(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _by_key(values: dict[str, Any]) -> dict[str, Any]:
    return {fields.key(name): value for name, value in values.items()}


def _text(value: Any) -> str:
    if isinstance(value, dict):
        named = _by_key(value)
        words = [named[name] for name in ("command", "text", "description", "id") if name in named]
        value = words[0] if words else value
    if value is not None and not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False)
    return (value or "").encode(errors="replace").decode().strip()  # JSON allows lone surrogates


def _listed(story: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    values = [story[name] for name in names if story.get(name) is not None]
    return [
        _text(one) for value in values for one in (value if isinstance(value, list) else [value])
    ]


def _texts(story: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    return list(filter(None, _listed(story, names)))


def _goal(written: dict[str, Any], story: dict[str, Any], closing: str) -> str:
    parts = list(dict.fromkeys(_texts(story, ("title", "description"))))
    if criteria := _texts(story, _CRITERIA):
        parts.append("\n".join(["Acceptance criteria:", *(f"- {text}" for text in criteria)]))
    parts += [
        _text(
            f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        )
        for name, value in written.items()
        if value and fields.key(name) not in _READ
    ]
    return "\n\n".join([*parts, closing])


def _verify(story: dict[str, Any], line: int, warnings: list[str]) -> str | None:
    for name, value in story.items():
        if (
            value
            and name not in _VERIFY
            and re.search("^verify$|(?:test|verif|check).{0,9}command", name)
        ):
            warnings.append(f"line {line}: {name} is not run. Name it verificationCommand.")
    return fields.all_of(_listed(story, _VERIFY))


def _status(story: dict[str, Any], line: int, warnings: list[str]) -> Status:
    flags = {_text(story[name]).lower() for name in _DONE if name in story}
    if len(flags) > 1 or flags - {"true", "false", ""}:
        said = one_line(" and ".join(sorted(flags)), 60)
        warnings.append(f"line {line}: passes is {said}, so this story is read as open.")
    if flags == {"true"}:
        return "done"
    status = markers.in_cell(_text(story.get("status"))).status or "open"
    if status == "done" and flags:
        warnings.append(f"line {line}: status and passes disagree. The story is read as open.")
        return "open"
    return status


def _priority(story: dict[str, Any]) -> float:
    text = _text(story.get("priority")).lower()
    found = re.fullmatch(r"p?(-?\d++(?:\.\d++)?)", text)
    return float(found[1]) if found else _RANKS.get(text, float("inf"))


def _edits(text: str, story: Member, status: Mark, note: str) -> list[Edit]:
    if status not in ("done", "open"):
        return []
    members = list(_members(text, story.start))
    flags = [member for member in members if fields.key(member.name) in _DONE]
    if flags:
        value = json.dumps(status == "done")
        return [
            _edit(text, flag.start, flag.end, value)
            for flag in flags
            if flag.value or status == "done"
        ]
    if status == "open":
        return []
    last = members[-1]
    before = text[: last.name_start]
    return [_edit(text, last.end, last.end, f',{before[len(before.rstrip()) :]}"passes": true')]


def _edit(text: str, start: int, end: int, new: str) -> Edit:
    line = text.count("\n", 0, start) + 1
    if "\n" in text[start:end]:
        raise BadInput(f"line {line}: passes must be true or false. Correct it.")
    column = start - text.rfind("\n", 0, start) - 1
    return Edit(line, column, column + end - start, new)
