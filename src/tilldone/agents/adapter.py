"""What an adapter is: it builds a command line, and turns output into the common events."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from tilldone.agents.prices import rates
from tilldone.agents.tail import Tail
from tilldone.rules.stream import AgentEvent, Note, Role

MESSAGE_LIMIT = 256 * 1024
ALL_RIGHTS = "It edits files and runs any shell command, without asking."

# A key is a flag, then any flags of the user's that replace it. A string is the flag's value,
# True gives the flag alone, and None or False leaves it out.
Flags = Mapping[str, str | bool | None]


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
    checkout: Path | None = None  # the user's own, if `root` is a copy of it
    command_timeout: float | None = None  # the seconds that verify gets, and so its commands too
    budgeted: bool = False  # the run has a limit on tokens or on money


def given_options(request: Request) -> set[str]:
    """The names of the options in the user's --agent-arg."""
    return {argument.partition("=")[0] for argument in request.args}


def users_checkout(request: Request) -> Path:
    """The user's own checkout, which is the agent's too in a run in place."""
    return request.checkout or request.root


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)  # the user's environment overrides it
    stdin: Path | None = None  # if the agent takes the prompt in another form


class Adapter:
    """One instance serves one agent process."""

    name: ClassVar[str]
    programs: ClassVar[tuple[str, ...]] = ()  # what it is called on PATH
    install: ClassVar[str] = ""  # how to get it
    login: ClassVar[str] = "Log in to the agent"  # how to give it an account
    rights: ClassVar[str] = ""  # what a worker may do, in a sentence for the user
    state: tuple[str, ...] = ()  # what it writes under the home folder
    grace: ClassVar[float] = 3  # seconds that it may live on after its final result
    # What it reads from a project, as patterns of a .gitignore. They come along even if ignored.
    project_files: ClassVar[tuple[str, ...]] = ()
    files_above: ClassVar[tuple[str, ...]] = ()  # instructions that it reads from parent folders
    # What its silence says. "events": that it hangs, unless a tool call is open. "late_calls": the
    # same, but it reports a command only once that has ended. "text": nothing.
    stream: ClassVar[Literal["events", "late_calls", "text"]] = "text"
    # Whether the agent reports its cost, or only tokens that a price list can price.
    cost: ClassVar[Literal["reported", "listed", "unknown"]] = "unknown"

    def __init__(self, request: Request) -> None:
        self.request = request
        self.env: Mapping[str, str] = {}  # what the process inherits; empty in a replay
        self.stderr = Tail()
        self.model = request.model  # until the agent names it
        self.window = 200_000  # likewise
        self.size = 0  # of stdout so far
        self.tail = bytearray()  # the end of stdout
        self.done = False  # it has given its final result
        self.refused = ""  # an edit or a command that it was not allowed
        self.error = ""  # its last error, for when that is no known fault
        self.notes: list[Note] = []  # from the launch

    @classmethod
    def measures_cost(cls, model: str | None) -> bool:
        """Whether a cost can be known with this model, so that --max-cost can be kept."""
        if cls.cost == "listed":
            return model is None or rates(model) is not None
        return cls.cost == "reported"

    @property
    def home(self) -> Path:
        return Path(self.env.get("HOME") or Path.home())

    def writable(self) -> list[Path]:
        """What it writes outside the checkout: its own state. A sandbox leaves that writable."""
        return [self.home / path for path in self.state]

    def launch(self) -> Launch:
        """The command line and environment of the process."""
        raise NotImplementedError

    def feed(self, chunk: bytes) -> list[AgentEvent]:
        """Take the next piece of stdout, which may be cut anywhere."""
        self.size += len(chunk)
        self.tail += chunk
        del self.tail[:-MESSAGE_LIMIT]
        return list(self.read(chunk))

    def read(self, chunk: bytes) -> Iterable[AgentEvent]:
        """The events in a piece of stdout.

        A Fault ends the process, so give none for an error that the agent may get over.
        """
        raise NotImplementedError

    def poll(self) -> Iterable[AgentEvent]:
        """Events from elsewhere than stdout. Called a few times a second."""
        return ()

    def finish(self, exit_code: int, stderr: str) -> Iterable[AgentEvent]:
        """What can only be said once the process has ended."""
        return ()

    def flags(self, wanted: Flags) -> Iterator[str]:
        """The wanted options that the user has not replaced, then the user's own."""
        given = given_options(self.request)
        for names, value in wanted.items():
            if value and given.isdisjoint(names.split()):
                yield names.split()[0]
                if isinstance(value, str):
                    yield value
        yield from self.request.args
