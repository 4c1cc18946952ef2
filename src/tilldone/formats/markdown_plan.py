"""Plans in Markdown. Task tables and checklists may share a file, so one pass reads both."""

import re
from collections import Counter
from functools import partial

from msgspec import Struct

from tilldone.formats import depends, fields, markdown, markers, table
from tilldone.formats.fields import Entry
from tilldone.formats.markdown import Box, Line, Mark, Status
from tilldone.formats.source import Edit, one_line
from tilldone.rules.task import Criterion, Plan, Task

GROUP = re.compile(r"<!--\s*+group\s*+:\s*+(\d{1,9})\s*+-->", re.I)
_SETTING = re.compile(
    r"[\s>|]*+(?P<dress>(?:[-*+]\s++)?[*_]{0,2})(?P<name>verify|max[ _-]?iter(?:ations)?)"
    r"[*_]{0,2}\s*+[:：](?:\*\*(?!\S))?(?P<value>.*)",
    re.I,
)
_ID = re.compile(
    r"[*`\[]*+(?:Task )?(T\d{1,9}[a-z]?|#\d{1,9}|\d{1,9}(?:\.\d{1,9}){1,4}[a-z]?"
    r"|[A-Z]{1,12}-\d{1,9}(?:[-.]\w{1,9}){0,3}(?=[*`\]:]))[*`\].:]*+\s++(?=\S)"
)
_PARALLEL = re.compile(r"\[p\](?!\()", re.I)
_RALPH = re.compile(r"\[ralph\](?!\()", re.I)
_AFTER_MARKER = re.compile(r"[\s`*\])]*+(?:[(\[][^()\[\]]*+[)\]][\s`*]*+)?")
_LEGEND = re.compile("legend|marker|凡例|マーカー", re.I)


class Draft(Struct, kw_only=True):
    """A task, while the lines below it are still being read."""

    line: Line
    headings: tuple[str, ...]
    text: str
    id: str = ""
    status: Status = "open"
    row: table.Row | None = None
    box: Box | None = None
    marker: markers.Marker | None = None
    group: int | None = None
    details: list[str] = []
    criteria: list[Criterion] = []
    commands: list[str] = []
    max_iterations: int | None = None

    def holds(self, line: Line, box: Box | None) -> bool:
        indent = self.box.indent if self.box else self.line.indent
        return not self.row and (box.indent if box else line.indent) >= indent + 2


