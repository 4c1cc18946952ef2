"""A `### Task N` section of a Markdown plan: how it is found, and how it shows its status."""

import re
from collections.abc import Sequence

from msgspec import Struct

from tilldone.formats import boxes, markdown, markers
from tilldone.formats.boxes import Box
from tilldone.formats.markdown import Line
from tilldone.formats.source import Edit
from tilldone.rules.task import Mark, Status, Task

# What may stand before the word Task: emphasis, an emoji or a box.
_LEAD = r" {0,3}#{2,6}[ \t]++(?:\[[ xX]\])?[^\w\n]{0,8}"
_ID = r"(?P<id>[A-Z]{0,3}-?\d{1,9}[a-z]?(?:[.-]\d{1,9}[a-z]?){0,3}|[A-Z](?=[:.]))"
_BARE_T = r"(?=T\d{1,9} ?[:—–-])"  # "T1: ...", where T1 is the id
TASK_HEADING = re.compile(
    rf"^{_LEAD}(?:(?i:task|iteration(?= \d++[a-z.\d]*+:)|タスク|任务) ?#?|{_BARE_T}){_ID}(?!\w)",
    re.M,
)
STORY_HEADING = re.compile(rf"^{_LEAD}(?P<id>[A-Z]{{1,8}}-\d{{1,9}}[a-z]?)(?=\**+:)", re.M)
NUMBERED_HEADING = re.compile(rf"^{_LEAD}(?P<id>\d{{1,4}}(?>(?:\.\d{{1,4}})*))(?=[.:]? )", re.M)
_STEP = re.compile(r"\W*+step \d", re.I)
_SAYS_DONE = re.compile(
    r"[✅✔✓☑]\ufe0f?(?: ?(?i:done|completed?|完了)\b)?|[(\[](?i:done|completed?)[)\]]"
    r"|(?<=[-–—] )(?:DONE|COMPLETED?)\W*+$"
)
_STATUS_LINE = re.compile(r"[-*\s]*+status\**+:\**+(?P<value>.*)", re.I)
# What is added to the heading of a section that has no other place for its status.
DONE_SIGN = " ✅"


class Section(Struct):
    """It is its task's `StatusPlace`."""

    head: Line
    level: int
    id: str
    title_start: int
    headings: tuple[str, ...]  # those above it
    body: list[Line] = []
    boxes: list[Box] = []  # its steps, and any box in its heading

    @property
    def marker(self) -> markers.Marker | None:
        return markers.in_item(self.head.shown, self.title_start)

    @property
    def title(self) -> str:
        text = self.head.shown
        if marker := self.marker:
            text = text[: marker.start].removesuffix("`") + text[marker.end :].removeprefix("`")
        text = _SAYS_DONE.sub("", text[self.title_start :])
        return text.strip(" \t*:：-–—").removeprefix(".").strip()

    @property
    def stated_status(self) -> Status | None:
        """The status that its heading or a Status line gives, whatever the boxes say."""
        if _SAYS_DONE.search(self.head.shown):
            return "done"
        if marker := self.marker:
            return marker.status
        if self.boxes and self.boxes[0].line == self.head.number:
            return self.boxes[0].status
        for line in self.body[:5]:
            if found := _STATUS_LINE.match(line.shown):
                return markers.in_cell(found["value"].strip()).status
        return None

    @property
    def has_open_steps(self) -> bool:
        return any(box.status in ("open", "wip") for box in self.boxes)

    @property
    def status(self) -> Status:
        stated = self.stated_status
        if stated in ("done", "skip"):
            return stated
        if self.has_open_steps or not self.boxes:
            return stated or "open"
        if any(box.status == "done" for box in self.boxes):
            return "done"
        return "skip"

    @property
    def marks(self) -> str:
        """What its boxes hold, for `Task.box`."""
        return "]".join(box.mark for box in self.boxes)

    def edits(self, status: Mark, note: str) -> list[Edit]:
        edits = []
        if status in ("done", "open"):
            for box in self.boxes:
                if box.status != "skip":
                    edits += box.edits(status)
        marker = self.marker
        if marker and marker.status != status:
            new = markers.written_in_text(status, note)
            edits.append(Edit(self.head.number, marker.start, marker.end, new))
        elif status == "done" and not edits and self.status != "done":
            end = len(self.head.shown.rstrip())
            edits.append(Edit(self.head.number, end, end, DONE_SIGN))
        return edits

    def restoring_edits(self, original: Task) -> list[Edit]:
        edits = []
        marks = (original.box or "").split("]")
        if len(marks) != len(self.boxes):  # steps were added or removed since
            marks = [" "] * len(self.boxes)
        for box, mark in zip(self.boxes, marks, strict=True):
            edits.append(Edit(box.line, box.column, box.end, mark))
        marker = self.marker
        heading = self.head.shown.rstrip()
        if marker and original.marker:
            edits.append(Edit(self.head.number, marker.start, marker.end, original.marker))
        elif heading.endswith(DONE_SIGN) and original.status != "done":
            edits.append(Edit(self.head.number, len(heading) - len(DONE_SIGN), len(heading), ""))
        return edits


def find(lines: Sequence[Line], pattern: re.Pattern[str]) -> list[Section]:
    """The sections whose headings match. One that only holds other such sections is left out."""
    sections: list[Section] = []
    titles: dict[int, str] = {}
    current = None
    for line in lines:
        if heading := markdown.heading(line):
            found = pattern.match(line.shown)
            if current and _ends(current, heading, is_task=bool(found)):
                current = None
            elif current and found and not current.boxes:
                sections.pop()  # it is a parent, and so only prose around its parts
                current = None
            titles = _outside(titles, heading.level)
            if found and not current:
                above = tuple(titles.values())
                current = Section(line, heading.level, found["id"], found.end(), above)
                sections.append(current)
            titles[heading.level] = heading.text
        if current:
            _take(current, line)
    return sections


def _outside(titles: dict[int, str], level: int) -> dict[int, str]:
    """The titles, by level, whose sections go on past a heading of this level."""
    return {outer: text for outer, text in titles.items() if outer < level}


def _ends(section: Section, heading: markdown.Heading, is_task: bool) -> bool:
    if heading.level == section.level and not is_task:
        return not _STEP.match(heading.text)
    return heading.level <= section.level


def _take(section: Section, line: Line) -> None:
    if line is not section.head:
        section.body.append(line)
    if box := boxes.parse(line):
        section.boxes.append(box)
