"""Any program as an agent: the prompt on stdin, the final message on stdout."""

import shlex
from collections.abc import Iterable

from tilldone.agents.adapter import Adapter, Launch, Request
from tilldone.agents.envelopes import own_words
from tilldone.rules.claims import read_claims
from tilldone.rules.stream import AgentEvent, Final, Spent, Text
from tilldone.rules.usage import Usage, estimate_tokens
from tilldone.system.clock import awake
from tilldone.system.workdir import shell

SILENCE_SECONDS = 10  # after a claim, before the command is taken to be hanging
SHOWN = 4096  # of each piece of output


def ends_with_claim(output: str, promise: str) -> bool:
    """Whether the output ends with the promise or with giving up: the agent's last word."""
    end = output[-4000:].rstrip(" \t\r\n*_`#-–—+.!")
    if not end.endswith((">", "}")):  # a tag, or the report or an envelope after one
        return False
    claims = read_claims(own_words(end, prompt=""), promise)
    return claims.promised or claims.blocked is not None


class Command(Adapter):
    name = "command"
    install = "Correct --agent-cmd."
    rights = "It runs with all your rights."
    grace = 0

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._prompt_tokens = estimate_tokens(len(request.prompt.encode(errors="replace")))
        self._last_output_at: float | None = None

    def launch(self) -> Launch:
        line, *words = self.request.args
        if words:
            line = f"{line.rstrip()} {shlex.join(words)}"
        env = {}
        if self.model:
            env["TILLDONE_MODEL"] = self.model
        return Launch(shell(line), env)

    def read(self, chunk: bytes) -> Iterable[AgentEvent]:
        self._last_output_at = awake()
        if text := chunk[-SHOWN:].decode(errors="ignore").strip():
            yield Text(text)
        yield self.estimate()

    def poll(self) -> Iterable[AgentEvent]:
        """After a silence, check once whether the worker is done and merely hangs."""
        if self._last_output_at is None:
            return ()
        if awake() - self._last_output_at > SILENCE_SECONDS:
            self._last_output_at = None
            claimed = ends_with_claim(self.tail.decode(errors="replace"), self.request.promise)
            self.done = claimed and self.request.role == "worker"
        return ()

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        return self.estimate(), Final(self.tail.decode(errors="replace"))

    def estimate(self) -> Spent:
        """What has been spent so far, judged by the sizes of the prompt and the output."""
        output = estimate_tokens(self.size)
        return Spent(Usage(input=self._prompt_tokens, output=output, estimated=True))
