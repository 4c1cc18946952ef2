"""Printing, and the one place that turns a fault or a signal into a message and an exit status."""

import contextlib
import errno
import json
import os
import signal
import sys
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import TextIO

from tilldone.errors import AgentMissing, Interrupted, TilldoneError


class Console:
    """With --json, stdout holds the record alone, and all that people read goes to stderr."""

    def __init__(self, as_json: bool = False) -> None:
        self.as_json = as_json
        self.stream = sys.stderr if as_json else sys.stdout

    @property
    def can_ask(self) -> bool:
        at_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()
        return at_terminal and not self.as_json and not os.environ.get("CI")

    def say(self, *lines: str) -> None:
        self.say_all(lines)

    def say_all(self, lines: Iterable[str]) -> None:
        write(self.stream, "".join(f"{line}\n" for line in lines))

    def result(self, value: Mapping[str, object]) -> None:
        if self.as_json:
            write(sys.stdout, json.dumps(value, indent=2) + "\n")


def write(stream: TextIO, text: str) -> None:
    """A closed terminal or pipe must not fail a run, and no text may command the terminal."""
    from tilldone.rules.text import printable

    if text:
        try:
            encoding = stream.encoding or "utf-8"
            stream.write(printable(text).encode(encoding, "replace").decode(encoding))
            stream.flush()
        except OSError:
            with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


def stop_on_signals() -> None:
    """A run is safe to kill at any instant, so a signal may simply raise wherever it lands."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)

    def interrupt(number: int, _: FrameType | None) -> None:
        for each in numbers:
            signal.signal(each, lambda *_: None)  # a second one must not break the tidying up
        raise Interrupted(number)

    for number in numbers:
        signal.signal(number, interrupt)


def report(error: BaseException, as_json: bool) -> int:
    """Say what went wrong, and return the exit status."""
    message, status = explain(error)
    write(sys.stderr, f"Error: {message}\n")
    extra = {"stop_reason": "agent_error"} if isinstance(error, AgentMissing) else {}
    Console(as_json).result({"error": message, **extra})
    return status


def explain(error: BaseException) -> tuple[str, int]:
    import click

    if isinstance(error, Interrupted):
        return "Interrupted.", 128 + error.signal_number
    if isinstance(error, click.Abort | KeyboardInterrupt):
        return "Interrupted.", 128 + signal.SIGINT
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "tilldone"
        return f"{error.format_message()} See `{command} --help`.", 2
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if full or any(text in str(error) for text in ("No space left on device", "quota exceeded")):
        return f"The disk is full ({error}). Free some space, then run `tilldone resume`.", 3
    if isinstance(error, TilldoneError):
        return str(error), error.exit_status
    if isinstance(error, OSError):
        return f"{error}. Put that right and try again; a run goes on with `tilldone resume`.", 3
    raise error
