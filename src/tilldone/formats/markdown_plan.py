"""Plans in Markdown. Task tables and checklists may share a file, so one pass reads both."""

import re

from tilldone.formats import fields, markdown, markers, table
from tilldone.formats.drafts import Draft
from tilldone.formats.markdown import Box, Line, Status
from tilldone.rules.task import Criterion
from tilldone.rules.text import one_line

_GROUP = re.compile(r"<!--\s*+group\s*+:\s*+(\d{1,9})\s*+-->", re.I)
# "Verify: ..." or "MaxIter: ...". Its dress is a bullet or emphasis, which prose may have too.
_SETTING = re.compile(
    r"[\s>|]*+(?P<dress>(?:[-*+]\s++)?[*_]{0,2})(?P<name>verify|max[ _-]?iter(?:ations)?)"
    r"[*_]{0,2}\s*+[:：](?:\*\*(?!\S))?(?P<value>.*)",
    re.I,
)
# T001, #7, 1.2 or US-3: at the start of an item. The last needs its colon: UTF-8 is no id.
_ID = re.compile(
    r"[*`\[]*+(?:Task )?(T-?\d{1,9}[a-z]?|#\d{1,9}|\d{1,9}(?:\.\d{1,9}){1,4}[a-z]?"
    r"|[A-Z]{1,12}-\d{1,9}(?:[-.]\w{1,9}){0,3}(?=[*`\]:]))[*`\].:]*+\s++(?=\S)",
    re.I,
)
_LEAD = re.compile(rf"\s*+(?:#++|{markdown.BULLET})\s++")
_STATUS_LINE = re.compile(r"\W{0,8}(?:status|状態|ステータス)\W{1,8}(?:cc|pm):", re.I)
_BOLD_ROW = re.compile(r"[\s|]*+\*\*")
_LEGEND = re.compile("legend|markers|凡例|マーカー", re.I)


