"""Watches one worker's live stream for the gutter and for a context that is filling up."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Literal

from tilldone.rules.failures import fingerprint
from tilldone.rules.stream import AgentEvent, Context, Final, Text, ToolCall, ToolResult
from tilldone.rules.text import one_line

SAME_FAILURES = 3
RETURNS = 2  # to an earlier content of one file: A, B, A, B
MOST_REMEMBERED = 1000


class StreamMonitor:
    """`content_of` names what an edit left in its file, for edits that do not say so themselves."""

    def __init__(self, rotate_at: float, content_of: Callable[[ToolCall], str]) -> None:
        self._rotate_at, self._content_of = rotate_at, content_of
        self._open: dict[str, ToolCall] = {}
        self._failures: dict[str, tuple[str, int]] = {}
        self._contents: dict[str, deque[str]] = {}
        self._recent: deque[str] = deque(maxlen=5)
        self._context: Context | None = None
        self._said = ""
        self._over = False
        self.reads: Counter[str] = Counter()
        self.gutter = ""  # what it kept doing

    def see(self, events: Sequence[AgentEvent]) -> Literal["gutter", "rotated"] | None:
        """Why the worker should be ended now, if it should."""
        between_calls = False
        for event in events:
            match event:
                case Text():
                    self._said = event.text
                case Context():
                    self._context = event
                case Final():
                    self._over = True
                case ToolCall():
                    self._open[event.id] = event
                    self._recent.append(f"{event.kind} {one_line(event.target, 100)}")
                case ToolResult() if call := self._open.pop(event.id, None):
                    self._note(call, event)
                    between_calls |= not self._open and self._is_full()
        for memory in (self._open, self._failures, self._contents, self.reads):
            while len(memory) > MOST_REMEMBERED:
                del memory[next(iter(memory))]
        if self._over or any(call.kind == "edit" for call in self._open.values()):
            return None
        return "gutter" if self.gutter else "rotated" if between_calls else None

    def handover(self) -> str:
        said = f'It last said: "{one_line(self._said, 400)}". ' if self._said.strip() else ""
        return said + (f"Its last actions: {'; '.join(self._recent)}." if self._recent else "")

    def _is_full(self) -> bool:
        if self._context is None:
            return False
        scale = self._context.window if self._rotate_at <= 1 else 1
        return self._context.tokens >= self._rotate_at * scale > 0

    def _note(self, call: ToolCall, result: ToolResult) -> None:
        name = one_line(call.target, 120)
        if call.kind != "edit" and result.size:
            self.reads[f"$ {name}" if call.kind == "shell" else name] += result.size
        if call.kind == "shell":
            # Tests that fail differently after each edit are ordinary work, not a gutter.
            failure = fingerprint(result.text) if result.failed else ""
            before, count = self._failures.pop(call.target, ("", 0))
            if result.failed:
                count = count + 1 if failure == before else 1
                self._failures[call.target] = failure, count
                if count >= SAME_FAILURES:
                    self.gutter = f"`{name}` failed the same way {count} times"
        elif call.kind == "edit" and not result.failed:
            contents = self._contents.setdefault(call.target, deque(maxlen=8))
            content = call.change or self._content_of(call)  # the file may be several edits ahead
            if not contents or contents[-1] != content:
                contents.append(content)
            if len(contents) - len(set(contents)) >= RETURNS:
                self.gutter = f"{name} was rewritten back and forth"
