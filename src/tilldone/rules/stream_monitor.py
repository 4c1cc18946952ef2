"""Watches one worker's live stream for the gutter and for a context that is filling up."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from tilldone.rules.failures import fingerprint
from tilldone.rules.stream import AgentEvent, Context, Final, Text, ToolCall, ToolResult
from tilldone.rules.text import one_line

SAME_FAILURES = 3
# Real sessions that went on to succeed have failed in one way four times, editing in between.
SAME_FAILURES_WITH_EDITS = 5
RETURNS = 2  # to an earlier content of one file: A, B, A, B
MOST_REMEMBERED = 1000


class _Streak(NamedTuple):
    """One command's failing in the same way."""

    fingerprint: str
    failures: int
    unedited: int  # how many of the latest ones had no edit between them
    edits: int  # how many edits the worker had made by the latest


class StreamMonitor:
    """`content_of` names what an edit left in its file, for edits that do not say so themselves."""

    def __init__(self, rotate_at: float, content_of: Callable[[ToolCall], str]) -> None:
        self._rotate_at = rotate_at  # a share of the window if at most 1, else tokens
        self._content_of = content_of
        self._open_calls: dict[str, ToolCall] = {}  # by id
        self._failures: dict[str, _Streak] = {}  # by command
        self._edits = 0
        self._contents: dict[str, deque[str]] = {}  # by file: what its last edits left
        self._recent_calls: deque[str] = deque(maxlen=5)
        self._context: Context | None = None
        self._last_said = ""
        self._finished = False
        self.reads: Counter[str] = Counter()  # bytes, by file or command
        self.gutter = ""  # what it kept doing

    def see(self, events: Sequence[AgentEvent]) -> Literal["gutter", "rotated"] | None:
        """Take in new events, and say why the worker should be ended now, if it should."""
        may_rotate = False
        for event in events:
            if not isinstance(event, ToolResult):
                self._remember(event)
            elif call := self._open_calls.pop(event.id, None):
                self._note_result(call, event)
                if not self._open_calls and self.is_full():  # only between tool calls
                    may_rotate = True
        self._forget_oldest()
        if self._finished or self._is_editing():
            return None
        if self.gutter:
            return "gutter"
        if may_rotate:
            return "rotated"
        return None

    def handover(self) -> str:
        """What the worker last said and did, for the one that takes over."""
        text = ""
        if self._last_said.strip():
            text += f'It last said: "{one_line(self._last_said, 400)}". '
        if self._recent_calls:
            text += f"Its last actions: {'; '.join(self._recent_calls)}."
        return text

    def is_full(self) -> bool:
        """Whether the context has reached the size at which a worker is rotated."""
        if self._context is None:
            return False
        limit = self._rotate_at
        if limit <= 1:
            limit *= self._context.window
        return 0 < limit <= self._context.tokens

    def _remember(self, event: AgentEvent) -> None:
        match event:
            case Text():
                self._last_said = event.text
            case Context():
                self._context = event
            case Final():
                self._finished = True
            case ToolCall():
                self._open_calls[event.id] = event
                self._recent_calls.append(f"{event.kind} {one_line(event.target, 100)}")

    def _forget_oldest(self) -> None:
        for memory in (self._open_calls, self._failures, self._contents, self.reads):
            while len(memory) > MOST_REMEMBERED:
                del memory[next(iter(memory))]

    def _is_editing(self) -> bool:
        return any(call.kind == "edit" for call in self._open_calls.values())

    def _note_result(self, call: ToolCall, result: ToolResult) -> None:
        name = one_line(call.target, 120)
        if call.kind == "edit":
            if not result.failed:
                self._note_edit(call, name)
            return
        if call.kind == "shell":
            self._note_command(call, result, name)
            name = f"$ {name}"
        if result.size:
            self.reads[name] += result.size

    def _note_command(self, call: ToolCall, result: ToolResult, name: str) -> None:
        """Tests that fail differently after each edit are ordinary work, not a gutter."""
        last = self._failures.pop(call.target, None)
        if not result.failed:
            self._edits += 1  # many agents edit through the shell, so it may have been one
            return
        failure = fingerprint(result.text)
        failures = 1
        unedited = 1
        if last and last.fingerprint == failure:
            failures += last.failures
            if last.edits == self._edits:
                unedited += last.unedited
        self._failures[call.target] = _Streak(failure, failures, unedited, self._edits)
        if unedited >= SAME_FAILURES or failures >= SAME_FAILURES_WITH_EDITS:
            self.gutter = f"`{name}` failed the same way {failures} times"

    def _note_edit(self, call: ToolCall, name: str) -> None:
        self._edits += 1
        contents = self._contents.setdefault(call.target, deque(maxlen=8))
        content = call.change or self._content_of(call)  # the file may be several edits ahead
        if not contents or contents[-1] != content:
            contents.append(content)
        if len(contents) - len(set(contents)) >= RETURNS:
            self.gutter = f"{name} was rewritten back and forth"
