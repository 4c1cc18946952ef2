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
    SubagentSpent,
    Text,
    ToolCall,
    ToolResult,
)
from tilldone.rules.usage import Usage, estimate_tokens

RESULT_LIMIT = 64 * 1024  # agents cut a tool's output before their model sees it
UNPRICED = "No price is known for {}, so --max-cost cannot be kept. Use --model, or --budget."


class Meter:
    """Keeps the running total of one agent process, with its subagents."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.usage = Usage()
        self._own = Usage()
        self._subagents: dict[str, SubagentSpent] = {}
        self._read = len(adapter.request.prompt.encode(errors="replace"))
        self._written = 0  # like `_read`, in bytes
        self._reports_usage = False
        self._reports_context = False

    def measure(self, events: Sequence[AgentEvent]) -> Iterator[AgentEvent]:
        """The same events, with the figures that the agent left out. Each `Spent` is the total."""
        read_before = self._read
        written_before = self._written
        for event in events:
            if isinstance(event, Spent | SubagentSpent):
                yield from self._reported(event)
            else:
                self._count(event)
                yield event
        read_more = self._read != read_before
        wrote_more = self._written != written_before
        if not self._reports_usage and (read_more or wrote_more):
            given = estimate_tokens(self._read)
            made = estimate_tokens(self._written)
            self._own = Usage(input=given, output=made, estimated=True)
            yield self._add_up()
        if not self._reports_context and read_more:
            tokens = estimate_tokens(self._read + self._written)
            yield Context(tokens, self.adapter.window, estimated=True)

    def close(self) -> Iterator[Spent]:
        """The total with its price, if it had none so far."""
        priced = sum((self._priced(usage, model) for usage, model in self._parts()), Usage())
        if priced != self.usage:
            self.usage = priced
            yield Spent(priced)

    def _reported(self, spent: Spent | SubagentSpent) -> Iterator[AgentEvent]:
        usage = spent.usage
        if usage.tokens and usage.cost == 0:  # what an agent says of a model that it cannot price
            usage = replace(usage, cost=None)
        if isinstance(spent, SubagentSpent):
            self._subagents[spent.id] = replace(spent, usage=usage)
            model = spent.model or self.adapter.model
        else:
            self._reports_usage = True
            self._own = usage
            model = self.adapter.model
        yield self._add_up()
        if self._cannot_be_priced(spent.usage, model):
            yield Fault("fatal", UNPRICED.format(model or "this agent's model"))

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

    def _parts(self) -> Iterator[tuple[Usage, str | None]]:
        """What the agent and each subagent have used, and with which model."""
        yield self._own, self.adapter.model
        for subagent in self._subagents.values():
            yield subagent.usage, subagent.model or self.adapter.model

    def _add_up(self) -> Spent:
        """Set the total. Prices are slow to load, so with no limit on money they come last."""
        self.usage = Usage()
        for usage, model in self._parts():
            if self.adapter.request.max_cost is not None:
                usage = self._priced(usage, model)
            self.usage += usage
        return Spent(self.usage)

    def _cannot_be_priced(self, reported: Usage, model: str | None) -> bool:
        """Whether there is a limit on money, and tokens were used whose price will stay unknown."""
        if self.adapter.request.max_cost is None or not reported.tokens or reported.cost:
            return False
        if self._priced(replace(reported, cost=None), model).cost is not None:
            return False
        may_come_later = reported.cost is None and self.adapter.measures_cost(model or "unknown")
        return not may_come_later

    def _priced(self, usage: Usage, model: str | None) -> Usage:
        if usage.cost is not None or not self.adapter.programs:  # any command may ignore --model
            return usage
        return replace(usage, cost=price(usage, model))
