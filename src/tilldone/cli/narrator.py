"""Tell what happens in a run: plain lines, and at a terminal the live view below them."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tilldone.agents.registry import adapter_for
from tilldone.cli.console import Console
from tilldone.cli.streams import put
from tilldone.journal import log
from tilldone.journal.follow import AnyState, Follower
from tilldone.journal.store import Store
from tilldone.rules import events as ev
from tilldone.rules.settings import COMMAND_AGENT, Settings
from tilldone.rules.task import Task
from tilldone.rules.task_selection import TaskSelection
from tilldone.system.secrets import masked
from tilldone.views.run_view import briefing_of, narration, view_of


class Narrator:
    """A watcher that prints a line for each event that people care about."""

    def __init__(self, console: Console, store: Store) -> None:
        self.console = console
        self.run_id: str | None = None
        self._store = store
        self._follower: Follower | None = None
        self._held_back: list[str] = []

    def __call__(self, state: AnyState, event: ev.Event) -> None:
        if self.run_id is None and isinstance(event, ev.Moved):
            # A resume keeps loose edits before it records the settings that the briefing tells.
            self._held_back += narration(state, event)
            return
        if self.run_id is None:
            self._introduce(state, event)
        self.console.say_all(narration(state, event))
        self.stream_events()
        if self.console.detached:
            self.console.detached.see(state, event)

    def _introduce(self, state: AnyState, first_event: ev.Event) -> None:
        self.run_id = state.id
        if first_event is state.start:
            self.console.say(state.id)
        else:
            self.console.say(f"{state.id}, resumed")
        self.console.say_all(view_of(state).briefing(_rights(state.settings)))
        self.console.say_all(self._held_back)
        self.console.go_live(state)
        if self.console.events:
            self._follower = Follower(self._store.find(state.id))

    def stream_events(self) -> None:
        """For --events, print the journal's new lines, with those of a plan's tasks among them."""
        if self._follower is None or not self._follower.run.journal.exists():
            return
        for state, event in self._follower.news():
            fields = {**msgspec.json.decode(log.encode(event)), "run": state.id}
            put(sys.stdout, json.dumps(masked(fields)) + "\n")


def briefing(
    work: Task | TaskSelection, settings: Settings, file: Path | str | None
) -> Iterator[str]:
    """Say what a run of this work would do."""
    return briefing_of(work, settings, _rights(settings), file)


def _rights(settings: Settings) -> str:
    return adapter_for(settings.agent or COMMAND_AGENT).rights
