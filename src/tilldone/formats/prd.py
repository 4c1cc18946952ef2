"""prd.json. Values are located in the text, so that writing one moves no other byte."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tilldone.errors import BadInput
from tilldone.formats import fields, json_text, markers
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
_LIKE_VERIFY = re.compile("^verify$|(?:test|verif|check).{0,9}command")
# Numbers stay as written: the ids 1.1 and 1.10 differ.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def read(text: str, name: str, warnings: list[str]) -> tuple[Plan, list[Entry]]:
    try:
        return _read(text, name, warnings)
    except json.JSONDecodeError as error:
        raise BadInput(f"line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from None
    except RecursionError:
        raise BadInput("the JSON is nested too deeply to be a plan. Flatten it.") from None


def _read(text: str, name: str, warnings: list[str]) -> tuple[Plan, list[Entry]]:
    """Stories are decoded one at a time, twice: holding them all makes a long plan slow."""
    root, starts = _outline(text)
    ids, aliases = _names(text, starts)
    about = one_line(": ".join(_texts(root, ("project", "name", "description"))), 1000)
    closing = f"This is one story of a plan ({name}). Do this story only. {about}".strip()
    ranked = []
    for (start, line, written), task_id in zip(_stories(text, starts), ids, strict=True):
        story = _by_key(written)
        needs = [
            aliases.get(need) or aliases.get(_alias(need), need) for need in _texts(story, _DEPENDS)
        ]
        limit = _text(story.get("maxiterations"))
        title = _texts(story, _TITLE + _CRITERIA)[0]
        task = Task(
            goal=_goal(written, story, closing),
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
        ranked.append((_priority(story), Entry(task, _Place(text, start))))
    entries = [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]
    plan = Plan(tasks=tuple(entry.task for entry in entries), verify=_verify(root, 1, warnings))
    return plan, entries


def _outline(text: str) -> tuple[dict[str, Any], list[int]]:
    """The plan's own values, and where each story starts."""
    json_text.validate(text)
    if text.lstrip().startswith("["):
        return {}, [item.start for item in json_text.members(text)]
    members = list(json_text.members(text)) if text.lstrip().startswith("{") else []
    lists = [m for m in members if fields.key(m.name) in _LISTS and text[m.start] == "["]
    if not lists:
        found = one_line(", ".join(member.name for member in members), 200) or "none"
        raise BadInput(
            f"unknown JSON shape (its keys: {found}). "
            "Put the tasks in a list named userStories or stories, or in a top-level array."
        )
    root = {m.name: _value(text, m.start) for m in members if fields.key(m.name) not in _LISTS}
    starts = [item.start for found in lists for item in json_text.members_at(text, found.start)]
    return _by_key(root), starts


def _stories(text: str, starts: list[int]) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Each story's start, its line, and what it says."""
    line, position = 1, 0
    for start in starts:
        line, position = line + text.count("\n", position, start), start
        yield start, line, _value(text, start) if text[start] == "{" else {}


def _names(text: str, starts: list[int]) -> tuple[list[str], dict[str, str]]:
    """The stories' ids, and the id for each name by which a dependency may call a story."""
    titles, given, issues = [], [], []
    for _, line, written in _stories(text, starts):
        story = _by_key(written)
        if not (words := _texts(story, _TITLE + _CRITERIA)):
            raise BadInput(f"line {line}: this is not a story. Give it a title or a description.")
        titles.append(words[0])
        given.append(_text(story.get("id")))
        issues.append(_text(story.get("githubissue")))
        fields.require_room(len(titles), line)
    derived = fields.derived_ids(titles, [""] * len(titles))
    ids = [own or made for own, made in zip(given, derived, strict=True)]
    aliases: dict[str, str] = {}
    for names in (issues, titles, ids):  # the last wins
        aliases.update(zip(map(_alias, names), ids, strict=True))
    aliases.update(zip(ids, ids, strict=True))
    return ids, aliases


def _alias(name: str) -> str:
    return name.casefold().lstrip("#").removesuffix(".0")


def _value(text: str, start: int) -> Any:
    return _DECODER.raw_decode(text, start)[0]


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
        if value and name not in _VERIFY and _LIKE_VERIFY.search(name):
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


class _Place(Struct, frozen=True, gc=False):
    """Where a story starts. Call it for the edits that give the story a status."""

    text: str
    start: int

    def __call__(self, status: Mark, note: str) -> list[Edit]:
        if status not in ("done", "open"):
            return []
        text = self.text
        members = list(json_text.members_at(text, self.start))
        if flags := [member for member in members if fields.key(member.name) in _DONE]:
            return [
                _edit(text, flag.start, flag.end, json.dumps(status == "done"))
                for flag in flags
                if status == "done" or _value(text, flag.start)
            ]
        if status == "open":
            return []
        last = members[-1]
        before = text[: last.name_start]
        indent = before[len(before.rstrip()) :]
        return [_edit(text, last.end, last.end, f',{indent}"passes": true')]


def _edit(text: str, start: int, end: int, new: str) -> Edit:
    line = text.count("\n", 0, start) + 1
    if "\n" in text[start:end]:
        raise BadInput(f"line {line}: passes must be true or false. Correct it.")
    column = start - text.rfind("\n", 0, start) - 1
    return Edit(line, column, column + end - start, new)
