"""Read a stored transcript as the events that it gave."""

import functools
from collections.abc import Iterator
from pathlib import Path

from tilldone.agents.adapter import Request
from tilldone.agents.registry import NAMES, adapter_for
from tilldone.rules.stream import AgentEvent


def replay(name: str, transcript: Path) -> Iterator[AgentEvent]:
    """The transcript's events. That of an agent outside the registry is read as plain text."""
    if not transcript.is_file():
        return
    here = transcript.parent
    request = Request(role="worker", prompt="", prompt_file=transcript, root=here, cwd=here)
    if name not in NAMES:
        name = "command"
    adapter = adapter_for(name)(request)
    with transcript.open("rb") as file:
        # By the line, since plain text shows only the end of each piece.
        for piece in iter(functools.partial(file.readline, 4096), b""):
            yield from adapter.feed(piece)
    yield from adapter.finish(0, "")
