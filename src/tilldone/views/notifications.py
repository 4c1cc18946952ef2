"""Tell the user when a run ends, when a plan's task blocks, and when a limit is waited out."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from subprocess import Popen
from typing import Self

from tilldone.journal.follow import AnyState
from tilldone.rules import events as ev
from tilldone.rules.settings import notify_urls
from tilldone.rules.text import head, printable
from tilldone.system import notify
from tilldone.system.secrets import mask
from tilldone.views.run_view import RunView, view_of

PARTING_SECONDS = 4  # a CI job takes our processes with it when it ends
NO_APPRISE = (
    "Nobody will be notified: --notify needs the extra tilldone[notify]. "
    "In tilldone's own folder: pip install '.[notify]'"
)


class Notifier:
    """A watcher. Nothing that goes wrong here reaches the run."""

    def __init__(self) -> None:
        self._run_id = ""  # of the run as a whole: a plan's tasks have their own
        self._since = time.time() - 1
        self._limited: set[str] = set()  # the runs that have hit a usage limit
        self._told_of_limit = False
        self._sent: list[tuple[str, Popen[bytes]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + PARTING_SECONDS
        while time.monotonic() < deadline and any(sent.poll() is None for _, sent in self._sent):
            time.sleep(0.05)
        for service, sent in self._sent:
            if sent.poll() == notify.NOT_UNDERSTOOD:
                _note(f"Apprise does not understand the {service} address given to --notify.")
            elif sent.poll():
                _note(f"A notification through {service} could not be sent.")

    def __call__(self, state: AnyState, event: ev.Event) -> None:
        if not state.settings.notify:
            return
        if not self._run_id:
            self._run_id = state.id
            if not find_spec("apprise"):
                _note(NO_APPRISE)
        if event.at < self._since:  # a fleet's run tells its past again
            return
        view = view_of(state)
        match event:
            case ev.Stopped() if state.id == self._run_id:
                kind = "success" if state.completed else "failure"
                self._send(view, view.headline, [event.detail, f"Spent: {view.spending}"], kind)
            case ev.TaskStopped(halts=False):
                title = f"{state.id} has a task that is blocked."
                self._send(view, title, view.narration(event), "warning")
            case _:
                self._follow_limits(view, event)

    def _follow_limits(self, view: RunView, event: ev.Event) -> None:
        """Tell of a usage limit once, however many of a plan's tasks wait for it."""
        match event:
            case ev.Faulted() if event.fault.kind == "limit":
                self._limited.add(view.id)
            case ev.Waiting() if view.id in self._limited and not self._told_of_limit:
                self._told_of_limit = True
                title = f"{view.id} is waiting on a usage limit."
                self._send(view, title, view.narration(event), "warning")
            case ev.Worked() | ev.Reviewed() | ev.Gated() if view.id in self._limited:
                self._limited.remove(view.id)
                self._told_of_limit = bool(self._limited)

    def _send(self, view: RunView, title: str, lines: Iterable[str], kind: str) -> None:
        if not find_spec("apprise"):
            return
        about = f"{Path(view.state.place.root).name}: {view.title}"
        body = "\n".join([about, *filter(None, map(str.strip, lines))])
        body = head(mask(printable(body)), 1500)
        for url in notify_urls(view.state.settings, os.environ):
            service = url.partition("://")[0] if "://" in url else "unnamed"
            with contextlib.suppress(OSError):
                self._sent.append((service, notify.send(url, title, body, kind)))


def _note(text: str) -> None:
    with contextlib.suppress(OSError):
        print(f"Note: {printable(text)}", file=sys.stderr)
