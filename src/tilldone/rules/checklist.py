"""The list of a classic loop: a checklist or prd.json that workers edit until nothing is open.

The list is part of the work, so each tree has its own reading of it. An item is known by its text.
One that a worker rewords has therefore been removed, and another has been added.
"""

from tilldone.rules.events import Listed
from tilldone.rules.settings import SPARE_ITERATIONS, Settings
from tilldone.rules.task import Checklist, ListItem, Task

# Workers that add an item for each one that they close must not keep a run going for ever.
MOST_ADDED_ITERATIONS = 50


def open_texts(reading: Listed) -> list[str]:
    return [item.text for item in reading.items if item.status == "open"]


def iteration_cap(task: Task, settings: Settings, added: int = 0) -> int:
    """Return the user's cap, or else a default with room for each open item of the task's list.

    `added` counts the open items that workers have added since the start.
    """
    if settings.max_iterations or task.checklist is None:
        return settings.iteration_limit
    at_start = len(open_texts(Listed(task.checklist.items)))
    needed = SPARE_ITERATIONS + at_start + min(added, MOST_ADDED_ITERATIONS)
    return max(settings.iteration_limit, needed)


class ListHistory:
    """Every reading of a run's list. Only `State.apply` changes it."""

    def __init__(self, checklist: Checklist, base_tree: str) -> None:
        self.path = checklist.path
        self.now = Listed(checklist.items)  # the head's, or the last that was read
        self.readings = {base_tree: self.now}
        self.ever = {item.text: item for item in checklist.items}  # each as it was last seen
        self._ever_by_tree = {base_tree: self.ever}
        self._open_at_start = set(open_texts(self.now))
        self.added: set[str] = set()  # the items that have been open, but were not at the start

    @property
    def open(self) -> list[str]:
        return open_texts(self.now)

    @property
    def is_closed(self) -> bool:
        """Whether the list can be read, and nothing in it is open."""
        return _is_closed(self.now)

    @property
    def removed(self) -> list[ListItem]:
        """The items that were once in the list and are not now."""
        present = {item.text for item in self.now.items}
        return [item for item in self.ever.values() if item.text not in present]

    def note(self, tree: str, reading: Listed) -> None:
        """Take a reading as that of the head, which has this tree."""
        self.now = reading
        self.readings[tree] = reading
        self.ever = self.ever | {item.text: item for item in reading.items}
        self._ever_by_tree.setdefault(tree, self.ever)
        self.added |= set(self.open) - self._open_at_start

    def revisit(self, tree: str) -> None:
        """Follow the work to a tree, if its list has been read before."""
        if tree in self.readings:
            self.note(tree, self.readings[tree])

    def rewind(self, tree: str) -> None:
        """Go back to an earlier tree. Items that only the undone work added are forgotten."""
        self.ever = self._ever_by_tree.get(tree, self.ever)
        self.revisit(tree)

    def was_closed(self, tree: str) -> bool:
        """Tell whether nothing was open in this tree's list."""
        reading = self.readings.get(tree)
        return reading is not None and _is_closed(reading)

    def closed_an_item(self, before_tree: str, after_tree: str) -> bool:
        """Tell whether a change ticked an item or left fewer open. Rewording one does neither."""
        before = self.readings.get(before_tree)
        after = self.readings.get(after_tree)
        if before is None or after is None or after.trouble:
            return False
        if _done_texts(after) - _done_texts(before):
            return True
        return len(open_texts(after)) < len(open_texts(before))


def _is_closed(reading: Listed) -> bool:
    return not reading.trouble and not open_texts(reading)


def _done_texts(reading: Listed) -> set[str]:
    return {item.text for item in reading.items if item.status == "done"}
