"""What verify and setup leave behind in a checkout, told from work by when it was written.

A report or a build that a check writes must not be committed as the worker's. Each such path is
noted with the time of its last change. If that time later moves while no check is running, a worker
wrote the file, and it is work after all. Times are ctimes, which a program cannot set.
"""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from tilldone.system.files import write_atomic
from tilldone.system.git import Git

MANY_LEFTOVERS = 50  # files in a new folder, before the folder as a whole counts as left behind


class Leftovers:
    def __init__(self, root: Path, own: Path) -> None:
        self._root = root
        self._file = own / "left-behind.json"
        self._runs = own / "checks-ran"  # a line for each check, with its start and its end
        self.paths: dict[str, int] = {}  # with the time of the last change; folders end in "/"
        with contextlib.suppress(FileNotFoundError, ValueError):
            self.paths = json.loads(self._file.read_bytes())

    def rewritten(self, before: float) -> list[str]:
        """Files that a worker has written and no check has touched since: work after all."""
        return [
            path
            for path, earlier in self.paths.items()
            if not path.endswith("/") and earlier < self._changed_at(path) < before
        ]

    def update(self, found: Iterable[str] = (), without: Iterable[str] = ()) -> None:
        """Note each found path as it is now, and forget the paths in `without`."""
        paths = self.paths | {path: self._changed_at(path) for path in found}
        for path in without:
            del paths[path]
        if paths != self.paths:
            write_atomic(self._file, json.dumps(paths).encode(), sync=False)
            self.paths = paths

    def now(self) -> int:
        """The time by the file system's clock, which trails the real one."""
        self._runs.touch()
        return self._runs.stat().st_ctime_ns

    def note_check(self, since: int) -> None:
        """Record that a check ran from `since` until now."""
        with open(self._runs, "a") as file:
            file.write(f"\n{since} {self.now()}")

    def written_by_checks(self, paths: Iterable[str]) -> list[str]:
        """The paths that last changed while a check ran. This finds what git ignored then."""
        periods = self._check_periods()
        written = []
        for path in paths:
            changed_at = self._changed_at(path)
            if any(changed_at in period for period in periods):
                written.append(path)
        return written

    def _check_periods(self) -> list[range]:
        if not self._runs.exists():
            return []
        periods = []
        for line in self._runs.read_text().split("\n"):
            times = line.split()
            if len(times) == 2:  # a kill may have cut the line short
                periods.append(range(int(times[0]), int(times[1])))
        return periods

    def _changed_at(self, path: str) -> int:
        try:
            return (self._root / path).lstat().st_ctime_ns
        except OSError:
            return 0


def group_by_folder(git: Git, paths: list[str]) -> list[str]:
    """These untracked paths, with a new folder that holds many named once in their place."""
    if len(paths) < MANY_LEFTOVERS:
        return paths
    listed = set(git.split("ls-files", "-zo", "--directory", "--exclude-standard"))
    folders = {path: _folder_among(listed, path) for path in paths}
    sizes = Counter(folders.values())
    grouped = set()
    for path, folder in folders.items():
        if sizes[folder] >= MANY_LEFTOVERS:
            grouped.add(folder)
        else:
            grouped.add(path)
    return list(grouped)


def _folder_among(folders: set[str], path: str) -> str:
    """The one of these folders that holds `path`; the path itself if none does."""
    for parent in Path(path).parents:
        if f"{parent}/" in folders:
            return f"{parent}/"
    return path
