"""Run one agent process, and follow what it prints."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from tilldone.agents.adapter import MESSAGE_LIMIT, Adapter
from tilldone.agents.meter import Meter
from tilldone.agents.tail import Tail
from tilldone.rules.stream import AgentEvent, Fault, Final, ToolCall, ToolResult
from tilldone.rules.usage import Usage
from tilldone.system.process import Exit
from tilldone.system.workdir import Workdir

CHUNK = 128 * 1024
READ_SECONDS = 0.1  # in one tick
CATCH_UP_SECONDS = 2  # after the process has ended; then only the last bytes are read
LAST_BYTES = 2 * 2**20

Watch = Callable[[Sequence[AgentEvent]], bool]


class AgentResult(Struct, frozen=True):
    exit: Exit
    message: str  # the final message, or its end
    usage: Usage
    fault: Fault | None
    finished: bool  # it ended normally, or gave its final result and then had to be ended
    error: str = ""  # if it did not finish: its last error, or the end of its stderr


def run_agent(
    adapter: Adapter, workdir: Workdir, transcript: Path, timeout: float, watch: Watch
) -> AgentResult:
    """`watch` gets the new events every tick and after the end. True ends the process."""
    request = adapter.request
    errors = transcript.with_suffix(".err")
    errors.unlink(missing_ok=True)  # an earlier attempt's
    adapter.env, adapter.stderr = workdir.env, Tail(errors)
    launch = adapter.launch()
    follower = _Follower(adapter, transcript, watch)
    ended = workdir.run(
        launch.argv,
        stdin=request.prompt_file,
        stdout=transcript,
        stderr=errors,
        timeout=timeout,
        writable=[adapter.home / path for path in adapter.state],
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


class _Follower:
    def __init__(self, adapter: Adapter, transcript: Path, watch: Watch) -> None:
        self.adapter, self.transcript, self.watch = adapter, transcript, watch
        self.meter = Meter(adapter)
        self.started = time.time()
        self.message = ""
        self.fault: Fault | None = None
        self.done_since: float | None = None
        self.acting: set[str] = set()  # the edits and commands that are under way
        self.acted = False

    def tick(self) -> bool:
        stop = self.watch(self._note([*self._read(), *self.adapter.poll()]))
        now = time.monotonic()
        self.done_since = (self.done_since or now) if self.adapter.done else None
        lingers = self.done_since is not None and now - self.done_since >= self.adapter.grace
        return stop or lingers or self.fault is not None

    def catch_up(self, tick: Callable[[], None]) -> None:
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while (behind := _size(self.transcript) - self.adapter.size) > CHUNK:
            if time.monotonic() > deadline:
                self.adapter.size += max(behind - LAST_BYTES, 0)
            tick()
            self.watch(self._note(self._read()))

    def close(self, ended: Exit) -> AgentResult:
        adapter = self.adapter
        stderr = Tail(adapter.stderr.path).read(8192).decode(errors="replace")
        events = self._note([*self._read(), *adapter.poll(), *adapter.finish(ended.code, stderr)])
        normal = ended.code == 0 and not (ended.timed_out or ended.stopped or adapter.error)
        if not self.fault and (reason := self._could_not_work(ended, stderr)):
            events += self._note([Fault("fatal", reason)])
        self.watch([*events, *self.meter.close()])
        finished = (normal or adapter.done) and not self.fault
        error = "" if finished else (adapter.error or stderr).strip()[-1000:]
        return AgentResult(ended, self.message, self.meter.usage, self.fault, finished, error)

    def _read(self) -> list[AgentEvent]:
        events: list[AgentEvent] = []
        deadline = time.monotonic() + READ_SECONDS
        with contextlib.suppress(FileNotFoundError), self.transcript.open("rb") as file:
            file.seek(self.adapter.size)
            for _ in range(256):  # which bounds the text that the events hold
                if not (chunk := file.read(CHUNK)):
                    break
                events += self.adapter.feed(chunk)
                if time.monotonic() > deadline:
                    break
        return events

    def _note(self, events: Sequence[AgentEvent]) -> list[AgentEvent]:
        measured = list(self.meter.measure(events))
        for event in measured:
            match event:
                case Final(text):
                    end = text[-MESSAGE_LIMIT:].encode(errors="replace")[-MESSAGE_LIMIT:]
                    self.message = end.decode(errors="ignore")
                case Fault():
                    self.fault = self.fault or event
                case ToolCall(call, "edit" | "shell") if len(self.acting) < 1000:
                    self.acting.add(call)
                case ToolResult(call, failed) if call in self.acting:
                    self.acting.remove(call)
                    self.acted |= not failed
        return measured

    def _could_not_work(self, ended: Exit, stderr: str) -> str:
        adapter, request = self.adapter, self.adapter.request
        if not adapter.done and ended.code in (126, 127):
            said = stderr.strip().rpartition("\n")[2][-300:] or f"exit status {ended.code}"
            return f"The agent is not installed, or cannot be run ({said}). {adapter.install}"
        idle = adapter.refused and request.role == "worker" and ended.code == 0 and not self.acted
        if idle and not any(changed > self.started for changed in _change_times(request.root)):
            return (
                f"The agent was denied its tools and did nothing ({adapter.refused[:200]}). "
                "Allow edits and commands in its own settings, or with --agent-arg."
            )
        return ""


def _change_times(root: Path) -> Iterable[float]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in (".git", ".ralph")]
        for name in files:
            with contextlib.suppress(OSError):
                yield os.lstat(os.path.join(folder, name)).st_mtime


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
