"""Printing, and the one place that turns a fault or a signal into a message and an exit status."""

import contextlib
import errno
import os
import re
import signal
import sys
import threading
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import TYPE_CHECKING, TextIO

from tilldone.errors import AgentMissing, BrokenEnvironment, Interrupted, TilldoneError

if TYPE_CHECKING:
    from tilldone.cli.detaching import Detached
    from tilldone.cli.screen import Screen
    from tilldone.journal.follow import AnyState


class Console:
    """With --json or --events, stdout holds that alone, and what people read goes to stderr."""

    def __init__(self, as_json: bool = False, *, events: bool = False, wraps: bool = True) -> None:
        self.as_json, self.events, self._wraps = as_json, events, wraps
        self.stream = sys.stderr if as_json or events else sys.stdout
        self.detached: Detached | None = None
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
        screen, self._screen = self._screen, None
        if screen:
            screen.close()

    def say(self, *lines: str) -> None:
        self.say_all(lines)

    def say_all(self, lines: Iterable[str]) -> None:
        if not (text := "".join(f"{line}\n" for line in lines)):
            return
        text = _harmless(text)
        if self._wraps and self.at_terminal:
            text = _wrapped(text, self.stream)
        if self._screen:
            self._screen.print(text)
        else:
            put(self.stream, text)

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


def put(stream: TextIO, text: str | bytes) -> OSError | None:
    """Write it as it is. A closed terminal or pipe must not fail a run, so it is only returned."""
    try:
        stream.flush()
        stream.buffer.write(
            text.encode(stream.encoding, "replace") if isinstance(text, str) else text
        )
        stream.buffer.flush()
    except OSError as error:
        with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        return error
    return None


def fill_closed_streams() -> None:
    """Else the next file opened, a journal say, would take the place of one."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115


def _harmless(text: str) -> str:
    """It holds no secret, and commands neither a terminal nor the runner of GitHub Actions."""
    from tilldone.rules.text import printable
    from tilldone.system.secrets import mask

    text = mask(printable(text))
    if os.environ.get("GITHUB_ACTIONS"):
        return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", text).replace("##[", "## [")
    return text


def _wrapped(text: str, stream: TextIO) -> str:
    """Prose breaks between words. Commands and diffs stay whole, to be copied."""
    import textwrap

    try:
        width = max(os.get_terminal_size(stream.fileno()).columns or 80, 30)
    except OSError:
        return text
    lines, in_diff = text.split("\n"), False
    for index, line in enumerate(lines):
        in_diff = line.startswith("diff --git ") or (in_diff and bool(line))
        if len(line) > width and "  # " not in line and not in_diff:
            label = re.match(r"  [A-Z][a-z]+  +| *", line)
            hang = " " * min(label.end() + 2 * label[0].isspace() if label else 0, width // 2)
            lines[index] = textwrap.fill(
                line, width, subsequent_indent=hang, break_long_words=False, break_on_hyphens=False
            )
    return "\n".join(lines)


def stop_on_signals() -> None:
    """A run is safe to kill at any instant, so a signal may simply raise wherever it lands."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)

    def interrupt(number: int, _: FrameType | None) -> None:
        for each in numbers:
            signal.signal(each, lambda *_: None)  # a second one must not break the tidying up
        raise Interrupted(number)

    def swallowed(unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised inside a `__del__`, so the signal is sent again."""
        if isinstance(error := unraisable.exc_value, Interrupted):
            stop_on_signals()
            threading.Timer(0.05, os.kill, [os.getpid(), error.signal_number]).start()
        else:
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = swallowed
    for number in numbers:
        signal.signal(number, interrupt)


def report(error: BaseException, as_json: bool, command: str = "") -> int:
    """Say what went wrong, and return the exit status."""
    message, status = explain(error)
    if command == "accept":  # the work may be half moved in, and a second accept finishes that
        message = message.replace("`tilldone resume`", "`tilldone accept`")
        message += " Run `tilldone accept` again to finish." * (status > 128)
    put(sys.stderr, _harmless(f"Error: {message}\n"))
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
