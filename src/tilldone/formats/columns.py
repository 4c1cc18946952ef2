"""The header of a task table: which column is which, and where a line's cells are."""

import re
from collections import deque
from itertools import islice, pairwise

from msgspec import Struct

from tilldone.formats import fields, markers
from tilldone.formats.markdown import Line, mask_code

MAX_PIPES = 1000  # of a row with more, those in the middle are text
MAX_COLUMNS = 50

ID = re.compile(r"#?[\w.\-]{1,40}")

# What a column can be for, and the headers that say so, as `fields.key` spells them.
_HEADERS_OF_ROLE = {
    "id": "id taskid no 番号 タスクid タスク番号",
    "task": "task tasks タスク",  # holds an id, a text, or both
    "text": "description content contents title summary name details what taskname "
    "taskdescription 内容 説明 概要 タスク名 タスク内容 作業内容",
    "dod": "dod definitionofdone donewhen acceptance acceptancecriteria criteria 完了条件 完了基準",
    "depends": "depends dependson dependencies dependency deps blockedby 依存 依存関係 依存タスク",
    "status": "status state 状態 ステータス 状況",
    "verify": "verifycommand testcommand",
    "maxiter": "maxiter maxiterations",
}
_ROLE_OF_HEADER = {
    header: role for role, headers in _HEADERS_OF_ROLE.items() for header in headers.split()
}
_RULE = re.compile(r"[\s|:]*+[-–—][-–—\s|:]*+")  # the dashes below a header
_UNESCAPED_PIPE = re.compile(r"(?<!\\)\|")
_REMARK_START = re.compile("[(（]")
_PHASE_HEADER = re.compile("phase|フェーズ", re.I)
_DIGIT = re.compile(r"\d")

Span = tuple[int, int]


class Columns(Struct, frozen=True):
    names: list[str]
    roles: list[str]  # "" for a column that is only passed on to the worker
    piped: bool  # whether its rows start with a pipe


def is_rule(line: Line) -> bool:
    return "|" in line.shown and bool(_RULE.fullmatch(line.shown))


def is_piped(line: Line) -> bool:
    return line.shown.lstrip("> \t").startswith("|")


def is_numbered_id(text: str) -> bool:
    return bool(ID.fullmatch(text) and _DIGIT.search(text))


def cell_spans(text: str) -> list[Span]:
    """Where each cell starts and ends, without the empty ones outside the outer pipes."""
    places = map(re.Match.start, _UNESCAPED_PIPE.finditer(text))
    first_pipes = list(islice(places, MAX_PIPES // 2))
    last_pipes = deque(places, maxlen=MAX_PIPES // 2)
    edges = [-1, *first_pipes, *last_pipes, len(text)]
    spans = [(left + 1, right) for left, right in pairwise(edges)]
    if len(spans) > 1 and not cell(text, spans[-1]):
        spans.pop()
    if len(spans) > 1 and not text[: spans[0][1]].strip("> \t"):
        spans.pop(0)
    return spans


def cell(text: str, span: Span) -> str:
    start, end = span
    return text[start:end].strip()


def read_header(header: Line, first_row: Line | None = None) -> Columns | None:
    """The columns of a task table. None for a legend, a summary or any other table."""
    names = [cell(header.shown, span) for span in cell_spans(header.shown)]
    if len(names) > MAX_COLUMNS:
        return None
    roles = _roles_by_name(names)
    if first_row and len(roles) > 2 and not _PHASE_HEADER.match(fields.key(names[0])):
        _add_roles_by_content(roles, first_row)
    if not _is_task_table(set(roles)):
        return None
    return Columns(names, _with_text_column(roles), is_piped(header))


def _roles_by_name(names: list[str]) -> list[str]:
    """The role of each column. Only the first column with a role gets it."""
    roles: list[str] = []
    for name in names:
        role = _ROLE_OF_HEADER.get(fields.key(_REMARK_START.split(name)[0]), "")
        if name == "#":
            role = "id"
        if role in roles:
            role = ""
        roles.append(role)
    return roles


def _add_roles_by_content(roles: list[str], first_row: Line) -> None:
    """Under unknown headers, a row that runs from an id to a marker shows a task table too."""
    text = first_row.shown
    cells = [text[start:end] for start, end in cell_spans(mask_code(text))]
    if not is_numbered_id(cells[0].strip("* ")):
        return
    if not markers.MARKER.match(cells[-1].strip("`*✅ ")):
        return
    for index, role in ((0, "id"), (-1, "status")):
        if not roles[index] and role not in roles:
            roles[index] = role
    if not roles[1] and {"task", "text"}.isdisjoint(roles):
        roles[1] = "text"


def _has_planning_columns(roles: set[str]) -> bool:
    """Whether the table has columns that only a plan would have."""
    return "dod" in roles or "depends" in roles or roles >= {"id", "task"}


def _is_task_table(roles: set[str]) -> bool:
    if roles.isdisjoint({"id", "task"}):
        return False
    if _has_planning_columns(roles):
        return True
    return "status" in roles and not roles.isdisjoint({"task", "text"})


def _with_text_column(roles: list[str]) -> list[str]:
    """Settle which column holds the words of a task."""
    if "task" in roles and "id" in roles:
        # The Task column holds them, and a description only adds to them.
        renamed = {"task": "text", "text": ""}
        return [renamed.get(role, role) for role in roles]
    second_is_free = roles[1:2] == [""]
    has_ids = "id" in roles or _has_planning_columns(set(roles))
    if "text" not in roles and second_is_free and has_ids:
        return [roles[0], "text", *roles[2:]]
    return roles
