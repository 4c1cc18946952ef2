"""The format of Taskmaster's tasks.json: lists of tasks under tags. Subtasks are a task's steps."""

import contextlib
import json
from typing import Any

from msgspec.structs import replace

from tilldone.formats import fields, json_stories, stories
from tilldone.formats.format import Document, LocatedTask, Reading, StatusChange, edit_plan
from tilldone.formats.source import Edit
from tilldone.formats.status_values import StatusValues, own_spellings
from tilldone.formats.stories import Stories, Values
from tilldone.rules.task import Mark, Plan, Task
from tilldone.rules.text import listed

NAME = "taskmaster"

_SPELLINGS: dict[Mark, str] = {"wip": "in-progress", "blocked": "blocked"}
# Taskmaster's own bookkeeping changes during a run, and tells a worker nothing.
_NOT_FOR_THE_WORKER = {"subtasks", "updatedat", "previousstatus", "expansionprompt"}
_SUBTASK_KEYS = ("title", "description", "details", "acceptancecriteria", "teststrategy")


@json_stories.decoding()
def matches(document: Document) -> bool:
    if not json_stories.is_json(document) or '"tasks"' not in document.text:
        return False
    keys = json_stories.keyed(document.text, json_stories.root_of(document.text))
    return not keys.keys() & {"features", *json_stories.STORY_LISTS} and bool(_tags(document.text))


@json_stories.decoding()
def read(document: Document) -> Reading:
    warnings: list[str] = []
    plan, _ = _parse(document, warnings)
    tags = _tags(document.text)
    tag = _chosen_tag(document, tags)
    others = [name for name in tags if name != tag]
    if others:
        warnings.append(
            f"Only the tag {tag} is read, and not {listed(others, 10)}. "
            "To run another, choose it with `task-master use-tag`."
        )
    return Reading(
        format=NAME, description="a Taskmaster plan", plan=plan, warnings=tuple(warnings)
    )


@json_stories.decoding()
def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    _, located = _parse(document, [])
    return edit_plan(located, change)


def add(document: Document, title: str) -> list[Edit]:
    tags = _tags(document.text)
    starts = json_stories.list_under("tasks", document.text, tags[_chosen_tag(document, tags)])
    return json_stories.appended(document, starts or [], title, "pending")


def _tags(text: str) -> dict[str, int]:
    """Where the object of each tag starts. A file from before tags is one, with no name."""
    root = json_stories.root_of(text)
    if json_stories.list_under("tasks", text, root) is not None:
        return {"": root}
    tags = {}
    for member in json_stories.keyed(text, root).values():
        if json_stories.list_under("tasks", text, member.start) is not None:
            tags[member.name] = member.start
    return tags


def _chosen_tag(document: Document, tags: dict[str, int]) -> str:
    """The tag that a run began with, or else the one that Taskmaster itself would use."""
    if "" in tags:
        return ""
    if document.part:
        return document.part
    current = None
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        state = document.path.parent.parent / "state.json"
        current = str(json.loads(state.read_bytes())["currentTag"])
    return next((name for name in (current, "master", *tags) if name in tags), "")


def _parse(document: Document, warnings: list[str]) -> tuple[Plan, list[LocatedTask]]:
    text = document.text
    tags = _tags(text)
    tag = _chosen_tag(document, tags)
    if tag not in tags:
        return Plan(tasks=()), []
    starts = json_stories.list_under("tasks", text, tags[tag]) or []
    own = [member for key, member in json_stories.keyed(text, tags[tag]).items() if key != "tasks"]
    entries = list(json_stories.stories_at(text, starts))
    maker = Stories(json_stories.values_of(text, own), entries, document.name, warnings)
    spellings = _SPELLINGS | own_spellings(entry.text("status") for entry in entries)
    ranked = []
    for entry, start, task_id in zip(entries, starts, maker.ids, strict=True):
        place = _place(document, start, spellings)
        task = maker.task(_for_the_worker(entry), task_id)
        task = replace(task, box=place.spelled, format=f"{NAME}:{tag}")
        task = _with_closed_subtasks(_waiting_for_tasks(task, maker.ids), entry, maker)
        ranked.append((stories.rank(entry), LocatedTask(task, place)))
    return maker.plan(ranked)


def _place(document: Document, start: int, spellings: dict[Mark, str]) -> StatusValues:
    step_words = []
    for subtask in json_stories.list_under("subtasks", document.text, start) or []:
        step_words += json_stories.spans(document.text, subtask, ("status",))
    place = json_stories.status_values(document, start, spellings, '"status": "done"')
    return replace(place, step_words=step_words)


def _subtasks(entry: Values) -> list[Values]:
    written: Any = entry.by_key.get("subtasks")
    if not isinstance(written, list):
        written = entry.texts(("subtasks",))
    subtasks = []
    for each in written:
        if not isinstance(each, dict):
            each = {"title": each}
        subtasks.append(Values(each, entry.line))
    return subtasks


def _for_the_worker(entry: Values) -> Values:
    """The task with its subtasks in words, and without their statuses, which marking changes."""
    written = {}
    for name, value in entry.written.items():
        if fields.key(name) not in _NOT_FOR_THE_WORKER:
            written[name] = value
    steps = []
    for number, subtask in enumerate(_subtasks(entry), 1):
        words = "\n".join(subtask.texts(_SUBTASK_KEYS)).replace("\n", "\n   ")
        steps.append(f"\n{number}. {words}")
    written["Subtasks"] = "".join(steps)
    return Values(written, entry.line)


def _with_closed_subtasks(task: Task, entry: Values, maker: Stories) -> Task:
    closed = []
    for number, subtask in enumerate(_subtasks(entry), 1):
        if stories.meaning(subtask.text("status")) in ("done", "skip"):
            closed.append(f"{number} ({subtask.text('status')})")
    if task.status == "done" or not closed:
        return task
    note = maker.passages.add(f"These subtasks need no more work: {', '.join(closed)}.")
    return replace(task, context=(*task.context, note))


def _waiting_for_tasks(task: Task, ids: list[str]) -> Task:
    """A dependency on the subtask 3.2 is one on the task 3."""
    needs = []
    for name in task.depends:
        if "." in name and name not in ids:
            name = name.partition(".")[0]
        if name != task.id:
            needs.append(name)
    return replace(task, depends=tuple(dict.fromkeys(needs)))
