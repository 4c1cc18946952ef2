"""Any program as an agent: the prompt on stdin, the final message on stdout."""

import shlex
import time
from collections.abc import Iterable

from tilldone.agents.adapter import Adapter, Launch, Request
from tilldone.rules.claims import ends_with_claim
from tilldone.rules.stream import AgentEvent, Final, Spent, Text
from tilldone.rules.usage import Usage, estimate_tokens
from tilldone.system.workdir import shell

SILENCE_SECONDS = 10  # after a claim, before the command is taken to be hanging
SHOWN = 4096  # of each piece of output


class Command(Adapter):
    name = "command"
    install = "Correct --agent-cmd."
    rights = "It runs with all your rights."
    grace = 0

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._prompt = estimate_tokens(len(request.prompt.encode(errors="replace")))
        self._spoke: float | None = None

    def launch(self) -> Launch:
        line, *words = self.request.args
        model = {"TILLDONE_MODEL": self.model} if self.model else {}
        return Launch(shell(f"{line.rstrip()} {shlex.join(words)}" if words else line), model)

    def read(self, chunk: bytes) -> Iterable[AgentEvent]:
        self._spoke = time.monotonic()
        if text := chunk[-SHOWN:].decode(errors="ignore").strip():
            yield Text(text)
        yield self.estimate()

    def poll(self) -> Iterable[AgentEvent]:
        if self._spoke is not None and time.monotonic() - self._spoke > SILENCE_SECONDS:
            self._spoke = None
            claimed = ends_with_claim(self.tail.decode(errors="replace"), self.request.promise)
            self.done = claimed and self.request.role == "worker"
        return ()

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        return self.estimate(), Final(self.tail.decode(errors="replace"))

    def estimate(self) -> Spent:
        return Spent(Usage(input=self._prompt, output=estimate_tokens(self.size), estimated=True))
