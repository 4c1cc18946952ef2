"""The difference between two trees, file by file, cut to what a page can hold."""

import re
import tempfile
from dataclasses import dataclass, field

from tilldone.rules.text import head
from tilldone.system.git import Git

READ_BYTES = 16 * 2**20
MOST_FILES, FILE_LINES, LINE_BYTES, SHOWN_BYTES = 300, 1000, 1000, 600_000
_MARKUP_BYTES = 40  # around each line
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
# Characters that can make code look like other code. A reviewer must see them.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]")
_KINDS = {"+": "add", "-": "del", " ": "same"}


@dataclass
class File:
    path: str
    added: int = 0
    removed: int = 0
    lines: list[tuple[str, int | None, str]] = field(default_factory=list)  # kind, number, text
    left_out: int = 0


def between(git: Git, old: str, new: str) -> tuple[list[File], bool]:
    """The files, and whether there are more."""
    with tempfile.NamedTemporaryFile(prefix="tilldone-") as patch:  # it may not fit in memory
        asked = ("diff-tree", "-p", "-M", "--no-prefix", f"--output={patch.name}", old, new)
        git.using("core.bigFileThreshold=4m")(*asked)
        whole_lines = patch.read(READ_BYTES).decode(errors="replace").rpartition("\n")[0]
        parts = f"\n{whole_lines}".split("\ndiff --git ")[1:]
        more = len(parts) > MOST_FILES or bool(patch.read(1))
    # Small files first, so that a lock file cannot crowd out the change that matters.
    files, room = {}, SHOWN_BYTES
    for index, part in sorted(enumerate(parts[:MOST_FILES]), key=lambda each: len(each[1])):
        files[index], room = _file(part, room)
    return [files[index] for index in sorted(files)], more


def _file(part: str, room: int) -> tuple[File, int]:
    names, *lines = part.split("\n")
    file, old, new, in_hunk = File(names[: len(names) // 2]), 0, 0, False
    for line in lines:
        kind, number = _KINDS.get(line[:1], "note") if in_hunk else "note", None
        if hunk := _HUNK.match(line):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
        elif kind != "note":
            number = old if kind == "del" else new
            old, new = old + (kind != "add"), new + (kind != "del")
            file.added += kind == "add"
            file.removed += kind == "del"
        elif line.startswith(("index ", "--- ", "+++ ", "similarity ")):
            continue
        elif line.startswith("rename to "):
            file.path = line.removeprefix("rename to ")
        if room <= 0 or len(file.lines) >= FILE_LINES:
            file.left_out += 1
            continue
        text = head(line.removesuffix("\r"), LINE_BYTES)
        text = _UNSEEN.sub(lambda found: f"‹U+{ord(found[0]):04X}›", text)
        file.lines.append((kind, number, text))
        room -= len(text.encode()) + _MARKUP_BYTES
    return file, room
