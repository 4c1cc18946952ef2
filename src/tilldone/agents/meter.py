"""What an agent has used: its own figures once it gives any, estimates from bytes until then."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tilldone.agents.adapter import Adapter
from tilldone.agents.prices import price
from tilldone.rules.stream import (
    AgentEvent,
    Context,
    Fault,
    Final,
    Spent,
    Text,
    ToolCall,
    ToolResult,
)
from tilldone.rules.usage import Usage, estimate_tokens

RESULT_LIMIT = 64 * 1024  # agents cut a tool's output before their model sees it
UNPRICED = "No price is known for {}, so --max-cost cannot be kept. Use --model, or --budget."


class Meter:
    """Keeps the running total of one agent process."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.usage = Usage()
        self._read = len(adapter.request.prompt.encode(errors="replace"))
        self._written = 0  # like `_read`, in bytes
        self._reports_usage = False
        self._reports_context = False

    def measure(self, events: Sequence[AgentEvent]) -> Iterator[AgentEvent]:
        """The same events, with the figures that the agent left out."""
        read_before = self._read
        written_before = self._written
        for event in events:
            if isinstance(event, Spent):
                yield from self._reported(event.usage)
            else:
                self._count(event)
                yield event
        read_more = self._read != read_before
        wrote_more = self._written != written_before
        if not self._reports_usage and (read_more or wrote_more):
            given = estimate_tokens(self._read)
            made = estimate_tokens(self._written)
            yield self._spend(Usage(input=given, output=made, estimated=True))
        if not self._reports_context and read_more:
            tokens = estimate_tokens(self._read + self._written)
            yield Context(tokens, self.adapter.window, estimated=True)

    def close(self) -> Iterator[Spent]:
        """The total with its price, if it had none so far."""
        priced = self._priced(self.usage)
        if priced != self.usage:
            self.usage = priced
            yield Spent(priced)

    def _reported(self, usage: Usage) -> Iterator[AgentEvent]:
        self._reports_usage = True
        yield self._spend(usage)
        if self._cannot_be_priced():
            yield Fault("fatal", UNPRICED.format(self.adapter.model or "this agent's model"))

    def _count(self, event: AgentEvent) -> None:
        match event:
            case Context():
                self._reports_context = True
            case Text(text) | ToolCall(target=text):
                self._written += len(text)
            case ToolResult(size=size):
                self._read += min(size, RESULT_LIMIT) + 1
            case Final(text):
                self._written = max(self._written, len(text))

    def _spend(self, usage: Usage) -> Spent:
        """Set the total. Prices are slow to load, so with no limit on money they come last."""
        if self.adapter.request.max_cost is not None:
            usage = self._priced(usage)
        self.usage = usage
        return Spent(usage)

    def _cannot_be_priced(self) -> bool:
        """Whether there is a limit on money, and tokens were used whose price will stay unknown."""
        adapter = self.adapter
        if adapter.request.max_cost is None or not self.usage.tokens:
            return False
        return self.usage.cost is None and not adapter.measures_cost(adapter.model or "unknown")

    def _priced(self, usage: Usage) -> Usage:
        if usage.cost is not None or not self.adapter.programs:  # any command may ignore --model
            return usage
        return replace(usage, cost=price(usage, self.adapter.model))
