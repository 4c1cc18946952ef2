"""The format of RALPH_TASK.md and plain prompts: one task, whose boxes are its criteria."""

import re

from tilldone.errors import BadInput
from tilldone.formats import boxes, fields, front_matter, markdown, scanner, verify_commands
from tilldone.formats.format import Document, Reading, StatusChange
from tilldone.formats.front_matter import FrontMatter
from tilldone.formats.markdown import Line
from tilldone.formats.source import Edit
from tilldone.rules.task import Criterion, Task
from tilldone.rules.text import one_line

NO_COMMAND = (
    "No command tests the criteria, so only the judges can. Add a test_command, or pass --verify."
)

# A key of the front matter, written in the body.
_STRAY_KEY = re.compile(
    r"\W{0,8}(test[_ ]command|max_iterations|completion_criteria)\W{0,4}:", re.I
)
_TITLE_LEAD = re.compile(r"^\s*+#++\s*+(?:task:)?", re.I)  # "# " or "# Task:"
_BOX_IN_CELL = re.compile(r"\|\s*+\[[ xX]\]\s")
# Words in a criterion that no command could test.
_MATTER_OF_TASTE = re.compile(
    r"\b(?:(?:looks?|feels?) (?:good|great|nice|right|better|modern)|beautiful|elegant|intuitive"
    r"|user.friendly|polished|delightful|high.quality|(?:is|are) (?:clean|good|nice|fast)$"
    r"|manually|by hand|by eye)\b",
    re.I,
)


def matches(document: Document) -> bool:
    """Any text can be given to a worker as a prompt."""
    return True


def read(document: Document) -> Reading:
    document.require_text()
    warnings: list[str] = []
    matter = front_matter.read(document.text, warnings)
    task = _task(matter, scanner.scan(matter.body, warnings), warnings)
    warnings += verify_commands.warnings(task.verify, f"line {matter.verify_line}: ", document.path)
    if document.is_named_as_task or matter.found:
        return Reading(
            format="ralph_task", description="a task file", task=task, warnings=tuple(warnings)
        )
    if task.criteria:
        warnings.append(
            "This is a plain prompt, so its boxes are criteria of one task. "
            "To run each box as a task, name the file tasks.md."
        )
    return Reading(
        format="prompt", description="a plain prompt", task=task, warnings=tuple(warnings)
    )


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    """Tick or untick the task's criteria, but not those that were added since."""
    matter = front_matter.read(document.text, [])
    lines = scanner.scan(matter.body, [])
    current = _task(matter, lines, [])
    if change.task.id:
        return None  # it was read from a plan
    wanted = {criterion.text for criterion in change.task.criteria}
    present = list(boxes.find_all(lines, []))
    own = [box for box, text in present if text in wanted]
    if present and not own and current.title != change.task.title:
        return None  # the file now holds another task
    edits = []
    if change.status in ("done", "open"):
        for box in own:
            edits += box.edits(change.status)
    return edits


def add(document: Document, title: str) -> list[Edit]:
    return []


def _task(matter: FrontMatter, lines: list[Line], warnings: list[str]) -> Task:
    parts = [matter.task, "\n".join(matter.for_worker), matter.body.strip()]
    goal = "\n\n".join(filter(None, parts))
    if not goal:
        raise BadInput("the file states no task. Add `task:` or describe the work below it.")
    criteria = _criteria(matter, lines, warnings)
    _warn_of_unread_lines(lines, warnings)
    if criteria and matter.verify is None:
        warnings.append(NO_COMMAND)
    first_line = next((line.shown for line in lines if fields.has_words(line.shown)), goal)
    return Task(
        goal=goal,
        title=fields.title(matter.task or _TITLE_LEAD.sub("", first_line)),
        criteria=criteria,
        verify=matter.verify,
        max_iterations=matter.max_iterations,
        line=1,
        **matter.metric,
    )


def _warn_of_unread_lines(lines: list[Line], warnings: list[str]) -> None:
    for line in lines:
        if found := _STRAY_KEY.match(line.shown):
            warnings.append(
                f"line {line.number}: {found[1]} is not used here. "
                "Put it in front matter, between two --- lines at the top."
            )
        elif _BOX_IN_CELL.search(markdown.mask_code(line.shown)):
            warnings.append(f"line {line.number}: a box in a table is no criterion. Use a list.")


def _criteria(matter: FrontMatter, lines: list[Line], warnings: list[str]) -> tuple[Criterion, ...]:
    """The criteria of the front matter, then the boxes. A repeated box is done if all are."""
    stated = dict.fromkeys(map(_without_box, matter.criteria), False)
    ticked: dict[str, bool] = {}
    places: dict[str, str] = {}
    for box, text in boxes.find_all(lines, warnings):
        ticked[text] = ticked.get(text, True) and box.status == "done"
        places.setdefault(text, f"line {box.line}: ")
    criteria = []
    for text, done in (stated | ticked).items():
        criteria.append(Criterion(text, done))
        if not done and _MATTER_OF_TASTE.search(text):
            warnings.append(
                f"{places.get(text, '')}no command can test {one_line(text, 80)!r}. "
                "Say what would be observed."
            )
    return tuple(criteria)


def _without_box(text: str) -> str:
    if box := boxes.parse(Line(0, text, text)):
        text = box.text
    return " ".join(text.split())
