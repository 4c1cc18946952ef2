"""The common part of agents that print one JSON event a line."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar, Literal

from msgspec.structs import replace

from tilldone.agents.adapter import MESSAGE_LIMIT, Adapter, Request
from tilldone.agents.faults import classify
from tilldone.agents.lines import MALFORMED, Event, Lines
from tilldone.agents.tail import Tail
from tilldone.rules.stream import AgentEvent, Fault, Final, Text, ToolCall, ToolResult, change_of
from tilldone.rules.usage import Usage

Kinds = dict[str, Literal["read", "edit", "shell", "other"]]  # by the name of a tool

# The keys of a tool's input that may name what it works on, in order of preference.
TARGET_KEYS = ("command", "file_path", "filePath", "notebook_path", "path")


class Said:
    """For agents that mark no final message: it is what they say after their last tool call."""

    def __init__(self) -> None:
        self._text = ""
        self._heard = False

    def add(self, text: str) -> None:
        self._text = (self._text + text)[-MESSAGE_LIMIT:]
        self._heard = True

    def aside(self) -> Iterator[AgentEvent]:
        """Give what was said so far as a remark on the way, and start afresh."""
        text = self._text.strip()
        self._text = ""
        if text:
            yield Text(text)

    def final(self, otherwise: str = "") -> Iterator[AgentEvent]:
        """Give the final message, which is `otherwise` if the agent never said anything."""
        text = otherwise
        if self._heard:
            text = self._text.strip()
        yield from self.aside()
        yield Final(text)


class JsonAdapter(Adapter):
    """A subclass translates events. One that it cannot read is skipped."""

    stream: ClassVar[Literal["events", "late_calls", "text"]] = "events"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.said = Said()
        self._lines = Lines()
        self._streamed = False
        self._session = Tail()
        self._session_lines = Lines()

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        """The common events for one event on stdout."""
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
        """The common events for one line of the session file."""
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
    """The number under the key, or 0 if it is missing or absurd."""
    value = figures.get(key)
    if isinstance(value, int | float) and 0 < value < 1e15:
        return int(value)
    return 0


def usage_of(figures: Event, keys: tuple[str, str, str, str]) -> Usage:
    """`keys` are the agent's names for input, cache write, output and cache read."""
    given, written, made, read = (count(figures, key) for key in keys)
    return Usage(input=given, cache_write=written, output=made, cache_read=read)


def usage_of_whole_prompt(figures: Event, keys: tuple[str, str, str, str]) -> Usage:
    """Like `usage_of`, for an agent whose count of input includes the cache."""
    usage = usage_of(figures, keys)
    return replace(usage, input=max(usage.input - usage.cache_write - usage.cache_read, 0))


def dollars(value: object) -> float | None:
    """The value as a cost, or None if it is missing or absurd."""
    if isinstance(value, int | float) and 0 <= value < 1e15:
        return float(value)
    return None


def tool_call(call: object, name: str, given: Event, kinds: Kinds) -> ToolCall:
    """The event for a call of the tool `name` with the input `given`."""
    if name not in kinds:
        return ToolCall(str(call), "other", str(name))
    target = next(filter(None, map(given.get, TARGET_KEYS)), name)
    change = ""
    if kinds[name] == "edit":
        change = change_of(given)
    return ToolCall(str(call), kinds[name], str(target), change)


def tool_result(call: object, output: object, failed: bool) -> ToolResult:
    """The event for a call's result. Only of a failure is any text kept."""
    data = str(output or "").encode()
    end = ""
    if failed:
        end = data[-2048:].decode(errors="ignore")
    return ToolResult(str(call), failed, len(data), end)
