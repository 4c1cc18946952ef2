"""The common part of agents that print one JSON event a line."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from tilldone.agents.adapter import MESSAGE_LIMIT, Adapter, Request
from tilldone.agents.faults import classify
from tilldone.agents.tail import Tail
from tilldone.rules.stream import AgentEvent, Fault, Final, Text, ToolCall, ToolResult, change_of
from tilldone.rules.usage import Usage

LINE_LIMIT = 4 * 2**20
# What reading an event of an unforeseen shape can raise.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

Event = dict[str, Any]
Kinds = dict[str, Literal["read", "edit", "shell", "other"]]  # by the name of a tool


class Lines:
    """Cuts a stream into JSON objects. Of a line over the limit, only the end is kept."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._cut = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        first, newline, others = chunk.partition(b"\n")
        self._rest += first
        if len(self._rest) > LINE_LIMIT:
            del self._rest[: -LINE_LIMIT // 4]
            self._cut = True
        if newline:
            line = _last_object(self._rest) if self._cut else self._rest
            whole, _, rest = others.rpartition(b"\n")
            self._rest, self._cut = bytearray(rest), False
            lines = whole.split(b"\n") if b"{" in whole else []
            yield from filter(None, map(_decode, [bytes(line), *lines]))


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


class Said:
    """For agents that mark no final message: it is what they say after their last tool call."""

    def __init__(self) -> None:
        self._text = ""
        self._heard = False

    def add(self, text: str) -> None:
        self._text, self._heard = (self._text + text)[-MESSAGE_LIMIT:], True

    def aside(self) -> Iterator[AgentEvent]:
        text, self._text = self._text.strip(), ""
        if text:
            yield Text(text)

    def final(self, otherwise: str = "") -> Iterator[AgentEvent]:
        text = self._text.strip() if self._heard else otherwise
        yield from self.aside()
        yield Final(text)


class JsonAdapter(Adapter):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.said = Said()
        self._lines = Lines()
        self._streamed = False
        self._session, self._session_lines = Tail(), Lines()

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        raise NotImplementedError

    def read(self, chunk: bytes) -> Iterable[AgentEvent]:
        for event in self._lines.feed(chunk):
            self._streamed |= "type" in event
            with contextlib.suppress(*MALFORMED):
                yield from self.translate(event)

    def find_session(self) -> Path | None:
        """The file where the agent keeps figures that its stream lacks, once that exists."""
        return None

    def translate_session(self, event: Event) -> Iterator[AgentEvent]:
        raise NotImplementedError

    def poll(self) -> Iterable[AgentEvent]:
        if not self._session.path:
            self._session.path = self.find_session()
        for event in self._session_lines.feed(self._session.read()):
            with contextlib.suppress(*MALFORMED):
                yield from self.translate_session(event)

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from self.read(b"\n")
        if self._streamed:
            return
        text = self.tail.decode(errors="replace")  # a wrapper may have turned the stream off
        if exit_code == 0:
            yield Final(text)
        elif exit_code < 126 and len(text) < 500:  # it gave up before its first event: an error
            yield from self.failed(text.strip() or stderr)

    def failed(self, text: str, status: int | None = None) -> Iterator[Fault]:
        """The fault that an error event describes, if it is of a known kind."""
        self.error = text
        if fault := classify(text, status, self.login):
            yield fault


def count(figures: Event, key: str) -> int:
    value = figures.get(key)
    return int(value) if isinstance(value, int | float) and 0 < value < 1e15 else 0


def usage_of(figures: Event, keys: tuple[str, str, str, str]) -> Usage:
    given, written, made, read = (count(figures, key) for key in keys)
    return Usage(input=given, cache_write=written, output=made, cache_read=read)


def dollars(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e15 else None


def tool_call(call: object, name: str, given: Event, kinds: Kinds) -> ToolCall:
    keys = ("command", "file_path", "filePath", "notebook_path", "path") if name in kinds else ()
    target = next(filter(None, map(given.get, keys)), name)
    kind = kinds.get(name, "other")
    return ToolCall(str(call), kind, str(target), change_of(given) if kind == "edit" else "")


def tool_result(call: object, output: object, failed: bool) -> ToolResult:
    text = (output if isinstance(output, str) else str(output or "")).encode()
    end = text[-2048:].decode(errors="ignore") if failed else ""
    return ToolResult(str(call), failed, len(text), end)
