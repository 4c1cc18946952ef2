"""The format of Kiro's and OpenSpec's tasks.md: numbered boxes, where 2.1 is a part of 2.

A parent is no task. Its words go to each of its parts, and it is ticked when they all are. Starred
parts are optional and do not count, so a parent that has no others is a task itself.
"""

import re

from msgspec import Struct

from tilldone.formats import fields, new_item
from tilldone.formats.format import Document, LocatedTask, Reading, StatusChange, edit_plan
from tilldone.formats.item_plan import ItemPlan
from tilldone.formats.items import Item
from tilldone.formats.source import Edit
from tilldone.rules.task import Mark, Task

_NAME = re.compile(r"(?<![a-z])tasks(?![a-z])", re.I)
_NUMBERED_BOX = re.compile(r"^[ \t]*+[-*+] \[.\]\\?\*? ++\**+\d{1,4}\.", re.M)
_STARRED_BOX = re.compile(r"^[ \t]*+[-*+] \[.\]\\?\* ++\d", re.M)
# After the box: `* 2.1`, `\* 2.1` or `2.1*`.
_STAR = re.compile(r"\](?:\\?\*(?!\*)| \\?\* | [\d.]++\\?\* )")
_SUBTASK = re.compile(r"[\\* ]*+\d{1,4}\.\d{1,4}")
_NUMBER = re.compile(
    r"[\\* ]*+(?P<id>\d{1,4}(?>(?:\.\d{1,4})+)[a-z]?|\d{1,4}[a-z]?(?=\.))[.:\\*]*+\s++(?=\S)"
)


class _Node(Struct, eq=False):
    """An item in the tree of parents and parts. It is its task's `StatusPlace`."""

    item: Item
    number: str
    starred: bool
    parent: "_Node | None" = None
    parts: "list[_Node]" = []  # without the optional ones

    @property
    def is_done(self) -> bool:
        if self.parts:
            return all(part.is_done for part in self.parts)
        return self.item.status == "done"

    def edits(self, status: Mark, note: str) -> list[Edit]:
        edits = self.item.edits(status, note)
        if status == "done":
            edits += self._ticks_above()
        return edits

    def restoring_edits(self, original: Task) -> list[Edit]:
        edits = self.item.restoring_edits(original)
        if self.item.status == "done" and original.status != "done" and not original.optional:
            node = self
            while node.parent and not node.starred:
                node = node.parent
                if node.item.status == "done":
                    edits += node.item.edits("open", "")
        return edits

    def _ticks_above(self) -> list[Edit]:
        """Tick the parents that have waited only for this."""
        parent = self.parent
        if parent is None or self.starred:
            return []
        if not all(part is self or part.is_done for part in parent.parts):
            return []
        return parent.edits("done", "")


def matches(document: Document) -> bool:
    if document.is_named_as_task:
        return False
    is_named_so = _NAME.search(document.name) and _NUMBERED_BOX.search(document.text)
    if not is_named_so and not _STARRED_BOX.search(document.text):
        return False
    found = ItemPlan(document, _SUBTASK)
    if found.matter.found and document.name.lower() != "tasks.md":
        return False
    return any(map(_number_of, found.items)) and not any(item.row for item in found.items)


def read(document: Document) -> Reading:
    found, _ = _parse(document)
    return found.reading("checklist", "a plan of numbered tasks")


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    found, nodes = _parse(document)
    tasks = [each.task for each in found.located()]
    return edit_plan(list(map(LocatedTask, tasks, nodes)), change)


def add(document: Document, title: str) -> list[Edit]:
    """A new task is no part of the last parent, so it takes the next whole number."""
    found = _numbered(document)
    if not found.items:
        return []
    firsts = [re.split(r"\D", _number_of(item))[0] for item in found.items]
    number = max(map(int, filter(None, firsts)), default=0) + 1
    last = found.items[-1]
    bullet = last.line.text.split()[0]
    text = f"{bullet} [ ] {number}. {title}"
    return [new_item.below(max(last.line_numbers), text, document)]


def _number_of(item: Item) -> str:
    if item.id[:1].isdigit():
        return item.id
    if found := _NUMBER.match(item.text):
        return found["id"]
    return ""


def _numbered(document: Document) -> ItemPlan:
    """The plan with each item's number as its id. An item that has one is never a criterion."""
    found = ItemPlan(document, _SUBTASK)
    for item in found.items:
        numbered = _NUMBER.match(item.text)
        if numbered and not item.id:
            item.id = numbered["id"]
            item.text = item.text[numbered.end() :]
    found.leave_out_criteria()
    return found


def _parse(document: Document) -> tuple[ItemPlan, list[_Node]]:
    """The plan without its parents, and the node of each item that is left."""
    found = _numbered(document)
    nodes = _tree(found.items)
    for node in nodes:
        if node.parts:
            found.taken.update(node.item.line_numbers)
            _warn_if_done_by_parts(node, found.warnings)
        node.item.optional = node.starred
        if node.parent:
            _inherit(node, node.parent, found.warnings)
    tasks = [node for node in nodes if not node.parts]
    found.items = [node.item for node in tasks]
    return found, tasks


def _tree(items: list[Item]) -> list[_Node]:
    """A part follows its parent, indented or not, and its number starts with the parent's."""
    nodes = []
    above: list[_Node] = []
    for item in items:
        has_star = item.box is not None and _STAR.match(item.line.shown, item.box.end)
        node = _Node(item, item.id, bool(has_star) or fields.says_optional(item.text))
        while above and not node.number.startswith(f"{above[-1].number}."):
            above.pop()
        if above:
            node.parent = above[-1]
            if not node.starred:
                node.parent.parts.append(node)
        above.append(node)
        nodes.append(node)
    return nodes


def _warn_if_done_by_parts(node: _Node, warnings: list[str]) -> None:
    item = node.item
    if node.is_done and item.status != "done":
        warnings.append(
            f"line {item.line.number}: {node.number} counts as done, since all its parts are."
        )


def _inherit(node: _Node, parent: _Node, warnings: list[str]) -> None:
    """Give an item what follows from its parent, which has inherited from its own already."""
    item = node.item
    item.optional |= parent.item.optional
    item.parents = (*parent.item.parents, _as_passage(parent))
    if parent.parts and node is parent.parts[-1]:  # only then can the parent's command pass
        item.commands += parent.item.commands
    is_under_closed = parent.item.status in ("done", "skip") and parent.item.holds(item.line)
    if is_under_closed and not item.optional and item.status in ("open", "wip"):
        item.optional = True
        warnings.append(
            f"line {item.line.number}: {node.number} is open, but {parent.number} above it is "
            f"closed, so it is read as optional. To have it run, open {parent.number} again."
        )


def _as_passage(parent: _Node) -> str:
    item = parent.item
    text = "\n".join([f"This task is a part of {parent.number}: {item.text}", *item.details])
    if not parent.parts:
        return text
    titles = "; ".join(fields.title(part.item.text) for part in parent.parts[:30])
    return (
        f"{text}\n\nThe parts of {parent.number} are: {titles}. It is done through them alone. "
        "So if it asks for something that none of them covers and that is still missing, do "
        "that too."
    )
