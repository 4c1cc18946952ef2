"""Any Agent Client Protocol agent, through the bridge in acp_bridge.py."""

import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tilldone.agents.adapter import Adapter, Launch, Request
from tilldone.agents.jsonl import JsonAdapter, Kinds, count, dollars, tool_call, tool_result
from tilldone.agents.lines import Event
from tilldone.agents.registry import NAMES, adapter_for
from tilldone.errors import BadInput
from tilldone.rules.stream import AgentEvent, Context, Denied, Fault, Note, Spent
from tilldone.rules.usage import Usage

KINDS: Kinds = {
    "read": "read",
    "edit": "edit",
    "delete": "edit",
    "move": "edit",
    "execute": "shell",
}
AUTH_REQUIRED = -32000
STOPS = {  # the reasons for a stop that is no normal end
    "refusal": Fault("fatal", "The model refused the task. Reword it, or choose another --model."),
    "max_tokens": Fault("overflow", "The agent reached its limit of tokens"),
    "max_turn_requests": Fault("overflow", "The agent reached its limit of requests in one turn"),
}
REMEDY = "The agent offered no way to allow it, so allow it in the agent's own settings."
LOOSE_BUDGET = (
    "An ACP agent need not report all that it spends, nor its subagents, so a worker can pass the "
    "budget. An agent that has its own name for --agent is counted by the request."
)
UNKNOWN_STATE = (
    "tilldone does not know where this agent keeps its state, so --sandbox leaves that read-only. "
    "If the agent fails, point it at a temporary folder, or run without --sandbox."
)


class Acp(JsonAdapter):
    name = "acp"
    install = "Name its program with --agent-arg."
    rights = "Whatever it asks permission for is allowed."

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._calls: dict[str, Event] = {}  # an update has only the fields that changed
        self._least = Usage()  # what it has spent at least, judged by its context
        self._used_tools = False
        self._message_id: object = None

    def _known_agent(self) -> Adapter | None:
        """The named agent that the command starts, also through a launcher such as npx."""
        for argument in self.request.args:
            for name in NAMES:
                if name != self.name and Path(argument).name.startswith(name):
                    known = adapter_for(name)(self.request)
                    known.env = self.env
                    return known
        return None

    def writable(self) -> list[Path]:
        known = self._known_agent()
        if known:
            return known.writable()
        return []

    def launch(self) -> Launch:
        request = self.request
        if not request.args:
            raise BadInput("--agent acp needs a program: --agent-arg opencode --agent-arg acp.")
        if request.budgeted:
            self.notes.append(Note(LOOSE_BUDGET))
        if request.sandboxed and not self._known_agent():
            self.notes.append(Note(UNKNOWN_STATE))
        bridge = [sys.executable, "-P", "-m", "tilldone.agents.acp_bridge"]
        return Launch([*bridge, str(request.root), request.model or "", *request.args])

    def translate(self, event: Event) -> Iterator[AgentEvent]:
        match event:
            case {"type": "agent_message_chunk", "content": {"text": str(text)}}:
                yield from self._chunk(event.get("messageId"), text)
            case {"type": "tool_call" | "tool_call_update", "toolCallId": str(key)}:
                yield from self._tool(key, event)
            case {"type": "usage_update"}:
                yield from self._usage_update(event)
            case {"type": "result"}:
                yield from self._result(event)
            case {"type": "denied"}:
                yield Denied(str(event.get("title") or "a tool"), REMEDY)
            case {"type": "unfit", "message": str(text)}:
                yield Fault("fatal", text)
            case {"type": "error", "message": str(text)}:
                yield from self.failed(text, _http_status(event, text))

    def _chunk(self, message_id: object, text: str) -> Iterator[AgentEvent]:
        if message_id and message_id != self._message_id:
            self._message_id = message_id
            yield from self.said.aside()
        self.said.add(text)

    def _usage_update(self, event: Event) -> Iterator[AgentEvent]:
        used = count(event, "used")
        if not used:
            return
        cost = event.get("cost") or {}
        spent = None
        if cost.get("currency") == "USD":
            spent = dollars(cost.get("amount"))
        # Whatever is in the context has been paid for at least once.
        self._least = Usage(input=max(used, self._least.input), cost=spent, estimated=True)
        yield Spent(self._least)
        yield Context(used, count(event, "size") or self.window)

    def _result(self, event: Event) -> Iterator[AgentEvent]:
        reason = str(event.get("stopReason"))
        if reason in STOPS:
            yield from self.said.aside()
            yield STOPS[reason]
        else:
            self.done = reason != "cancelled"
            yield from self.said.final()
        if not event.get("usage"):
            return
        usage = _usage(event["usage"])
        # Some agents report their last request alone.
        only_last_request = self._used_tools and usage.prompt_tokens <= self._least.input
        if not only_last_request:
            yield Spent(replace(usage, cost=self._least.cost))

    def _tool(self, key: str, update: Event) -> Iterator[AgentEvent]:
        self._used_tools = True
        if key not in self._calls:
            yield from self.said.aside()
        call = self._calls.setdefault(key, {})
        announced = call.get("status", "pending") != "pending"
        call.update(update)
        status = call.setdefault("status", "pending")
        if not announced and status != "pending":  # while it is pending, its input is not all there
            yield _call_event(key, call)
        if status in ("completed", "failed"):
            del self._calls[key]
            yield _result_event(key, call)


def _call_event(key: str, call: Event) -> AgentEvent:
    given = {"path": next((at["path"] for at in call.get("locations", ())), call.get("title"))}
    if isinstance(call.get("rawInput"), dict):
        given.update(call["rawInput"])
    return tool_call(key, call.get("kind", "other"), given, KINDS)


def _result_event(key: str, call: Event) -> AgentEvent:
    texts = (part.get("content", {}).get("text", "") for part in call.get("content", ()))
    failed = call["status"] == "failed"
    match call.get("rawOutput"):  # a command that exits 1 has still "completed"
        case {"exit_code": int(code)} | {"metadata": {"exit": int(code)}} if code:
            failed = True
    return tool_result(key, "".join(texts), failed)


def _http_status(error: Event, text: str) -> int | None:
    """The HTTP status that an error's code stands for, if any."""
    if error.get("code") == AUTH_REQUIRED and "auth" in text.lower():
        return 401
    code = count(error, "code")
    if 400 <= code < 600:
        return code
    return None


def _usage(figures: Event) -> Usage:
    """Split an agent's total, which is the only figure that it must give."""
    total = count(figures, "totalTokens")
    output = count(figures, "outputTokens")
    cache_write = count(figures, "cachedWriteTokens")
    cache_read = count(figures, "cachedReadTokens")
    cached = cache_write + cache_read
    # The protocol has the cache within the input, and thoughts within the output. Some agents
    # count either of them apart, which shows in a total that is more than input and output.
    counted_apart = total - count(figures, "inputTokens") - output
    if counted_apart not in (0, cached):
        output += count(figures, "thoughtTokens")
    uncached = max(total - output - cached, 0)
    return Usage(input=uncached, cache_write=cache_write, output=output, cache_read=cache_read)
