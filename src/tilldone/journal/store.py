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
from tilldone.journal.homes import checkouts_home, make_private, state_home
from tilldone.rules.events import Event, PlanStarted, RunStarted
from tilldone.rules.state import State, fold
from tilldone.system import locks
from tilldone.system.files import write_atomic
from tilldone.system.repository import Repository

CHECKOUTS_LINK = "checkouts"  # in a run's folder, if its checkouts are not in their usual place
CHAT_FILE = "chat.jsonl"
_TYPED_RUN = re.compile(r"(?:ralph-?)?(\d{1,9})", re.IGNORECASE)
_TYPED_TASK = re.compile(r"([^.]+)\.\d{1,9}")
_NUMBERED = re.compile(r"RALPH-(\d{1,9})(?:\.json)?$")


@dataclass(frozen=True)
class Run:
    """One run's two folders. The checkouts lie apart, so that no agent stumbles on the journal."""

    id: str
    folder: Path
    checkouts: Path
    plan: "Run | None" = None  # the run of the plan that this one is a task of

    @property
    def whole(self) -> "Run":
        """The run that the user resumes, accepts or discards: a task's plan, or else itself."""
        return self.plan or self

    @property
    def journal(self) -> Path:
        return self.folder / "journal.jsonl"

    @property
    def worktree(self) -> Path:
        return self.checkouts / "work"

    @property
    def chat(self) -> Path:
        """It exists while an editor's chat has the run; no process holds the lock in its turns."""
        return self.folder / CHAT_FILE

    def logs(self, iteration: int) -> Path:
        """Return the folder of an iteration's logs. Iteration 0 is setup and the baseline."""
        return self.folder / "logs" / f"{iteration:04}"

    def lock(self) -> contextlib.AbstractContextManager[None]:
        busy = f"{self.id} is running in another process. Wait for it, or stop it there."
        return locks.held(self.folder / "lock", busy)

    def is_live(self) -> bool:
        return locks.is_held(self.folder / "lock") or self.chat.exists()

    def first_event(self) -> Event | None:
        """Return None for a run that was killed before it had begun."""
        with contextlib.suppress(FileNotFoundError):
            return next(log.Reader(self.journal).events(), None)
        return None

    def start(self) -> RunStarted | PlanStarted:
        """Return the event that holds all that the run began with."""
        event = self.first_event()
        if not isinstance(event, RunStarted | PlanStarted):
            raise BrokenEnvironment(f"{self.journal} does not begin with the start of a run.")
        return event

    def begin(self, start: Event) -> None:
        """Write the first line of the journal."""
        with contextlib.closing(log.Writer(self.journal)) as journal:
            journal.append(start)

    def is_on_a_fleet(self) -> bool:
        start = self.start()
        return isinstance(start, PlanStarted) and bool(start.fleet)

    def has_begun(self) -> bool:
        try:
            return self.first_event() is not None
        except (BrokenEnvironment, OSError):  # `state` reports it to whoever needs this run
            return True

    def state(self, reader: log.Reader | None = None) -> State:
        """Fold the journal of one task's run."""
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
        """Leave an event in the run's inbox. Only the holder of its lock writes its journal."""
        inbox = self.folder / "inbox"
        inbox.mkdir(exist_ok=True)
        write_atomic(inbox / f"{time.time_ns()}-{os.getpid()}.json", log.encode(event))

    def messages(self) -> list[Path]:
        """List the files in the inbox, oldest first."""
        return sorted((self.folder / "inbox").glob("*.json"))

    def received(self) -> Iterator[Event]:
        """Yield the events in the inbox. Each is removed once the caller asks for the next."""
        for path in self.messages():
            event = _read_message(path)
            if event:
                yield event
            path.unlink()

    def withdraw(self, kind: type[Event]) -> None:
        """Remove the events of one kind from the inbox."""
        for path in self.messages():
            if isinstance(_read_message(path), kind):
                path.unlink(missing_ok=True)


def _read_message(path: Path) -> Event | None:
    try:
        return log.decode(path.read_bytes())
    except ValueError:  # a damaged message must not stop the run, at every resume
        return None


