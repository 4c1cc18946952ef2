"""Run one agent process, and follow what it prints."""

import contextlib
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tilldone.agents.adapter import MESSAGE_LIMIT, Adapter
from tilldone.agents.meter import Meter
from tilldone.agents.tail import Tail
from tilldone.rules.quantities import show_duration
from tilldone.rules.stream import AgentEvent, Denied, Fault, Final, Note, ToolCall, ToolResult
from tilldone.rules.usage import Usage
from tilldone.system.clock import awake
from tilldone.system.process import Exit, log_size
from tilldone.system.workdir import Workdir

CHUNK = 128 * 1024
READ_SECONDS = 0.1  # in one tick
CATCH_UP_SECONDS = 2  # after the process has ended; then only the last bytes are read
LAST_BYTES = 2 * 2**20
MOST_REMEMBERED = 1000  # open calls, and different denials

Watch = Callable[[Sequence[AgentEvent]], bool]


class AgentResult(Struct, frozen=True):
    exit: Exit
    message: str  # the final message, or its end
    usage: Usage
    fault: Fault | None
    finished: bool  # it ended normally, or gave its final result and then had to be ended
    error: str = ""  # if it did not finish: its last error, or the end of its stderr
    notes: tuple[str, ...] = ()  # for the user
    denials: tuple[tuple[Denied, int], ...] = ()  # each with how often it happened


def run_agent(
    adapter: Adapter,
    workdir: Workdir,
    transcript: Path,
    timeout: float,
    watch: Watch,
    idle_timeout: float = math.inf,
) -> AgentResult:
    """Run the agent to its end, with its stdout going to `transcript`.

    `watch` gets the new events every tick and after the end. It returns True to end the process.
    An agent that is silent for `idle_timeout`, with no command running, has timed out.
    """
    request = adapter.request
    errors = transcript.with_suffix(".err")
    errors.unlink(missing_ok=True)  # an earlier attempt's
    adapter.env = workdir.env
    adapter.stderr = Tail(errors)
    launch = adapter.launch()
    follower = _Follower(adapter, transcript, watch, _Silence(adapter, idle_timeout))
    ended = workdir.run(
        launch.argv,
        stdin=launch.stdin or request.prompt_file,
        stdout=transcript,
        stderr=errors,
        timeout=timeout,
        writable=adapter.writable(),
        watch=follower.tick,
        env={
            **{name: workdir.env.get(name, value) for name, value in launch.env.items()},
            "TILLDONE_ROLE": request.role,
            "TILLDONE_ITERATION": str(request.iteration),
            "TILLDONE_TASK_ID": request.task_id,
            "TILLDONE_PROMISE": request.promise,
            "TILLDONE_PROMPT_FILE": str(request.prompt_file),
        },
    )
    follower.catch_up(workdir.tick)
    return follower.close(ended)


class _Silence:
    """Notices an agent that hangs: its stream is silent, and none of its commands is running."""

    def __init__(self, adapter: Adapter, idle_timeout: float) -> None:
        self.passed: float | None = None  # the limit, once it has been silent for longer
        self._adapter = adapter
        self._idle_timeout = idle_timeout
        self._size = 0
        self._since = awake()
        self._open_calls: dict[str, str] = {}  # the kind of each, by its id

    def see(self, events: Sequence[AgentEvent]) -> None:
        """Take the events of one tick."""
        for event in events:
            match event:
                case ToolCall(call, kind) if len(self._open_calls) < MOST_REMEMBERED:
                    self._open_calls[call] = kind
                case ToolResult(call):
                    self._open_calls.pop(call, None)
        if events or self._adapter.size != self._size:
            self._size = self._adapter.size
            self._since = awake()
        elif awake() - self._since >= self._limit():
            self.passed = self._limit()

    def _limit(self) -> float:
        adapter = self._adapter
        kinds = self._open_calls.values()
        if adapter.stream == "text" or "shell" in kinds:
            return math.inf
        # A command may be running that we are not told of, such as a subagent's.
        if adapter.stream == "late_calls" or "other" in kinds:
            return self._idle_timeout + (adapter.request.command_timeout or 0)
        return self._idle_timeout


