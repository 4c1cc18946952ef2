"""The format of ralphex and superpowers plans: each `### Task N` section is one task.

Its boxes are steps. They are not criteria, since nobody could judge "watch the test fail" later.
"""

import re
from collections import Counter

from msgspec.structs import replace

from tilldone.formats import (
    boxes,
    fields,
    front_matter,
    item_plan,
    markdown,
    new_item,
    passages,
    plan_checks,
    prd_markdown,
    scanner,
    sections,
    verify_commands,
)
from tilldone.formats.boxes import Box
from tilldone.formats.format import Document, LocatedTask, Reading, StatusChange, edit_plan
from tilldone.formats.item_finder import ItemFinder
from tilldone.formats.markdown import Line
from tilldone.formats.sections import Section
from tilldone.formats.source import Edit
from tilldone.rules.task import Plan, Task
from tilldone.rules.text import listed, one_line

_SETTING = re.compile(
    r"[-*\s]*+(?P<name>verify|max[ _-]?iter(?:ations)?|depends(?: on)?|dependencies|blocked by)"
    r"\**+:\**+\s*+(?P<value>.+)",
    re.I,
)
_NAME_OF_TASK = re.compile(r"\w++(?>(?:[.-]\w++)*)")
_NOTES = re.compile("notes|details|appendix", re.I)
_REMARK = re.compile(r"\([^()]*+\)")


class _File:
    """A document, split into the sections of its tasks and the rest."""

    def __init__(self, document: Document) -> None:
        self.name = document.name
        self.warnings: list[str] = []
        self.matter = front_matter.read(document.text, self.warnings)
        self.lines = scanner.scan(self.matter.body, self.warnings)
        self.sections = _task_sections(document, self.lines)
        self.taken: set[int] = set()
        for section in self.sections:
            fields.require_room(len(self.sections), section.head.number)
            self.taken.update(line.number for line in [section.head, *section.body])
        self.rest = [line for line in self.lines if line.number not in self.taken]

    def tasks(self) -> list[Task]:
        uses = Counter(section.id for section in self.sections)
        titles = [section.title for section in self.sections]
        places = [" ".join(section.headings) for section in self.sections]
        tasks = []
        earlier: set[str] = set()
        for section, derived in zip(self.sections, fields.derived_ids(titles, places), strict=True):
            task = self._task(section, earlier)
            if uses[section.id] > 1:  # each chapter counts from 1 again
                task = replace(task, id=derived)
            earlier.add(task.id)
            tasks.append(task)
        return tasks

    def _task(self, section: Section, earlier: set[str]) -> Task:
        headings = [one_line(text, 100) for text in section.headings]
        closing = item_plan.closing_words(self.name, headings)
        marker_text = None
        if marker := section.marker:
            marker_text = section.head.text[marker.start : marker.end]
        warnings: list[str] = []
        task = Task(
            goal="\n\n".join(filter(None, [section.title, _unticked_body(section), closing])),
            title=fields.title(item_plan.without_tags(section.title)) or f"Task {section.id}",
            id=section.id,
            max_iterations=self.matter.max_iterations,
            ralph=fields.has_ralph_tag(section.title),
            status=section.status,
            line=section.head.number,
            marker=marker_text,
            box=section.marks,
            optional=fields.says_optional(section.title),
        )
        task = _with_settings(task, section.body, earlier, warnings)
        if task.status != "done":
            self.warnings += warnings
        elif section.has_open_steps:
            self.warnings.append(item_plan.open_boxes_warning(task.line))
        return task


def matches(document: Document) -> bool:
    """A task file stays one task, and a table or a longer checklist is the plan itself."""
    has_headings = any(pattern.search(document.text) for pattern in _patterns(document))
    if document.is_named_as_task or not has_headings:
        return False
    file = _File(document)
    steps = sum(len(section.boxes) for section in file.sections)
    if file.matter.found or not (steps or len(file.sections) > 1):
        return False
    return not _has_plan_outside_sections(file, steps)


def _has_plan_outside_sections(file: _File, steps: int) -> bool:
    """Whether the rest of the file has a task table, or more tasks than the sections have steps."""
    others = [item for item in ItemFinder(file.rest).items if item.has_place_for_status]
    if any(item.row for item in others):
        return True
    return sum(not item_plan.is_criterion(item) for item in others) > steps


