"""What an adapter is: it builds a command line, and turns lines into the common events."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from tilldone.rules.stream import AgentEvent, Role


@dataclass(frozen=True, kw_only=True)
class Request:
    """One job for one fresh agent process. The prompt also arrives on its stdin."""

    role: Role
    prompt: str
    prompt_file: Path
    root: Path  # the checkout that it works in
    cwd: Path  # the root, or the subfolder that the user was in
    iteration: int = 0
    task_id: str = ""
    promise: str = "COMPLETE"
    model: str | None = None
    args: Sequence[str] = ()  # the user's own, from --agent-arg
    schema: Mapping[str, Any] | None = None  # the JSON Schema of a judge's answer
    max_cost: float | None = None  # what is left of the run's money
    sandboxed: bool = False  # tilldone confines it already


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)


class Adapter:
    """One instance serves one agent process."""

    name: ClassVar[str]
    programs: ClassVar[tuple[str, ...]] = ()  # what it is called on PATH
    install: ClassVar[str] = ""  # how to get it
    rights: ClassVar[str] = ""  # what a worker may do, in a sentence for the user
    state: ClassVar[tuple[str, ...]] = ()  # what it writes under the home folder

    def __init__(self, request: Request) -> None:
        self.request = request

    @classmethod
    def measures_cost(cls, model: str | None) -> bool:
        return False

    def launch(self) -> Launch:
        raise NotImplementedError

    def read(self, line: bytes) -> Iterable[AgentEvent]:
        raise NotImplementedError

    def poll(self) -> Iterable[AgentEvent]:
        """Events from elsewhere than stdout. Called a few times a second."""
        return ()

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        """What can only be said once the process has ended."""
        return ()
