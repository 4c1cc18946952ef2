"""Write and remove files so that a kill at any instant leaves them whole."""

import contextlib
import errno
import os
import shutil
import stat
import threading
from pathlib import Path

LOW_DISK_BYTES = 256 * 1024


def write_atomic(path: Path, data: bytes, *, sync: bool = True) -> None:
    """Replace a file in one step, keeping its mode and any symlink to it."""
    path = Path(os.path.realpath(path))
    aside = path.with_name(f".{path.name[:100]}.{threading.get_native_id()}.tilldone-tmp")
    try:
        with open(aside, "wb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(aside, path)
    except BaseException:
        aside.unlink(missing_ok=True)
        raise


def read_tail(path: Path, size: int) -> str:
    """The last `size` bytes of a regular file, as text; "" for anything else."""
    if not path.is_file():
        return ""
    with open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - size))
        return file.read(size).decode(errors="replace")


def remove(path: Path) -> None:
    """Remove a file, a link or a folder, read-only parts included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(0o700)
        for folder, names, _ in os.walk(path):
            for inner in (Path(folder, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(0o700)
        shutil.rmtree(path)


def require_space(folder: Path) -> None:
    """What a command did on a full disk is no evidence about the work."""
    if shutil.disk_usage(folder).free < LOW_DISK_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
