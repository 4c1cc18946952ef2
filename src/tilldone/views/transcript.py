"""What an agent said and did, read from its stored stream, for the terminal and the browser."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from tilldone.agents.transcript import replay
from tilldone.rules import stream


class Moment(NamedTuple):
    kind: Literal["said", "call", "failure", "fault"]
    text: str
    label: str = ""  # the kind of tool or of fault
    call_id: str = ""


def moments(agent: str, transcript: Path) -> Iterator[Moment]:
    previous = None
    last_said = None
    for event in replay(agent, transcript):
        moment = _moment(event)
        if moment is None:
            continue
        if moment.kind == "said":
            # An agent's final answer mostly repeats its last message.
            repeats_last = isinstance(event, stream.Final) and moment == last_said
            if repeats_last or moment == previous:
                continue
            last_said = moment
        previous = moment
        yield moment


def _moment(event: stream.AgentEvent) -> Moment | None:
    match event:
        case stream.Text(text) | stream.Final(text) if text.strip():
            return Moment("said", text.strip())
        case stream.ToolCall():
            return Moment("call", event.target, event.kind, event.id)
        case stream.ToolResult(failed=True):
            return Moment("failure", event.text, "failed", event.id)
        case stream.Fault():
            return Moment("fault", event.message, event.kind)
    return None
