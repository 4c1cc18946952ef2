"""Find and read the JSON report in a worker's final message."""

import json
from typing import Any, NamedTuple

from msgspec import Struct

from tilldone.rules.text import one_line

REPORT_SCHEMA = "ralph-worker-report.v1"
_MOST_BRACES = 10  # that are tried as the start of the report


class WorkerReport(Struct, frozen=True):
    exit_code: int | None = None  # of the verify command, as the worker saw it
    summary: str = ""


class FoundReport(NamedTuple):
    fields: dict[str, Any]
    start: int
    end: int


def is_report(value: object) -> bool:
    return isinstance(value, dict) and value.get("schema") == REPORT_SCHEMA


def find_report(text: str) -> FoundReport | None:
    """The last report in the text, and where it stands."""
    start = text.rfind(f'"{REPORT_SCHEMA}"')
    if start < 0:
        return None
    # Its keys may come in any order, so its opening brace may not be the nearest one.
    for _ in range(_MOST_BRACES):
        start = text.rfind("{", 0, start)
        if start < 0:
            break
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        if is_report(value):
            return FoundReport(value, start, end)
    return None


def read_report(text: str) -> WorkerReport | None:
    """The last report in the text. A field of the wrong type is taken as missing."""
    found = find_report(text)
    if found is None:
        return None
    summary = found.fields.get("summary")
    if not isinstance(summary, str):
        summary = ""
    return WorkerReport(_exit_code(found.fields.get("verify")), one_line(summary, 300))


def _exit_code(verify: object) -> int | None:
    if not isinstance(verify, dict):
        return None
    code = verify.get("exit_code")
    if type(code) is int and abs(code) < 2**31:  # `isinstance` would let False pass for 0
        return code
    return None
