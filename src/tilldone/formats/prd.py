"""The format of prd.json. Values are located in the text, so writing one moves no other byte."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tilldone.errors import BadInput
from tilldone.formats import fields, json_text, markers, verify_commands
from tilldone.formats.format import Document, LocatedTask, Reading, StatusChange, edit_plan
from tilldone.formats.markdown import mask_code
from tilldone.formats.source import Edit
from tilldone.rules.task import Criterion, Mark, Plan, Status, Task
from tilldone.rules.text import one_line

# The keys under which people put each thing, as `fields.key` spells them.
_STORY_LISTS = ("userstories", "stories")
_DONE = ("passes", "complete", "completed", "done", "passed")
_CRITERIA = ("acceptancecriteria", "steps", "acceptance", "criteria")
_TITLE = ("title", "name", "description", "story", "task", *_CRITERIA)
_DEPENDS = ("dependson", "dependencies", "blockedby")
_VERIFY = ("verificationcommand", "verificationcommands", "verifycommand", "verifycommands")
# A story's other keys are passed on to the worker as they are.
_KNOWN_KEYS = {"id", "title", "description", "priority", "status", "maxiterations"}
_KNOWN_KEYS |= {*_DONE, *_CRITERIA, *_DEPENDS, *_VERIFY}

_RANK_OF_PRIORITY = {"critical": 0, "high": 1, "medium": 2, "low": 3}
_NUMBERED_PRIORITY = re.compile(r"p?(-?\d++(?:\.\d++)?)")  # 2, 1.5 or P0
_LIKE_VERIFY = re.compile("^verify$|(?:test|verif|check).{0,9}command")
_STARTS_AS_JSON = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
# Numbers stay as written: the ids 1.1 and 1.10 differ.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def matches(document: Document) -> bool:
    suffix = document.path.suffix.lower()
    if suffix == ".json":
        return True
    return suffix != ".md" and bool(_STARTS_AS_JSON.match(document.text))


def read(document: Document) -> Reading:
    document.require_text()
    warnings: list[str] = []
    plan, _ = _parse(document, warnings)
    return Reading(
        format="prd_json", description="a plan of stories", plan=plan, warnings=tuple(warnings)
    )


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    _, located = _parse(document, [])
    return edit_plan(located, change)


class _Values:
    """A JSON object, whose keys are found however they are spelled."""

    def __init__(self, written: dict[str, Any], line: int) -> None:
        self.written = written
        self.line = line
        self.by_key = _by_key(written)

    def text(self, key: str) -> str:
        return _as_text(self.by_key.get(key))

    def all_texts(self, keys: tuple[str, ...]) -> list[str]:
        """The values under these keys, with lists flattened and empty texts kept."""
        found: list[str] = []
        for key in keys:
            value = self.by_key.get(key)
            if isinstance(value, list):
                found += map(_as_text, value)
            elif value is not None:
                found.append(_as_text(value))
        return found

    def texts(self, keys: tuple[str, ...]) -> list[str]:
        return list(filter(None, self.all_texts(keys)))


def _parse(document: Document, warnings: list[str]) -> tuple[Plan, list[LocatedTask]]:
    try:
        return _parse_plan(document.text, document.name, warnings)
    except json.JSONDecodeError as error:
        raise BadInput(f"line {error.lineno}: not valid JSON ({error.msg}). Correct it.") from None
    except RecursionError:
        raise BadInput("the JSON is nested too deeply to be a plan. Flatten it.") from None


def _parse_plan(text: str, name: str, warnings: list[str]) -> tuple[Plan, list[LocatedTask]]:
    """Stories are decoded one at a time, twice: holding them all makes a long plan slow."""
    root, starts = _outline(text)
    ids, aliases = _ids_and_aliases(_stories(text, starts))
    about = one_line(": ".join(root.texts(("project", "name", "description"))), 1000)
    closing = f"This is one story of a plan ({name}). Do this story only. {about}".strip()
    ranked = []
    for story, start, task_id in zip(_stories(text, starts), starts, ids, strict=True):
        task = _task(story, task_id, aliases, closing, warnings)
        ranked.append((_rank(story), LocatedTask(task, _StoryPlace(text, start))))
    ranked.sort(key=lambda pair: pair[0])
    located = [each for _, each in ranked]
    return Plan(tasks=tuple(each.task for each in located), verify=_verify(root, warnings)), located


def _outline(text: str) -> tuple[_Values, list[int]]:
    """The plan's own values, and where each story starts."""
    json_text.validate(text)
    if text.lstrip().startswith("["):
        return _Values({}, line=1), [story.start for story in json_text.members(text)]
    members = []
    if text.lstrip().startswith("{"):
        members = list(json_text.members(text))
    own = {}
    story_lists = []
    for member in members:
        if fields.key(member.name) not in _STORY_LISTS:
            own[member.name] = _value_at(text, member.start)
        elif text[member.start] == "[":
            story_lists.append(member)
    if not story_lists:
        raise _unknown_shape(members)
    starts = []
    for story_list in story_lists:
        starts += [story.start for story in json_text.members_at(text, story_list.start)]
    return _Values(own, line=1), starts


def _unknown_shape(members: list[json_text.Member]) -> BadInput:
    keys = one_line(", ".join(member.name for member in members), 200) or "none"
    return BadInput(
        f"unknown JSON shape (its keys: {keys}). "
        "Put the tasks in a list named userStories or stories, or in a top-level array."
    )


def _stories(text: str, starts: list[int]) -> Iterator[_Values]:
    line = 1
    position = 0
    for start in starts:
        line += text.count("\n", position, start)
        position = start
        written = {}
        if text[start] == "{":
            written = _value_at(text, start)
        yield _Values(written, line)


