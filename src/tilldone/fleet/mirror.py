"""A run's journals on the remote, and this machine's copy of them.

Each journal has a ref. Each commit there adds a piece of the journal, holds its logs, and has the
work that the piece names as further parents. Its subject is `NAME START END TURN`: the journal, the
bytes that the piece spans, and whose turn it is. Whoever has an earlier turn can write no more.
No push is forced, so each is a compare-and-swap.
"""

import io
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tilldone.fleet.remote import Remote, Unreachable
from tilldone.journal import log
from tilldone.journal.follow import Follower, Observer
from tilldone.journal.masking import masked
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.system import secrets
from tilldone.system.files import write_atomic
from tilldone.system.repository import ABSENT, OUR_EMAIL, OUR_NAME, Repository

PLAN = "plan"
POLL_SECONDS = 2
LOG_END_BYTES = 512 * 1024  # kept of each end of a long log
MOST_LOGS = 200  # in one push
_SUBJECT = re.compile(r"^(\w+) (plan|tasks/\d+) (\d+) (\d+) (\d+)$", re.M)
_LOG = re.compile(r"logs(?:/\w[\w.-]*)+", re.ASCII)

Side = Literal["submitter", "worker"]
# A log that is still growing is sent without its end, so that the copy only ever grows too.
LogParts = Literal["start", "start_and_end"]


class Superseded(Exception):
    """Someone with a later turn has taken over, or the run has stopped."""


class JournalRef(NamedTuple):
    """What this machine last knew of a journal's ref on the remote."""

    tip: str = ""
    size: int = 0  # of its journal
    turn: int = 0


class _Piece(NamedTuple):
    """One commit of a journal's ref."""

    name: str
    start: int
    ref: JournalRef  # as this commit left it


