"""Tasks that are written as keys and values. The formats in JSON and YAML share this."""

import json
import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from tilldone.errors import BadInput
from tilldone.formats import fields, markers, plan_checks, verify_commands
from tilldone.formats.format import LocatedTask
from tilldone.formats.passages import Passages
from tilldone.rules.task import Criterion, Plan, Status, Task
from tilldone.rules.text import one_line

# The keys under which people put each thing, as `fields.key` spells them.
_ABOUT = ("project", "name", "description")
_CHECKS = ("qualitygates", "validationcommands")
DONE_FLAGS = ("passes", "complete", "completed", "done", "passed")
_CRITERIA = ("acceptancecriteria", "steps", "acceptance", "criteria")
_TITLE = ("title", "name", "description", "story", "task")
_DEPENDS = ("dependson", "dependencies", "blockedby", "depends", "deps")
_VERIFY = ("verificationcommand", "verificationcommands", "verifycommand", "verifycommands")
# A story's other keys are passed on to the worker as they are.
_KNOWN_KEYS = {"id", "title", "description", "priority", "status", "maxiterations"}
_KNOWN_KEYS |= {*DONE_FLAGS, *_CRITERIA, *_DEPENDS, *_VERIFY}

_RANK_OF_PRIORITY = {"critical": 0, "high": 1, "medium": 2, "low": 3}
_NUMBERED_PRIORITY = re.compile(r"p?(-?\d++(?:\.\d++)?)")  # 2, 1.5 or P0
_LIKE_VERIFY = re.compile("^verify$|(?:test|verif|check).{0,9}command")
# Beside the words that a Status cell may hold.
_STATUS_OF_WORD: dict[str, Status] = {
    **dict.fromkeys(("notstarted", "failing", "failed", "planned", "backlog", "new"), "open"),
    **dict.fromkeys(("review", "inreview", "active"), "wip"),
    **dict.fromkeys(("passing", "passed", "pass", "verified", "closed", "finished"), "done"),
    **dict.fromkeys(("superseded", "obsolete", "dropped"), "skip"),
}


class Values:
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


class Stories:
    """Makes the tasks of one plan. `all_stories` is gone through once, for their names."""

    def __init__(
        self, root: Values, all_stories: Iterable[Values], file_name: str, warnings: list[str]
    ) -> None:
        self.ids, self._aliases = _ids_and_aliases(all_stories)
        self._root = root
        self._warnings = warnings
        about = one_line(": ".join(root.texts(_ABOUT)), 1000)
        self._closing = f"This is one story of a plan ({file_name}). Do this story only. {about}"
        self.passages = Passages()
        self._context: tuple[int, ...] = ()
        if head := _other_values(root, {*_ABOUT, *_VERIFY, "branchname"}):
            self._context = (self.passages.add_background("\n".join(head)),)

    def task(self, story: Values, task_id: str) -> Task:
        task = _task(story, task_id, self._aliases, self._closing.strip(), self._warnings)
        return replace(task, context=self._context)

    def plan(self, ranked: Iterable[tuple[float, LocatedTask]]) -> tuple[Plan, list[LocatedTask]]:
        """The plan and its tasks in the order of their priorities. Each comes with its `rank`."""
        located = [each for _, each in sorted(ranked, key=lambda pair: pair[0])]
        plan = Plan(
            tasks=tuple(each.task for each in located),
            verify=_verify(self._root, self._warnings),
            checks=tuple(plan_checks.among(_gates(self._root), self._root.line, self._warnings)),
            passages=self.passages.texts,
        )
        return plan, located


def _gates(root: Values) -> list[str]:
    """The plan's checks, which are a list, or an object that gives each a name."""
    found: list[str] = []
    for key in _CHECKS:
        value = root.by_key.get(key)
        if isinstance(value, dict):
            found += filter(None, map(_as_text, value.values()))
        else:
            found += root.texts((key,))
    return found


def _ids_and_aliases(stories: Iterable[Values]) -> tuple[list[str], dict[str, str]]:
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


def _title(story: Values) -> str:
    candidates = story.texts((*_TITLE, *_CRITERIA))
    if not candidates:
        raise BadInput(f"line {story.line}: this is not a story. Give it a title or a description.")
    return candidates[0]


