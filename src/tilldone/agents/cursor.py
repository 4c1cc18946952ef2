"""Cursor's agent, through `cursor-agent -p`. Written from its documentation."""

from collections.abc import Iterable, Iterator

from tilldone.agents.adapter import Flags, Launch
from tilldone.agents.jsonl import JsonAdapter, Kinds, tool_call, tool_result, usage_of
from tilldone.agents.lines import Event
from tilldone.rules.stream import AgentEvent, Spent

KINDS: Kinds = {"read": "read", "write": "edit", "edit": "edit", "delete": "edit", "shell": "shell"}
KEYS = ("inputTokens", "cacheWriteTokens", "outputTokens", "cacheReadTokens")
OUTPUT_KEYS = ("content", "stdout", "stderr", "error")


class Cursor(JsonAdapter):
    name = "cursor"
    programs = ("cursor-agent",)  # it is also installed as `agent`, but so may anything be
    install = "Install it from https://cursor.com/cli."
    login = "Run `cursor-agent login`, or set CURSOR_API_KEY"
    rights = "It edits files and runs any shell command, without asking."
    state = (".cursor", ".config/cursor")

    def launch(self) -> Launch:
        flags: Flags = {
            "--output-format": "stream-json",
            "--force -f --yolo --mode": True,
            "--trust": True,
            "--workspace": str(self.request.root),
            "--model": self.model,
        }
        return Launch(["cursor-agent", "-p", *self.flags(flags)])

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                self.said.add("".join(block.get("text", "") for block in blocks) + "\n")
            case {"type": "tool_call", "tool_call": dict(tools)}:
                yield from self._tool(event, tools)
            case {"type": "result"}:
                if event.get("is_error"):
                    yield from self.failed(str(event.get("result") or "Cursor failed"))
                else:
                    self.done = True
                    # `result` joins all that it said, so it serves only when nothing was streamed.
                    yield from self.said.final(otherwise=str(event.get("result") or ""))
                yield Spent(usage_of(event["usage"], KEYS))

    def _tool(self, event: Event, tools: Event) -> Iterator[AgentEvent]:
        """The tool is named by a key, such as `readToolCall`."""
        key = next((key for key in tools if key.endswith("ToolCall") or key == "function"), "")
        name = key.removesuffix("ToolCall")
        tool = tools[key]
        call = event.get("call_id")
        if event.get("subtype") == "started":
            yield from self.said.aside()
            yield tool_call(call, name, tool.get("args") or {}, KINDS)
        else:
            yield from self._tool_result(call, name, tool["result"] or {"success": {}})

    def _tool_result(self, call: object, name: str, result: Event) -> Iterator[AgentEvent]:
        """The result's one key names the outcome, such as `success` or `rejected`."""
        outcome, detail = next(iter(result.items()))
        output = "".join(str(detail.get(part) or "") for part in OUTPUT_KEYS)
        failed = outcome != "success" or bool(detail.get("exitCode"))
        yield tool_result(call, output, failed)
        if outcome in ("rejected", "permissionDenied") and KINDS.get(name) != "read":
            self.refused = name

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        yield from super().finish(exit_code, stderr)
        if exit_code == 1 and not self.done:  # a failure ends its stream with no event
            yield from self.failed(stderr)
