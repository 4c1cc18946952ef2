"""What verify and setup leave behind in a checkout, told from work by when it was written."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path

from tilldone.system.files import write_atomic


class Leftovers:
    def __init__(self, root: Path, own: Path) -> None:
        self._root, self._file, self._runs = root, own / "left-behind.json", own / "checks-ran"
        self.paths: dict[str, int] = {}  # with the time of the last change; folders end in "/"
        with contextlib.suppress(FileNotFoundError, ValueError):
            self.paths = json.loads(self._file.read_bytes())

    def rewritten(self, before: float) -> list[str]:
        """Files that a worker has written and no check has touched since: work after all."""
        return [
            path
            for path, earlier in self.paths.items()
            if path[-1] != "/" and earlier < self._changed_at(path) < before
        ]

    def update(self, found: Iterable[str] = (), without: Iterable[str] = ()) -> None:
        """Note each found path as it is now."""
        paths = self.paths | {path: self._changed_at(path) for path in found}
        for path in without:
            del paths[path]
        if paths != self.paths:
            write_atomic(self._file, json.dumps(paths).encode(), sync=False)
            self.paths = paths

    def now(self) -> int:
        """By the file system's clock, which trails the real one."""
        self._runs.touch()
        return self._runs.stat().st_ctime_ns

    def note_check(self, since: int) -> None:
        with open(self._runs, "a") as file:
            file.write(f"\n{since} {self.now()}")

    def written_by_checks(self, paths: Iterable[str]) -> list[str]:
        """For files that git ignored when they were written, and so were never listed."""
        lines = self._runs.read_text().split("\n") if self._runs.exists() else []
        runs = [range(*map(int, line.split())) for line in lines if len(line.split()) == 2]
        times = {path: self._changed_at(path) for path in paths}
        return [path for path, time in times.items() if any(time in run for run in runs)]

    def _changed_at(self, path: str) -> int:
        try:
            return (self._root / path).lstat().st_ctime_ns
        except OSError:
            return 0
