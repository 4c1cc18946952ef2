"""The format of plans in Markdown: task tables, checklists, or both in one file."""

import re

from tilldone.formats import front_matter, new_item, scanner
from tilldone.formats.format import Document, Reading, StatusChange, edit_plan
from tilldone.formats.item_finder import ItemFinder
from tilldone.formats.item_plan import ItemPlan
from tilldone.formats.items import Item
from tilldone.formats.source import Edit

# File names that always mean a plan, and words in a name that mean one if the file has items.
_PLAN_NAME = re.compile(r"^plans\.|fix[-_]plan|implementation[-_]plan|^tasks\.", re.I)
_PLAN_WORD = re.compile(r"(?<![a-z])(?:plans?|tasks|todos?|backlog|checklist)(?![a-z])", re.I)


def matches(document: Document) -> bool:
    if document.is_named_as_task:
        return False
    if _PLAN_NAME.search(document.name):
        return True
    matter = front_matter.read(document.text, [])
    if matter.found:
        return False
    items = ItemFinder(scanner.scan(matter.body, [])).items
    if items and _PLAN_WORD.search(document.name):
        return True
    return any(map(_is_only_found_in_plans, items))


def read(document: Document) -> Reading:
    document.require_text()
    found = ItemPlan(document)
    if document.name.lower().startswith("plans") or any(item.row for item in found.items):
        return found.reading("plans_md", "a plan")
    return found.reading("checklist", "a checklist plan")


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    return edit_plan(ItemPlan(document).located(), change)


def add(document: Document, title: str) -> list[Edit]:
    return new_item.after(ItemPlan(document).items, title, document)


def _is_only_found_in_plans(item: Item) -> bool:
    """A plain box is not enough, since a prompt has boxes too."""
    if item.row:
        return item.row.status is not None
    return bool(item.box and item.marker) or item.group is not None
