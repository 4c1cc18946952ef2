"""Follow a file that an agent writes beside its stream: its session, or its stderr."""

import contextlib
import os
from pathlib import Path

READ_LIMIT = 2 * 2**20


class Tail:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._position = 0

    def read(self, limit: int = READ_LIMIT) -> bytes:
        """The bytes that are new; of more than `limit`, the last."""
        if self.path:
            with contextlib.suppress(OSError), self.path.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(self._position, size - limit))
                data = file.read(limit)
                self._position = file.tell()
                return data
        return b""