class Reader:
    def __init__(self, lines: list[Line], warnings: list[str]) -> None:
        self.warnings = warnings
        self.drafts: list[Draft] = []
        self._commands: list[str] = []  # the plan's own
        self._boxes = {box.line: (box, text) for box, text in markdown.boxes(lines, warnings)}
        self._levels: dict[int, str] = {}
        self._headings: tuple[str, ...] = ()
        self._claims: dict[int, tuple[int, Status | None]] = {}  # markers on open headings
        self._pending: Draft | None = None  # a marked heading: a task, unless tasks follow it
        self._current: Draft | None = None
        self._columns: table.Columns | None = None
        self._group: int | None = None
        for index, line in enumerate(lines):
            self._read(line, index + 1 < len(lines) and table.is_rule(lines[index + 1]))
        self._close_section(0)

    def _warn(self, line: Line, text: str) -> None:
        self.warnings.append(f"line {line.number}: {text}")

    def _read(self, line: Line, above_rule: bool) -> None:
        box, text = self._boxes.get(line.number, (None, ""))
        current = self._current
        if (found := markdown.heading(line)) and not (box and current and current.holds(line, box)):
            self._heading(line, *found, box)
        elif box and current and current.holds(line, box):
            current.criteria.append(Criterion(text, box.status == "done"))
            current.details.append(
                line.text[: box.column] + " " + line.text[box.column + len(box.mark) :]
            )
        elif box:
            self._add(self._item(line, box, box.text or text))
        elif _SETTING.match(line.shown) and self._setting(line):
            pass
        elif not line.shown.strip() and not line.fenced:
            if group := GROUP.search(line.text):
                self._group = int(group[1])
        elif "|" in line.shown and self._table_line(line, above_rule):
            pass
        elif current and (current.holds(line, None) or (line.fenced and not line.text.strip())):
            current.details.append(line.text)
        elif re.match(rf"\s*+{markdown.BULLET}\s", line.shown) and (item := self._marked(line)):
            self._add(item)
        elif self._pending:
            self._pending.details.append(line.text)
        elif (
            current
            and not current.row
            and line.number == current.line.number + 1
            and (line.shown[:1].isalnum() and not re.match(markdown.BULLET, line.shown))
        ):
            current.details.append(line.text)  # a wrapped line with no indent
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
        self._levels[level] = one_line(marked.text if marked else text, 200)
        if marked and marked.id:
            self._levels[level] = f"{marked.id} {self._levels[level]}"
        self._headings = tuple(self._levels.values())

    def _close_section(self, level: int) -> None:
        if self._pending and level <= max(self._claims):
            self.drafts.append(self._pending)
            self._pending = None

    def _add(self, draft: Draft) -> None:
        for level, (number, status) in list(self._claims.items()):
            if status in ("done", "skip") and draft.status in ("open", "wip"):
                self._warn(
                    draft.line, f"this task is open, but the marker on line {number} disagrees."
                )
                del self._claims[level]
            elif status == "open" and draft.box and draft.status == "done":
                self._warn(
                    draft.line, f"this box is ticked, but the marker on line {number} disagrees."
                )
                del self._claims[level]
        self.drafts.append(draft)
        self._current, self._pending = draft, None

    def _marked(self, line: Line) -> Draft | None:
        """A bullet or a heading with no box is a task if it ends in a marker."""
        if not _trailing_marker(line.shown) or any(map(_LEGEND.search, self._headings[-1:])):
            return None
        draft = self._item(line, None, re.sub(rf"^\s*+(?:#++|{markdown.BULLET})", "", line.shown))
        return draft if fields.key(draft.text) else None

    def _item(self, line: Line, box: Box | None, text: str) -> Draft:
        draft = Draft(line=line, headings=self._headings, text=text.strip(), box=box)
        draft.status = box.status if box else "open"
        if found := _trailing_marker(line.shown) or (
            box and markers.MARKER.match(line.shown, line.shown.find(text) + text.startswith("`"))
        ):
            said = markers.meaning(found)
            draft.marker = markers.marker(line.shown, *found.span(), said)
            before, _, after = text.rpartition(line.shown[draft.marker.start : draft.marker.end])
            draft.text = (
                f"{before.removesuffix('`').strip()} {after.removeprefix('`').strip()}".strip()
            )
            if box and (said == "done") != (box.status == "done"):
                self._warn(line, f"the box and {found[0]} disagree. The box counts.")
            elif said:
                draft.status = said
        if named := _ID.match(draft.text):
            draft.id, draft.text = named[1], draft.text[named.end() :]
        group = GROUP.search(line.text)
        draft.group = int(group[1]) if group else self._group
        return draft

    def _table_line(self, line: Line, above_rule: bool) -> bool:
        if table.is_rule(line):
            return True
        piped = line.shown.lstrip("> \t").startswith("|")
        header = table.columns(line) if above_rule or (piped and not self._columns) else None
        if header or (above_rule and not (self._columns and markers.MARKER.search(line.shown))):
            self._columns = header
            if header and "status" not in header.roles:
                self._warn(line, "this table has no Status column, so no task can be marked done.")
            return bool(header)
        if not self._columns:
            found = markers.MARKER.search(line.shown)
            if piped and found and line.shown.count("|", 0, found.start()) > 2:
                self._warn(line, "this row is in no table with Task and Status columns: not read.")
            return False
        if not piped and markdown.mask_code(line.shown).count("|") < len(self._columns.roles) - 1:
            return False
        if fields.key(line.shown) not in ("", fields.key("".join(self._columns.names))):
            self._row(line, table.row(line, self._columns, self.warnings))
        return True

    def _row(self, line: Line, row: table.Row) -> None:
        values = row.values
        if sum(map(bool, values.values())) == 1 and re.match(r"[\s|]*+\*\*", line.shown):
            self._warn(line, "this row is read as a heading, not a task.")
            return
        status = markers.in_cell(values.get("status", "")).status
        if status is None:
            self._warn(line, f"the status {one_line(values['status'], 40)!r} is read as open.")
        text = values.get("text") or values.get("dod") or values["id"]
        draft = Draft(line=line, headings=self._headings, text=text, id=values["id"], row=row)
        draft.status, draft.details = status or "open", row.extras
        if fields.key(values.get("verify", "")):
            draft.commands.append(fields.without_backticks(values["verify"]))
        if fields.key(values.get("maxiter", "")):
            draft.max_iterations = fields.iterations(values["maxiter"], line.number)
        if draft.status != "done" and re.search(r"\bVerify:", markdown.mask_code(line.shown)):
            self._warn(line, "Verify: in a cell is not run. Put it on a line below the row.")
        self._add(draft)

    def _setting(self, line: Line) -> bool:
        """Take a Verify: or MaxIter: line. False where it is prose that starts with that word."""
        found, owner = _SETTING.match(line.shown), self._current or self._pending
        assert found
        whole = _SETTING.match(line.text)
        value = (whole if whole and not line.text.rstrip().endswith("-->") else found)["value"]
        value = value.strip()
        if line.shown.lstrip().startswith("|"):
            value = value.rstrip("| \t").replace("\\|", "|")
        command = fields.without_backticks(value)
        is_verify = found["name"].lower() == "verify"
        prose = is_verify and command == value and (found["dress"] or value.startswith("`"))
        if owner and not is_verify:
            owner.max_iterations = fields.iterations(value, line.number)
        elif owner and (
            owner.row or (not prose and (owner.holds(line, None) or not found["dress"]))
        ):
            owner.commands.append(command)
        elif is_verify and not prose and not self.drafts and not self._columns:
            self._commands.append(command)
        else:
            if not (owner and owner.status == "done"):
                self._warn(
                    line,
                    f"this {found['name']} line is not used. "
                    f"Write {found['name']}: and only its value, right below its task.",
                )
            return False
        return True

    def finish(self, name: str, verify: str | None, limit: int | None) -> tuple[Plan, list[Entry]]:
        self._name_all()
        phases = [_phase(draft.headings) for draft in self.drafts]
        resolver = depends.Resolver([draft.id for draft in self.drafts], phases)
        entries = []
        for draft in self.drafts:
            cell = draft.row.values.get("depends", "") if draft.row else ""
            remarks = [] if draft.status == "done" else self.warnings
            needs = resolver.resolve(cell, draft.id, draft.line.number, remarks)
            if draft.status == "done" and not all(item.done for item in draft.criteria):
                self._warn(draft.line, "this task counts as done, but boxes below it are open.")
            draft.max_iterations = draft.max_iterations or limit
            edits = draft.row.edits if draft.row else partial(_item_edits, draft)
            entries.append(Entry(_task(draft, needs, name), edits))
        plan = Plan(
            tasks=tuple(entry.task for entry in entries),
            verify=fields.all_of([*filter(None, [verify]), *self._commands]),
            order=_order([draft for draft in self.drafts if not draft.row]),
        )
        return plan, entries

    def _name_all(self) -> None:
        # In a list, a repeated #7 or 1.1 is a reference or a version, not an id.
        uses = Counter(draft.id for draft in self.drafts)
        for draft in self.drafts:
            if not draft.row and draft.id[:1] not in ("", "T") and uses[draft.id] > 1:
                draft.id, draft.text = "", f"{draft.id} {draft.text}"
        nameless = [draft for draft in self.drafts if not draft.id]
        places = [" ".join(draft.headings) for draft in nameless]
        names = fields.derived_ids([draft.text for draft in nameless], places)
        for draft, name in zip(nameless, names, strict=True):
            draft.id = name


