"""Keep the live view at the foot of a terminal, with lines passing above it."""

import contextlib
import io
import os
import termios
from collections.abc import Sequence
from typing import IO, TextIO, cast

import rich.console
from rich.live import Live
from rich.text import Text

from tilldone.cli.streams import put
from tilldone.journal.follow import AnyState
from tilldone.views.lines import Line
from tilldone.views.live import Dashboard

_LOCAL_FLAGS = 3  # their place in what `tcgetattr` returns
_STYLES = {"heading": "bold", "good": "green", "bad": "red", "notice": "yellow", "label": "cyan"}


class _Forgiving(io.TextIOBase):
    """A closed terminal must not fail the run."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        put(self._stream, text)
        return len(text)


class Screen:
    def __init__(self, stream: TextIO, state: AnyState) -> None:
        self._stream = stream
        self._echoed = True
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

    def print(self, pieces: Sequence[tuple[str, Line]]) -> None:
        """Print above the live view. Each piece is text that is ready to show, with its hints."""
        whole = Text()
        for text, hints in pieces:
            styled = Text(text)
            for words, tone in hints.highlights.items():
                start = text.find(words)
                if start >= 0:  # masking or wrapping may have changed them
                    styled.stylize(_STYLES[tone], start, start + len(words))
            whole.append(styled)
        if whole:
            self._live.console.print(whole, end="", soft_wrap=True)

    def close(self) -> None:
        self._live.stop()
        self._set_echo(self._echoed)

    def _set_echo(self, on: bool) -> bool:
        """Turn echo on or off, and return whether it was on. A background job leaves it alone."""
        with contextlib.suppress(OSError, termios.error):
            if os.tcgetpgrp(self._stream.fileno()) == os.getpgrp():
                modes = termios.tcgetattr(self._stream)
                was_on = bool(modes[_LOCAL_FLAGS] & termios.ECHO)
                if on:
                    modes[_LOCAL_FLAGS] |= termios.ECHO
                else:
                    modes[_LOCAL_FLAGS] &= ~termios.ECHO
                termios.tcsetattr(self._stream, termios.TCSANOW, modes)
                return was_on
        return True