class Reader:
    """Finds the tasks in a file's lines, and the plan's own verify commands."""

    def __init__(self, lines: list[Line], warnings: list[str]) -> None:
        self.warnings = warnings
        self.drafts: list[Draft] = []
        self.commands: list[str] = []
        self._boxes = {box.line: (box, text) for box, text in markdown.boxes(lines, warnings)}
        self._levels: dict[int, str] = {}
        self._headings: tuple[str, ...] = ()
        self._claims: dict[int, tuple[int, Status]] = {}  # markers on the headings above
        self._pending: Draft | None = None  # a marked heading: a task, unless tasks follow it
        self._current: Draft | None = None
        self._columns: table.Columns | None = None
        self._group: int | None = None
        for index, line in enumerate(lines):
            self._read(line, lines[index + 1 : index + 3])
        self._close_section(0)
        self._drop_summaries()

    def _warn(self, line: Line, text: str) -> None:
        self.warnings.append(f"line {line.number}: {text}")

    def _read(self, line: Line, below: list[Line]) -> None:
        box, text = self._boxes.get(line.number, (None, ""))
        current, setting = self._current, _SETTING.match(line.shown)
        if box and current and current.holds(line, box):
            current.criteria.append(Criterion(text, box.status == "done"))
            unticked = line.text[: box.column] + " " + line.text[box.column + len(box.mark) :]
            current.details.append(unticked)  # so that a tick does not change the goal
        elif heading := markdown.heading(line):
            self._heading(line, *heading, box)
        elif box:
            self._add(self._item(line, box, box.text or text))
        elif not line.shown.strip() and not line.fenced:
            if group := _GROUP.search(line.text):
                self._group = int(group[1])
        elif not (setting and self._setting(line, setting)) and not self._table(line, below):
            self._other(line)

    def _other(self, line: Line) -> None:
        current = self._current
        if current and (current.holds(line, None) or (line.fenced and not line.text.strip())):
            current.details.append(line.text)
        elif _STATUS_LINE.match(line.shown):
            if markers.in_cell(line.shown).status != "done":
                self._warn(line, "this status belongs to no row or box, so it is not read.")
        elif item := self._marked(line):
            self._add(item)
        elif self._pending:
            self._pending.details.append(line.text)
        elif current and current.box and markdown.wraps(line, current.line.number):
            current.details.append(line.text)
        else:
            self._current = None

    def _heading(self, line: Line, level: int, text: str, box: Box | None) -> None:
        self._close_section(level)
        self._levels = {k: v for k, v in self._levels.items() if k < level}
        self._claims = {k: v for k, v in self._claims.items() if k < level}
        self._headings = tuple(self._levels.values())
        self._current, self._group = None, None
        if box:
            self._add(self._item(line, box, box.text))
            return
        if marked := self._marked(line):
            self._pending, self._claims[level] = marked, (line.number, marked.status)
        self._levels[level] = one_line(f"{marked.id} {marked.text}" if marked else text, 100)
        self._headings = tuple(self._levels.values())

    def _close_section(self, level: int) -> None:
        if self._pending and level <= max(self._claims):
            self.drafts.append(self._pending)
            fields.require_room(len(self.drafts), self._pending.line.number)
            self._pending = None

    def _add(self, draft: Draft) -> None:
        for level, (number, status) in list(self._claims.items()):
            closed = status in ("done", "skip") and draft.status in ("open", "wip")
            if closed or (status == "open" and draft.box and draft.status == "done"):
                self._warn(draft.line, f"this task and the marker on line {number} disagree.")
                del self._claims[level]
        self.drafts.append(draft)
        fields.require_room(len(self.drafts), draft.line.number)
        self._current, self._pending = draft, None

    def _drop_summaries(self) -> None:
        """Beside real tasks, a table with no status or a bare marker only talks about them."""
        if not any(map(_has_place_for_status, self.drafts)):
            if first := next((draft for draft in self.drafts if draft.row), None):
                self._warn(first.line, "this table has no Status column to mark tasks done in.")
            return
        tables = set()
        for draft in self.drafts:
            if _has_place_for_status(draft) or draft.status in ("done", "skip"):
                continue
            if not draft.row:
                self._warn(draft.line, "this has no box, so it is not read as a task.")
            elif draft.headings not in tables:
                tables.add(draft.headings)
                self._warn(draft.line, "this table has no Status column, so its rows are no tasks.")
        self.drafts = list(filter(_has_place_for_status, self.drafts))

    def _marked(self, line: Line) -> Draft | None:
        """A bullet or a heading that has a marker in place of a box."""
        lead = _LEAD.match(line.shown)
        if not lead or not markers.in_item(line.shown, lead.end()):
            return None
        draft = self._item(line, None, line.shown[lead.end() :])
        is_legend = any(map(_LEGEND.search, self._headings[-1:]))
        return draft if fields.key(draft.text) and not is_legend else None

    def _item(self, line: Line, box: Box | None, text: str) -> Draft:
        draft = Draft(line=line, headings=self._headings, text=text.strip(), box=box)
        draft.status = box.status if box else "open"
        draft.marker = markers.in_item(line.shown, len(line.shown.rstrip()) - len(draft.text))
        if draft.marker:
            written = line.shown[draft.marker.start : draft.marker.end]
            before, _, after = draft.text.rpartition(written)
            draft.text = f"{before.removesuffix('`').strip()} {after.removeprefix('`')}".strip()
        if found := markers.MARKER.search(line.shown):
            said = draft.marker.status if draft.marker else markers.meaning(found)
            if box and (said == "done") != (box.status == "done"):
                self._warn(line, f"the box and {found[0]} disagree. The box counts.")
            elif said and draft.marker:
                draft.status = said
        if named := _ID.match(draft.text):
            draft.id, draft.text = named[1], draft.text[named.end() :]
        group = _GROUP.search(line.text)
        draft.group = int(group[1]) if group else self._group
        return draft

    def _table(self, line: Line, below: list[Line]) -> bool:
        """Take a line of a task table. Its columns hold until the next header."""
        if "|" not in line.shown or table.is_rule(line):
            return "|" in line.shown
        piped, above_rule = table.is_piped(line), bool(below) and table.is_rule(below[0])
        marker = markers.MARKER.search(line.shown)
        header = None
        if above_rule or (piped and not marker and not self._columns):
            header = table.columns(line, below[-1] if above_rule else None)
        if header or (above_rule and not (self._columns and marker)):
            self._columns = header
            return bool(header)
        if not self._columns:
            in_later_cell = marker and line.shown.count("|", 0, marker.start()) > 1
            if piped and in_later_cell and not _LEGEND.search("".join(self._headings)):
                self._warn(line, "this row is in no table with Task and Status columns: not read.")
            return False
        if not piped and (
            markdown.mask_code(line.shown).count("|") < len(self._columns.roles) - 1
            or (self._columns.piped and not marker)
        ):
            return False
        if fields.key(line.shown) not in ("", fields.key("".join(self._columns.names))):
            self._row(line, table.row(line, self._columns, self.warnings))
        return True

    def _row(self, line: Line, row: table.Row) -> None:
        values = row.values
        if sum(map(bool, values.values())) <= 1 and _BOLD_ROW.match(line.shown):
            self._warn(line, "this row is read as a heading, not a task.")
            return
        status = markers.in_cell(values.get("status", "")).status
        if status is None:
            self._warn(line, f"the status {one_line(values['status'], 40)!r} is read as open.")
        text = values.get("text") or values.get("dod") or values["id"]
        draft = Draft(line=line, headings=self._headings, text=text, id=values["id"], row=row)
        draft.status, draft.details = status or "open", row.extras
        if values.get("verify", "").strip("-–—"):
            draft.commands.append(fields.without_backticks(values["verify"]))
        if fields.key(values.get("maxiter", "")):
            draft.max_iterations = fields.iterations(values["maxiter"], line.number)
        words = markdown.mask_code(f"{text} {values.get('dod', '')}")
        if draft.status != "done" and "Verify:" in words:
            self._warn(line, "Verify: in a cell is not run. Put it on a line below the row.")
        self._add(draft)

    def _setting(self, line: Line, found: re.Match[str]) -> bool:
        """Take a Verify: or MaxIter: line. False where it is prose that starts with that word."""
        owner = self._current or self._pending
        # In a command, <!-- is text unless it starts a comment at the end.
        value = line.shown if line.text.rstrip().endswith("-->") else line.text
        value = value[found.start("value") :].strip()
        if line.shown.lstrip().startswith("|"):
            value = value.rstrip("| \t").replace("\\|", "|")
        command = fields.without_backticks(value)
        is_verify = found["name"].lower() == "verify"
        prose = command == value and (found["dress"] or value.startswith("`"))
        attached = owner and (not found["dress"] or owner.holds(line, None))
        if owner and not is_verify:
            owner.max_iterations = fields.iterations(value, line.number)
        elif owner and (owner.row or (attached and not prose)):
            owner.commands.append(command)
        elif is_verify and not prose and not self.drafts and not self._columns:
            self.commands.append(command)
        else:
            if not self.drafts or self.drafts[-1].status != "done":
                name = found["name"]
                self._warn(
                    line, f"this line is not used. Write `{name}: VALUE` right below a task."
                )
            return False
        return True


def _has_place_for_status(draft: Draft) -> bool:
    return bool(draft.box or draft.criteria or (draft.row and draft.row.status))
