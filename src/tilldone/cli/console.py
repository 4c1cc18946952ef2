"""Print for people and for programs: lines, the live view and the --json record."""

import errno
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Protocol, cast

from tilldone.cli.streams import harmless, put, wrapped
from tilldone.errors import BrokenEnvironment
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
        """Whether a person is there to answer a question."""
        if self.as_json or self.events:
            return False
        return self.at_terminal and sys.stdin.isatty()

    def go_live(self, state: "AnyState") -> None:
        """At a terminal that can draw it, keep the live view below all that is said."""
        if self.detached or self.events:
            return
        can_draw = os.environ.get("TERM") != "dumb" and "utf" in self.stream.encoding.lower()
        if self.at_terminal and can_draw:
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
        """Print a record or an error on stdout, if --json was given."""
        if not self.as_json:
            return
        import json

        from tilldone.system.secrets import masked

        failure = put(sys.stdout, json.dumps(masked(dict(value)), indent=2) + "\n")
        if failure and failure.errno == errno.ENOSPC and "error" not in value:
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
