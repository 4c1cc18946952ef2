"""The files in `.ralph/`, and the run's record. They are output: no decision reads them."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from tilldone.errors import BadInput
from tilldone.formats.guardrails import HEADER
from tilldone.journal.log import encode
from tilldone.rules import events as ev
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.text import printable
from tilldone.system.files import ASIDE_SUFFIX, write_atomic
from tilldone.system.secrets import mask, masked
from tilldone.views.ralph_pages import PAGES, task_pages
from tilldone.views.record import task_record
from tilldone.views.task_facts import TaskFacts

OURS = "Written by tilldone, which replaces this file as a run goes on."
HIDDEN = ("runs/RALPH-*", *PAGES)  # from git; the former has the notes of a run in place


class RalphFiles:
    """An observer. In a long run it writes less often, so that late iterations cost no more."""

    def __init__(self) -> None:
        self._stale = False
        self._not_before = 0.0
        self._status = ""

    def __call__(self, state: State, event: ev.Event) -> None:
        if not state.touched and not (state.stop and state.baseline):
            return  # a run that fails its baseline leaves nothing behind
        facts = TaskFacts(state, live=True)
        if isinstance(event, ev.Decided | ev.Stopped):
            self._stale = True
        if facts.status != self._status or (self._stale and self._is_due(state)):
            self._write(facts)

    def _is_due(self, state: State) -> bool:
        if state.stop or len(state.iterations) <= 20:
            return True
        return time.monotonic() > self._not_before

    def _write(self, facts: TaskFacts) -> None:
        began = time.monotonic()
        root = Path(facts.state.place.root)
        write_record(root, facts.state.settings, task_record(facts))
        write_pages(root, task_pages(facts))
        self._status = facts.status
        self._stale = False
        self._not_before = began + 100 * (time.monotonic() - began)


def records_folder(root: Path, settings: Settings) -> Path:
    folder = root / Path(settings.runs_dir).expanduser()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not nearest.is_dir() and settings.runs_dir != Settings().runs_dir:
        raise BadInput(f"{nearest} is a file, so it cannot hold records. Correct --runs-dir.")
    return folder


def write_record(root: Path, settings: Settings, record: Mapping[str, object]) -> None:
    with contextlib.suppress(OSError, BadInput):  # the journal has it all, and `status` shows it
        folder = records_folder(root, settings)
        folder.mkdir(parents=True, exist_ok=True)
        _hide(folder, "RALPH-*")
        data = msgspec.json.format(encode(masked(dict(record)))) + b"\n"
        write_atomic(folder / f"{record['id']}.json", data, sync=False)


def write_pages(root: Path, pages: dict[str, Iterator[str]]) -> None:
    """Write the pages, in a subfolder if a person or another tool has a file of one's name."""
    folder = root / ".ralph"
    with contextlib.suppress(OSError):
        folder.mkdir(exist_ok=True)
        guardrails = folder / "guardrails.md"
        if not all(is_ours(folder / name) for name in (".gitignore", *PAGES)):
            folder /= "tilldone"
            folder.mkdir(exist_ok=True)
        _hide(folder, *HIDDEN)
        if not os.path.lexists(guardrails):
            write_atomic(guardrails, HEADER.encode(), sync=False)
        for name, lines in pages.items():
            text = mask(printable("\n".join([f"<!-- {OURS} -->", *lines, ""])))
            write_atomic(folder / name, text.encode(), sync=False)


def pages_of(state: State) -> dict[str, Iterator[str]]:
    return task_pages(TaskFacts(state, live=True))


def _hide(folder: Path, *names: str) -> None:
    """Keep these out of `git status`, along with what a kill in mid-write leaves."""
    if not (folder / ".gitignore").exists():
        lines = [f"# {OURS}", "/.gitignore", f"/.*{ASIDE_SUFFIX}", *(f"/{name}" for name in names)]
        write_atomic(folder / ".gitignore", "\n".join([*lines, ""]).encode(), sync=False)


def is_ours(path: Path) -> bool:
    """Tell whether we wrote this file, or may write it since there is none."""
    if not path.is_file():
        return not os.path.lexists(path)
    with open(path, "rb") as file:
        return OURS.encode() in file.read(200)
