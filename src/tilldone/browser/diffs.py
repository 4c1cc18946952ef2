"""The difference between two trees, file by file, cut to what a page can hold."""

import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tilldone.rules.text import head
from tilldone.system.git import Git
from tilldone.system.secrets import mask

READ_BYTES = 16 * 2**20
MOST_FILES = 300
FILE_LINES = 1000
LINE_BYTES = 1000
SHOWN_BYTES = 600_000
_MARKUP_BYTES = 40  # around each line
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
# Characters that can make code look like other code. A reviewer must see them.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]")


class Line(NamedTuple):
    kind: Literal["add", "del", "same", "note"]
    number: int | None  # in the new file, or for a removed line in the old one
    text: str


@dataclass
class File:
    path: str
    added: int = 0
    removed: int = 0
    lines: list[Line] = field(default_factory=list)
    left_out: int = 0


def between(
    git: Git, old: str, new: str, hide: Callable[[str], str] = mask
) -> tuple[list[File], bool]:
    """Return the files that differ, and whether there are more than those.

    `hide` takes out of a line what must not be shown.
    """
    with tempfile.NamedTemporaryFile(prefix="tilldone-") as patch:  # it may not fit in memory
        asked = ("diff-tree", "-p", "-M", "--no-prefix", f"--output={patch.name}", old, new)
        git.using("core.bigFileThreshold=4m")(*asked)
        whole_lines = patch.read(READ_BYTES).decode(errors="replace").rpartition("\n")[0]
        parts = f"\n{whole_lines}".split("\ndiff --git ")[1:]
        more = len(parts) > MOST_FILES or bool(patch.read(1))
    # Small files first, so that a lock file cannot crowd out the change that matters.
    files = {}
    room = SHOWN_BYTES
    for index, part in sorted(enumerate(parts[:MOST_FILES]), key=lambda each: len(each[1])):
        files[index], room = _file(part, room, hide)
    return [files[index] for index in sorted(files)], more


def _file(part: str, room: int, hide: Callable[[str], str]) -> tuple[File, int]:
    """Read one file's part of a patch. Return it, and how many bytes of room are then left."""
    names, *lines = part.split("\n")
    file = File(names[: len(names) // 2])  # the name comes twice, unless the file is renamed
    for kind, number, text in _numbered(lines):
        if kind == "add":
            file.added += 1
        elif kind == "del":
            file.removed += 1
        elif text.startswith("rename to "):
            file.path = text.removeprefix("rename to ")
        if room <= 0 or len(file.lines) >= FILE_LINES:
            file.left_out += 1
            continue
        text = head(text.removesuffix("\r"), LINE_BYTES)
        text = _UNSEEN.sub(lambda found: f"‹U+{ord(found[0]):04X}›", text)
        file.lines.append(Line(kind, number, hide(text)))
        room -= len(text.encode()) + _MARKUP_BYTES
    return file, room


def _numbered(lines: list[str]) -> Iterator[Line]:
    """Yield each line that is worth showing, with its kind and its number in the file."""
    old = 0
    new = 0
    in_hunk = False
    for line in lines:
        hunk = _HUNK.match(line)
        if hunk:
            old = int(hunk[1])
            new = int(hunk[2])
            in_hunk = True
            yield Line("note", None, line)
        elif not in_hunk:
            if not line.startswith(("index ", "--- ", "+++ ", "similarity ")):
                yield Line("note", None, line)
        elif line.startswith("+"):
            yield Line("add", new, line)
            new += 1
        elif line.startswith("-"):
            yield Line("del", old, line)
            old += 1
        elif line.startswith(" "):
            yield Line("same", new, line)
            old += 1
            new += 1
        else:
            yield Line("note", None, line)
