"""A row of a task table: its cells, even with too many pipes or too few, and its status."""

import re

from msgspec import Struct

from tilldone.formats import columns, fields, markers
from tilldone.formats.columns import Columns, Span, cell
from tilldone.formats.markdown import Line, mask_code
from tilldone.formats.source import Edit
from tilldone.rules.task import Mark

# "2.1 Add the form", "**Task T-3:** Add the form"
_ID_AND_TEXT = re.compile(r"[*`]*+(?:Task )?([A-Za-z-]{0,12}\d[\w.-]{0,20}?)[.:*`]*+\s++(.*)")


class Row(Struct, frozen=True, gc=False):
    line: Line
    values: dict[str, str]  # by role
    extras: list[str]  # the cells that have no role, as "header: value"
    status: Span | None  # None in a table with no Status column
    missing: str  # the pipes that a short row lacks before its Status cell

    def marker(self) -> markers.Marker | None:
        """The status marker, with its columns in the line. It has no width if the cell has none."""
        if self.status is None:
            return None
        start, end = self.status
        text = self.line.shown[start:end]
        found = markers.in_cell(text.strip())
        if text.strip():
            start += len(text) - len(text.lstrip())
        elif text:
            start += 1  # keep one space after the pipe
        return markers.Marker(found.status, start + found.start, start + found.end)

    def edits(self, status: Mark, note: str) -> list[Edit]:
        old = self.marker()
        if old is None:
            return []
        names_new_commit = status == "done" and note
        if old.status == status and not names_new_commit:
            return []
        new = markers.written(status, note)
        if self.missing:
            new = f"{self.missing} {new} |"
        elif old.start == old.end and self.values["status"]:
            new += " "  # it goes before a remark
        return [Edit(self.line.number, old.start, old.end, new)]


def read(line: Line, table: Columns, warnings: list[str]) -> Row:
    width = len(table.roles)
    spans = _split(line.shown, width)
    missing = ""
    if len(spans) > width:
        spans = _merge_surplus_cells(line, spans, table, warnings)
    if len(spans) < width:
        warnings.append(f"line {line.number}: this row has {len(spans)} of {width} cells.")
        spans, missing = _pad(line.shown, spans, table)
    values = {}
    extras = []
    status = None
    for name, role, span in zip(table.names, table.roles, spans, strict=True):
        value = cell(line.shown, span).replace("\\|", "|")
        if role:
            values[role] = value
        elif fields.has_words(value):
            extras.append(f"{name}: {value}")
        if role == "status":
            status = span
    _settle_id_and_text(values)
    return Row(line, values, extras, status, missing)


def _split(text: str, width: int) -> list[Span]:
    """Split a row at the pipes outside its code spans."""
    spans = columns.cell_spans(mask_code(text))
    # Stray backticks in two cells look like one code span, which hides the pipes between them.
    at_every_pipe = columns.cell_spans(text)
    if len(spans) < len(at_every_pipe) <= width:
        return at_every_pipe
    return spans


def _pad(text: str, spans: list[Span], table: Columns) -> tuple[list[Span], str]:
    """Fill a short row with empty cells. Also returns the pipes that writing a status must add."""
    text = text.rstrip()
    empty = (len(text), len(text))
    missing = ""
    if "status" in table.roles[len(spans) :]:
        gap = table.roles.index("status") - len(spans)
        ends_with_status = len(spans) > 1 and markers.in_cell(cell(text, spans[-1])).end > 1
        if ends_with_status:
            spans = [*spans[:-1], *[empty] * (gap + 1), spans[-1]]
        elif text.endswith("|"):
            missing = " |" * gap or " "
        else:
            missing = " |" * (gap + 1)
    return spans + [empty] * (len(table.roles) - len(spans)), missing


def _merge_surplus_cells(
    line: Line, spans: list[Span], table: Columns, warnings: list[str]
) -> list[Span]:
    """Bring a row with too many cells down to the table's width: some of its pipes are text."""
    text = line.shown
    width = len(table.roles)
    while len(spans) > width and not cell(text, spans[-1]):
        spans.pop()
    spaced = _merge_at_tight_pipes(text, spans)
    if len(spaced) >= width:
        spans = spaced
    surplus = len(spans) - width
    if surplus:
        wide = _column_with_pipes(text, spans, table)
        warnings.append(
            f"line {line.number}: this row has too many pipes, read as part of "
            f"{table.names[wide]}. Write a pipe in a cell as \\|."
        )
        spans[wide : wide + surplus + 1] = [(spans[wide][0], spans[wide + surplus][1])]
    return spans


def _merge_at_tight_pipes(text: str, spans: list[Span]) -> list[Span]:
    """A pipe without a space on each side, as in a|b, is the likeliest to be text."""
    merged = spans[:1]
    for start, end in spans[1:]:
        if text[start - 2 : start + 1] == " | ":
            merged.append((start, end))
        else:
            merged[-1] = (merged[-1][0], end)
    return merged


def _column_with_pipes(text: str, spans: list[Span], table: Columns) -> int:
    """The column that takes the surplus: the task's words, or remarks after the status."""
    last = len(table.roles) - 1
    marker_in_its_place = markers.MARKER.search(text, *spans[last])
    marker_at_end = markers.MARKER.search(text, *spans[-1])
    if table.roles[last] == "status" and marker_in_its_place and not marker_at_end:
        return last
    return next(table.roles.index(role) for role in ("text", "task", "id") if role in table.roles)


def _settle_id_and_text(values: dict[str, str]) -> None:
    """Turn a Task cell, which holds an id, a text or both, into the values "id" and "text"."""
    task = values.pop("task", "")
    name = values.get("id", task).replace("[ralph]", "").strip("*`_~ ")
    text_is_elsewhere = values.get("text") and columns.ID.fullmatch(name)
    if "id" in values or text_is_elsewhere or columns.is_numbered_id(name):
        values["id"] = ""
        if fields.has_words(name):
            values["id"] = name
        return
    values["id"] = ""
    if found := _ID_AND_TEXT.match(task):
        values["id"], task = found.groups()
    values["text"] = ": ".join(filter(None, [task, values.get("text")]))
