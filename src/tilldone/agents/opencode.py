"""OpenCode, through `opencode run`."""

import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tilldone.agents.adapter import Flags, Launch, Request
from tilldone.agents.jsonl import Event, JsonAdapter, Kinds, count, dollars, tool_call, tool_result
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
                yield from self.said.aside()
                yield tool_call(part.get("callID"), name, state.get("input") or {}, KINDS)
                error = str(state.get("error") or "")
                failed = bool(error or (state.get("metadata") or {}).get("exit"))
                yield tool_result(
                    part.get("callID"), state.get("output") or error, failed or name == "invalid"
                )
                if name == "invalid" or "rejected permission" in error or "prevents you" in error:
                    self.refused = error or str(state.get("output"))
            case {"type": "step_finish", "part": dict(part)}:
                self.done = part.get("reason") == "stop"
                tokens = part["tokens"]
                step = Usage(
                    input=count(tokens, "input"),
                    cache_write=count(tokens.get("cache", {}), "write"),
                    output=count(tokens, "output") + count(tokens, "reasoning"),
                    cache_read=count(tokens.get("cache", {}), "read"),
                    cost=dollars(part.get("cost")),
                )
                self._total += step
                yield Spent(self._total)
                yield Context(step.input + step.cache_write + step.cache_read, self.window)
            case {"type": "error", "error": {"name": str(name)} as error}:
                self.done, data = False, error.get("data") or {}
                status = STATUSES.get(name) or count(data, "statusCode")
                status = status or (503 if data.get("isRetryable") else 0)
                wait = str((data.get("responseHeaders") or {}).get("retry-after"))
                for fault in self.failed(str(data.get("message") or name), status):
                    timed = fault.kind == "limit" and wait.isdigit()
                    yield replace(fault, until=time.time() + int(wait)) if timed else fault

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if self.done:
            yield from self.said.final()
