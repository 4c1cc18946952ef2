"""Cut a stream of bytes into JSON objects, one a line, in bounded memory."""

import contextlib
from collections.abc import Iterator
from typing import Any

import msgspec

LINE_LIMIT = 4 * 2**20
# What reading an event of an unforeseen shape can raise.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

Event = dict[str, Any]


class Lines:
    """Of a line over the limit, only the end is kept. A line that is no object is skipped."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._was_cut = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """The objects on the lines that this chunk completes."""
        first, newline, others = chunk.partition(b"\n")
        self._unfinished += first
        if len(self._unfinished) > LINE_LIMIT:
            del self._unfinished[: -LINE_LIMIT // 4]
            self._was_cut = True
        if not newline:
            return
        completed = self._unfinished
        if self._was_cut:
            completed = _last_object(completed)
        whole_lines, _, rest = others.rpartition(b"\n")
        self._unfinished = bytearray(rest)
        self._was_cut = False
        lines = [bytes(completed)]
        if b"{" in whole_lines:  # a flood of plain lines is not worth splitting
            lines += whole_lines.split(b"\n")
        yield from filter(None, map(_decode, lines))


def _decode(line: bytes | bytearray) -> Event | None:
    if line.lstrip().startswith(b"{"):
        try:
            return msgspec.json.decode(line, type=Event)
        except MALFORMED:
            import json  # JavaScript writes half of a surrogate pair, which msgspec refuses

            with contextlib.suppress(*MALFORMED):
                mended = json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False)
                return msgspec.json.decode(mended.encode(errors="replace"), type=Event)
    return None


def _last_object(line: bytearray) -> bytearray:
    """An event that follows a flood with no line break between them."""
    start = len(line)
    for _ in range(8):
        start = max(line.rfind(b'{"type"', 0, start), 0)
        if _decode(line[start:]):
            return line[start:]
    return bytearray()
