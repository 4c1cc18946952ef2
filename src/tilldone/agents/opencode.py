"""OpenCode, through `opencode run`."""

import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tilldone.agents.adapter import Flags, Launch, Request
from tilldone.agents.jsonl import JsonAdapter, Kinds, count, dollars, tool_call, tool_result
from tilldone.agents.lines import Event
from tilldone.rules.stream import AgentEvent, Context, Spent
from tilldone.rules.usage import Usage

KINDS: Kinds = {
    "read": "read",
    "write": "edit",
    "edit": "edit",
    "apply_patch": "edit",
    "bash": "shell",
}
# It would repeat a request that overflows for ever.
STATUSES = {"ProviderAuthError": 401, "ContextOverflowError": 413}
UNAVAILABLE_TOOL = "invalid"  # its name for a call of a tool that the model does not have


class Opencode(JsonAdapter):
    name = "opencode"
    programs = ("opencode",)
    install = "Install it with `npm install -g opencode-ai`."
    login = "Run `opencode auth login`, or set your provider's key"
    rights = "It edits files and runs any shell command, without asking."
    state = tuple(
        f"{base}/opencode" for base in (".cache", ".config", ".local/share", ".local/state")
    )
    grace = 10

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._total = Usage()

    @classmethod
    def measures_cost(cls, model: str | None) -> bool:
        return True

    def launch(self) -> Launch:
        flags: Flags = {"--format": "json", "--auto --no-auto": True, "--model -m": self.model}
        return Launch(["opencode", "run", *self.flags(flags)])

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "step_start"} | {"part": {"synthetic": True}}:
                self.done = False  # the stop was that of a summary
                yield from self.said.aside()
            case {"type": "text", "part": {"text": str(text)}}:
                self.said.add(text + "\n")
            case {"type": "tool_use", "part": {"tool": str(name), "state": dict(state)} as part}:
                yield from self._tool(part.get("callID"), name, state)
            case {"type": "step_finish", "part": dict(part)}:
                yield from self._step_finished(part)
            case {"type": "error", "error": {"name": str(name)} as error}:
                self.done = False
                yield from self._faults(name, error.get("data") or {})

    def _tool(self, call: object, name: str, state: Event) -> Iterator[AgentEvent]:
        """One event holds both the call and its result."""
        yield from self.said.aside()
        yield tool_call(call, name, state.get("input") or {}, KINDS)
        error = str(state.get("error") or "")
        metadata = state.get("metadata") or {}
        failed = bool(error or metadata.get("exit") or name == UNAVAILABLE_TOOL)
        yield tool_result(call, state.get("output") or error, failed)
        if _was_refused(name, error):
            self.refused = error or str(state.get("output"))

    def _step_finished(self, part: Event) -> Iterator[AgentEvent]:
        self.done = part.get("reason") == "stop"
        tokens = part["tokens"]
        cache = tokens.get("cache", {})
        step = Usage(
            input=count(tokens, "input"),
            cache_write=count(cache, "write"),
            output=count(tokens, "output") + count(tokens, "reasoning"),
            cache_read=count(cache, "read"),
            cost=dollars(part.get("cost")),
        )
        self._total += step
        yield Spent(self._total)
        yield Context(step.prompt_tokens, self.window)

    def _faults(self, name: str, data: Event) -> Iterator[AgentEvent]:
        status = STATUSES.get(name) or count(data, "statusCode")
        if not status and data.get("isRetryable"):
            status = 503
        headers = data.get("responseHeaders") or {}
        wait = str(headers.get("retry-after"))
        for fault in self.failed(str(data.get("message") or name), status):
            if fault.kind == "limit" and wait.isdigit():
                fault = replace(fault, until=time.time() + int(wait))
            yield fault

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if self.done:
            yield from self.said.final()


def _was_refused(tool: str, error: str) -> bool:
    return tool == UNAVAILABLE_TOOL or "rejected permission" in error or "prevents you" in error
