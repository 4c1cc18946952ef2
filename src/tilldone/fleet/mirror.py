"""A run's journals on the remote, and this machine's copy of them.

Each journal has a shelf: a ref whose commits each add a piece of it, hold its logs, and have the
work that the piece names as further parents. No push is forced, so each is a compare-and-swap.
A shelf also says whose turn it is, and whoever has an earlier turn can write no more.
"""

import io
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tilldone.engine.plan.runner import Watcher
from tilldone.fleet.remote import Remote, Unreachable
from tilldone.journal import log
from tilldone.journal.follow import Follower
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.system import secrets
from tilldone.system.files import write_atomic
from tilldone.system.repository import OUR_EMAIL, OUR_NAME, Repository

PLAN = "plan"
POLL_SECONDS = 2
LOG_END_BYTES, MOST_LOGS = 512 * 1024, 200  # of each log; in one push
_SUBJECT = re.compile(r"^(\w+) (plan|tasks/\d+) (\d+) (\d+) (\d+)$", re.M)
_LOG = re.compile(r"logs(?:/\w[\w.-]*)+", re.ASCII)


class Superseded(Exception):
    """Someone with a later turn has taken over, or the run has stopped."""


class JournalRef(NamedTuple):
    tip: str = ""
    size: int = 0  # of its journal
    turn: int = 0


