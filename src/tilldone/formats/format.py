"""What a file format has to provide. Each is one module, which `reader.FORMATS` lists."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from tilldone.errors import BadInput
from tilldone.formats import identity
from tilldone.formats.source import Edit
from tilldone.rules.task import Mark, Plan, Sign, Task
from tilldone.rules.text import one_line

_TASK_FILE_NAME = re.compile(r"ralph[-_ ]?task", re.I)


class Document(Struct, frozen=True):
    """A file's text, with plain newlines, and where it came from."""

    path: Path
    text: str
    part: str = ""  # which of its several plans is meant, in a format that can hold several

    @property
    def name(self) -> str:
        return one_line(self.path.name, 255)

    @property
    def is_named_as_task(self) -> bool:
        return bool(_TASK_FILE_NAME.search(self.name))

    def edit_at(self, start: int, end: int, new: str) -> Edit:
        """The edit that replaces `text[start:end]`, which lies within one line."""
        line = self.text.count("\n", 0, start) + 1
        if "\n" in self.text[start:end]:
            raise BadInput(f"line {line}: a status must be one word, or true or false. Correct it.")
        column = start - self.text.rfind("\n", 0, start) - 1
        return Edit(line, column, column + end - start, new)

    def require_text(self) -> None:
        if not self.text.strip():
            raise BadInput("the file is empty. Write the task in it.")


class Reading(Struct, frozen=True, kw_only=True):
    """What a file holds: one task, a plan, or signs."""

    format: str  # as `check --json` names it
    description: str  # for people, as in "this file is read as a plan"
    task: Task | None = None
    plan: Plan | None = None
    signs: tuple[Sign, ...] = ()
    warnings: tuple[str, ...] = ()


class StatusChange(Struct, frozen=True):
    """A status to write. `TaskSource.mark` explains the fields."""

    task: Task
    status: Mark | None
    note: str
    only_if: Callable[[Task], bool] | None


class Format(Protocol):
    """The functions of a format's module. They may raise BadInput; the reader adds the path."""

    def matches(self, document: Document) -> bool:
        """Whether the document is in this format, given that no earlier format took it."""

    def read(self, document: Document) -> Reading:
        """Read the document, with a warning for each thing that is left out or guessed at."""

    def edit(self, document: Document, change: StatusChange) -> list[Edit] | None:
        """The edits that make the change, or None if the document does not hold the task."""

    def add(self, document: Document, title: str) -> list[Edit]:
        """The edits that append an open task. There are none if the format has no way to."""


class StatusPlace(Protocol):
    """Where a plan's file keeps the status of one task."""

    def edits(self, status: Mark, note: str) -> list[Edit]:
        """The edits that write a status. There are none for one that the format cannot show."""

    def restoring_edits(self, original: Task) -> list[Edit]:
        """The edits that put back the status of an earlier reading."""


class LocatedTask(Struct, frozen=True):
    task: Task
    place: StatusPlace


def edit_plan(located: Sequence[LocatedTask], change: StatusChange) -> list[Edit] | None:
    """`Format.edit` for any plan: find the task again, and edit its status."""
    if not change.task.id:
        return None  # it was read from a file that held one task
    current = identity.find(change.task, [each.task for each in located])
    if current is None:
        return None
    if change.only_if and not change.only_if(current):
        return []
    place = next(each.place for each in located if each.task is current)
    if change.status is None:
        return place.restoring_edits(change.task)
    return place.edits(change.status, change.note)
