"""Task tables: which column is which, and the cells of a row."""

import re
from collections import deque
from itertools import islice, pairwise

from msgspec import Struct

from tilldone.formats import fields, markers
from tilldone.formats.markdown import Line, Mark, mask_code
from tilldone.formats.source import Edit

MAX_PIPES = 1000  # of a row with more, those in the middle are text

_ROLES = {
    "id": "id taskid no 番号 タスクid タスク番号",
    "task": "task tasks タスク",
    "text": "description content contents title summary name details what taskname "
    "taskdescription 内容 説明 概要 タスク名 タスク内容 作業内容",
    "dod": "dod definitionofdone donewhen acceptance acceptancecriteria criteria 完了条件 完了基準",
    "depends": "depends dependson dependencies dependency deps blockedby 依存 依存関係 依存タスク",
    "status": "status state 状態 ステータス 状況",
    "verify": "verifycommand testcommand",
    "maxiter": "maxiter maxiterations",
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names.split()}
_RULE = re.compile(r"[\s|:]*+[-–—][-–—\s|:]*+")
_PIPE = re.compile(r"(?<!\\)\|")
_ID = re.compile(r"#?[\w.\-]{1,40}")
# "2.1 Add the form", "**Task T-3:** Add the form"
_ID_AND_TEXT = re.compile(r"[*`]*+(?:Task )?([A-Za-z-]{0,12}\d[\w.-]{0,20}?)[.:*`]*+\s++(.*)")

Span = tuple[int, int]


class Columns(Struct, frozen=True):
    names: list[str]
    roles: list[str]  # "" for a column that is only passed on to the worker
    piped: bool  # whether its rows start with a pipe


class Row(Struct, frozen=True, gc=False):
    line: Line
    values: dict[str, str]  # by role
    extras: list[str]
    status: Span | None
    missing: str  # the pipes that a short row lacks before its Status cell

    def marker(self) -> markers.Marker | None:
        """With its columns in the line. It has no width where the cell holds none."""
        if self.status is None:
            return None
        start, end = self.status
        cell = self.line.shown[start:end]
        found = markers.in_cell(cell.strip())
        start += len(cell) - len(cell.lstrip()) if cell.strip() else min(len(cell), 1)
        return markers.Marker(found.status, start + found.start, start + found.end)

    def edits(self, status: Mark, note: str) -> list[Edit]:
        old, new = self.marker(), markers.written(status, note)
        if old is None or (old.status == status and not (note and status == "done")):
            return []
        if self.missing:
            new = f"{self.missing} {new} |"
        elif old.start == old.end and self.values["status"]:
            new += " "
        return [Edit(self.line.number, old.start, old.end, new)]


def is_rule(line: Line) -> bool:
    return "|" in line.shown and bool(_RULE.fullmatch(line.shown))


def is_piped(line: Line) -> bool:
    return line.shown.lstrip("> \t").startswith("|")


def columns(header: Line, first: Line | None = None) -> Columns | None:
    """The columns of a task table. None for a legend, a summary or any other table.

    Under names that are not known, an id and a marker in the first row show a task table too.
    """
    names = [header.shown[start:end].strip() for start, end in _cells(header.shown)]
    roles = []
    for name in names[:50]:
        role = _ROLE_OF.get(fields.key(re.split("[(（]", name)[0]), "id" if name == "#" else "")
        roles.append("" if role in roles else role)
    if first and len(roles) > 2 and not re.match("(?i)phase|フェーズ", fields.key(names[0])):
        _infer(roles, [first.shown[slice(*span)] for span in _cells(mask_code(first.shown))])
    has = set(roles)
    planned = bool(has & {"dod", "depends"}) or has >= {"id", "task"}
    if len(names) > 50 or not has & {"id", "task"} or not (planned or "status" in has):
        return None
    if not has & {"task", "text"} and not planned:
        return None
    if "task" in has and "id" in has:  # the Task column holds the words, and the other adds to them
        roles = [{"task": "text", "text": ""}.get(role, role) for role in roles]
    elif "text" not in has and roles[1:2] == [""] and (planned or "id" in has):
        roles[1] = "text"
    return Columns(names, roles, is_piped(header))


