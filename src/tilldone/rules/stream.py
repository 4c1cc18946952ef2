"""The few events that every agent's own stream is translated into."""

import hashlib
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from tilldone.rules.usage import Usage

Role = Literal["worker", "verifier", "gate", "planner"]


class Text(Struct, frozen=True):
    """Something the agent said on the way. Claims never count here."""

    text: str


class ToolCall(Struct, frozen=True):
    id: str
    kind: Literal["read", "edit", "shell", "other"]
    target: str  # the path, the command, or the tool's name
    change: str = ""  # for an edit, `change_of` its input


def change_of(given: Mapping[str, object]) -> str:
    """A hash of what an edit writes, or "" if the tool's input does not say."""
    endings = ("content", "text", "string", "source", "edits", "patch", "diff")
    written = [given[key] for key in sorted(given) if key.lower().endswith(endings)]
    if not written:
        return ""
    return hashlib.sha256(ascii(written).encode()).hexdigest()[:16]


class ToolResult(Struct, frozen=True):
    id: str
    failed: bool = False
    size: int = 0  # bytes that went into the context
    text: str = ""  # the end of a failure's output, at most 2 KB


class Spent(Struct, frozen=True):
    """All that this agent process has used so far: a running total."""

    usage: Usage


class SubagentSpent(Struct, frozen=True):
    """All that one subagent has used so far, where the agent's own total leaves that out."""

    id: str
    usage: Usage
    model: str | None = None  # if it may differ from the agent's


class Denied(Struct, frozen=True):
    """The agent was not allowed one use of a tool."""

    tool: str
    remedy: str  # a full sentence that tells the user how to allow it


class Note(Struct, frozen=True):
    """Something that the user should know. A run shows each text once."""

    text: str


class Context(Struct, frozen=True):
    """How full the model's context is now."""

    tokens: int
    window: int
    estimated: bool = False


class Fault(Struct, frozen=True, omit_defaults=True):
    """The agent could not do its job. Read from its error events, never from prose.

    limit: a rate or usage limit; outage: an overloaded service or a broken stream;
    overflow: the context is full; capped: the account has no credit or allowance left, so only
    another agent can go on; fatal: trying again cannot help. The last two give their remedy.
    """

    kind: Literal["limit", "outage", "overflow", "capped", "fatal"]
    message: str
    until: float | None = None  # when a limit resets, in seconds since the epoch


class Final(Struct, frozen=True):
    """The final message. For a judge with structured output, its JSON."""

    text: str


AgentEvent = (
    Text | ToolCall | ToolResult | Spent | SubagentSpent | Context | Denied | Note | Fault | Final
)
