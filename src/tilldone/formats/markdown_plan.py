"""The format of plans in Markdown: task tables, checklists, or both in one file."""

import re
from collections import Counter

from tilldone.formats import depends, fields, front_matter, markdown, scanner, verify_commands
from tilldone.formats.format import Document, LocatedTask, Reading, StatusChange, edit_plan
from tilldone.formats.item_finder import ItemFinder
from tilldone.formats.items import Item
from tilldone.formats.source import Edit
from tilldone.rules.task import Plan, Task

# File names that always mean a plan, and words in a name that mean one if the file has items.
_PLAN_NAME = re.compile(r"^plans\.|fix[-_]plan|implementation[-_]plan|^tasks\.", re.I)
_PLAN_WORD = re.compile(r"(?<![a-z])(?:plans?|tasks|todos?|backlog|checklist)(?![a-z])", re.I)
# The tags [ralph] and [P], where they are not the text of a link.
_RALPH_TAG = re.compile(r"\[ralph\](?!\()", re.I)
_PARALLEL_TAG = re.compile(r"\[p\](?!\()", re.I)


def matches(document: Document) -> bool:
    if document.is_named_as_task:
        return False
    if _PLAN_NAME.search(document.name):
        return True
    matter = front_matter.read(document.text, [])
    if matter.found:
        return False
    items = ItemFinder(scanner.scan(matter.body, [])).items
    if items and _PLAN_WORD.search(document.name):
        return True
    return any(map(_is_only_found_in_plans, items))


def read(document: Document) -> Reading:
    document.require_text()
    reading, _ = _parse(document)
    return reading


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    _, located = _parse(document)
    return edit_plan(located, change)


def _is_only_found_in_plans(item: Item) -> bool:
    """A plain box is not enough, since a prompt has boxes too."""
    if item.row:
        return item.row.status is not None
    return bool(item.box and item.marker) or item.group is not None


def _parse(document: Document) -> tuple[Reading, list[LocatedTask]]:
    warnings: list[str] = []
    matter = front_matter.read(document.text, warnings)
    finder = ItemFinder(scanner.scan(matter.body, warnings))
    items = finder.items
    warnings += finder.warnings
    if matter.criteria:
        warnings.append("completion_criteria is not used in a plan. Make them tasks.")
    _assign_ids(items)
    located = _locate_tasks(items, document.name, matter.max_iterations, warnings)
    commands = finder.commands
    if matter.verify:
        commands = [matter.verify, *commands]
    plan = Plan(
        tasks=tuple(each.task for each in located),
        verify=verify_commands.all_of(commands),
        order=_order(items),
    )
    name, description = "checklist", "a checklist plan"
    if document.name.lower().startswith("plans") or any(item.row for item in items):
        name, description = "plans_md", "a plan"
    reading = Reading(format=name, description=description, plan=plan, warnings=tuple(warnings))
    return reading, located


def _assign_ids(items: list[Item]) -> None:
    """Give each item that lacks an id one that is derived from its text."""
    uses = Counter(item.id for item in items)
    for item in items:
        # In a list, a repeated #7 or 1.1 is a reference or a version, and not an id.
        if not item.row and item.id[:1] not in ("", "T") and uses[item.id] > 1:
            item.text = f"{item.id} {item.text}"
            item.id = ""
    nameless = [item for item in items if not item.id]
    titles = [_without_tags(item.text) for item in nameless]
    sections = [" ".join(item.headings) for item in nameless]
    for item, name in zip(nameless, fields.derived_ids(titles, sections), strict=True):
        item.id = name


def _locate_tasks(
    items: list[Item], file_name: str, default_limit: int | None, warnings: list[str]
) -> list[LocatedTask]:
    resolver = depends.Resolver(
        ids=[item.id for item in items],
        phases=[depends.phase_under(item.headings) for item in items],
    )
    located = []
    for item in items:
        number = item.line.number
        unclear: list[str] = []
        needs = resolver.resolve(item.cell("depends"), item.id, number, unclear)
        if item.status != "done":
            warnings += unclear
        elif not all(criterion.done for criterion in item.criteria):
            warnings.append(
                f"line {number}: this task counts as done, but boxes below it are open."
            )
        located.append(LocatedTask(_task(item, needs, file_name, default_limit), item))
    return located


def _task(item: Item, needs: tuple[str, ...], file_name: str, default_limit: int | None) -> Task:
    paragraphs = ["\n".join([item.text, *item.details]).strip()]
    promise = None
    if fields.has_words(item.cell("dod")):
        promise = item.cell("dod")
        paragraphs.append(f"Done when: {promise}")
    section = " > ".join([file_name, *item.headings])
    paragraphs.append(f"This is one task of a plan ({section}). Do this task only.")
    marker_text = None
    if marker := item.status_marker():
        marker_text = item.line.text[marker.start : marker.end]
    box_mark = None
    if item.box:
        box_mark = item.box.mark
    return Task(
        goal="\n\n".join(paragraphs),
        title=fields.title(_without_tags(item.text)) or item.id,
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


def _without_tags(text: str) -> str:
    for pattern in (_RALPH_TAG, _PARALLEL_TAG):
        if tag := pattern.search(markdown.mask_code(text)):
            text = text[: tag.start()] + text[tag.end() :]
    return text
