"""The format of a PRD.md with a task list. One whose boxes are all criteria is a single task."""

import re

from tilldone.formats import new_item
from tilldone.formats.format import Document, Reading, StatusChange, edit_plan
from tilldone.formats.item_plan import without_criteria
from tilldone.formats.source import Edit

_NAME = re.compile(r"(?<![a-z])prd(?![a-z])", re.I)


def is_named_so(document: Document) -> bool:
    return bool(_NAME.search(document.name))


def matches(document: Document) -> bool:
    if not is_named_so(document) or document.is_named_as_task:
        return False
    found = without_criteria(document)
    return not found.matter.found and any(item.has_place_for_status for item in found.items)


def read(document: Document) -> Reading:
    return without_criteria(document).reading("checklist", "a PRD with a task list")


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    return edit_plan(without_criteria(document).located(), change)


def add(document: Document, title: str) -> list[Edit]:
    return new_item.after(without_criteria(document).items, title, document)
