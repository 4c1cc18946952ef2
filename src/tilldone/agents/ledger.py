"""Add up the figures of agents that give them one request at a time."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tilldone.agents.lines import MALFORMED, Event, Lines
from tilldone.agents.tail import Tail
from tilldone.rules.stream import AgentEvent, Spent, SubagentSpent
from tilldone.rules.usage import Usage


def tokens_beyond(whole: Usage, part: Usage) -> Usage:
    """The tokens of each kind that `whole` has more than `part`, if any."""
    return Usage(
        input=max(whole.input - part.input, 0),
        cache_write=max(whole.cache_write - part.cache_write, 0),
        output=max(whole.output - part.output, 0),
        cache_read=max(whole.cache_read - part.cache_read, 0),
    )


class Ledger:
    """The agent's own total, and that of its subagents by model, since each has its own price."""

    def __init__(self) -> None:
        self.own = Usage()
        self._subagents: dict[str | None, Usage] = {}

    def add_own(self, request: Usage) -> Spent:
        self.own += request
        return Spent(self.own)

    def add_subagent(self, request: Usage, model: str | None) -> SubagentSpent:
        total = self._subagents.get(model, Usage()) + request
        self._subagents[model] = total
        return SubagentSpent(str(model), total, model)

    def settle(self, total: Usage) -> Spent:
        """Take the agent's last word, which includes its subagents, if it is more than we saw."""
        own = tokens_beyond(total, sum(self._subagents.values(), Usage()))
        self.own = max(self.own, own, key=lambda usage: usage.tokens)
        return Spent(self.own)


class SubagentFiles:
    """Follows the session files of subagents, which may appear at any time."""

    def __init__(self, translate: Callable[[Path, Event], Iterator[AgentEvent]]) -> None:
        self._translate = translate
        self._files: dict[Path, tuple[Tail, Lines]] = {}

    def poll(self, found: Iterable[Path]) -> Iterator[AgentEvent]:
        """The events for what is new in these files, and in those that were found earlier."""
        for path in found:
            if path not in self._files:
                self._files[path] = (Tail(path), Lines())
        for path, (tail, lines) in self._files.items():
            for event in lines.feed(tail.read()):
                with contextlib.suppress(*MALFORMED):
                    yield from self._translate(path, event)
