"""Keep the live view at the foot of a terminal, with lines passing above it."""

import contextlib
import io
import os
import re
import termios
from typing import IO, TextIO, cast

import rich.console
from rich.live import Live
from rich.text import Text

from tilldone.cli.console import put
from tilldone.journal.follow import AnyState
from tilldone.views.live import Dashboard

_TASK = r"^(?:\[[^\]\n]{1,80}\] )?"
_STYLES = {
    rf"{_TASK}(Iteration \d+ of \d+)": "bold",
    rf"{_TASK} *(?:Baseline: )?(verify passes|proof holds|gate: APPROVED|merged as)": "green",
    rf"{_TASK} *(?:Baseline: )?(verify fails|proof fails|gate: REJECTED|not done)": "red",
    rf"{_TASK} *(Note:|Paused\.|Waiting \S+|steered:|new sign:)": "yellow",
    r"^(\[[^\]\n]{1,80}\]) ": "cyan",
}


class _Forgiving(io.TextIOBase):
    """A closed terminal must not fail the run."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        put(self._stream, text)
        return len(text)


class Screen:
    def __init__(self, stream: TextIO, state: AnyState) -> None:
        self._stream, self._echoed = stream, True
        self._live = Live(
            Dashboard(state),
            console=rich.console.Console(
                file=cast(IO[str], _Forgiving(stream)), force_terminal=True
            ),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def open(self) -> None:
        self._echoed = self._set_echo(False)  # a typed key, ^C too, would tear the panel
        self._live.start(refresh=True)

    def print(self, lines: str) -> None:
        text = Text(lines)
        for pattern, style in _STYLES.items():
            for found in re.finditer(pattern, lines, re.M):
                text.stylize(style, *found.span(1))
        self._live.console.print(text, end="", soft_wrap=True)

    def close(self) -> None:
        self._live.stop()
        self._set_echo(self._echoed)

    def _set_echo(self, on: bool) -> bool:
        """Returns whether it was on. A background job must leave the terminal's modes alone."""
        with contextlib.suppress(OSError, termios.error):
            if os.tcgetpgrp(self._stream.fileno()) == os.getpgrp():
                modes = termios.tcgetattr(self._stream)
                was, modes[3] = modes[3] & termios.ECHO, modes[3] & ~termios.ECHO
                modes[3] |= termios.ECHO * on
                termios.tcsetattr(self._stream, termios.TCSANOW, modes)
                return bool(was)
        return True
