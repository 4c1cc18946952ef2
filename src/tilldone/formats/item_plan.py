"""Make a plan of the items in a Markdown file. The formats of lists and tables share this."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from tilldone.formats import (
    depends,
    fields,
    front_matter,
    markdown,
    passages,
    plan_checks,
    scanner,
    verify_commands,
)
from tilldone.formats.format import Document, LocatedTask, Reading
from tilldone.formats.item_finder import ItemFinder
from tilldone.formats.items import Item
from tilldone.rules.task import Plan, Task
from tilldone.rules.text import listed

# The tags [ralph] and [P], where they are not the text of a link.
_RALPH_TAG = re.compile(r"\[ralph\](?!\()", re.I)
_PARALLEL_TAG = re.compile(r"\[p\](?!\()", re.I)
# A heading or a label whose boxes say when the work is good, and not what to do.
_ABOUT_THE_WHOLE = re.compile(
    r"criteria|definition of done|success metrics|quality gates?|open questions|prerequisites"
    r"|(?:validation|verification|review|acceptance|completeness|testing) checklist|post-completion"
    r"|validation commands",
    re.I,
)
_LONGEST_LABEL = 40


def is_about_the_whole(heading: str) -> bool:
    return bool(_ABOUT_THE_WHOLE.search(heading))


def is_criterion(item: Item) -> bool:
    """Whether an item has no id, and stands below a heading or label like "Success criteria"."""
    if item.id or item.row:
        return False
    if len(item.lead_in) <= _LONGEST_LABEL and is_about_the_whole(item.lead_in):
        return True
    return any(map(is_about_the_whole, item.headings[-1:]))


def criteria_warnings(lines: list[int]) -> list[str]:
    """The warning for open boxes on these lines, which are not run as tasks."""
    if not lines:
        return []
    return [
        f"line {lines[0]}: open boxes outside the tasks are not run (lines "
        f"{listed(list(map(str, lines)), 10)}). Workers get them as background, and nothing "
        "ticks them."
    ]


def open_boxes_warning(line: int) -> str:
    return f"line {line}: this task counts as done, but boxes below it are open."


def closing_words(file_name: str, headings: Iterable[str]) -> str:
    """The last paragraph of a task's goal, which says where the task stands in its plan."""
    place = " > ".join([file_name, *headings])
    return f"This is one task of a plan ({place}). Do this task only."


class ItemPlan:
    """A file's items. A format may change `items` before it asks for the `reading`."""

    def __init__(self, document: Document, subtask: re.Pattern[str] | None = None) -> None:
        self.document = document
        self.warnings: list[str] = []
        self.matter = front_matter.read(document.text, self.warnings)
        self.lines = scanner.scan(self.matter.body, self.warnings)
        finder = ItemFinder(self.lines, subtask)
        self.items = finder.items
        self.taken = finder.structure  # the numbers of lines that are neither prose nor in `items`
        self.warnings += finder.warnings
        self._commands = finder.commands

    def leave_out_criteria(self) -> None:
        left_out = [item for item in self.items if is_criterion(item)]
        self.items = [item for item in self.items if not is_criterion(item)]
        still_open = [item.line.number for item in left_out if item.status != "done"]
        self.warnings += criteria_warnings(still_open)

    def reading(self, name: str, description: str) -> Reading:
        """Read the plan. Its tasks are in the order of `items`."""
        if self.matter.criteria:
            self.warnings.append("completion_criteria is not used in a plan. Make them tasks.")
        _assign_ids(self.items)
        taken = set(self.taken)
        for item in self.items:
            taken.update(item.line_numbers)
        shared = passages.Passages()
        starts = [item.line.number for item in self.items]
        contexts = passages.around(self.lines, taken, starts, shared)
        tasks = []
        for item, task in zip(self.items, self._tasks(), strict=True):
            context = (*contexts[task.line], *map(shared.add, item.parents))
            tasks.append(replace(task, context=context))
        commands = self._commands
        if self.matter.verify:
            commands = [self.matter.verify, *commands]
        prose = [line for line in self.lines if line.number not in taken]
        plan = Plan(
            tasks=tuple(tasks),
            verify=verify_commands.all_of(commands),
            order=_order(self.items),
            checks=tuple(plan_checks.in_sections(prose, self.warnings)),
            passages=shared.texts,
        )
        warnings = tuple(self.warnings)
        return Reading(format=name, description=description, plan=plan, warnings=warnings)

    def located(self) -> list[LocatedTask]:
        """Each task with its item, and without the prose around it, which marking does not need."""
        _assign_ids(self.items)
        return list(map(LocatedTask, self._tasks(), self.items))

    def _tasks(self) -> list[Task]:
        resolver = depends.Resolver(
            ids=[item.id for item in self.items],
            phases=[depends.phase_under(item.headings) for item in self.items],
        )
        tasks = []
        for item in self.items:
            number = item.line.number
            unclear: list[str] = []
            needs = resolver.resolve(item.cell("depends"), item.id, number, unclear)
            if item.status != "done":
                self.warnings += unclear
            elif not all(criterion.done for criterion in item.criteria):
                self.warnings.append(open_boxes_warning(number))
            tasks.append(_task(item, needs, self.document.name, self.matter.max_iterations))
        return tasks