def _task(
    story: Values, task_id: str, aliases: dict[str, str], closing: str, warnings: list[str]
) -> Task:
    needs = []
    for name in story.texts(_DEPENDS):
        needs.append(aliases.get(name) or aliases.get(_alias(name), name))
    max_iterations = None
    if limit := story.text("maxiterations"):
        max_iterations = fields.iterations(limit, story.line)
    title = _title(story)
    status = _status(story, warnings)
    if story.texts(_CHECKS) and status != "done":
        warnings.append(
            f"line {story.line}: a story's own checks are not run. Name them verifyCommands."
        )
    verify_warnings: list[str] = []
    task = Task(
        goal=_goal(story, closing),
        title=fields.title(title),
        id=task_id,
        criteria=tuple(map(Criterion, dict.fromkeys(story.texts(_CRITERIA)))),
        verify=_verify(story, verify_warnings),
        max_iterations=max_iterations,
        ralph=fields.has_ralph_tag(title),
        depends=tuple(dict.fromkeys(needs)),
        status=status,
        line=story.line,
        optional=story.text("optional") == "true" or fields.says_optional(title),
    )
    if status != "done":
        warnings += verify_warnings
    return task


def _goal(story: Values, closing: str) -> str:
    paragraphs = list(dict.fromkeys(story.texts(("title", "description"))))
    if criteria := story.texts(_CRITERIA):
        paragraphs.append("\n- ".join(["Acceptance criteria:", *criteria]))
    return "\n\n".join([*paragraphs, *_other_values(story, _KNOWN_KEYS), closing])


def _other_values(values: Values, known: set[str]) -> list[str]:
    """Spell out what is under the keys that are not `known`."""
    found = []
    for name, value in values.written.items():
        if value and fields.key(name) not in known:
            found.append(_as_text(f"{name}: {_spelled_out(value)}"))
    return found


def _verify(values: Values, warnings: list[str]) -> str | None:
    for key, value in values.by_key.items():
        holds_command = key == "verification" and any(
            map(plan_checks.command_in, values.texts((key,)))
        )
        is_named_so = key not in (*_VERIFY, *_CHECKS) and _LIKE_VERIFY.search(key)
        if value and (is_named_so or holds_command):
            warnings.append(f"line {values.line}: {key} is not run. Name it verificationCommand.")
    return verify_commands.all_of(values.all_texts(_VERIFY))


def meaning(word: str) -> Status | None:
    """The status that a word stands for, if it is known."""
    return _STATUS_OF_WORD.get(fields.key(word)) or markers.in_cell(word).status


def _status(story: Values, warnings: list[str]) -> Status:
    """Flags such as `passes` decide whether a story is done. Its `status` says the rest."""
    flags = {story.text(key).lower() for key in DONE_FLAGS if key in story.by_key}
    if len(flags) > 1 or flags - {"true", "false", ""}:
        stated = one_line(" and ".join(sorted(flags)), 60)
        warnings.append(f"line {story.line}: passes is {stated}, so this story is read as open.")
    if flags == {"true"}:
        return "done"
    word = story.text("status")
    status = meaning(word)
    if status is None:
        if not flags:
            warnings.append(fields.unknown_status_warning(word, story.line))
        return "open"
    if status == "done" and flags:
        warnings.append(
            f"line {story.line}: status and passes disagree. The story is read as open."
        )
        return "open"
    return status


def rank(story: Values) -> float:
    """Where a story's priority puts it: the lowest runs first, and one without any runs last."""
    priority = story.text("priority").lower()
    if found := _NUMBERED_PRIORITY.fullmatch(priority):
        return float(found[1])
    return _RANK_OF_PRIORITY.get(priority, float("inf"))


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


def new_like(all_stories: list[Values], title: str, open_word: str) -> dict[str, Any]:
    """A new open story, with the keys that the last one has for its id, title and status."""
    last = all_stories[-1]
    title_key = next((key for key in _TITLE if key in last.by_key), "title")
    values: dict[str, Any] = {title_key: title, "status": open_word}
    values |= dict.fromkeys(DONE_FLAGS, False)
    values |= {key: [] for key in (*_DEPENDS, "subtasks")}
    if name := fields.next_id([story.text("id") for story in all_stories]):
        values["id"] = name
    new = {name: values[fields.key(name)] for name in last.written if fields.key(name) in values}
    if title_key not in last.by_key:
        new[title_key] = title
    return new
