"""RALPH_TASK.md and plain prompts: one task, whose boxes are its criteria."""

import re

from tilldone.errors import BadInput
from tilldone.formats import fields, markdown
from tilldone.formats.front_matter import FrontMatter
from tilldone.formats.markdown import Line
from tilldone.formats.source import Edit
from tilldone.rules.task import Criterion, Task
from tilldone.rules.text import one_line

_STRAY_KEY = re.compile(
    r"\W{0,8}(test[_ ]command|max_iterations|completion_criteria)\W{0,4}:", re.I
)
_TITLE_LEAD = re.compile(r"(?i)^\s*+#++\s*+(?:task:)?")
_BOX_IN_CELL = re.compile(r"\|\s*+\[[ xX]\]\s")
_MATTER_OF_TASTE = re.compile(
    r"\b(?:(?:looks?|feels?) (?:good|great|nice|right|better|modern)|beautiful|elegant|intuitive"
    r"|user.friendly|polished|delightful|high.quality|(?:is|are) (?:clean|good|nice|fast)$"
    r"|manually|by hand|by eye)\b",
    re.I,
)


def read(matter: FrontMatter, lines: list[Line], warnings: list[str]) -> Task:
    goal = "\n\n".join(filter(None, [matter.task, "\n".join(matter.rest), matter.body.strip()]))
    if not goal:
        raise BadInput("the file states no task. Add `task:` or describe the work below it.")
    criteria = _criteria(matter, lines, warnings)
    for line in lines:
        if found := _STRAY_KEY.match(line.shown):
            warnings.append(
                f"line {line.number}: {found[1]} is not used here. "
                "Put it in front matter, between two --- lines at the top."
            )
        elif _BOX_IN_CELL.search(markdown.mask_code(line.shown)):
            warnings.append(f"line {line.number}: a box in a table is no criterion. Use a list.")
    if criteria and matter.verify is None:
        warnings.append(
            "No command tests the criteria, so only the judges can. "
            "Add a test_command, or pass --verify."
        )
    first = next((line.shown for line in lines if fields.key(line.shown)), goal)
    return Task(
        goal=goal,
        title=fields.title(matter.task or _TITLE_LEAD.sub("", first)),
        criteria=criteria,
        verify=matter.verify,
        max_iterations=matter.max_iterations,
        line=1,
    )


def _criteria(matter: FrontMatter, lines: list[Line], warnings: list[str]) -> tuple[Criterion, ...]:
    stated: dict[str, bool] = {}
    for text in matter.criteria:
        found = markdown.box(Line(0, text, text))
        stated[" ".join((found.text if found else text).split())] = False
    ticked: dict[str, bool] = {}
    places: dict[str, str] = {}
    for found, text in markdown.boxes(lines, warnings):
        ticked[text] = ticked.get(text, True) and found.status == "done"
        places.setdefault(text, f"line {found.line}: ")
    criteria = tuple(Criterion(text, done) for text, done in (stated | ticked).items())
    warnings += [
        f"{places.get(criterion.text, '')}no command can test {one_line(criterion.text, 80)!r}. "
        "Say what would be observed."
        for criterion in criteria
        if not criterion.done and _MATTER_OF_TASTE.search(criterion.text)
    ]
    return criteria


def ticks(lines: list[Line], task: Task) -> list[Edit] | None:
    """Tick the task's own criteria, not those added since. None if the file has none of them."""
    wanted = {criterion.text for criterion in task.criteria}
    present = list(markdown.boxes(lines, []))
    own = [found for found, text in present if text in wanted]
    if present and not own:
        return None
    return [edit for found in own for edit in found.edits("done")]
