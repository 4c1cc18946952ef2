"""Printing, and the one place that turns a fault or a signal into a message and an exit status."""

import errno
import itertools
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from types import FrameType
from typing import TYPE_CHECKING, Protocol, cast

from tilldone.cli.streams import harmless, put, wrapped
from tilldone.errors import AgentMissing, BrokenEnvironment, Interrupted, TilldoneError
from tilldone.views.lines import Line

if TYPE_CHECKING:
    from tilldone.cli.screen import Screen
    from tilldone.journal.follow import AnyState
    from tilldone.rules.events import Event


class Background(Protocol):
    """What takes a run into the background, once it has seen that the run is under way."""

    def see(self, state: "AnyState", event: "Event") -> None: ...


class Console:
    """With --json or --events, stdout holds that alone, and what people read goes to stderr."""

    def __init__(self, as_json: bool = False, *, events: bool = False, wraps: bool = True) -> None:
        self.as_json = as_json
        self.events = events
        self.stream = sys.stdout
        if as_json or events:
            self.stream = sys.stderr
        self.detached: Background | None = None
        self._wraps = wraps
        self._screen: Screen | None = None

    @property
    def at_terminal(self) -> bool:
        return self.stream.isatty() and not os.environ.get("CI")

    @property
    def can_ask(self) -> bool:
        at_terminal = sys.stdin.isatty() and sys.stdout.isatty()
        return at_terminal and self.at_terminal and not (self.as_json or self.events)

    def go_live(self, state: "AnyState") -> None:
        """At a terminal that can draw it, keep the live view below all that is said."""
        able = os.environ.get("TERM") != "dumb" and "utf" in self.stream.encoding.lower()
        if self.at_terminal and able and not (self.detached or self.events):
            from tilldone.cli.screen import Screen

            self._screen = Screen(self.stream, state)
            self._screen.open()

    def end_live(self) -> None:
        screen = self._screen
        self._screen = None
        if screen:
            screen.close()

    def say(self, *lines: str) -> None:
        self.say_all(lines)

    def say_all(self, lines: Iterable[str]) -> None:
        if not (self._wraps and self.at_terminal):
            text = "".join(f"{line}\n" for line in lines)
            if text:
                put(self.stream, harmless(text))
            return
        pieces = []
        for line in _with_hints(lines):
            pieces.append((wrapped(harmless(f"{line}\n"), line, self.stream), line))
        if self._screen:
            self._screen.print(pieces)
        else:
            put(self.stream, "".join(text for text, _ in pieces))

    def result(self, value: Mapping[str, object]) -> None:
        if self.as_json:
            import json

            from tilldone.system.secrets import masked

            lost = put(sys.stdout, json.dumps(masked(dict(value)), indent=2) + "\n")
            if lost and lost.errno == errno.ENOSPC and "error" not in value:
                raise BrokenEnvironment(
                    "The record could not be written, because the disk is full. "
                    "Free some space; `tilldone status --json` prints it again."
                )


def _with_hints(lines: Iterable[str]) -> Iterator[Line]:
    """Join plain lines that follow one another, since a secret may span several of them."""
    for has_hints, group in itertools.groupby(lines, lambda line: isinstance(line, Line)):
        if has_hints:
            yield from cast(Iterator[Line], group)
        else:
            yield Line("\n".join(group))


def fill_closed_streams() -> None:
    """Open /dev/null for a closed standard stream, or the next file would take its place."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115


def stop_on_signals() -> None:
    """Make a signal raise `Interrupted` wherever it lands. A run is safe to end at any instant."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)

    def interrupt(number: int, _: FrameType | None) -> None:
        for each in numbers:
            signal.signal(each, lambda *_: None)  # a second one must not break the tidying up
        raise Interrupted(number)

    def swallowed(unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised inside a `__del__`, so the signal is sent again."""
        error = unraisable.exc_value
        if isinstance(error, Interrupted):
            stop_on_signals()
            threading.Timer(0.05, os.kill, [os.getpid(), error.signal_number]).start()
        else:
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = swallowed
    for number in numbers:
        signal.signal(number, interrupt)


def report(error: BaseException, as_json: bool, command: str = "") -> int:
    """Say what went wrong, and return the exit status."""
    # An accept may have half moved the work in, and a second accept finishes that.
    retry = "accept" if command == "accept" else "resume"
    message, status = explain(error, retry)
    if command == "accept" and status > 128:
        message += " Run `tilldone accept` again to finish."
    put(sys.stderr, harmless(f"Error: {message}\n"))
    result = {"error": message}
    if isinstance(error, AgentMissing):
        result["stop_reason"] = "agent_error"
    Console(as_json).result(result)
    return status


def explain(error: BaseException, retry: str = "resume") -> tuple[str, int]:
    """Return the message and the exit status for an error. A bug is raised again.

    `retry` is the command with which the user goes on after a fault of the system.
    """
    import click

    if isinstance(error, Interrupted):
        return "Interrupted.", 128 + error.signal_number
    if isinstance(error, click.Abort | KeyboardInterrupt):
        return "Interrupted.", 128 + signal.SIGINT
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "tilldone"
        return f"{error.format_message()} See `{command} --help`.", 2
    if _disk_is_full(error):
        return f"The disk is full ({error}). Free some space, then run `tilldone {retry}`.", 3
    if isinstance(error, TilldoneError):
        return str(error), error.exit_status
    if isinstance(error, OSError):
        return f"{error}. Put that right and try again; a run goes on with `tilldone {retry}`.", 3
    raise error


def _disk_is_full(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return True
    said = str(error)  # git passes on the system's words, but not its number
    return "No space left on device" in said or "quota exceeded" in said