def _trailing_marker(text: str) -> re.Match[str] | None:
    last = [*markers.MARKER.finditer(text)][-1:]
    return last[0] if last and _AFTER_MARKER.fullmatch(text, last[0].end()) else None


def _item_edits(draft: Draft, status: Mark, note: str) -> list[Edit]:
    edits = draft.box.edits(status) if draft.box else []
    if (old := draft.marker) and old.status != status:
        new = markers.written(status, note)
        new = f"cc:{new}" if status == "blocked" else new  # in a list, the bare word is prose
        edits.append(Edit(draft.line.number, old.start, old.end, new))
    return edits


def _phase(headings: tuple[str, ...]) -> str:
    found = depends.PHASE.search("\n".join(reversed(headings)))
    return found[1].lower() if found else ""


def _task(draft: Draft, needs: tuple[str, ...], name: str) -> Task:
    done_when = draft.row.values.get("dod", "") if draft.row else ""
    promise = done_when if fields.key(done_when) else None
    where = " > ".join([name, *draft.headings])
    goal = ["\n".join([draft.text, *draft.details]).strip()]
    goal += [f"Done when: {promise}"] if promise else []
    goal += [f"This is one task of a plan ({where}). Do this task only."]
    tags_only = markdown.mask_code(draft.line.shown)
    return Task(
        goal="\n\n".join(goal),
        title=fields.title(_without_tags(draft.text)) or draft.id,
        id=draft.id,
        criteria=tuple(draft.criteria),
        verify=fields.all_of(draft.commands),
        max_iterations=draft.max_iterations,
        promise=promise,
        ralph=bool(_RALPH.search(tags_only)),
        depends=needs,
        status=draft.status,
        line=draft.line.number,
    )


def _without_tags(text: str) -> str:
    text = text[:1000]
    masked = markdown.mask_code(text)
    for tag in reversed([*re.finditer(r"(?i)\[(?:ralph|p)\](?!\()", masked)]):
        text = text[: tag.start()] + text[tag.end() :]
    return text


def _order(items: list[Draft]) -> tuple[tuple[str, ...], ...]:
    """File order, but neighbours marked [P] share a step, and so do the tasks of a group."""
    steps: list[list[str]] = []
    groups: dict[int, list[str]] = {}
    slots, parallel_under = [], None
    for item in items:
        parallel = item.group is None and _PARALLEL.search(markdown.mask_code(item.text))
        if item.group is not None:
            if item.group not in groups:
                slots.append(len(steps))
                steps.append([])
            groups.setdefault(item.group, []).append(item.id)
        elif parallel and parallel_under == item.headings:
            steps[-1].append(item.id)
        else:
            steps.append([item.id])
        parallel_under = item.headings if parallel else None
    for slot, number in zip(slots, sorted(groups), strict=True):
        steps[slot] = groups[number]
    return tuple(map(tuple, steps))
