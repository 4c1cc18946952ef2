"""An agent of one's own, for the Python API."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from tilldone.agents.adapter import Adapter, Launch, Request
from tilldone.rules.stream import AgentEvent, Final, Spent
from tilldone.rules.usage import Usage


@dataclass(frozen=True)
class Reply:
    message: str  # the final message, where claims are read
    usage: Usage | None = None  # without it, tokens are estimated from bytes


class Agent(Protocol):
    """Says what to run and how to read its output. The loop starts and ends the process."""

    name: str

    def command(self, request: Request) -> Sequence[str]:
        """A program and its arguments. It runs in `request.cwd`, with the prompt on stdin."""

    def read(self, output: str) -> Reply:
        """Read the last 256 KB of stdout, which are cut short if the process had to be ended."""


def adapter_of(agent: Agent) -> type[Adapter]:
    """Wrap the user's agent so that the loop can run it like any other."""
    from tilldone.agents.command import Command

    class Own(Command):
        name = agent.name
        install = f"Correct the command of {agent.name}."

        def launch(self) -> Launch:
            return Launch([*map(str, agent.command(self.request))])

        def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
            try:
                reply = agent.read(self.tail.decode(errors="replace"))
            except Exception:
                if exit_code == 0:
                    raise
                reply = Reply("")  # a crash leaves output that no reader expects
            if reply.usage:
                return Spent(reply.usage), Final(reply.message)
            return self.estimate(), Final(reply.message)

    return Own
