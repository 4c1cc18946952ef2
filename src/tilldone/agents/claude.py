"""Claude Code, through `claude -p`."""

import json
import re
import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tilldone.agents.adapter import Flags, Launch, Request
from tilldone.agents.faults import LONG_WAIT
from tilldone.agents.jsonl import (
    JsonAdapter,
    Kinds,
    count,
    dollars,
    tool_call,
    tool_result,
    usage_of,
)
from tilldone.agents.lines import Event
from tilldone.rules.stream import AgentEvent, Context, Final, Spent, Text
from tilldone.rules.usage import Usage

KINDS: Kinds = {
    "Read": "read",
    "Bash": "shell",
    "Write": "edit",
    "Edit": "edit",
    "MultiEdit": "edit",
    "NotebookEdit": "edit",
}
STATUSES = {
    "authentication_failed": 401,
    "billing_error": 402,
    "model_not_found": 404,
    "rate_limit": 429,
    "server_error": 500,
}
# It names the window only in its result, which is too late for rotation.
LONG_WINDOW_MODEL = re.compile(r"\[1m\]|claude-[a-z]+-[5-9]")
LONG_WINDOW = 1_000_000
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
        self._earlier = Usage()  # of the messages that have left `_recent`
        self._recent: dict[str, Usage] = {}  # by message: each of its blocks repeats the figures
        self._streaming = ""  # the id of the message that is arriving
        self._status: int | None = None  # the HTTP status of an error not yet reported
        self._resets: float | None = None  # when the limit that it has hit ends

    @classmethod
    def measures_cost(cls, model: str | None) -> bool:
        return True

    def launch(self) -> Launch:
        request = self.request
        is_worker = request.role == "worker"
        tools = None
        if not is_worker:
            tools = "Read,Grep,Glob,Bash"
        schema = None
        if request.schema:
            schema = json.dumps(request.schema)
        budget = None
        if request.max_cost is not None:
            budget = f"{max(request.max_cost, 0.0001):.4f}"
        flags: Flags = {
            "--output-format": "stream-json",
            "--verbose": True,
            "--include-partial-messages --output-format": True,  # for output tokens, as they come
            "--permission-mode --dangerously-skip-permissions": "acceptEdits",
            "--allowedTools --allowed-tools": "Bash",
            "--tools": tools,
            "--no-session-persistence": not is_worker,
            "--model": request.model,
            "--json-schema": schema,
            "--max-budget-usd": budget,
        }
        argv = ["claude", "-p"]
        if request.cwd != request.root:
            argv += ["--add-dir", str(request.root)]
        return Launch([*argv, *self.flags(flags)], ENV)

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "stream_event", "event": dict(partial)}:
                yield from self._partial_message(partial)
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self._begin(model)
            case {"type": "system", "subtype": "api_retry"}:
                yield from self._retry(event)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as info}:
                self._resets = count(info, "resetsAt") or None
            case {"type": "assistant"}:
                yield from self._assistant(event)
            case {"type": "user", "message": {"content": list(blocks)}}:
                yield from _tool_results(blocks)
            case {"type": "result"}:
                yield from self._outcome(event)
                yield from self._total(event)
                self._note_denials(event)

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if self._status or (self._resets and exit_code == 1):
            yield from self._failed(self.error or "Usage limit reached")

    def _begin(self, model: str) -> None:
        self.done = False
        self.model = model
        if LONG_WINDOW_MODEL.search(model):
            self.window = LONG_WINDOW

    def _partial_message(self, partial: Event) -> Iterator[AgentEvent]:
        match partial:
            case {"type": "message_start", "message": message}:
                self._streaming = str(message["id"])
                yield self._spent(self._streaming, message["usage"])
            case {"type": "message_delta", "usage": figures}:
                yield self._spent(self._streaming, figures)

    def _assistant(self, event: Event) -> Iterator[AgentEvent]:
        from_subagent = bool(event.get("parent_tool_use_id"))
        match event:
            case {"error": str(error)} if not from_subagent:
                self._status = STATUSES.get(error)
                self.error = _text(event["message"].get("content")) or error
            case {"message": dict(message)}:
                self.error = ""
                self._status = None
                figures = message.get("usage")
                if isinstance(figures, dict):
                    yield self._spent(str(message.get("id") or time.monotonic_ns()), figures)
                    if not from_subagent:  # which has a context of its own
                        yield from self._context(figures)
                yield from _texts_and_calls(message["content"])

    def _context(self, figures: Event) -> Iterator[Context]:
        tokens = usage_of(figures, KEYS).prompt_tokens
        if tokens > self.window:
            self.window = LONG_WINDOW
        if tokens:
            yield Context(tokens, self.window)

    def _spent(self, message: str, figures: Event) -> Spent:
        """The running total, once this message's figures are brought up to date."""
        new = usage_of(figures, KEYS)
        old = self._recent.get(message, Usage())
        fields = ("input", "cache_write", "output", "cache_read")
        most = {name: max(getattr(new, name), getattr(old, name)) for name in fields}
        self._recent[message] = Usage(**most)
        if len(self._recent) > 16:
            self._earlier += self._recent.pop(next(iter(self._recent)))
        return Spent(sum(self._recent.values(), self._earlier))

    def _retry(self, event: Event) -> Iterator[AgentEvent]:
        """Report a fault where the retry cannot help, or would come only after a long wait."""
        status = count(event, "error_status")
        delay = count(event, "retry_delay_ms") / 1000
        if status == 401 or (status == 429 and delay > LONG_WAIT):
            self._status = status
            self._resets = time.time() + delay
            yield from self._failed(f"API error {status} ({event.get('error')})")

    def _outcome(self, result: Event) -> Iterator[AgentEvent]:
        """The final message, or the fault that the result reports."""
        text = str(result.get("result") or "")
        subtype = str(result.get("subtype"))
        if result.get("is_error") or subtype.startswith("error") or self._status:
            self._status = count(result, "api_error_status") or self._status
            yield from self._failed(text or self.error or str(result.get("errors") or subtype))
            return
        self.done = True
        self.error = ""
        self._resets = None
        if result.get("structured_output") is not None:
            text = json.dumps(result["structured_output"])
        yield Final(text)

    def _total(self, result: Event) -> Iterator[Spent]:
        """The largest of three totals. Any may be missing, and only one counts compaction."""
        models = result.get("modelUsage") or {}
        by_model = sum((usage_of(figures, MODEL_KEYS) for figures in models.values()), Usage())
        reported = usage_of(result.get("usage") or {}, KEYS)
        streamed = sum(self._recent.values(), self._earlier)
        largest = max(by_model, reported, streamed, key=lambda usage: usage.tokens)
        cost = dollars(result.get("total_cost_usd"))
        if largest.tokens or cost is not None:
            yield Spent(replace(largest, cost=cost))

    def _note_denials(self, result: Event) -> None:
        for denial in result.get("permission_denials") or ():
            if KINDS.get(denial["tool_name"]) in ("edit", "shell"):
                self.refused = denial["tool_name"]

    def _failed(self, text: str) -> Iterator[AgentEvent]:
        """Like `failed`, with the status and the time of reset that earlier events gave."""
        status = self._status
        resets = self._resets
        self._status = None
        self._resets = None
        if resets and not status:
            status = 429
        for fault in self.failed(text, status):
            if resets and fault.kind == "limit":
                fault = replace(fault, until=resets)
            yield fault


def _texts_and_calls(blocks: list[Event]) -> Iterator[AgentEvent]:
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)}:
                yield Text(text)
            case {"type": "tool_use", "name": str(name), "input": dict(given)}:
                yield tool_call(block.get("id"), name, given, KINDS)


def _tool_results(blocks: list[Event]) -> Iterator[AgentEvent]:
    for block in blocks:
        if block.get("type") == "tool_result":
            output = _text(block.get("content"))
            yield tool_result(block.get("tool_use_id"), output, bool(block.get("is_error")))


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(str(block.get("text", "")) for block in content)
    return str(content or "")
