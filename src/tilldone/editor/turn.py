"""What a chat did in one turn, from what the hooks saw and from the editor's transcript."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tilldone.agents.adapter import Request
from tilldone.agents.prices import price
from tilldone.agents.registry import adapter_for
from tilldone.editor.binding import Binding
from tilldone.rules.state import State
from tilldone.rules.stream import AgentEvent, Context, Spent, ToolCall, ToolResult
from tilldone.rules.stream_monitor import StreamMonitor
from tilldone.rules.usage import Usage, estimate_tokens

LINE_LIMIT = 16 * 2**20
INTERRUPTED = "[Request interrupted by user"  # Claude Code runs no hook when the user presses Esc
SYNTHETIC = "<synthetic>"  # the model of a message that Claude Code wrote itself


class ChatTurn:
    """One turn's final message, usage and context, and whether it went in circles."""

    def __init__(self, binding: Binding, payload: Mapping[str, Any], state: State) -> None:
        facts = [fact for fact, _ in _json_lines(binding.seen, 0)]
        calls = [fact for fact in facts if "kind" in fact]
        transcript = _Transcript(binding, payload, state)
        self.message = _final_message(payload, facts, transcript.final)
        self.transcript_offset = transcript.offset
        self.interrupted = transcript.interrupted
        self.error = transcript.error  # of the service, if the turn ended in one

        read = estimate_tokens(sum(call["size"] for call in calls if call["kind"] != "edit"))
        written = estimate_tokens(len(self.message))
        self.tokens = binding.tokens + read + written  # of the whole chat, estimated
        self.usage = transcript.usage or Usage(input=read, output=written, estimated=True)
        self.context = _context(payload, transcript, self.tokens)

        monitor = _monitor_after(calls, self.context, state.settings.rotate_at)
        self.gutter = monitor.gutter
        self.reads = tuple(monitor.reads.most_common(200))
        self.full = monitor.is_full()


class _Transcript:
    """This turn's part of the editor's transcript.

    Claude Code's has the form of its stream, so its adapter reads the figures.
    """

    def __init__(self, binding: Binding, payload: Mapping[str, Any], state: State) -> None:
        root = Path(state.place.root)
        request = Request(role="worker", prompt="", prompt_file=root, root=root, cwd=root)
        self._adapter = adapter_for("claude")(request)
        self._model: str | None = None
        self.final = ""  # the assistant's last words since the user's
        self.interrupted = False
        self.error = ""
        self.tokens = 0  # in the context
        self.usage: Usage | None = None
        self.offset = binding.transcript_offset
        for entry, end in _json_lines(payload.get("transcript_path"), self.offset):
            self.offset = end
            role = entry.get("type") or entry.get("role")
            if role in ("user", "assistant") and isinstance(entry.get("message"), dict):
                self._read_message(role, entry["message"])
                self._read_figures(entry)
                self.error = ""
                if entry.get("error"):
                    self.error = self.final
        self.window = self._adapter.window
        if self.error and not self.usage:  # no model answered, so there is nothing to estimate
            self.usage = Usage()
        if self.usage:
            self.usage = replace(self.usage, cost=price(self.usage, self._model))

    def _read_message(self, role: str, message: Mapping[str, Any]) -> None:
        text = _text(message)
        if message.get("model") != SYNTHETIC:
            self._model = message.get("model") or self._model
        if role == "user":
            self.final = ""
            if text.startswith(INTERRUPTED):
                self.interrupted = True
        elif text:
            self.final = text

    def _read_figures(self, entry: Mapping[str, Any]) -> None:
        for event in self._adapter.feed(json.dumps(entry).encode() + b"\n"):
            if isinstance(event, Spent):
                self.usage = event.usage
            elif isinstance(event, Context):
                self.tokens = event.tokens


def transcript_end(payload: Mapping[str, Any]) -> int:
    """The size of the editor's transcript, which is where the next turn will begin."""
    path = payload.get("transcript_path")
    if isinstance(path, str) and os.path.isfile(path):
        return os.path.getsize(path)
    return 0


def _final_message(payload: Mapping[str, Any], facts: list[dict[str, Any]], otherwise: str) -> str:
    """Claude Code sends it with its stop, and Cursor in an earlier hook."""
    final = payload.get("last_assistant_message")
    if isinstance(final, str):
        return final
    for fact in reversed(facts):
        if "said" in fact:
            return str(fact["said"])
    return otherwise


def _context(payload: Mapping[str, Any], transcript: _Transcript, estimate: int) -> Context:
    window = (payload.get("context_window") or {}).get("context_window_size")
    return Context(
        max(estimate, transcript.tokens),
        window or transcript.window,
        estimated=estimate > transcript.tokens,
    )


def _monitor_after(
    calls: list[dict[str, Any]], context: Context, rotate_at: float
) -> StreamMonitor:
    """A monitor that has seen the turn's tool calls."""
    events: list[AgentEvent] = [context]
    for call in calls:
        # The file has changed since, so an edit's id is the checksum of what it left.
        call_id = str(call.get("content", ""))
        failure = call.get("failure", "")
        events.append(ToolCall(call_id, call["kind"], call["target"]))
        events.append(ToolResult(call_id, bool(failure), call["size"], failure))
    monitor = StreamMonitor(rotate_at, content_of=lambda edit: edit.id)
    monitor.see(events)
    return monitor


def _json_lines(path: object, offset: int) -> Iterator[tuple[dict[str, Any], int]]:
    """Each whole object of a JSON Lines file, and where it ends."""
    if not (isinstance(path, str) and os.path.isfile(path)):
        return
    with open(path, "rb") as file:
        if offset <= os.path.getsize(path):  # or else the file was replaced
            file.seek(offset)
        while line := file.readline(LINE_LIMIT):
            try:
                entry = json.loads(line)
            except (ValueError, RecursionError):
                continue
            if isinstance(entry, dict):
                yield entry, file.tell()


def _text(message: Mapping[str, Any]) -> str:
    content = message.get("content")
    if not isinstance(content, list):
        return str(content or "")
    blocks = (block for block in content if isinstance(block, dict) and "text" in block)
    return "\n".join(str(block["text"]) for block in blocks)