class Store:
    def __init__(self, repo: Repository, key: str | None = None) -> None:
        """`key` is for runs that were filed under another path of the repository."""
        self.repo = repo
        self.home = state_home()
        key = key or _key_of(repo)
        self.folder = self.home / "runs" / key
        self._checkouts = self.home / "checkouts" / key

    def runs(self) -> Iterator[Run]:
        """Yield the repository's runs, newest first."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        return self._in_order(names)

    def find(self, name: str | None) -> Run:
        """Return the run that the user named, or else the latest."""
        if name is None:
            for run in self.runs():
                return run
            raise BadInput("This repository has no runs yet. Start one with `tilldone run`.")
        typed = _TYPED_RUN.fullmatch(name)
        if typed:
            run = self._numbered(int(typed[1]))
            if run.has_begun():
                return run
        task = _TYPED_TASK.fullmatch(name)
        if task:
            plan = self.find(task[1]).id
            raise BadInput(f"This acts on a whole run, not on one of its tasks. Name {plan}.")
        latest = next(self.runs(), None)
        known = f"The latest is {latest.id}." if latest else "It has no runs yet."
        raise BadInput(f"This repository has no run called {name!r}. {known}")

    def chat_runs(self) -> Iterator[Run]:
        """Yield the runs that a chat has in this checkout."""
        for run in self._in_order(path.parent.name for path in self.folder.glob(f"*/{CHAT_FILE}")):
            if run.start().place.root == str(self.repo.root):
                yield run

    def claim(self, records: Path) -> Run:
        """Make the folder of a new run, numbered after every earlier run, record and branch."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        checkouts = checkouts_home() / self.folder.name
        make_private(checkouts.parent)
        for part in (self.folder, checkouts):
            part.mkdir(parents=True, exist_ok=True)
            write_atomic(part.parent / ".gitignore", b"*\n", sync=False)  # home may be a repository
        refs = ("refs/heads/tilldone/", "refs/heads/tilldone-RALPH-*")
        names = self.repo.git("for-each-ref", "--format=%(refname)", *refs).split("\n")
        names += os.listdir(self.folder)
        if records.is_dir():
            names += os.listdir(records)
        number = max(_numbers(names), default=0)
        while True:
            number += 1
            run = self._numbered(number)
            with contextlib.suppress(FileExistsError):  # another run took it in this instant
                run.folder.mkdir()
                break
        if checkouts != self._checkouts:
            (run.folder / CHECKOUTS_LINK).symlink_to(checkouts / run.id)
        return self._numbered(number)

    def checkout_lock(self) -> contextlib.AbstractContextManager[None]:
        """Return the lock that is held by whatever changes the user's files."""
        self.folder.mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(os.fsencode(self.repo.root)).hexdigest()[:10]
        busy = "An --in-place run or an accept is changing this checkout. Wait for it to end."
        return locks.held(self.folder / f"checkout-{name}.lock", busy)

    def _in_order(self, names: Iterable[str]) -> Iterator[Run]:
        for number in sorted(_numbers(names), reverse=True):
            run = self._numbered(number)
            if run.has_begun():
                yield run

    def _numbered(self, number: int) -> Run:
        name = f"RALPH-{number:03}"
        link = self.folder / name / CHECKOUTS_LINK
        if link.is_symlink():
            return Run(name, self.folder / name, link.readlink())
        return Run(name, self.folder / name, self._checkouts / name)


def _key_of(repo: Repository) -> str:
    """Name a repository's folder of runs. All its linked worktrees share it."""
    common = repo.common_dir
    for_people = re.sub(r"[^\w.-]", "_", common.parent.name[:40], flags=re.ASCII).lstrip(".")
    return f"{for_people}-{hashlib.sha256(os.fsencode(common)).hexdigest()[:10]}"


def _numbers(names: Iterable[str]) -> set[int]:
    """Return the numbers of the runs that these folders, records or branches are named after."""
    matches = map(_NUMBERED.search, names)
    return {int(match[1]) for match in matches if match}