def _ids_and_aliases(stories: Iterator[_Values]) -> tuple[list[str], dict[str, str]]:
    """The stories' ids, and the id for each name by which a dependency may call a story."""
    titles = []
    given_ids = []
    issues = []
    for story in stories:
        titles.append(_title(story))
        given_ids.append(story.text("id"))
        issues.append(story.text("githubissue"))
        fields.require_room(len(titles), story.line)
    derived_ids = fields.derived_ids(titles, [""] * len(titles))
    ids = [given or derived for given, derived in zip(given_ids, derived_ids, strict=True)]
    aliases: dict[str, str] = {}
    for names in (issues, titles, ids):  # the last wins
        aliases.update(zip(map(_alias, names), ids, strict=True))
    aliases.update(zip(ids, ids, strict=True))
    return ids, aliases


def _alias(name: str) -> str:
    return name.casefold().lstrip("#").removesuffix(".0")


def _title(story: _Values) -> str:
    candidates = story.texts(_TITLE)
    if not candidates:
        raise BadInput(f"line {story.line}: this is not a story. Give it a title or a description.")
    return candidates[0]


def _task(
    story: _Values, task_id: str, aliases: dict[str, str], closing: str, warnings: list[str]
) -> Task:
    needs = []
    for name in story.texts(_DEPENDS):
        needs.append(aliases.get(name) or aliases.get(_alias(name), name))
    max_iterations = None
    if limit := story.text("maxiterations"):
        max_iterations = fields.iterations(limit, story.line)
    title = _title(story)
    return Task(
        goal=_goal(story, closing),
        title=fields.title(title),
        id=task_id,
        criteria=tuple(map(Criterion, dict.fromkeys(story.texts(_CRITERIA)))),
        verify=_verify(story, warnings),
        max_iterations=max_iterations,
        ralph="[ralph]" in mask_code(title).lower(),
        depends=tuple(dict.fromkeys(needs)),
        status=_status(story, warnings),
        line=story.line,
    )


def _goal(story: _Values, closing: str) -> str:
    paragraphs = list(dict.fromkeys(story.texts(("title", "description"))))
    if criteria := story.texts(_CRITERIA):
        paragraphs.append("\n- ".join(["Acceptance criteria:", *criteria]))
    for name, value in story.written.items():
        if value and fields.key(name) not in _KNOWN_KEYS:
            paragraphs.append(_as_text(f"{name}: {_spelled_out(value)}"))
    return "\n\n".join([*paragraphs, closing])


def _verify(values: _Values, warnings: list[str]) -> str | None:
    for key, value in values.by_key.items():
        if value and key not in _VERIFY and _LIKE_VERIFY.search(key):
            warnings.append(f"line {values.line}: {key} is not run. Name it verificationCommand.")
    return verify_commands.all_of(values.all_texts(_VERIFY))


def _status(story: _Values, warnings: list[str]) -> Status:
    """Flags such as `passes` decide whether a story is done. Its `status` says the rest."""
    flags = {story.text(key).lower() for key in _DONE if key in story.by_key}
    if len(flags) > 1 or flags - {"true", "false", ""}:
        stated = one_line(" and ".join(sorted(flags)), 60)
        warnings.append(f"line {story.line}: passes is {stated}, so this story is read as open.")
    if flags == {"true"}:
        return "done"
    status = markers.in_cell(story.text("status")).status or "open"
    if status == "done" and flags:
        warnings.append(
            f"line {story.line}: status and passes disagree. The story is read as open."
        )
        return "open"
    return status


def _rank(story: _Values) -> float:
    """Where a story's priority puts it: the lowest runs first, and one without any runs last."""
    priority = story.text("priority").lower()
    if found := _NUMBERED_PRIORITY.fullmatch(priority):
        return float(found[1])
    return _RANK_OF_PRIORITY.get(priority, float("inf"))


def _value_at(text: str, start: int) -> Any:
    return _DECODER.raw_decode(text, start)[0]


def _by_key(values: dict[str, Any]) -> dict[str, Any]:
    return {fields.key(name): value for name, value in values.items()}


def _as_text(value: Any) -> str:
    """Any JSON value as text. An object such as {"text": ...} stands for that one member."""
    if isinstance(value, dict):
        members = _by_key(value)
        for key in ("command", "text", "description", "id"):
            if key in members:
                value = members[key]
                break
    if value is None:
        return ""
    return _spelled_out(value).encode(errors="replace").decode().strip()  # lone surrogates go


def _spelled_out(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


class _StoryPlace(Struct, frozen=True, gc=False):
    """The `StatusPlace` of a story, which can only show whether it is done."""

    text: str  # of the whole file
    start: int

    def edits(self, status: Mark, note: str) -> list[Edit]:
        members = list(json_text.members_at(self.text, self.start))
        flags = [member for member in members if fields.key(member.name) in _DONE]
        if status == "open":
            raised = [flag for flag in flags if _value_at(self.text, flag.start)]
            return [self._replace(flag.start, flag.end, "false") for flag in raised]
        if status != "done":
            return []
        if not flags:
            return [self._add_flag(members[-1])]
        return [self._replace(flag.start, flag.end, "true") for flag in flags]

    def restoring_edits(self, original: Task) -> list[Edit]:
        return self.edits("open", "")

    def _add_flag(self, last: json_text.Member) -> Edit:
        before = self.text[: last.name_start]
        indent = before[len(before.rstrip()) :]
        return self._replace(last.end, last.end, f',{indent}"passes": true')

    def _replace(self, start: int, end: int, new: str) -> Edit:
        line = self.text.count("\n", 0, start) + 1
        if "\n" in self.text[start:end]:
            raise BadInput(f"line {line}: passes must be true or false. Correct it.")
        column = start - self.text.rfind("\n", 0, start) - 1
        return Edit(line, column, column + end - start, new)
