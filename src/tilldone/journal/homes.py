"""The folders in which a user's journals and checkouts are kept."""

import hashlib
import os
import re
import stat
from pathlib import Path

from tilldone.errors import BrokenEnvironment


def state_home() -> Path:
    """Return the folder that holds all of this user's runs."""
    named = os.environ.get("TILLDONE_STATE_DIR")
    if named:
        return Path(named).resolve()
    from platformdirs import user_state_path

    return user_state_path("tilldone").resolve()


def checkouts_home() -> Path:
    """Return the folder for new checkouts. It is in the state folder, unless that has a space.

    Many a Makefile and script breaks in a path with a space, and on macOS the state folder lies in
    "Application Support".
    """
    home = state_home()
    if not _has_space(home):
        return home / "checkouts"
    name = f"checkouts-{hashlib.sha256(os.fsencode(home)).hexdigest()[:8]}"
    in_home = Path.home().resolve() / ".local/state/tilldone" / name
    if not _has_space(in_home):
        return in_home
    return Path("/var/tmp").resolve() / f"tilldone-{os.getuid()}-{name}"


def make_private(folder: Path) -> None:
    """Make a folder that only the user can enter. Refuse one that someone else has put there."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    is_in_a_shared_folder = folder.parent.stat().st_mode & stat.S_IWOTH
    if is_in_a_shared_folder and folder.lstat().st_uid != os.getuid():
        raise BrokenEnvironment(
            f"{folder} belongs to another user. "
            "Set TILLDONE_STATE_DIR to a folder of your own whose path has no space."
        )


def _has_space(path: Path) -> bool:
    return bool(re.search(r"\s", str(path)))
