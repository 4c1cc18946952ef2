"""Find the items of a Markdown plan. Tables and lists may share a file, so one pass reads both."""

import re

from tilldone.formats import boxes, columns, fields, markdown, markers, rows
from tilldone.formats.boxes import Box
from tilldone.formats.columns import Columns
from tilldone.formats.items import Item
from tilldone.formats.markdown import Heading, Line
from tilldone.rules.task import Criterion
from tilldone.rules.text import one_line

_GROUP = re.compile(r"<!--\s*+group\s*+:\s*+(\d{1,9})\s*+-->", re.I)
# "Verify: ..." or "MaxIter: ...". Its markup is a bullet or emphasis, which prose may have too.
_SETTING = re.compile(
    r"[\s>|]*+(?P<markup>(?:[-*+]\s++)?[*_]{0,2})(?P<name>verify|max[ _-]?iter(?:ations)?)"
    r"[*_]{0,2}\s*+[:：](?:\*\*(?!\S))?(?P<value>.*)",
    re.I,
)
# T001, #7, 1.2 or US-3: at the start of an item. The last needs its colon: UTF-8 is no id.
_LEADING_ID = re.compile(
    r"[*`\[]*+(?:Task )?(T-?\d{1,9}[a-z]?|#\d{1,9}|\d{1,9}(?:\.\d{1,9}){1,4}[a-z]?"
    r"|[A-Z]{1,12}-\d{1,9}(?:[-.]\w{1,9}){0,3}(?=[*`\]:]))[*`\].:]*+\s++(?=\S)",
    re.I,
)
_BULLET_OR_HEADING = re.compile(rf"\s*+(?:#++|{markdown.BULLET})\s++")
# "Status: cc:TODO" on a line of its own.
_STATUS_LINE = re.compile(r"\W{0,8}(?:status|状態|ステータス)\W{1,8}(?:cc|pm):", re.I)
_BOLD_ROW = re.compile(r"[\s|]*+\*\*")
# The heading of a section that only explains the markers.
_LEGEND = re.compile("legend|markers|凡例|マーカー", re.I)


