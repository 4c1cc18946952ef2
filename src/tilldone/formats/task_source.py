"""The place that tasks come from and are marked in. It is a file, Beads or GitHub.

To add another kind of place, implement `TaskSource` and let `open_source` choose it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from tilldone.formats import markers, reader, source
from tilldone.formats.beads_source import BeadsSource
from tilldone.formats.format import Reading
from tilldone.formats.github_issues import IssueSource
from tilldone.rules.task import Mark, Task, is_on_github
from tilldone.rules.text import one_line


class TaskSource(Protocol):
    """Every method raises BadInput if the source cannot be read or written."""

    @property
    def name(self) -> str:
        """A short name for messages."""

    def read(self, like: Task | None = None) -> Reading:
        """Read the task or the plan as it stands now.

        A run gives one of its tasks as `like`, to have the source read as it was for that task.
        """

    def mark(
        self,
        task: Task,
        status: Mark | None,
        note: str = "",
        only_if: Callable[[Task], bool] | None = None,
    ) -> bool:
        """Write a task's status. Returns False if the source no longer holds the task.

        `task` comes from an earlier reading, and a status of None puts back what it had then.
        `only_if` is given a plan's task as it is now, and nothing is written unless it agrees.
        """

    def shows(self, task: Task, status: Mark, note: str = "") -> bool:
        """Whether a task that was just read has exactly what `mark` would write for these."""

    def add(self, title: str) -> bool:
        """Append an open task that has no command. Returns False if the source cannot take one.

        A title that is there already is not added again.
        """


class FileSource:
    """A file in any of the formats that `reader` knows."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def name(self) -> str:
        return self.path.name

    def read(self, like: Task | None = None) -> Reading:
        return reader.read_file(self.path, like)

    def mark(
        self,
        task: Task,
        status: Mark | None,
        note: str = "",
        only_if: Callable[[Task], bool] | None = None,
    ) -> bool:
        return reader.mark(self.path, task, status, note, only_if)

    def shows(self, task: Task, status: Mark, note: str = "") -> bool:
        read_back_as: str = status
        if status == "blocked":
            read_back_as = "skip"
        if task.status != read_back_as:
            return False
        marker = markers.written(status, one_line(note, reader.MAX_NOTE))
        return markers.is_spelled(task, source.load(self.path).as_stored(marker))

    def add(self, title: str) -> bool:
        return reader.add(self.path, title)


def open_source(location: str) -> TaskSource:
    """The source at a location, which is spelled as in a run's `Place.task_file`."""
    if is_on_github(location):
        return IssueSource(location)
    if location.lower().endswith(".jsonl"):
        return BeadsSource(Path(location))
    return FileSource(Path(location))
