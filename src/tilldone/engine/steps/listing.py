"""The list step of a classic loop: read the list as the work's newest tree has it."""

from collections import Counter
from collections.abc import Iterator

from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput
from tilldone.formats import boxes, reader, scanner, source
from tilldone.rules import events as ev
from tilldone.rules.checklist import ListHistory
from tilldone.rules.state import State
from tilldone.rules.task import ListItem, Status, Task
from tilldone.rules.text import listed, one_line

MOST_UNCLEAR = 3  # warnings of what the reader left out or guessed at


def items_of(text: str, path: str, warnings: list[str]) -> tuple[ListItem, ...]:
    """Read a list's items. Those that share a text are numbered, so that each has its own."""
    tasks = reader.items_in(text, path)
    by_line = [(task.line, _item(task.title, task.status, task.optional)) for task in tasks]
    if not path.lower().endswith((".json", ".jsonl", ".yaml", ".yml")):
        by_line += _other_boxes(text, tasks, warnings)
    by_line.sort(key=lambda pair: pair[0])
    uses: Counter[str] = Counter()
    items = []
    for _, item in by_line:
        uses[item.text] += 1
        if uses[item.text] > 1:
            item = ListItem(f"{item.text} ({uses[item.text]})", item.status)
        items.append(item)
    return tuple(items)


def _other_boxes(
    text: str, tasks: tuple[Task, ...], warnings: list[str]
) -> Iterator[tuple[int, ListItem]]:
    """Yield the boxes that a plan would not run as tasks, such as steps. They are open too."""
    lines_of_tasks = {task.line for task in tasks}
    set_aside = set()
    for task in tasks:
        if task.status == "skip" or task.optional:
            set_aside |= {step.text for step in task.criteria}
    for box, words in boxes.find_all(scanner.scan(text, warnings), warnings):
        if box.line not in lines_of_tasks:
            yield box.line, _item(one_line(words), box.status, optional=words in set_aside)


def read_list(state: State, workspace: Workspace) -> ev.Listed:
    """Read the list from the checkpoint, which is what would be accepted, and not from the disk."""
    history = state.checklist
    assert history is not None
    path = history.path
    blob = workspace.repo.git.attempt("cat-file", "--filters", f"{state.head.tree}:{path}")
    if blob.returncode:
        return _in_trouble(f"{path} is gone.")
    unclear: list[str] = []
    try:
        items = items_of(source.decode(blob.stdout, path).text, path, unclear)
    except BadInput as error:
        return _in_trouble(f"{path} cannot be read: {one_line(str(error), 400)}")
    if not items and not state.gate_on:
        return _in_trouble(f"{path} has no items left, and with --no-gate nobody checks why.")
    warnings = _warnings(history, items)
    warnings += [f"{path}, {text}" for text in unclear[:MOST_UNCLEAR]]
    return ev.Listed(items, warnings=tuple(warnings))


def _item(text: str, status: Status, optional: bool) -> ListItem:
    if status == "done":
        return ListItem(text, "done")
    if status == "skip" or optional:
        return ListItem(text, "skip")
    return ListItem(text, "open")


def _in_trouble(trouble: str) -> ev.Listed:
    return ev.Listed(trouble=trouble, warnings=(trouble,))


def _warnings(history: ListHistory, items: tuple[ListItem, ...]) -> list[str]:
    """Tell the user of each open item that has been closed in another way than by a tick."""
    now = {item.text: item.status for item in items}
    was_open = history.open
    if history.now.trouble:  # then the last reading had no items to compare with
        was_open = [item.text for item in history.ever.values() if item.status == "open"]
    removed = [one_line(text, 80) for text in was_open if text not in now]
    set_aside = [one_line(text, 80) for text in was_open if now.get(text) == "skip"]
    warnings = []
    if not items:
        warnings.append(f"{history.path} has no items left. The gate is shown all that it held.")
    if removed:
        warnings.append(f"Removed from {history.path} or reworded, while open: {listed(removed)}.")
    if set_aside:
        warnings.append(f"Set aside in {history.path}, and not done: {listed(set_aside)}.")
    return warnings