class ItemFinder:
    """Reads all the lines when it is made. `items`, `commands` and `warnings` are the result."""

    def __init__(self, lines: list[Line], subtask: re.Pattern[str] | None = None) -> None:
        """A nested box is a criterion, unless its text starts with a match of `subtask`."""
        self.structure: set[int] = set()  # the numbers of the lines of task tables and settings
        self._subtask = subtask
        self._lead_in = ""
        self.items: list[Item] = []
        self.commands: list[str] = []  # the plan's own verify commands
        self.warnings: list[str] = []
        self._boxes = {box.line: (box, text) for box, text in boxes.find_all(lines, self.warnings)}
        self._titles: dict[int, str] = {}  # of the headings above, by level
        self._headings: tuple[str, ...] = ()  # the same titles, shared by a section's items
        self._marked_headings: dict[int, Item] = {}  # those of them with a marker, by level
        self._pending: Item | None = None  # a marked heading: a task, unless tasks follow it
        self._current: Item | None = None  # the item that the next lines may belong to
        self._columns: Columns | None = None  # they hold until the next header
        self._group: int | None = None
        for index, line in enumerate(lines):
            self._read_line(line, lines[index + 1 : index + 3])
        self._close_section(0)
        self._drop_summaries()

    def _warn(self, line: Line, text: str) -> None:
        self.warnings.append(f"line {line.number}: {text}")

    def _read_line(self, line: Line, below: list[Line]) -> None:
        if line.number in self._boxes:
            self._read_box(line, *self._boxes[line.number])
        elif heading := markdown.heading(line):
            self._read_heading(line, heading)
        elif not line.shown.strip() and not line.fenced:  # only a comment
            if group := _GROUP.search(line.text):
                self._group = int(group[1])
        elif self._take_setting(line):
            self.structure.add(line.number)
            if owner := self._current or self._pending:
                owner.below.append(line.number)
        elif self._take_table_line(line, below):
            self.structure.add(line.number)
        else:
            self._read_prose(line)

    def _add(self, item: Item) -> None:
        for level, heading in list(self._marked_headings.items()):
            if _contradicts(item, heading):
                number = heading.line.number
                self._warn(item.line, f"this task and the marker on line {number} disagree.")
                del self._marked_headings[level]
        self.items.append(item)
        fields.require_room(len(self.items), item.line.number)
        self._current = item
        self._pending = None

    # Lists and headings

    def _read_box(self, line: Line, box: Box, whole_text: str) -> None:
        is_subtask = self._subtask and self._subtask.match(box.text)
        if self._current and self._current.holds(box) and not is_subtask:
            self._current.below.append(line.number)
            self._current.criteria.append(Criterion(whole_text, box.status == "done"))
            self._current.details.append(box.emptied_in(line.text))
        elif heading := markdown.heading(line):
            self._start_section(heading.level)
            self._add(self._list_item(line, box, box.text))
        else:
            self._add(self._list_item(line, box, box.text or whole_text))

    def _read_heading(self, line: Line, heading: Heading) -> None:
        self._start_section(heading.level)
        title = heading.text
        if item := self._marked_item(line):
            self._pending = item
            self._marked_headings[heading.level] = item
            title = f"{item.id} {item.text}"
        self._titles[heading.level] = one_line(title, 100)
        self._headings = tuple(self._titles.values())

    def _start_section(self, level: int) -> None:
        self._close_section(level)
        for closed in range(level, 7):
            self._titles.pop(closed, None)
            self._marked_headings.pop(closed, None)
        self._headings = tuple(self._titles.values())
        self._current = None
        self._group = None
        self._lead_in = ""

    def _close_section(self, level: int) -> None:
        """A marked heading whose section ends without a task in it is a task itself."""
        if self._pending and level <= max(self._marked_headings):
            self.items.append(self._pending)
            fields.require_room(len(self.items), self._pending.line.number)
            self._pending = None

    def _read_prose(self, line: Line) -> None:
        current = self._current
        if current and _is_detail_of(current, line):
            current.add_detail(line)
        elif _STATUS_LINE.match(line.shown):
            if markers.in_cell(line.shown).status != "done":
                self._warn(line, "this status belongs to no row or box, so it is not read.")
        elif item := self._marked_item(line):
            self._add(item)
        elif self._pending:
            self._pending.add_detail(line)
        elif current and _wraps_from(current, line):
            current.add_detail(line)
        else:
            self._current = None
            self._lead_in = line.shown

    def _marked_item(self, line: Line) -> Item | None:
        """The item of a bullet or a heading that has a marker in place of a box."""
        lead = _BULLET_OR_HEADING.match(line.shown)
        if not lead or not markers.in_item(line.shown, lead.end()):
            return None
        if self._headings and _LEGEND.search(self._headings[-1]):
            return None
        item = self._list_item(line, None, line.shown[lead.end() :])
        if not fields.has_words(item.text):
            return None
        return item

    def _list_item(self, line: Line, box: Box | None, text: str) -> Item:
        item = Item(line=line, headings=self._headings, text=text.strip(), box=box)
        item.marker = markers.in_item(line.shown, len(line.shown.rstrip()) - len(item.text))
        if item.marker:
            item.text = _without_marker(item.text, line.shown[item.marker.start : item.marker.end])
        self._settle_status(item)
        if found := _LEADING_ID.match(item.text):
            item.id = found[1]
            item.text = item.text[found.end() :]
        item.lead_in = self._lead_in
        item.group = self._group
        if group := _GROUP.search(line.text):
            item.group = int(group[1])
        return item

    def _settle_status(self, item: Item) -> None:
        """A marker says more than a box can, but the box decides whether the task is done."""
        if item.box:
            item.status = item.box.status
        found = markers.MARKER.search(item.line.shown)
        if found is None:
            return
        stated = markers.meaning(found)
        if item.marker:
            stated = item.marker.status
        if item.box and (stated == "done") != (item.box.status == "done"):
            self._warn(item.line, f"the box and {found[0]} disagree. The box counts.")
        elif stated and item.marker:
            item.status = stated

    # Tables

    def _take_table_line(self, line: Line, below: list[Line]) -> bool:
        """Read a header, a rule or a row of a task table. Returns False for any other line."""
        if "|" not in line.shown:
            return False
        if columns.is_rule(line):
            return True
        has_marker = bool(markers.MARKER.search(line.shown))
        if below and columns.is_rule(below[0]):
            header = columns.read_header(line, first_row=below[-1])
            is_row_above_stray_rule = not header and self._columns and has_marker
            if not is_row_above_stray_rule:
                self._columns = header
                return header is not None
        if self._columns:
            return self._take_row(line, self._columns)
        return self._take_header_without_rule(line)

    def _take_header_without_rule(self, line: Line) -> bool:
        if not columns.is_piped(line):
            return False
        marker = markers.MARKER.search(line.shown)
        if marker is None:
            self._columns = columns.read_header(line)
            return self._columns is not None
        in_later_cell = line.shown.count("|", 0, marker.start()) > 1
        if in_later_cell and not _LEGEND.search("".join(self._headings)):
            self._warn(line, "this row is in no table with Task and Status columns: not read.")
        return False

    def _take_row(self, line: Line, table: Columns) -> bool:
        if not _is_row_of(table, line):
            return False
        repeats_header = fields.key(line.shown) == fields.key("".join(table.names))
        if repeats_header or not fields.has_words(line.shown):
            return True
        row = rows.read(line, table, self.warnings)
        filled = list(filter(None, row.values.values()))
        if len(filled) <= 1 and _BOLD_ROW.match(line.shown):
            self._warn(line, "this row is read as a heading, not a task.")
        else:
            self._add(self._row_item(row))
        return True

    def _row_item(self, row: rows.Row) -> Item:
        line = row.line
        item = Item(line=line, headings=self._headings, text="", row=row, details=row.extras)
        item.columns = self._columns
        item.id = item.cell("id")
        item.text = item.cell("text") or item.cell("dod") or item.id
        if status := markers.in_cell(item.cell("status")).status:
            item.status = status
        else:
            self.warnings.append(fields.unknown_status_warning(item.cell("status"), line.number))
        if item.cell("verify").strip("-–—"):
            item.commands.append(fields.without_backticks(item.cell("verify")))
        if fields.has_words(item.cell("maxiter")):
            item.max_iterations = fields.iterations(item.cell("maxiter"), line.number)
        words = markdown.mask_code(f"{item.text} {item.cell('dod')}")
        if item.status != "done" and "Verify:" in words:
            self._warn(line, "Verify: in a cell is not run. Put it on a line below the row.")
        return item

    # Verify: and MaxIter: lines

    def _take_setting(self, line: Line) -> bool:
        """Read a setting. Returns False for any other line, such as prose that starts like one."""
        found = _SETTING.match(line.shown)
        if found is None:
            return False
        name = found["name"]
        owner = self._current or self._pending
        if name.lower() == "verify":
            if self._take_verify(line, found, owner):
                return True
        elif owner:
            owner.max_iterations = fields.iterations(_setting_value(line, found), line.number)
            return True
        if not self.items or self.items[-1].status != "done":
            self._warn(line, f"this line is not used. Write `{name}: VALUE` right below a task.")
        return False

    def _take_verify(self, line: Line, found: re.Match[str], owner: Item | None) -> bool:
        """Give a command to the task above it, or to the plan if it comes before every task."""
        value = _setting_value(line, found)
        command = fields.without_backticks(value)
        if owner and owner.row:
            owner.commands.append(command)
        elif _is_prose(value, found["markup"]):
            return False
        elif owner and (not found["markup"] or owner.holds(line)):
            owner.commands.append(command)
        elif not self.items and not self._columns:
            self.commands.append(command)
        else:
            return False
        return True

    # At the end of the file

    def _drop_summaries(self) -> None:
        """Beside real tasks, a table with no status or a bare marker only talks about them."""
        tasks = [item for item in self.items if item.has_place_for_status]
        if tasks:
            self._warn_of_summaries()
            self.structure -= {item.line.number for item in self.items}  # so they count as prose
            self.items = tasks
            return
        for item in self.items:
            if item.row:
                self._warn(item.line, "this table has no Status column to mark tasks done in.")
                break

    def _warn_of_summaries(self) -> None:
        warned_sections = set()
        for item in self.items:
            if item.has_place_for_status or item.status in ("done", "skip"):
                continue
            if not item.row:
                self._warn(item.line, "this has no box, so it is not read as a task.")
            elif item.headings not in warned_sections:
                warned_sections.add(item.headings)
                self._warn(item.line, "this table has no Status column, so its rows are no tasks.")


