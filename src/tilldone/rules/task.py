"""What the user asked for."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

# A task's status as its plan has it, and the statuses that tilldone writes there. What is
# written as "blocked" is read back as "skip", like every other task that is not to be run.
Status = Literal["open", "wip", "done", "skip"]
Mark = Literal["open", "wip", "done", "blocked"]


class Criterion(Struct, frozen=True):
    text: str
    done: bool = False  # as the user's file had it when the run started


class ListItem(Struct, frozen=True):
    """One entry of a classic loop's list. One that is "skip" was set aside, and is not open."""

    text: str
    status: Literal["open", "done", "skip"] = "open"


class Checklist(Struct, frozen=True):
    """The list that workers edit in a classic loop, which is done when none of it is open."""

    path: str  # from the repository's root
    items: tuple[ListItem, ...] = ()  # as the run found them


class Sign(Struct, frozen=True):
    """A lesson from a failure, given to later workers."""

    name: str
    trigger: str = ""
    instruction: str = ""
    added_after: str = ""


class Task(Struct, frozen=True, kw_only=True):
    goal: str  # everything the worker is told to do, never cut
    title: str = ""  # one line, for lists and commit subjects
    id: str = ""  # its id in a plan
    criteria: tuple[Criterion, ...] = ()
    verify: str | None = None
    max_iterations: int | None = None
    promise: str | None = None  # a plan task's definition of done
    ralph: bool = False  # marked [ralph] in its plan
    depends: tuple[str, ...] = ()
    status: Status = "open"
    line: int = 0  # where its file states it, from 1
    # How its plan spells that status, so that it can be put back: its marker, and what its boxes
    # or status values hold.
    marker: str | None = None
    box: str | None = None
    checklist: Checklist | None = None
    optional: bool = False  # left alone unless it is asked for
    context: tuple[int, ...] = ()  # which of its plan's passages go with it
    # The format that read it, in which it is found again and marked. After a colon may come which
    # of the file's plans it is in. It is empty for the formats that the first release had.
    format: str = ""
    issue: str = ""  # the address of the GitHub issue that it is, which anyone may have written
    # The settings of these names, where a task file states them.
    minimize: str | None = None
    maximize: str | None = None
    target: float | None = None
    patience: int | None = None

    @property
    def is_closed(self) -> bool:
        """Whether its plan says that it is done, or is not to be run."""
        return self.status in ("done", "skip")


class Plan(Struct, frozen=True, kw_only=True):
    tasks: tuple[Task, ...]
    verify: str | None = None  # for tasks with none of their own
    # A checklist states no dependencies, but its order matters. Each inner tuple holds the ids
    # that may run side by side; the groups run one after another unless --jobs says otherwise.
    order: tuple[tuple[str, ...], ...] = ()
    checks: tuple[str, ...] = ()  # the plan's own commands, which guard every merge
    # Prose that several tasks share, such as the file's head. It is kept once, however many
    # tasks name it in their `context`.
    passages: tuple[str, ...] = ()


def is_on_github(location: str) -> bool:
    """Tell gh:123 or gh:label=NAME from a file's full path, and from a goal such as "gh: fix"."""
    return location.startswith("gh:") and not location[3:4].isspace()


def with_context(task: Task, passages: Sequence[str]) -> Task:
    """The task as its worker and its judges get it: its goal, then the plan's words around it."""
    parts = [task.goal, *(passages[index] for index in task.context)]
    return replace(task, goal="\n\n".join(parts), context=())
