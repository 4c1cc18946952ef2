"""Write and remove files so that a kill at any instant leaves them whole."""

import contextlib
import errno
import fcntl
import glob
import os
import re
import shutil
import stat
import threading
from pathlib import Path

ASIDE_SUFFIX = ".tilldone-tmp"  # of a file that is written beside the one it will replace
LOW_DISK_BYTES = 256 * 1024
LOG_LIMIT = 64 * 2**20
LOG_END_BYTES = 4 * 2**20  # kept from each end of a log that is over the limit


def write_atomic(path: Path, data: bytes, *, sync: bool = True) -> None:
    """Replace a file in one step, keeping its mode and any symlink to it.

    With `sync` the data is on the disk first, so that it also survives a power cut.
    """
    path = Path(os.path.realpath(path))
    prefix = f".{path.name[:100]}."
    aside = path.with_name(f"{prefix}{os.getpid()}-{threading.get_native_id()}{ASIDE_SUFFIX}")
    if sync:  # so perhaps a file of the user's, whose folder must stay clean
        _remove_orphans(path.parent, prefix)
    try:
        with open(aside, "wb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
            file.write(data)
            if sync:
                file.flush()
                sync_to_disk(file.fileno())
        os.replace(aside, path)
    except BaseException:
        aside.unlink(missing_ok=True)
        raise


def sync_to_disk(descriptor: int) -> None:
    """Return once a file's data is on the disk itself.

    On macOS `fsync` only hands it to the drive's cache, which a power cut empties.
    """
    full_sync = getattr(fcntl, "F_FULLFSYNC", None)
    if full_sync is not None:
        with contextlib.suppress(OSError):  # a network drive does not offer it
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def _remove_orphans(folder: Path, prefix: str) -> None:
    """Remove the temporary files that writers of the same file left when they were killed."""
    for path in folder.glob(f"{glob.escape(prefix)}*{ASIDE_SUFFIX}"):
        writer = re.fullmatch(r"(\d{1,9})-\d+", path.stem.removeprefix(prefix))
        if not writer:
            continue
        with contextlib.suppress(PermissionError):  # another user's
            try:
                os.kill(int(writer[1]), 0)  # no signal: it only asks if the process exists
            except ProcessLookupError:
                path.unlink(missing_ok=True)


def read_tail(path: Path, size: int) -> str:
    """The last `size` bytes of a regular file, as text; "" for anything else."""
    if not path.is_file():
        return ""
    with open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - size))
        return file.read(size).decode(errors="replace")


def is_file_in(root: Path, path: str) -> bool:
    """Whether a file or link is at this very path, and not behind a linked folder."""
    place = root / path
    is_direct = not any((root / parent).is_symlink() for parent in Path(path).parents[:-1])
    return is_direct and (place.is_symlink() or place.is_file())


def trim_logs(folder: Path) -> None:
    """Cut each huge log down to its start and its end. In place, so it works on a full disk."""
    for path in (*folder.rglob("*.log"), *folder.rglob("*.err")):
        with contextlib.suppress(OSError):
            size = path.lstat().st_size
            if size > LOG_LIMIT:
                _cut_middle(path, size)


def _cut_middle(path: Path, size: int) -> None:
    with open(path, "r+b") as file:
        file.seek(size - LOG_END_BYTES)
        end = file.read(LOG_END_BYTES)
        file.seek(LOG_END_BYTES)
        file.write(b"\n[tilldone cut %d bytes here]\n" % (size - 2 * LOG_END_BYTES))
        file.write(end)
        file.truncate()


def remove(path: Path) -> None:
    """Remove a file, a link or a folder, read-only parts included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        make_folders_writable(path)
        shutil.rmtree(path)


def make_folders_writable(top: Path) -> None:
    """Give their owner all rights to a folder and to those in it. No link is followed."""
    folders = [top]
    while folders:
        folder = folders.pop()
        with contextlib.suppress(OSError):  # another user's, which the next attempt reports
            mode = stat.S_IMODE(folder.stat().st_mode)
            if mode & stat.S_IRWXU != stat.S_IRWXU:
                folder.chmod(mode | stat.S_IRWXU)
            with os.scandir(folder) as entries:
                folders += [Path(e.path) for e in entries if e.is_dir(follow_symlinks=False)]


def require_space(folder: Path) -> None:
    """Raise if the disk is full, since what a command did there is no evidence about the work."""
    disk = os.statvfs(folder)
    # Some file systems give no totals, and then their free counts mean nothing.
    out_of_inodes = disk.f_files and disk.f_favail < 8
    out_of_bytes = disk.f_blocks and disk.f_bavail * disk.f_frsize < LOW_DISK_BYTES
    if out_of_inodes or out_of_bytes:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def is_virtualenv(folder: Path) -> bool:
    """Whether a folder is a Python environment, of venv or of conda."""
    return os.path.isfile(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta")