def read(document: Document) -> Reading:
    file = _File(document)
    shared = passages.Passages()
    starts = [section.head.number for section in file.sections]
    contexts = passages.around(file.lines, file.taken, starts, shared)
    tasks = []
    for task, section in zip(file.tasks(), file.sections, strict=True):
        context = contexts[task.line]
        ticked = [f"- {box.text}" for box in section.boxes if box.status == "done"]
        if ticked and task.status != "done":
            context += (shared.add("\n".join(["These steps are ticked already:", *ticked])),)
        tasks.append(replace(task, context=context))
    head = [line for line in file.rest if line.number < min(starts, default=0)]
    plan = Plan(
        tasks=tuple(tasks),
        verify=verify_commands.all_of(ItemFinder(head).commands),
        order=tuple((task.id,) for task in tasks),
        checks=tuple(plan_checks.in_sections(file.rest, file.warnings)),
        passages=shared.texts,
    )
    warnings = (*file.warnings, *_left_out(file))
    return Reading(
        format="task_sections", description="a plan of task sections", plan=plan, warnings=warnings
    )


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    file = _File(document)
    return edit_plan(list(map(LocatedTask, file.tasks(), file.sections)), change)


def add(document: Document, title: str) -> list[Edit]:
    found = _File(document).sections
    if not found:
        return []
    last = found[-1]
    name = fields.next_id([section.id for section in found]) or "1"
    lead = last.head.shown[last.level : last.title_start - len(last.id)]
    word = "".join(lead.split()[-1:]).strip("*")  # such as Task, and not a box or an emoji
    if not word.isalpha():
        word = ""
    heading = " ".join(filter(None, ["#" * last.level, word, f"{name}:", title]))
    text = f"\n{heading}\n\n- [ ] {title}"
    return [new_item.below([last.head, *last.body][-1].number, text, document)]


def _patterns(document: Document) -> list[re.Pattern[str]]:
    """The kinds of heading that may start a task in this file, the surest first."""
    patterns = [sections.TASK_HEADING]
    if prd_markdown.is_named_so(document):
        patterns.append(sections.STORY_HEADING)
    elif "plans" in document.path.parts[-3:-1]:
        patterns.append(sections.NUMBERED_HEADING)
    return patterns


def _task_sections(document: Document, lines: list[Line]) -> list[Section]:
    for pattern in _patterns(document):
        found = sections.find(lines, pattern)
        if pattern is not sections.TASK_HEADING:  # other headings are tasks only if they have steps
            found = [section for section in found if section.boxes]
        if found:
            return _without_notes(found)
    return []


def _without_notes(found: list[Section]) -> list[Section]:
    """A second "Task 3" in a part called Notes only says more about the first."""
    seen = set()
    kept = []
    for section in found:
        is_in_notes = any(map(_NOTES.search, section.headings[-1:]))
        if section.boxes or section.id not in seen or not is_in_notes:
            kept.append(section)
        seen.add(section.id)
    return kept


def _unticked_body(section: Section) -> str:
    by_line = {box.line: box for box in section.boxes if box.status != "skip"}
    lines = [_unticked(line, by_line.get(line.number)) for line in section.body]
    return markdown.joined(lines).removesuffix("\n---").rstrip()


def _unticked(line: Line, box: Box | None) -> Line:
    if box is None:
        return line
    return replace(line, text=box.emptied_in(line.text))


def _with_settings(task: Task, body: list[Line], earlier: set[str], warnings: list[str]) -> Task:
    """Apply the section's Verify, MaxIter and Depends lines, and its Validation Commands."""
    commands = plan_checks.in_sections(body, warnings)
    for line in body:
        found = _SETTING.match(line.shown)
        if found is None:
            continue
        name = found["name"].lower()
        value = found["value"].strip()
        if name == "verify":
            commands += _verify(line, value, warnings)
        elif name.startswith("max"):
            task = replace(task, max_iterations=fields.iterations(value, line.number))
        else:
            names = _NAME_OF_TASK.findall(_REMARK.sub(" ", value))
            task = replace(task, depends=tuple(each for each in names if each in earlier))
    return replace(task, verify=verify_commands.all_of(commands))


def _verify(line: Line, value: str, warnings: list[str]) -> list[str]:
    """A command stands alone: in one code span, or bare on a line that has no markup."""
    command = fields.without_backticks(value)
    is_bare = line.shown.lstrip()[0] in "Vv" and plan_checks.command_in(value) == value
    if command != value or is_bare or value.startswith("#"):
        return [command]
    warnings.append(
        f"line {line.number}: this Verify line is read as prose. To have it run, put the command "
        "alone in backticks."
    )
    return []


def _left_out(file: _File) -> list[str]:
    outside = [box.line for box, _ in boxes.find_all(file.rest, []) if box.status != "done"]
    warnings = item_plan.criteria_warnings(outside)
    unmarked = []
    for section in file.sections:
        if not section.boxes and not section.marker and section.status == "open":
            unmarked.append(section.id)
    if unmarked:
        warnings.append(
            f"These tasks have no box, so they are read as open: {listed(unmarked, 10)}. "
            f"One that is done has{sections.DONE_SIGN} at the end of its heading."
        )
    return warnings
