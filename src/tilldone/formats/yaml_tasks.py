"""The format of tasks.yaml: a list under `tasks`, each with a title and `completed` or `status`."""

import json
import re
from typing import Any

import yaml
from msgspec.structs import replace

from tilldone.errors import BadInput
from tilldone.formats import fields, stories, yaml_nodes
from tilldone.formats.format import Document, LocatedTask, Reading, StatusChange, edit_plan
from tilldone.formats.source import Edit
from tilldone.formats.status_values import Span, StatusValues, own_spellings
from tilldone.formats.stories import Stories, Values
from tilldone.rules.task import Mark, Plan

_LIST = re.compile(r"^(?:tasks|stories|user_?stories|features):", re.M | re.I)
_LISTS = ("tasks", "stories", "userstories", "features")
_PLAIN_VALUES = {"true": True, "yes": True, "false": False, "no": False}
_PLAIN_NOTHING = ("", "null", "~")


def matches(document: Document) -> bool:
    is_yaml = document.path.suffix.lower() in (".yaml", ".yml")
    return is_yaml and bool(_LIST.search(document.text))


def read(document: Document) -> Reading:
    warnings: list[str] = []
    plan, _ = _parse(document, warnings)
    return Reading(
        format="tasks_yaml", description="a plan in YAML", plan=plan, warnings=tuple(warnings)
    )


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    _, located = _parse(document, [])
    return edit_plan(located, change)


def add(document: Document, title: str) -> list[Edit]:
    _, nodes = _outline(document.text)
    if not nodes or nodes[-1].flow_style:
        return []
    entries = list(map(_entry, nodes))
    open_word = own_spellings(entry.text("status") for entry in entries)["open"]
    pairs = []
    for name, value in stories.new_like(entries, title, open_word).items():
        pairs.append(f"{name}: {json.dumps(value, ensure_ascii=False)}")
    last = nodes[-1]
    indent = " " * last.start_mark.column
    line_start = document.text.rfind("\n", 0, last.start_mark.index) + 1
    dash = document.text[line_start : last.start_mark.index]
    end = _end_of_last_line(document.text, last)
    return [document.edit_at(end, end, f"\n{dash}" + f"\n{indent}".join(pairs))]


def _outline(text: str) -> tuple[Values, list[Any]]:
    """The plan's own values, and the node of each task."""
    own = {}
    nodes = []
    for key, value in yaml_nodes.pairs(text, 1, "the plan"):
        if fields.key(str(key.value)) in _LISTS and isinstance(value, yaml.SequenceNode):
            nodes += value.value
        else:
            own[str(key.value)] = _value(value)
    return Values(own, line=1), nodes


def _parse(document: Document, warnings: list[str]) -> tuple[Plan, list[LocatedTask]]:
    root, nodes = _outline(document.text)
    entries = list(map(_entry, nodes))
    if entries and not any(map(_is_a_task, entries)):
        raise BadInput(
            f"line {entries[0].line}: these are not tasks of a plan. "
            "Give each a title, and `completed: false`."
        )
    maker = Stories(root, entries, document.name, warnings)
    spellings = own_spellings(entry.text("status") for entry in entries)
    ranked = []
    for entry, node, task_id in zip(entries, nodes, maker.ids, strict=True):
        place = _place(document, node, spellings)
        task = replace(maker.task(entry, task_id), box=place.spelled)
        ranked.append((stories.rank(entry), LocatedTask(task, place)))
    plan, located = maker.plan(ranked)
    if not any(task.depends for task in plan.tasks):
        plan = replace(plan, order=_order(plan, sorted(entries, key=stories.rank)))
    return plan, located


def _is_a_task(entry: Values) -> bool:
    """Ansible and others also keep `tasks` in YAML, with a name but no title or status."""
    return bool(entry.by_key.keys() & {"title", "status", *stories.DONE_FLAGS})


def _order(plan: Plan, entries: list[Values]) -> tuple[tuple[str, ...], ...]:
    """Tasks run in order, but those of a `parallel_group` share a step, the lowest group first."""
    groups = [
        (task.id, entry.text("parallelgroup"))
        for task, entry in zip(plan.tasks, entries, strict=True)
    ]
    members: dict[str, list[str]] = {}
    for task_id, group in groups:
        members.setdefault(group, []).append(task_id)
    waiting = sorted(members.keys() - {"", "0"}, key=lambda group: group.zfill(9), reverse=True)
    steps: list[tuple[str, ...]] = []
    for task_id, group in groups:
        if group in ("", "0"):
            steps.append((task_id,))
        elif members[group][0] == task_id:
            steps.append(tuple(members[waiting.pop()]))
    return tuple(steps)


def _entry(node: Any) -> Values:
    written = _value(node)
    if not isinstance(written, dict):
        written = {}
    return Values(written, node.start_mark.line + 1)


def _value(node: Any) -> Any:
    """A node as JSON would have it, with numbers as they are written."""
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): _value(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return list(map(_value, node.value))
    if node.style:
        return node.value
    if node.value in _PLAIN_NOTHING:
        return None
    return _PLAIN_VALUES.get(node.value.lower(), node.value)


def _place(document: Document, node: Any, spellings: dict[Mark, str]) -> StatusValues:
    if node.flow_style:
        new_flag = (_end_of(node.value[-1][1]), ", completed: true")
    else:
        indent = " " * node.start_mark.column
        new_flag = (_end_of_last_line(document.text, node), f"\n{indent}completed: true")
    return StatusValues(
        document=document,
        flags=_spans(document.text, node, stories.DONE_FLAGS),
        words=_spans(document.text, node, ("status",)),
        spellings=spellings,
        new_flag=new_flag,
    )


def _spans(text: str, node: Any, keys: tuple[str, ...]) -> list[Span]:
    spans = []
    for key, value in node.value:
        if fields.key(str(key.value)) not in keys:
            continue
        start = value.start_mark.index
        if text[start : start + 1] == "&":  # marking one task would mark all that share the value
            raise BadInput(
                f"line {key.start_mark.line + 1}: this status is an anchor or an alias. "
                "Write it out."
            )
        spans.append((start, value.end_mark.index))
    return spans


def _end_of_last_line(text: str, node: Any) -> int:
    end = _end_of(node)
    while text[end - 1].isspace():  # a block of text ends after its last line break
        end -= 1
    line_end = text.find("\n", end)
    if line_end < 0:
        return len(text)
    return line_end


def _end_of(node: Any) -> int:
    """Where a node's last value ends. Its own end lies beyond the comments that follow it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return int(node.end_mark.index)
    if isinstance(node, yaml.SequenceNode):
        return max(map(_end_of, node.value))
    return max(_end_of(part) for pair in node.value for part in pair)