class Mirror:
    """Whoever reads `plan` while other threads use the mirror holds `lock`."""

    def __init__(self, repo: Repository, remote: Remote, key: str, run: Run, side: Side) -> None:
        self.repo = repo
        self.remote = remote
        self.run = run
        self.refs = f"refs/tilldone/{key}"
        self.follower = Follower(run)
        self.lock = threading.RLock()
        self.watchers: list[Observer] = []
        self.pulled_at = 0.0
        self._side = side
        self._known: dict[str, JournalRef] = {}

    @property
    def plan(self) -> PlanState:
        assert isinstance(self.follower.state, PlanState)
        return self.follower.state

    def ref(self, name: str) -> JournalRef:
        return self._known.get(name, JournalRef())

    def journal(self, name: str) -> Path:
        """Return the path of this machine's copy of a journal."""
        if name == PLAN:
            return self.run.journal
        return self.run.folder / name / "journal.jsonl"

    def pull(self, unless_younger: float = 0) -> None:
        """Fetch the journals and apply their new events, unless the last fetch is this recent."""
        with self.lock:
            if time.time() - self.pulled_at < unless_younger:
                return
            flags = ["--no-write-fetch-head", "--recurse-submodules=no", "--refmap="]
            if self._side == "submitter":  # a worker's builds may need the tags
                flags.append("--no-tags")
            wanted = f"+{self.refs}/*:{self.refs}/*"
            try:
                self.remote.git(self.repo.root, "fetch", "-q", *flags, self.remote.url, wanted)
            finally:
                self.pulled_at = time.time()
            self._read_fetched()

    def take_turn(self, name: str, turn: int) -> None:
        """Shut out whoever has an earlier turn at this journal, by adding an empty piece."""
        self.extend(name, lambda: b"", turn)

    def extend(
        self,
        name: str,
        piece: Callable[[], bytes],
        turn: int | None = None,
        commits: Iterable[str] = (),
        files: Mapping[str, bytes] | None = None,
    ) -> None:
        """Add a piece to a journal on the remote, along with these commits and files.

        `piece` is called again whenever someone else was quicker, and may raise. A writer with no
        `turn` is never shut out, and shuts nobody out.
        """
        with self.lock:
            while True:
                old = self.ref(name)
                if turn is not None and turn < old.turn:
                    raise Superseded
                data = piece()
                size = old.size + len(data)
                new_turn = turn or old.turn
                subject = f"{name} {old.size} {size} {new_turn}"
                tip = self._commit(old.tip, subject, commits, {**(files or {}), "journal": data})
                try:
                    self._push(name, tip)
                except Unreachable:
                    self.pull()
                    if self.ref(name) == old:  # nobody was quicker, so the remote is at fault
                        raise
                    if self.repo.is_ancestor(tip, self.ref(name).tip):  # only the answer was lost
                        return
                else:
                    _write_at(self.journal(name), old.size, data)
                    self._known[name] = JournalRef(tip, size, new_turn)
                    self._follow()
                    return

    def record(
        self,
        event: ev.Event,
        turn: int | None = None,
        files: Mapping[str, bytes] | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Add an event to the plan's journal, if `check` still passes on all that is in it."""

        def piece() -> bytes:
            check()
            if self.plan.stop:
                raise Superseded
            now = max(time.time(), self.plan.now)  # another machine's clock may be ahead
            return log.encode(replace(masked(event), at=round(now, 3))) + b"\n"

        self.extend(PLAN, piece, turn, _commits_named_by(event), files)

    def _push(self, name: str, tip: str) -> None:
        flags = ("-q", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        wanted = f"{tip}:{self.refs}/{name}"
        self.remote.git(self.repo.root, "push", *flags, self.remote.url, wanted)

    def _read_fetched(self) -> None:
        """Write the fetched pieces into this machine's journals, and apply their events."""
        pieces = self._new_pieces()
        if not pieces:
            return
        refs = {piece.name: piece.ref for piece in pieces}
        if self._side == "submitter":  # only people read the logs
            for name, ref in refs.items():
                self._copy_logs(name, ref.tip)
        contents = self._blobs([f"{piece.ref.tip}:journal" for piece in pieces])
        for piece, data in zip(pieces, contents, strict=True):
            _write_at(self.journal(piece.name), piece.start, data)
        self._known |= refs
        self._follow()

    def _new_pieces(self) -> list[_Piece]:
        """List them oldest first. The plan's come last, since its events speak of the tasks'."""
        tips = set(self.repo.git("for-each-ref", "--format=%(objectname)", self.refs).split())
        known = {ref.tip for ref in self._known.values()}
        if tips <= known:
            return []
        revisions = [f"{tip}\n" for tip in tips - known] + [f"^{tip}\n" for tip in known]
        flags = ("--first-parent", "--topo-order", "--reverse", "--format=%H %s", "--stdin")
        subjects = self.repo.git("rev-list", *flags, stdin="".join(revisions).encode())
        pieces = []
        for tip, name, start, end, turn in _SUBJECT.findall(subjects):
            pieces.append(_Piece(name, int(start), JournalRef(tip, int(end), int(turn))))
        return sorted(pieces, key=lambda piece: piece.name == PLAN)

    def _follow(self) -> None:
        for state, event in self.follower.news():
            for watch in self.watchers:
                watch(state, event)

    def _copy_logs(self, name: str, tip: str) -> None:
        """Write the logs that changed up to `tip` beside their journal."""
        before = self.ref(name).tip or self.repo.tree_of(None)
        blob_of = {}
        for change in self.repo.changes(before, tip):
            if _LOG.fullmatch(change.path) and change.new.mode != ABSENT:
                blob_of[change.path] = change.new.id
        for path, data in zip(blob_of, self._blobs(list(blob_of.values())), strict=True):
            file = self.journal(name).parent / path
            if file.is_file() and not data.startswith(file.read_bytes()):
                write_atomic(file, data, sync=False)
            _write_at(file, 0, data)

    def _blobs(self, names: Sequence[str]) -> Iterator[bytes]:
        """Yield the content of each of these objects, read by one git."""
        if not names:
            return
        asked = "".join(f"{name}\n" for name in names).encode()
        output = io.BytesIO(self.repo.git.output("cat-file", "--batch", stdin=asked))
        for _ in names:
            _, _, size = output.readline().split()
            yield output.read(int(size))
            output.readline()  # git ends each content with a newline

    def _commit(
        self, parent: str, subject: str, commits: Iterable[str], files: Mapping[str, bytes]
    ) -> str:
        """Make a commit that adds these files to its parent's, and has `commits` as parents too."""

        def header(text: str) -> str:
            who = f"{OUR_NAME} <{OUR_EMAIL}> {int(time.time())} +0000"
            return f"commit {self.refs}-next\nmark :1\ncommitter {who}\ndata {len(text)}\n{text}\n"

        if parent:
            script = f"{header(subject)}from {parent}\n"
        else:
            # An empty first commit ends the line of first parents, which would run into the work.
            script = header("The start of a journal") + header(subject)
        script += "".join(f"merge {commit}\n" for commit in commits)
        parts = [script.encode()]
        for path, data in files.items():
            parts += [f"M 644 inline {path}\ndata {len(data)}\n".encode(), data, b"\n"]
        parts.append(f"\nget-mark :1\nreset {self.refs}-next\n\n".encode())  # leaves no ref
        return self.repo.git("fast-import", "--quiet", stdin=b"".join(parts))


def new_logs(folder: Path, sent: dict[str, int], parts: LogParts) -> dict[str, bytes]:
    """Read a run's logs that have changed since `sent`, and note their sizes there."""
    found: dict[str, bytes] = {}
    for name, path in _log_files(folder):
        size = path.stat().st_size
        if parts == "start":
            size = min(size, LOG_END_BYTES)
            is_new = size > sent.get(name, -1)
        else:
            is_new = size != sent.get(name)
        if is_new and len(found) < MOST_LOGS:
            found[name] = _masked(_read_ends(path, size))
            sent[name] = size
    return found


def _log_files(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted((folder / "logs").rglob("*")):
        name = str(path.relative_to(folder))
        if _LOG.fullmatch(name) and path.is_file() and not path.is_symlink():
            yield name, path


def _read_ends(path: Path, size: int) -> bytes:
    """Read a file's first `size` bytes, and leave out the middle if they are many."""
    cut = size - 2 * LOG_END_BYTES
    with open(path, "rb") as file:
        if cut <= 0:
            return file.read(size)
        start = file.read(LOG_END_BYTES)
        file.seek(size - LOG_END_BYTES)
        return start + b"\n[tilldone cut %d bytes here]\n" % cut + file.read(LOG_END_BYTES)


def _masked(data: bytes) -> bytes:
    for secret in secrets.known():
        encoded = secret.encode(errors="replace")
        data = data.replace(encoded, b"*" * len(encoded))
    return data


def _commits_named_by(event: ev.Event) -> list[str]:
    """List the commits that another machine needs in order to act on this event."""
    match event:
        case ev.Merged() | ev.Moved():
            return [event.version.commit]
        case ev.Returned(moved=ev.Moved() as moved):
            return [moved.version.commit]
    return []


def _write_at(path: Path, start: int, data: bytes) -> None:
    """Append what the file lacks of `data`, which belongs at offset `start`.

    So a follower can go on reading, and doing it twice is harmless.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab") as file:
        file.write(data[file.tell() - start :])