class Mirror:
    """Whoever reads `plan` while other threads use the mirror holds `lock`."""

    def __init__(
        self, repo: Repository, remote: Remote, key: str, run: Run, *, for_people: bool
    ) -> None:
        self.repo, self.remote, self.run, self.refs = repo, remote, run, f"refs/tilldone/{key}"
        self.follower, self.lock = Follower(run), threading.RLock()
        self.watchers: list[Watcher] = []
        self._for_people, self.pulled = for_people, 0.0
        self._shelves: dict[str, JournalRef] = {}

    @property
    def plan(self) -> PlanState:
        assert isinstance(self.follower.state, PlanState)
        return self.follower.state

    def shelf(self, name: str) -> JournalRef:
        return self._shelves.get(name, JournalRef())

    def journal(self, name: str) -> Path:
        return (self.run.folder if name == PLAN else self.run.folder / name) / "journal.jsonl"

    def pull(self, unless_younger: float = 0) -> None:
        with self.lock:
            if time.time() - self.pulled < unless_younger:
                return
            flags = ["--no-write-fetch-head", "--recurse-submodules=no", "--refmap="]
            flags += ["--no-tags"] * self._for_people  # a worker's builds may need them
            wanted = f"+{self.refs}/*:{self.refs}/*"
            try:
                self.remote.git(self.repo.root, "fetch", "-q", *flags, self.remote.url, wanted)
            finally:
                self.pulled = time.time()
            self._read_fetched()

    def extend(
        self,
        name: str,
        piece: Callable[[], bytes],
        turn: int | None = None,
        commits: Iterable[str] = (),
        files: Mapping[str, bytes] | None = None,
    ) -> None:
        """`piece` is asked again whenever someone else was quicker, and may raise."""
        with self.lock:
            while True:
                old = self.shelf(name)
                if turn is not None and turn < old.turn:
                    raise Superseded
                data = piece()
                new = JournalRef("", old.size + len(data), turn or old.turn)
                subject = f"{name} {old.size} {new.size} {new.turn}"
                tip = self._commit(old.tip, subject, commits, {**(files or {}), "journal": data})
                flags = ("-q", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
                wanted = f"{tip}:{self.refs}/{name}"
                try:
                    self.remote.git(self.repo.root, "push", *flags, self.remote.url, wanted)
                except Unreachable:
                    self.pull()
                    if self.shelf(name) == old:
                        raise
                    if self.repo.is_ancestor(tip, self.shelf(name).tip):  # only the answer was lost
                        return
                else:
                    _write_at(self.journal(name), old.size, data)
                    self._shelves[name] = new._replace(tip=tip)
                    self._follow()
                    return

    def record(
        self,
        event: ev.Event,
        turn: int | None = None,
        files: Mapping[str, bytes] | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Add to the plan's journal, if `check` still passes on all that is in it."""

        def piece() -> bytes:
            check()
            if self.plan.stop:
                raise Superseded
            return log.encode(replace(event, at=round(max(time.time(), self.plan.now), 3))) + b"\n"

        named = event.moved if isinstance(event, ev.Returned) else event
        commits = [named.version.commit] if isinstance(named, ev.Merged | ev.Moved) else []
        self.extend(PLAN, piece, turn, commits, files)

    def _read_fetched(self) -> None:
        tips = set(self.repo.git("for-each-ref", "--format=%(objectname)", self.refs).split())
        known = {shelf.tip for shelf in self._shelves.values()}
        if not tips - known:
            return
        asked = "".join([*(f"{tip}\n" for tip in tips - known), *(f"^{tip}\n" for tip in known)])
        form = ("--first-parent", "--topo-order", "--reverse", "--format=%H %s", "--stdin")
        found = _SUBJECT.findall(self.repo.git("rev-list", *form, stdin=asked.encode()))
        found.sort(key=lambda each: each[1] == PLAN)  # it comes last, since it speaks of the others
        shelves = {name: JournalRef(tip, int(end), int(turn)) for tip, name, _, end, turn in found}
        for name, shelf in shelves.items() if self._for_people else ():
            self._copy_logs(name, shelf.tip)
        pieces = self._blobs([f"{each[0]}:journal" for each in found])
        for (_, name, start, _, _), piece in zip(found, pieces, strict=True):
            _write_at(self.journal(name), int(start), piece)
        self._shelves |= shelves
        self._follow()

    def _follow(self) -> None:
        for state, event in self.follower.news():
            for watch in self.watchers:
                watch(state, event)

    def _copy_logs(self, name: str, tip: str) -> None:
        changes = self.repo.changes(self.shelf(name).tip or self.repo.tree_of(None), tip)
        logs = {c.path: c.new.id for c in changes if _LOG.fullmatch(c.path) and int(c.new.id, 16)}
        for path, data in zip(logs, self._blobs(list(logs.values())), strict=True):
            file = self.journal(name).parent / path
            if file.is_file() and not data.startswith(file.read_bytes()):
                write_atomic(file, data, sync=False)
            _write_at(file, 0, data)

    def _blobs(self, names: Sequence[str]) -> Iterator[bytes]:
        asked = "".join(f"{name}\n" for name in names).encode()
        output = io.BytesIO(asked and self.repo.git.output("cat-file", "--batch", stdin=asked))
        for _ in names:
            yield output.read(int(output.readline().split()[2]) + 1)[:-1]

    def _commit(
        self, parent: str, subject: str, commits: Iterable[str], files: Mapping[str, bytes]
    ) -> str:
        def head(text: str) -> str:
            who = f"{OUR_NAME} <{OUR_EMAIL}> {int(time.time())} +0000"
            return f"commit {self.refs}-next\nmark :1\ncommitter {who}\ndata {len(text)}\n{text}\n"

        # An empty first commit ends the line of first parents, which else would run into the work.
        script = f"{head(subject)}from {parent}\n" if parent else head("A shelf") + head(subject)
        parts = [(script + "".join(f"merge {commit}\n" for commit in commits)).encode()]
        for path, data in files.items():
            parts += [f"M 644 inline {path}\ndata {len(data)}\n".encode(), data, b"\n"]
        parts.append(f"\nget-mark :1\nreset {self.refs}-next\n\n".encode())  # leaves no ref
        return self.repo.git("fast-import", "--quiet", stdin=b"".join(parts))


def new_logs(folder: Path, sent: dict[str, int], *, whole: bool) -> dict[str, bytes]:
    """Those whose size is not in `sent`. Of a long one the start, and with `whole` the end too."""
    found: dict[str, bytes] = {}
    for path in sorted((folder / "logs").rglob("*")):
        name = str(path.relative_to(folder))
        if _LOG.fullmatch(name) and path.is_file() and not path.is_symlink():
            size = path.stat().st_size if whole else min(path.stat().st_size, LOG_END_BYTES)
            is_new = size != sent.get(name) and (whole or size > sent.get(name, -1))
            if is_new and len(found) < MOST_LOGS:
                with open(path, "rb") as file:
                    data = file.read(min(size, LOG_END_BYTES))
                    if (cut := size - 2 * LOG_END_BYTES) > 0:
                        data += b"\n[tilldone cut %d bytes here]\n" % cut
                        file.seek(size - LOG_END_BYTES)
                    data += file.read(max(0, size - file.tell()))
                for secret in (each.encode(errors="replace") for each in secrets.known()):
                    data = data.replace(secret, b"*" * len(secret))
                found[name], sent[name] = data, size
    return found


def _write_at(path: Path, start: int, data: bytes) -> None:
    """Only ever appends, so that a follower can go on reading, and doing it twice is harmless."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab") as file:
        file.write(data[file.tell() - start :])
