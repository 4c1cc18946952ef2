"""Add up what Claude Code and its subagents spend, while they work.

The stream gives a subagent's messages with the count of output tokens that they began with, which
is 1. The true count is in the file that Claude Code keeps for each subagent, so those are followed.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tilldone.agents.jsonl import dollars, usage_of
from tilldone.agents.ledger import SubagentFiles, tokens_beyond
from tilldone.agents.lines import Event
from tilldone.rules.stream import AgentEvent, Spent, SubagentSpent
from tilldone.rules.usage import Usage

KEYS = ("input_tokens", "cache_creation_input_tokens", "output_tokens", "cache_read_input_tokens")
MODEL_KEYS = ("inputTokens", "cacheCreationInputTokens", "outputTokens", "cacheReadInputTokens")
REMEMBERED = 2000  # messages whose figures may still be repeated
SESSION_ID = re.compile(r"[\w-]{1,64}")  # safe to put in a glob


class _Tally:
    """A total of messages. Each message is reported several times, with figures that only grow."""

    def __init__(self) -> None:
        self.total = Usage()
        self._messages: dict[str, Usage] = {}

    def enter(self, message: str, figures: Event) -> None:
        new = usage_of(figures, KEYS)
        old = self._messages.get(message, Usage())
        more = tokens_beyond(new, old)
        self._messages[message] = old + more
        self.total += more
        if len(self._messages) > REMEMBERED:
            del self._messages[next(iter(self._messages))]


class Spending:
    """The running totals of one Claude Code process."""

    def __init__(self) -> None:
        self._own = _Tally()
        self._subagents: dict[str, _Tally] = {}  # by model, since each has its price
        self._session = ""  # empty while there are no files to follow
        self._folder: Path | None = None
        self._files = SubagentFiles(self._translate_subagent)

    def own(self, message: str, figures: Event) -> Spent:
        """Bring one message of the agent itself up to date."""
        self._own.enter(message, figures)
        return Spent(self._own.total)

    def subagent(self, message: Event) -> SubagentSpent:
        """Bring one message of a subagent up to date."""
        model = str(message.get("model") or "")
        tally = self._subagents.setdefault(model, _Tally())
        tally.enter(str(message.get("id")), message["usage"])
        return SubagentSpent(model, tally.total, model or None)

    def expect_subagents(self, session: str) -> None:
        """Follow the files of this session's subagents from now on."""
        if SESSION_ID.fullmatch(session):
            self._session = session

    def follow(self, config: Path) -> Iterator[AgentEvent]:
        """What is new in the subagents' files. `config` is Claude Code's own folder."""
        if not self._session:
            return
        if self._folder is None:
            self._folder = next(config.glob(f"projects/*/{self._session}/subagents"), None)
        if self._folder is None:
            return
        yield from self._files.poll(self._folder.rglob("agent-*.jsonl"))

    def _translate_subagent(self, _: Path, entry: Event) -> Iterator[SubagentSpent]:
        if entry["type"] == "assistant":
            yield self.subagent(entry["message"])

    def close(self, result: Event) -> Iterator[Spent | SubagentSpent]:
        """The largest of three totals. Any may be missing, and only one counts compaction."""
        self._session = ""
        models = result.get("modelUsage") or {}
        by_model = sum((usage_of(figures, MODEL_KEYS) for figures in models.values()), Usage())
        reported = usage_of(result.get("usage") or {}, KEYS)
        streamed = sum((tally.total for tally in self._subagents.values()), self._own.total)
        largest = max(by_model, reported, streamed, key=lambda usage: usage.tokens)
        cost = dollars(result.get("total_cost_usd"))
        if not largest.tokens and cost is None:
            return
        for model in self._subagents:  # the total holds them from here on
            yield SubagentSpent(model, Usage())
        yield Spent(replace(largest, cost=cost))