class _Follower:
    """Reads the transcript as it grows, and keeps what the result needs of it."""

    def __init__(self, adapter: Adapter, transcript: Path, watch: Watch, silence: _Silence) -> None:
        self.adapter = adapter
        self.transcript = transcript
        self.watch = watch
        self.silence = silence
        self.meter = Meter(adapter)
        self.started = time.time()
        self.message = ""
        self.fault: Fault | None = None
        self.done_since: float | None = None
        self.acting: set[str] = set()  # the edits and commands that are under way
        self.acted = False  # one of them has succeeded
        self.notes = [note.text for note in adapter.notes]
        self.denials: Counter[Denied] = Counter()

    def tick(self) -> bool:
        """Pass on what is new, and say whether the process should be ended."""
        events = [*self._read(), *self.adapter.poll()]
        self.silence.see(events)
        stop = self.watch(self._note(events))
        lingers = self._lingers()
        return stop or lingers or self.silence.passed is not None or self.fault is not None

    def _lingers(self) -> bool:
        """Whether the process has outlived its final result by more than its grace."""
        if not self.adapter.done:
            self.done_since = None
            return False
        now = time.monotonic()
        if self.done_since is None:
            self.done_since = now
        return now - self.done_since >= self.adapter.grace

    def catch_up(self, tick: Callable[[], None]) -> None:
        """Read what the ended process left. If that takes too long, skip to its last bytes."""
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while (behind := log_size(self.transcript) - self.adapter.size) > CHUNK:
            if time.monotonic() > deadline:
                self.adapter.size += max(behind - LAST_BYTES, 0)
            tick()
            self.watch(self._note(self._read()))

    def close(self, ended: Exit) -> AgentResult:
        """Pass on the last events, and sum up."""
        adapter = self.adapter
        stderr = Tail(adapter.stderr.path).read(8192).decode(errors="replace")
        events = self._note([*self._read(), *adapter.poll(), *adapter.finish(ended.code, stderr)])
        if not self.fault and (reason := self._could_not_work(ended, stderr)):
            events += self._note([Fault("fatal", reason)])
        self.watch([*events, *self.meter.close()])
        finished = not self.fault and (adapter.done or self._ended_normally(ended))
        error = ""
        if not finished:
            error = (adapter.error or stderr).strip()[-1000:]
        if self.silence.passed is not None and not finished:
            ended = replace(ended, timed_out=True)
            self.notes.append(
                f"The {adapter.request.role} was silent for {show_duration(self.silence.passed)} "
                "with no command running, so it was ended. --idle-timeout sets that time."
            )
        return AgentResult(
            exit=ended,
            message=self.message,
            usage=self.meter.usage,
            fault=self.fault,
            finished=finished,
            error=error,
            notes=tuple(self.notes),
            denials=tuple(self.denials.items()),
        )

    def _ended_normally(self, ended: Exit) -> bool:
        return ended.code == 0 and not (ended.timed_out or ended.stopped or self.adapter.error)

    def _read(self) -> list[AgentEvent]:
        events: list[AgentEvent] = []
        deadline = time.monotonic() + READ_SECONDS
        with contextlib.suppress(FileNotFoundError), self.transcript.open("rb") as file:
            file.seek(self.adapter.size)
            for _ in range(256):  # which bounds the text that the events hold
                chunk = file.read(CHUNK)
                if not chunk:
                    break
                events += self.adapter.feed(chunk)
                if time.monotonic() > deadline:
                    break
        return events

    def _note(self, events: Sequence[AgentEvent]) -> list[AgentEvent]:
        """Keep what the result needs, and return the events with the meter's figures."""
        measured = list(self.meter.measure(events))
        for event in measured:
            match event:
                case Final(text):
                    end = text[-MESSAGE_LIMIT:].encode(errors="replace")[-MESSAGE_LIMIT:]
                    self.message = end.decode(errors="ignore")
                case Fault():
                    self.fault = self.fault or event
                case ToolCall(call, "edit" | "shell") if len(self.acting) < MOST_REMEMBERED:
                    self.acting.add(call)
                case ToolResult(call, failed) if call in self.acting:
                    self.acting.remove(call)
                    self.acted |= not failed
                case Note(text) if text not in self.notes:
                    self.notes.append(text)
                case Denied() if len(self.denials) < MOST_REMEMBERED:
                    self.denials[event] += 1
        return measured

    def _could_not_work(self, ended: Exit, stderr: str) -> str:
        """Why another try would be useless, with the remedy. Empty if it might help."""
        adapter = self.adapter
        if not adapter.done and ended.code in (126, 127):
            said = stderr.strip().rpartition("\n")[2][-300:] or f"exit status {ended.code}"
            return f"The agent is not installed, or cannot be run ({said}). {adapter.install}"
        if ended.code == 0 and self._was_denied_and_idle():
            what = adapter.refused[:200]
            return f"The agent was denied its tools and did nothing ({what}). {self._remedy()}"
        return ""

    def _remedy(self) -> str:
        """How to allow the edit or command that was refused."""
        denials = [denied for denied in self.denials if denied.tool == self.adapter.refused]
        if not denials:  # the adapter describes the refusal in other words
            denials = list(self.denials)
        if not denials:
            return "Allow edits and commands in its own settings, or with --agent-arg."
        return denials[-1].remedy

    def _was_denied_and_idle(self) -> bool:
        request = self.adapter.request
        if not self.adapter.refused or request.role != "worker" or self.acted:
            return False
        return not any(changed > self.started for changed in _change_times(request.root))


def _change_times(root: Path) -> Iterable[float]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in (".git", ".ralph")]
        for name in files:
            with contextlib.suppress(OSError):
                yield os.lstat(os.path.join(folder, name)).st_mtime
