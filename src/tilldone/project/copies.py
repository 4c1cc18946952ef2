"""Keep copies of the user's dependencies true, writing only the files that differ.

A record notes each file and folder of a copy as it was made: its inode, mode, size and ctime. A
program can put an mtime back, but not a ctime, and adding or removing a name changes the ctime of
its folder. So one `lstat` of each entry finds every change, and no file is read.

A record vouches only for those very inodes in that very state. If a kill leaves it missing, out of
date or beside another copy, files are copied again needlessly, but a changed one is never trusted.
"""

import os
import stat
import struct
import threading
import time
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from tilldone.project.copying import Copier
from tilldone.system.files import remove, write_atomic

COARSEST_CLOCK_SECONDS = 2  # of any file system
TOP = b""  # the key of a copy's own folder or file. That of a file in it is b"/lib/a.js".

Side = Literal["ours", "theirs"]  # the copy, or the user's files
Status = bytes  # packed, since a record with 100,000 tuples is slow to read
_STATUS = struct.Struct("=IQqq")  # mode, inode, size and ctime
_ABSENT: Status = bytes(_STATUS.size)
# Threads that each make many quick system calls spend most of their time passing Python's
# interpreter lock to and fro. They finish sooner if they take turns.
_SURVEYING = threading.Lock()
_COPYING = threading.Lock()


class _Entry(msgspec.Struct, array_like=True, gc=False):
    """A file, link or folder, as it was when it was copied."""

    ours: Status
    theirs: Status
    names: tuple[bytes, ...] = ()  # in a folder
    names_checkout: bool = False  # it holds the absolute path of the checkout that it was made for


class _Copy(msgspec.Struct):
    made_for: bytes  # a checkout
    entries: dict[bytes, _Entry]


class Copies:
    """The copies in the checkout `root` of paths in `source`, with their record in a file.

    It remembers what it has seen, so make a new one after any command has run in the checkout.
    """

    def __init__(self, source: Path, root: Path, record: Path) -> None:
        self.root = root
        self._source = source
        self._record = record
        self._changes: dict[str, set[bytes]] = {}
        self._unsaved = False

    def holds(self, path: str) -> bool:
        """Whether anything is at this very path, true copy or not."""
        return os.path.lexists(self.root / path) and self._is_direct(path)

    def bring(self, paths: Sequence[str], *, refresh: Collection[str] = ()) -> None:
        """Make each path a true copy. Those in `refresh` also catch up with the user's files."""
        for path in paths:
            if os.path.exists(self._source / path) and self._make_room(path):
                self._mend(path, refresh=path in refresh)
        self.save()

    def is_intact(self, path: str, caches: Collection[str]) -> bool:
        """Whether a copy is as it was made, apart from the folders with these names."""
        if path not in self._copies:
            return False
        entries = self._copies[path].entries
        return _are_all_caches(self._changed(path), self.root / path, entries, "ours", caches)

    def is_behind(self, path: str, caches: Collection[str]) -> bool:
        """Whether the user's files have changed since the copy was made, but for these folders."""
        if path not in self._copies:
            return False
        original = (self._source / path).resolve()
        entries = self._copies[path].entries
        changed = _survey(original, entries, "theirs")
        return not _are_all_caches(changed, original, entries, "theirs", caches)

    def take(self, giver: "Copies", path: str) -> bool:
        """Move a copy here as it is, and say whether that worked. `bring` then makes it true."""
        if not giver.holds(path) or not self._make_room(path):
            return False
        before = _status(giver.root / path)
        try:
            os.rename(giver.root / path, self.root / path)
        except OSError:  # a worker made its folder read-only, say
            return False
        self._copies.pop(path, None)
        self._changes.pop(path, None)
        self._unsaved = True
        if path in giver._changes:
            self._changes[path] = giver._changes.pop(path)
        if path in giver._copies:
            self._copies[path] = giver._copies.pop(path)
            top = self._copies[path].entries.get(TOP)
            if top and top.ours == before:  # the move itself has changed its ctime
                top.ours = _status(self.root / path)
        return True

    def save(self) -> None:
        """Write the record, if it has changed."""
        if self._unsaved:
            self._record.parent.mkdir(parents=True, exist_ok=True)
            by_name = {os.fsencode(path): copy for path, copy in self._copies.items()}
            write_atomic(self._record, msgspec.msgpack.encode(by_name), sync=False)
            _await_clock_tick(self._record)
            self._unsaved = False

    @cached_property
    def _copies(self) -> dict[str, _Copy]:
        try:
            by_name = msgspec.msgpack.decode(self._record.read_bytes(), type=dict[bytes, _Copy])
        except (FileNotFoundError, msgspec.DecodeError):
            return {}
        return {os.fsdecode(name): copy for name, copy in by_name.items()}

    def _changed(self, path: str) -> set[bytes]:
        if path not in self._changes:
            self._changes[path] = _survey(self.root / path, self._copies[path].entries, "ours")
        return self._changes[path]

    def _mend(self, path: str, *, refresh: bool) -> None:
        here = os.fsencode(self.root)
        copy = self._copies.setdefault(path, _Copy(here, {}))
        stale = set(self._changed(path))
        if copy.made_for != here:
            stale.update(key for key, entry in copy.entries.items() if entry.names_checkout)

        # Files of a newer install must not be mixed with those of an older one. So if any that
        # is needed has changed on the user's side, the whole copy catches up.
        original = (self._source / path).resolve()
        needed = {key: copy.entries[key] for key in stale}
        if refresh or _survey(original, needed, "theirs"):
            stale |= _survey(original, copy.entries, "theirs")

        if stale or not copy.entries:
            copy.entries = _Update(self._source, self.root, path, copy.entries, stale).run()
            self._unsaved = True
        copy.made_for = here
        del self._changes[path]

    def _is_direct(self, path: str) -> bool:
        """The work may have put a link where a folder was, and it could lead to the user's."""
        folders = [self.root / parent for parent in Path(path).parents]
        return not any(map(os.path.islink, folders))

    def _make_room(self, path: str) -> bool:
        """Make the folder that is to hold a copy, and say whether there can be one."""
        if not self._is_direct(path):
            return False
        try:
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):  # the work made a file of it
            return False
        return True


