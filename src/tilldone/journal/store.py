"""Where a repository's runs are kept: in the user's state folder, outside every worktree."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tilldone.errors import BadInput, BrokenEnvironment
from tilldone.journal import log
from tilldone.rules.events import Event, RunStarted
from tilldone.rules.state import State, fold
from tilldone.system import locks
from tilldone.system.files import write_atomic
from tilldone.system.repository import Repository

_NUMBERED = re.compile(r"RALPH-(\d{1,9})(?:\.json)?$")


@dataclass(frozen=True)
class Run:
    """One run's two folders. The checkouts lie apart, so that no agent stumbles on the journal."""

    id: str
    folder: Path
    checkouts: Path

    @property
    def journal(self) -> Path:
        return self.folder / "journal.jsonl"

    @property
    def worktree(self) -> Path:
        return self.checkouts / "work"

    @property
    def chat(self) -> Path:
        """It exists while an editor's chat has the run; no process holds the lock in its turns."""
        return self.folder / "chat.jsonl"

    def logs(self, iteration: int) -> Path:
        """Iteration 0 is what comes before the first worker."""
        return self.folder / "logs" / f"{iteration:04}"

    def lock(self) -> contextlib.AbstractContextManager[None]:
        busy = f"{self.id} is running in another process. Wait for it, or stop it there."
        return locks.held(self.folder / "lock", busy)

    def is_live(self) -> bool:
        return locks.is_held(self.folder / "lock") or self.chat.exists()

    def first_event(self) -> Event | None:
        """None for a run that was killed before it had begun."""
        with contextlib.suppress(FileNotFoundError):
            return next(log.Reader(self.journal).events(), None)
        return None

    def has_begun(self) -> bool:
        try:
            return self.first_event() is not None
        except (BrokenEnvironment, OSError):  # `state` reports it to whoever needs this run
            return True

    def state(self, reader: log.Reader | None = None) -> State:
        events = list((reader or log.Reader(self.journal)).events())
        if not events or not isinstance(events[0], RunStarted):
            raise BrokenEnvironment(f"{self.journal} does not begin with the start of a run.")
        try:
            return fold(events)
        except LookupError:  # an event that speaks of an iteration which never began
            raise BrokenEnvironment(
                f"Lines are missing from {self.journal}. The work is still on the run's branch."
            ) from None

    def send(self, event: Event) -> None:
        """Only the runner writes the journal, so other processes leave their events here."""
        (self.folder / "inbox").mkdir(exist_ok=True)
        name = f"{time.time_ns()}-{os.getpid()}.json"
        write_atomic(self.folder / "inbox" / name, log.encode(event))

    def received(self) -> Iterator[Event]:
        """Each event is removed once the caller comes back for the next."""
        inbox = self.folder / "inbox"
        for path in sorted(inbox.glob("*.json")) if inbox.is_dir() else ():
            try:
                event = log.decode(path.read_bytes())
            except ValueError:  # a damaged message must not stop the run, at every resume
                pass
            else:
                yield event
            path.unlink()


class Store:
    def __init__(self, repo: Repository) -> None:
        self.repo, self.home = repo, state_home()
        common = repo.common_dir
        name = re.sub(r"[^\w.-]", "_", common.parent.name[:40], flags=re.ASCII).lstrip(".")
        key = f"{name}-{hashlib.sha256(os.fsencode(common)).hexdigest()[:10]}"
        self.folder, self._checkouts = self.home / "runs" / key, self.home / "checkouts" / key

    def runs(self) -> Iterator[Run]:
        """Newest first."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        for number in sorted(_numbers(names), reverse=True):
            if (run := self._numbered(number)).has_begun():
                yield run

    def find(self, name: str | None) -> Run:
        """The run that the user named, or else the latest."""
        if name is None:
            for run in self.runs():
                return run
            raise BadInput("This repository has no runs yet. Start one with `tilldone run`.")
        found = re.fullmatch(r"(?:ralph-?)?(\d{1,9})", name, re.I)
        if found and (run := self._numbered(int(found[1]))).has_begun():
            return run
        if of_plan := re.fullmatch(r"([^.]+)\.\d{1,9}", name):
            plan = self.find(of_plan[1]).id
            raise BadInput(f"This acts on a whole run, not on one of its tasks. Name {plan}.")
        latest = next(self.runs(), None)
        known = f"The latest is {latest.id}." if latest else "It has no runs yet."
        raise BadInput(f"This repository has no run called {name!r}. {known}")

    def claim(self, records: Path) -> Run:
        """A new run, numbered after every run, record and branch that there is."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        for part in (self.folder, self._checkouts):
            part.mkdir(parents=True, exist_ok=True)
            write_atomic(part.parent / ".gitignore", b"*\n", sync=False)  # home may be a repository
        refs = ("refs/heads/tilldone/", "refs/heads/tilldone-RALPH-*")
        names = self.repo.git("for-each-ref", "--format=%(refname)", *refs).split("\n")
        names += os.listdir(self.folder) + (os.listdir(records) if records.is_dir() else [])
        number = max(_numbers(names), default=0)
        while True:
            run = self._numbered(number := number + 1)
            with contextlib.suppress(FileExistsError):  # another run took it in this instant
                run.folder.mkdir()
                return run

    def checkout_lock(self) -> contextlib.AbstractContextManager[None]:
        """Held by whatever changes the user's files."""
        self.folder.mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(os.fsencode(self.repo.root)).hexdigest()[:10]
        busy = "An --in-place run or an accept is changing this checkout. Wait for it to end."
        return locks.held(self.folder / f"checkout-{name}.lock", busy)

    def _numbered(self, number: int) -> Run:
        name = f"RALPH-{number:03}"
        return Run(name, self.folder / name, self._checkouts / name)


def state_home() -> Path:
    if named := os.environ.get("TILLDONE_STATE_DIR"):
        return Path(named).resolve()
    from platformdirs import user_state_path

    return user_state_path("tilldone").resolve()


def _numbers(names: Iterable[str]) -> set[int]:
    return {int(found[1]) for name in names if (found := _NUMBERED.search(name))}