def _infer(roles: list[str], cells: list[str]) -> None:
    name = cells[0].strip("* ")
    if not (
        _ID.fullmatch(name)
        and re.search(r"\d", name)
        and markers.MARKER.match(cells[-1].strip("`*✅ "))
    ):
        return
    for place, role in ((0, "id"), (-1, "status")):
        roles[place] = roles[place] or ("" if role in roles else role)
    if not {"task", "text"} & set(roles):
        roles[1] = roles[1] or "text"


def row(line: Line, table: Columns, warnings: list[str]) -> Row:
    text, width = line.shown, len(table.roles)
    spans = _cells(mask_code(text))
    if len(spans) < width:  # stray backticks in two cells looked like one code span
        spans = max(spans, _cells(text), key=len)
        spans = _cells(mask_code(text)) if len(spans) > width else spans
    if len(spans) > width:
        spans = _joined(text, spans, table, f"line {line.number}", warnings)
    place = table.roles.index("status") if "status" in table.roles else None
    missing = ""
    if len(spans) < width:
        warnings.append(f"line {line.number}: this row has {len(spans)} of {width} cells.")
        end = len(text.rstrip())
        if place is not None and place >= len(spans):
            if len(spans) > 1 and markers.in_cell(text[slice(*spans[-1])].strip()).end > 1:
                spans[-1:-1] = [(end, end)] * (place + 1 - len(spans))
            else:
                missing = " |" * (place - len(spans) + (not text.rstrip().endswith("|")))
                missing = missing or " "
        spans += [(end, end)] * (width - len(spans))
    values, extras = {}, []
    for name, role, (start, end) in zip(table.names, table.roles, spans, strict=True):
        value = text[start:end].strip().replace("\\|", "|")
        if role:
            values[role] = value
        elif fields.key(value):
            extras.append(f"{name}: {value}")
    _name(values)
    return Row(line, values, extras, None if place is None else spans[place], missing)


def _name(values: dict[str, str]) -> None:
    """Settle the id and the text. A Task column holds either, or both."""
    task = values.pop("task", "")
    name = values.get("id", task).replace("[ralph]", "").strip("*`_~ ")
    if "id" in values or (_ID.fullmatch(name) and (values.get("text") or re.search(r"\d", name))):
        values["id"] = name if fields.key(name) else ""
        return
    found = _ID_AND_TEXT.match(task)
    values["id"], task = found.groups() if found else ("", task)
    values["text"] = ": ".join(filter(None, [task, values.get("text")]))


def _cells(text: str) -> list[Span]:
    places = map(re.Match.start, _PIPE.finditer(text))
    pipes = [-1, *islice(places, MAX_PIPES // 2), *deque(places, MAX_PIPES // 2), len(text)]
    spans = [(left + 1, right) for left, right in pairwise(pipes)]
    if len(spans) > 1 and not text[slice(*spans[-1])].strip():
        spans.pop()
    return spans[1:] if len(spans) > 1 and not text[slice(*spans[0])].strip("> \t") else spans


def _joined(
    text: str, spans: list[Span], table: Columns, place: str, warnings: list[str]
) -> list[Span]:
    """Too many cells: some pipes are text. Those with no space beside them are the likeliest."""
    width = len(table.roles)
    while len(spans) > width and not text[slice(*spans[-1])].strip():
        spans.pop()
    spaced = spans[:1]
    for start, end in spans[1:]:
        if text[start - 2 : start + 1] == " | ":
            spaced.append((start, end))
        else:
            spaced[-1] = (spaced[-1][0], end)
    spans = spaced if len(spaced) >= width else spans
    if extra := len(spans) - width:
        wide = next(
            table.roles.index(role) for role in ("text", "task", "id") if role in table.roles
        )
        marked = [bool(markers.MARKER.search(text, *spans[i])) for i in (width - 1, -1)]
        if table.roles[-1] == "status" and marked == [True, False]:
            wide = width - 1
        warnings.append(
            f"{place}: this row has too many pipes, read as part of {table.names[wide]}. "
            "Write a pipe in a cell as \\|."
        )
        spans[wide : wide + extra + 1] = [(spans[wide][0], spans[wide + extra][1])]
    return spans
