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
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.usage = Usage()
        self._read = len(adapter.request.prompt.encode(errors="replace"))
        self._written = 0
        self._reports_usage = self._reports_context = False

    def measure(self, events: Sequence[AgentEvent]) -> Iterator[AgentEvent]:
        """The same events, with the figures that the agent left out."""
        read, written = self._read, self._written
        for event in events:
            match event:
                case Spent(usage):
                    self._reports_usage = True
                    event = self._spend(usage)
                case Context():
                    self._reports_context = True
                case Text(text) | ToolCall(target=text):
                    self._written += len(text)
                case ToolResult(size=size):
                    self._read += min(size, RESULT_LIMIT) + 1
                case Final(text):
                    self._written = max(self._written, len(text))
            yield event
            if isinstance(event, Spent) and self._cannot_be_priced():
                yield Fault("fatal", UNPRICED.format(self.adapter.model or "this agent's model"))
        if not self._reports_usage and (read, written) != (self._read, self._written):
            given, made = estimate_tokens(self._read), estimate_tokens(self._written)
            yield self._spend(Usage(input=given, output=made, estimated=True))
        if not self._reports_context and read != self._read:
            tokens = estimate_tokens(self._read + self._written)
            yield Context(tokens, self.adapter.window, estimated=True)

    def close(self) -> Iterator[Spent]:
        if (priced := self._priced(self.usage)) != self.usage:
            self.usage = priced
            yield Spent(priced)

    def _spend(self, usage: Usage) -> Spent:
        """Prices are slow to load, so without a limit on money they wait until the end."""
        self.usage = usage if self.adapter.request.max_cost is None else self._priced(usage)
        return Spent(self.usage)

    def _cannot_be_priced(self) -> bool:
        adapter = self.adapter
        needed = adapter.request.max_cost is not None and self.usage.tokens
        return bool(
            needed
            and self.usage.cost is None
            and not adapter.measures_cost(adapter.model or "unknown")
        )

    def _priced(self, usage: Usage) -> Usage:
        if usage.cost is not None or not self.adapter.programs:  # any command may ignore --model
            return usage
        return replace(usage, cost=price(usage, self.adapter.model))
