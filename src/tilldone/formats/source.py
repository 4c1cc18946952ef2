"""A user's file as lines of text, and edits to it that leave every other byte alone."""

import contextlib
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from tilldone.errors import BadInput
from tilldone.formats import decoding

MAX_BYTES = 5_000_000
MAX_LINES = 500_000  # a line costs far more memory than its bytes

_LINE_END = re.compile(r"\r\n|\r|\n")


class Edit(Struct, frozen=True, order=True):
    """Replace a part of one line with `text`."""

    line: int  # from 1
    start: int  # columns, from 0
    end: int
    text: str


class TextFile(Struct, frozen=True):
    data: bytes  # the whole file
    bom: bytes
    encoding: str
    raw: str  # the text with its own line ends

    @property
    def text(self) -> str:
        """The text with plain newlines. Lines and columns are those of `raw`."""
        return _LINE_END.sub("\n", self.raw)

    @property
    def newline(self) -> str:
        found = _LINE_END.search(self.raw)
        if found is None:
            return "\n"
        return found[0]

    @property
    def is_unicode(self) -> bool:
        return self.encoding.startswith("utf")

    def encode(self, text: str) -> bytes:
        """Encode new text as this file is encoded, and with its line ends."""
        return self.as_stored(text).replace("\n", self.newline).encode(self.encoding)

    def as_stored(self, text: str) -> str:
        """The text as it would be read back: a character that the encoding lacks becomes "?"."""
        return text.encode(self.encoding, "replace").decode(self.encoding)

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """The file's bytes with these edits made.

        What is kept is copied and not encoded again, since Shift JIS has two spellings for
        some characters.
        """
        line_starts = [0, *(found.end() for found in _LINE_END.finditer(self.raw))]
        parts = [self.bom]
        position = 0  # in `raw`
        offset = len(self.bom)  # the same place in `data`
        for edit in sorted(edits):
            start = line_starts[edit.line - 1] + edit.start
            end = line_starts[edit.line - 1] + edit.end
            kept = self._size(position, start)
            parts.append(self.data[offset : offset + kept])
            parts.append(self.encode(edit.text))
            offset += kept + self._size(start, end)
            position = end
        parts.append(self.data[offset:])
        return b"".join(parts)

    def _size(self, start: int, end: int) -> int:
        return len(self.raw[start:end].encode(self.encoding))


def load(path: Path) -> TextFile:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # a pipe would block for ever
            raise BadInput(f"{path} is not a regular file. Name the file itself.")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise BadInput(f"{path} does not exist. Check its name and folder.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check its path and mode.") from None
    return decode(data, str(path))


def load_or_empty(path: Path) -> TextFile:
    if path.exists():
        return load(path)
    return TextFile(data=b"", bom=b"", encoding="utf_8", raw="")


def decode(data: bytes, name: str) -> TextFile:
    """Decode a file's bytes. Raises BadInput if it is too large, or is not text."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is over 5 MB. Split it, or move the bulk to another file.")
    decoded = decoding.decode(data)
    if decoded is None:
        raise BadInput(
            f"{name} is a binary file, or text in an unknown encoding. "
            "Name a Markdown or JSON file, saved as UTF-8."
        )
    if max(decoded.text.count("\n"), decoded.text.count("\r")) > MAX_LINES:
        raise BadInput(f"{name} has over {MAX_LINES:,} lines. Split it.")
    return TextFile(data=data, bom=decoded.bom, encoding=decoded.encoding, raw=decoded.text)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write this file into BadInput."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Make it writable.") from None