def copy_once(source: Path, root: Path, path: str) -> None:
    """Copy `path` from the user's checkout to `root`, and keep no record."""
    _Update(source, root, path, {}, set()).run()


class _Update:
    """One walk down a copy, which writes the entries that are `stale` or not `known`.

    It enters only what it has found to be a real folder, so nothing is written through a link.
    """

    def __init__(
        self, source: Path, root: Path, path: str, known: dict[bytes, _Entry], stale: set[bytes]
    ) -> None:
        self._copier = Copier(source, root, path)
        self._theirs = os.fsencode((source / path).resolve())
        self._ours = os.fsencode(root / path)
        self._known = known
        self._stale = stale
        self._entries: dict[bytes, _Entry] = {}

    def run(self) -> dict[bytes, _Entry]:
        """Returns the entries of the copy as it then is."""
        if self._known:
            self._update(TOP)
        else:
            _remove(self._ours)
            with _COPYING:
                self._create(TOP)
        return self._entries

    def _update(self, key: bytes) -> None:
        entry = self._known.get(key)
        if entry and key not in self._stale:
            self._entries[key] = entry
            for name in entry.names:
                self._update(key + b"/" + name)
            if entry.names:  # writing a file anew has changed its folder too
                entry.ours = _status(self._ours + key)
        elif entry and self._may_keep_folder(key, entry):
            self._update_folder(key)
        else:
            _remove(self._ours + key)
            self._create(key)

    def _may_keep_folder(self, key: bytes, entry: _Entry) -> bool:
        is_folder = stat.S_ISDIR(_mode(_status(self._theirs + key)))
        return is_folder and _is_still_a_folder(self._ours + key, entry.ours)

    def _update_folder(self, key: bytes) -> None:
        theirs = _status(self._theirs + key)
        names = os.listdir(self._theirs + key)
        for name in set(os.listdir(self._ours + key)).difference(names):
            _remove(self._ours + key + b"/" + name)
        for name in names:
            self._update(key + b"/" + name)
        self._entries[key] = _Entry(_status(self._ours + key), theirs, tuple(names))

    def _create(self, key: bytes) -> None:
        """Copy a folder, a link or a file. Sockets and the like are left out."""
        old = self._theirs + key
        new = self._ours + key
        try:
            status = os.lstat(old)
        except FileNotFoundError:  # the user has just removed it
            return
        names = []
        names_checkout = False
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(new)
            names = os.listdir(old)
            for name in names:
                self._create(key + b"/" + name)
        elif stat.S_ISLNK(status.st_mode):
            self._copier.copy_link(os.fsdecode(old), os.fsdecode(new))
        elif stat.S_ISREG(status.st_mode):
            names_checkout = self._copier.copy_file(os.fsdecode(old), os.fsdecode(new), status)
        self._entries[key] = _Entry(_status(new), _status_of(status), tuple(names), names_checkout)


def _survey(top: Path, entries: dict[bytes, _Entry], side: Side) -> set[bytes]:
    """The keys of the entries that are no longer as they were recorded."""
    if not entries:
        return set()
    name = os.fsencode(top.name)
    folder = os.open(top.parent, os.O_RDONLY)  # from here the paths are short, and so quicker
    try:
        with _SURVEYING:
            return {
                key
                for key, entry in entries.items()
                if _status(name + key, folder) != getattr(entry, side)
            }
    finally:
        os.close(folder)


def _are_all_caches(
    changed: set[bytes],
    top: Path,
    entries: dict[bytes, _Entry],
    side: Side,
    caches: Collection[str],
) -> bool:
    """Whether each changed entry lies in a cache, or is a folder that only gained or lost one."""
    ignored = set(map(os.fsencode, caches))
    for key in changed:
        if ignored.isdisjoint(key.split(b"/")):
            path = os.fsencode(top) + key
            entry = entries[key]
            if not _is_still_a_folder(path, getattr(entry, side)):
                return False
            if set(os.listdir(path)).symmetric_difference(entry.names) - ignored:
                return False
    return True


def _status(path: Path | bytes, folder: int | None = None) -> Status:
    try:
        return _status_of(os.lstat(path, dir_fd=folder))
    except OSError:
        return _ABSENT


def _status_of(status: os.stat_result) -> Status:
    return _STATUS.pack(status.st_mode, status.st_ino, status.st_size, status.st_ctime_ns)


def _mode(status: Status) -> int:
    return int(_STATUS.unpack(status)[0])


def _is_still_a_folder(path: bytes, recorded: Status) -> bool:
    """Whether there is a real folder, with the rights that were recorded."""
    mode = _mode(_status(path))
    return stat.S_ISDIR(mode) and mode == _mode(recorded)


def _remove(path: bytes) -> None:
    remove(Path(os.fsdecode(path)))


def _await_clock_tick(file: Path) -> None:
    """File times are coarse. Wait until a change would get a later one than `file` has now."""
    written = file.stat().st_ctime_ns
    deadline = time.monotonic() + COARSEST_CLOCK_SECONDS
    file.touch()
    while file.stat().st_ctime_ns == written and time.monotonic() < deadline:
        time.sleep(0.002)
        file.touch()
