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


class ChatTurn:
    def __init__(self, binding: Binding, payload: Mapping[str, Any], state: State) -> None:
        facts = [fact for fact, _ in _lines(binding.seen, 0)]
        calls = [fact for fact in facts if "kind" in fact]
        said = [fact["said"] for fact in facts if "said" in fact]
        transcript = _Transcript(binding, payload, state)
        final = payload.get("last_assistant_message")
        self.message = final if isinstance(final, str) else said[-1] if said else transcript.final
        self.transcript_offset, self.interrupted = transcript.offset, transcript.interrupted

        read = estimate_tokens(sum(call["size"] for call in calls if call["kind"] != "edit"))
        written = estimate_tokens(len(self.message))
        self.tokens = binding.tokens + read + written
        self.usage = transcript.usage or Usage(input=read, output=written, estimated=True)
        window = (payload.get("context_window") or {}).get("context_window_size")
        self.context = Context(
            max(self.tokens, transcript.tokens),
            window or transcript.window,
            estimated=self.tokens > transcript.tokens,
        )
        monitor = StreamMonitor(state.settings.rotate_at, lambda edit: edit.id)
        monitor.see([self.context, *(event for call in calls for event in _events(call))])
        self.gutter, self.reads = monitor.gutter, tuple(monitor.reads.most_common(200))
        monitor.gutter = ""  # which would hide a full context
        self.full = bool(monitor.see([ToolCall("", "other", ""), ToolResult("")]))


class _Transcript:
    """This turn's part. Claude Code's has the form of its stream, so its adapter reads it."""

    def __init__(self, binding: Binding, payload: Mapping[str, Any], state: State) -> None:
        root = Path(state.place.root)
        request = Request(role="worker", prompt="", prompt_file=root, root=root, cwd=root)
        adapter, model = adapter_for("claude")(request), None
        self.final, self.interrupted, self.tokens = "", False, 0
        self.usage: Usage | None = None
        self.offset = binding.transcript_offset
        for entry, end in _lines(payload.get("transcript_path"), self.offset):
            self.offset, role = end, entry.get("type") or entry.get("role")
            if role not in ("user", "assistant") or not isinstance(entry.get("message"), dict):
                continue
            text, model = _text(entry["message"]), entry["message"].get("model") or model
            self.final = (text or self.final) if role == "assistant" else ""
            self.interrupted |= role == "user" and text.startswith(INTERRUPTED)
            for event in adapter.feed(json.dumps(entry).encode() + b"\n"):
                self.usage = event.usage if isinstance(event, Spent) else self.usage
                self.tokens = event.tokens if isinstance(event, Context) else self.tokens
        self.window = adapter.window
        if self.usage:
            self.usage = replace(self.usage, cost=price(self.usage, model))


def transcript_end(payload: Mapping[str, Any]) -> int:
    path = payload.get("transcript_path")
    return os.path.getsize(path) if isinstance(path, str) and os.path.isfile(path) else 0


def _lines(path: object, offset: int) -> Iterator[tuple[dict[str, Any], int]]:
    """Each whole object of a JSON Lines file, and where it ends."""
    if not (isinstance(path, str) and os.path.isfile(path)):
        return
    with open(path, "rb") as file:
        file.seek(offset if offset <= os.path.getsize(path) else 0)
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


def _events(call: Mapping[str, Any]) -> tuple[AgentEvent, AgentEvent]:
    """The file has changed since, so an edit's id is the checksum of what it left."""
    name, failure = str(call.get("content", "")), call.get("failure", "")
    result = ToolResult(name, bool(failure), call["size"], failure)
    return ToolCall(name, call["kind"], call["target"]), result