def _contradicts(item: Item, heading: Item) -> bool:
    """Whether a task's status goes against the marker of a heading above it."""
    if heading.status in ("done", "skip"):
        return item.status in ("open", "wip")
    return heading.status == "open" and item.box is not None and item.status == "done"


def _is_detail_of(item: Item, line: Line) -> bool:
    is_blank_in_fence = line.fenced and not line.text.strip()
    return item.holds(line) or is_blank_in_fence


def _wraps_from(item: Item, line: Line) -> bool:
    return item.box is not None and markdown.continues_sentence(line, item.line.number)


def _without_marker(text: str, marker: str) -> str:
    before, _, after = text.rpartition(marker)
    return f"{before.removesuffix('`').strip()} {after.removeprefix('`')}".strip()


def _is_row_of(table: Columns, line: Line) -> bool:
    """A line without a leading pipe is a row only if it has all the cells and fits the table."""
    if columns.is_piped(line):
        return True
    if markdown.mask_code(line.shown).count("|") < len(table.roles) - 1:
        return False
    return not table.piped or bool(markers.MARKER.search(line.shown))


def _setting_value(line: Line, found: re.Match[str]) -> str:
    # In a command, <!-- is text unless it starts a comment at the end of the line.
    text = line.text
    if text.rstrip().endswith("-->"):
        text = line.shown
    value = text[found.start("value") :].strip()
    if line.shown.lstrip().startswith("|"):
        value = value.rstrip("| \t").replace("\\|", "|")
    return value


def _is_prose(value: str, markup: str) -> bool:
    """Whether what follows "Verify:" is a sentence. One whole code span is always a command."""
    if fields.without_backticks(value) != value:
        return False
    return bool(markup) or value.startswith("`")
