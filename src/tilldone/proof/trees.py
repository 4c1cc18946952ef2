"""Read git trees, and make variants of them, without a checkout."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tilldone.system.git import Git, nul_joined

TEXT_BYTES = 2**21  # a larger file is compared whole, and never read
LINK = "120000"


class Entry(NamedTuple):
    mode: str
    id: str
    size: int


# By path: what to put there, new text for it, or None to remove it.
Changes = Mapping[str, Entry | str | None]


class Tree:
    def __init__(self, git: Git, revision: str) -> None:
        self.git = git
        self.id = git("rev-parse", f"{revision}^{{tree}}")
        self.files: dict[str, Entry] = {}
        self._texts: dict[str, str] = {}
        for row in git.split("ls-tree", "-rlz", "--full-tree", self.id):
            facts, path = row.split("\t", 1)
            mode, _, name, size = facts.split()
            self.files[path] = Entry(mode, name, int(size) if size.isdigit() else TEXT_BYTES)

    def __contains__(self, path: str) -> bool:
        return path in self.files

    def differing(self, other: "Tree") -> list[str]:
        return sorted({path for path, _ in self.files.items() ^ other.files.items()})

    def text(self, path: str) -> str:
        """Empty for a file that is missing or too large."""
        return self.texts([path]).get(path, "")

    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        readable = [p for p in paths if p in self.files and self.files[p].size < TEXT_BYTES]
        unread = [path for path in readable if path not in self._texts]
        if unread:
            self._read(unread)
        return {path: self._texts[path] for path in readable}

    def changed(self, changes: Changes) -> "Tree":
        if not changes:
            return self
        # Removals come first, since a folder may take the place of a file.
        rows = [f"0 {'0' * len(self.id)}\t{path}" for path, new in changes.items() if new is None]
        for path, new in changes.items():
            if isinstance(new, str):
                new = self._store(path, new)
            if new:
                rows.append(f"{new.mode} {new.id}\t{path}")
        with tempfile.TemporaryDirectory(prefix="tilldone-") as folder:
            plain = ("core.splitIndex=false", "core.sparseCheckout=false")
            git = self.git.using(*plain, GIT_INDEX_FILE=os.path.join(folder, "index"))
            git("read-tree", self.id)
            git("update-index", "--replace", "-z", "--index-info", stdin=nul_joined(rows))
            return Tree(self.git, git("write-tree"))

    def _read(self, paths: list[str]) -> None:
        """Read files with one call of git, which prints a header, the content and a newline."""
        names = "".join(f"{self.files[path].id}\n" for path in paths)
        data = self.git.output("cat-file", "--batch", stdin=names.encode())
        header = 0
        for path in paths:
            start = data.index(b"\n", header) + 1
            end = start + self.files[path].size
            self._texts[path] = data[start:end].decode(errors="surrogateescape")
            header = end + 1

    def _store(self, path: str, text: str) -> Entry:
        """Write new text for a file to git. It stays executable if it was."""
        data = text.encode(errors="surrogateescape")
        mode = "100644"
        if path in self and self.files[path].mode == "100755":
            mode = "100755"
        return Entry(mode, self.git("hash-object", "-w", "--stdin", stdin=data), len(data))


class UsersFiles(Tree):
    """The files in the user's checkout that git does not ignore, to read without storing them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.git = Git(root)
        self.id = ""
        self.files = {}
        for path in self.git.split("ls-files", "-z", "--cached", "--others", "--exclude-standard"):
            with contextlib.suppress(OSError):  # git lists a file that has been deleted
                status = (root / path).lstat()
                if stat.S_ISLNK(status.st_mode):
                    self.files[path] = Entry(LINK, "", status.st_size)
                elif stat.S_ISREG(status.st_mode):
                    self.files[path] = Entry("100644", "", status.st_size)

    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        found = {}
        for path in paths:
            if path not in self.files or self.files[path].size >= TEXT_BYTES:
                continue
            with contextlib.suppress(OSError):
                if self.files[path].mode == LINK:
                    found[path] = os.readlink(self.root / path)
                else:
                    found[path] = (self.root / path).read_bytes().decode(errors="surrogateescape")
        return found
