"""Claude Code, through `claude -p`."""

import json
import re
import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tilldone.agents.adapter import Flags, Launch, Request
from tilldone.agents.faults import LONG_WAIT
from tilldone.agents.jsonl import (
    Event,
    JsonAdapter,
    Kinds,
    count,
    dollars,
    tool_call,
    tool_result,
    usage_of,
)
from tilldone.rules.stream import AgentEvent, Context, Final, Spent, Text
from tilldone.rules.usage import Usage

KINDS: Kinds = {
    "Read": "read",
    "Bash": "shell",
    **dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit"), "edit"),
}
STATUSES = {
    "authentication_failed": 401,
    "billing_error": 402,
    "model_not_found": 404,
    "rate_limit": 429,
    "server_error": 500,
}
# It names the window only in its result, which is too late for rotation.
LONG_WINDOW = r"\[1m\]|claude-[a-z]+-[5-9]"
KEYS = ("input_tokens", "cache_creation_input_tokens", "output_tokens", "cache_read_input_tokens")
MODEL_KEYS = ("inputTokens", "cacheCreationInputTokens", "outputTokens", "cacheReadInputTokens")
ENV = {
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # they keep it alive after its result
    "CLAUDE_CODE_MAX_RETRIES": "2",  # the loop does the waiting, where the user can see it
}


class Claude(JsonAdapter):
    name = "claude"
    programs = ("claude",)
    install = "Install it with `npm install -g @anthropic-ai/claude-code`."
    login = "Run `claude` and log in, or set ANTHROPIC_API_KEY"
    rights = "It edits files and runs any shell command, without asking."
    state = (".claude", ".claude.json")

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._earlier = Usage()
        self._recent: dict[str, Usage] = {}  # by message: each of its blocks repeats the figures
        self._streaming = ""
        self._status: int | None = None
        self._resets: float | None = None

    @classmethod
    def measures_cost(cls, model: str | None) -> bool:
        return True

    def launch(self) -> Launch:
        request = self.request
        flags: Flags = {
            "--output-format": "stream-json",
            "--verbose": True,
            "--include-partial-messages --output-format": True,  # for output tokens, as they come
            "--permission-mode --dangerously-skip-permissions": "acceptEdits",
            "--allowedTools --allowed-tools": "Bash",
            "--tools": request.role != "worker" and "Read,Grep,Glob,Bash",
            "--no-session-persistence": request.role != "worker",
            "--model": request.model,
            "--json-schema": json.dumps(request.schema) if request.schema else None,
            "--max-budget-usd": request.max_cost is not None
            and f"{max(request.max_cost, 0.0001):.4f}",
        }
        whole = ["--add-dir", str(request.root)] if request.cwd != request.root else []
        return Launch(["claude", "-p", *whole, *self.flags(flags)], ENV)

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                self._streaming = str(message["id"])
                yield self._spent(self._streaming, message["usage"])
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": figures}}:
                yield self._spent(self._streaming, figures)
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self.done, self.model = False, model
                self.window = 1_000_000 if re.search(LONG_WINDOW, model) else self.window
            case {"type": "system", "subtype": "api_retry"}:
                yield from self._retry(event)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as info}:
                self._resets = count(info, "resetsAt") or None
            case {"type": "assistant", "error": str(error)} if not event.get("parent_tool_use_id"):
                self._status = STATUSES.get(error)
                self.error = _text(event["message"].get("content")) or error
            case {"type": "assistant", "message": dict(message)}:
                yield from self._assistant(message, main=not event.get("parent_tool_use_id"))
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block.get("type") == "tool_result":
                        output, failed = _text(block.get("content")), bool(block.get("is_error"))
                        yield tool_result(block.get("tool_use_id"), output, failed)
            case {"type": "result"}:
                yield from self._result(event)

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if self._status or (self._resets and exit_code == 1):
            yield from self._failed(self.error or "Usage limit reached")

    def _assistant(self, message: Event, main: bool) -> Iterator[AgentEvent]:
        self.error, self._status = "", None
        if isinstance(figures := message.get("usage"), dict):
            yield self._spent(str(message.get("id") or time.monotonic_ns()), figures)
            usage = usage_of(figures, KEYS)
            if main and (tokens := usage.input + usage.cache_write + usage.cache_read):
                self.window = 1_000_000 if tokens > self.window else self.window
                yield Context(tokens, self.window)
        for block in message["content"]:
            match block:
                case {"type": "text", "text": str(text)}:
                    yield Text(text)
                case {"type": "tool_use", "name": str(name), "input": dict(given)}:
                    yield tool_call(block.get("id"), name, given, KINDS)

    def _spent(self, message: str, figures: Event) -> Spent:
        new, old = usage_of(figures, KEYS), self._recent.get(message, Usage())
        fields = ("input", "cache_write", "output", "cache_read")
        most = {name: max(getattr(new, name), getattr(old, name)) for name in fields}
        self._recent[message] = Usage(**most)
        if len(self._recent) > 16:
            self._earlier += self._recent.pop(next(iter(self._recent)))
        return Spent(sum(self._recent.values(), self._earlier))

    def _retry(self, event: Event) -> Iterator[AgentEvent]:
        status, delay = count(event, "error_status"), count(event, "retry_delay_ms") / 1000
        if status == 401 or (status == 429 and delay > LONG_WAIT):
            self._status, self._resets = status, time.time() + delay
            yield from self._failed(f"API error {status} ({event.get('error')})")

    def _result(self, event: Event) -> Iterator[AgentEvent]:
        text, subtype = str(event.get("result") or ""), str(event.get("subtype"))
        if event.get("is_error") or subtype.startswith("error") or self._status:
            self._status = count(event, "api_error_status") or self._status
            yield from self._failed(text or self.error or str(event.get("errors") or subtype))
        else:
            self.done, self.error, self._resets = True, "", None
            answer = event.get("structured_output")
            yield Final(text if answer is None else json.dumps(answer))
        cost = dollars(event.get("total_cost_usd"))
        models = event.get("modelUsage") or {}
        totals = (
            sum(self._recent.values(), self._earlier),
            usage_of(event.get("usage") or {}, KEYS),
            sum((usage_of(figures, MODEL_KEYS) for figures in models.values()), Usage()),
        )  # only the last counts compaction, and any of them may be missing
        most = max(reversed(totals), key=lambda usage: usage.tokens)
        if most.tokens or cost is not None:
            yield Spent(replace(most, cost=cost))
        for denial in event.get("permission_denials") or ():
            if KINDS.get(denial["tool_name"]) in ("edit", "shell"):
                self.refused = denial["tool_name"]

    def _failed(self, text: str) -> Iterator[AgentEvent]:
        status, resets, self._status, self._resets = self._status, self._resets, None, None
        for fault in self.failed(text, status or (429 if resets else None)):
            yield replace(fault, until=resets) if resets and fault.kind == "limit" else fault


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(str(block.get("text", "")) for block in content)
    return str(content or "")
