"""The format of spec-kit's tasks.md: tasks named T001, and then checklists about the list itself.

A file with no such checklist is a plain one, which `markdown_plan` reads in just the same way.
"""

import re

from tilldone.formats import new_item
from tilldone.formats.format import Document, Reading, StatusChange, edit_plan
from tilldone.formats.item_plan import ItemPlan, is_criterion, without_criteria
from tilldone.formats.source import Edit

_TASK = re.compile(r"\] \**+T\d{3}")


def matches(document: Document) -> bool:
    if document.name.lower() != "tasks.md" or not _TASK.search(document.text):
        return False
    return any(map(is_criterion, ItemPlan(document).items))


def read(document: Document) -> Reading:
    return without_criteria(document).reading("checklist", "a spec-kit plan")


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    return edit_plan(without_criteria(document).located(), change)


def add(document: Document, title: str) -> list[Edit]:
    return new_item.after(without_criteria(document).items, title, document)