def _assign_ids(items: list[Item]) -> None:
    """Give each item that lacks an id one that is derived from its text."""
    _drop_repeated_ids(items)
    nameless = [item for item in items if not item.id]
    titles = [without_tags(item.text) for item in nameless]
    sections = [" ".join(item.headings) for item in nameless]
    for item, name in zip(nameless, fields.derived_ids(titles, sections), strict=True):
        item.id = name


def _drop_repeated_ids(items: list[Item]) -> None:
    """In a list, a repeated #7 or 1.1 is a reference or a version, and so a part of the text."""
    uses = Counter(item.id for item in items)
    for item in items:
        if item.row or not item.id or item.id.startswith("T"):
            continue
        if uses[item.id] > 1:
            item.text = f"{item.id} {item.text}"
            item.id = ""


def _task(item: Item, needs: tuple[str, ...], file_name: str, default_limit: int | None) -> Task:
    paragraphs = ["\n".join([item.text, *item.details]).strip()]
    promise = None
    if fields.has_words(item.cell("dod")):
        promise = item.cell("dod")
        paragraphs.append(f"Done when: {promise}")
    paragraphs.append(closing_words(file_name, item.headings))
    marker_text = None
    if marker := item.status_marker():
        marker_text = item.line.text[marker.start : marker.end]
    box_mark = None
    if item.box:
        box_mark = item.box.mark
    return Task(
        goal="\n\n".join(paragraphs),
        title=fields.title(without_tags(item.text)) or item.id,
        id=item.id,
        criteria=tuple(item.criteria),
        verify=verify_commands.all_of(item.commands),
        max_iterations=item.max_iterations or default_limit,
        promise=promise,
        ralph=bool(_RALPH_TAG.search(markdown.mask_code(item.line.shown))),
        depends=needs,
        status=item.status,
        line=item.line.number,
        marker=marker_text,
        box=box_mark,
        optional=item.optional or fields.says_optional(item.text),
    )


def _order(items: list[Item]) -> tuple[tuple[str, ...], ...]:
    """List items in file order. Neighbours marked [P] share a step, as do the tasks of a group."""
    steps: list[list[str]] = []
    groups: dict[int, list[str]] = {}
    group_slots = []  # the index in `steps` of each group's first mention
    parallel_section = None  # the headings of the item before, if it was marked [P]
    for item in items:
        if item.row:
            continue
        if item.group is not None:
            if item.group not in groups:
                group_slots.append(len(steps))
                steps.append([])
            groups.setdefault(item.group, []).append(item.id)
            parallel_section = None
        elif not _PARALLEL_TAG.search(markdown.mask_code(item.text)):
            steps.append([item.id])
            parallel_section = None
        elif parallel_section == item.headings:
            steps[-1].append(item.id)
        else:
            steps.append([item.id])
            parallel_section = item.headings
    # Groups run in the order of their numbers, wherever the file mentions them first.
    for slot, number in zip(group_slots, sorted(groups), strict=True):
        steps[slot] = groups[number]
    return tuple(map(tuple, steps))


def without_tags(text: str) -> str:
    for pattern in (_RALPH_TAG, _PARALLEL_TAG):
        if tag := pattern.search(markdown.mask_code(text)):
            text = text[: tag.start()] + text[tag.end() :]
    return text


def without_criteria(document: Document) -> ItemPlan:
    """Read a plan in which the boxes below a heading of criteria are not tasks."""
    found = ItemPlan(document)
    found.leave_out_criteria()
    return found
