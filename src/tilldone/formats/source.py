"""A user's file as lines of text, and edits to it that leave every other byte alone."""

import codecs
import contextlib
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from tilldone.errors import BadInput

MAX_BYTES = 5_000_000
MAX_LINES = 500_000  # a line costs far more memory than its bytes

_BOMS = (  # UTF-32 first: its mark starts like that of UTF-16
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_LINE_END = re.compile(r"\r\n|\r|\n")
_KANA = re.compile("[ぁ-ヶ]{2}")  # Western text that is read as Shift JIS seldom gives these
_CONTROL = re.compile("[\1-\6\16-\31]")
# Bytes that are not UTF-8 decode to these surrogates. Most come from a Windows editor.
_STRAY_BYTES = {0xDC00 + b: bytes([b]).decode("cp1252", "replace") for b in range(128, 256)}


class Edit(Struct, frozen=True, order=True):
    line: int  # from 1
    start: int  # columns, from 0
    end: int
    text: str


class Source(Struct, frozen=True):
    bom: bytes
    encoding: str
    raw: str  # encodes back to the very bytes that were read
    guessed: str = ""  # the name of the encoding, where it is only a guess

    @property
    def text(self) -> str:
        """The content with plain newlines. Lines and columns are those of `raw`."""
        return _LINE_END.sub("\n", self.raw.translate(_STRAY_BYTES) if self.guessed else self.raw)

    @property
    def newline(self) -> str:
        found = _LINE_END.search(self.raw)
        return found[0] if found else "\n"

    def encode(self, text: str) -> bytes:
        """New text, in this file's encoding and with its line ends."""
        return text.replace("\n", self.newline).encode(self.guessed or self.encoding, "replace")

    def edited(self, edits: Iterable[Edit]) -> bytes:
        starts = [0, *(found.end() for found in _LINE_END.finditer(self.raw))]
        parts, position = [self.bom], 0
        for edit in sorted(edits):
            kept = self.raw[position : starts[edit.line - 1] + edit.start]
            parts += [kept.encode(self.encoding, "surrogateescape"), self.encode(edit.text)]
            position = starts[edit.line - 1] + edit.end
        return b"".join([*parts, self.raw[position:].encode(self.encoding, "surrogateescape")])


def load(path: Path) -> Source:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # a pipe would block for ever
            raise BadInput(f"{path} is not a regular file. Name the file itself.")
        with path.open("rb") as file:
            return decode(file.read(MAX_BYTES + 1), str(path))
    except FileNotFoundError:
        raise BadInput(f"{path} does not exist. Check its name and folder.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check its path and mode.") from None


def load_or_empty(path: Path) -> Source:
    return load(path) if path.exists() else decode(b"", str(path))


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Make it writable.") from None


def decode(data: bytes, name: str) -> Source:
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is over 5 MB. Split it, or move the bulk to another file.")
    bom, encoding = next((pair for pair in _BOMS if data.startswith(pair[0])), (b"", ""))
    encoding, data, guessed = encoding or _unmarked_encoding(data), data[len(bom) :], ""
    try:
        raw = data.decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8":
            raise BadInput(f"{name} is not valid {encoding} text. Save it as UTF-8.") from None
        raw, guessed = data.decode("cp932", "replace"), "cp932"
        if _KANA.search(raw) and raw.encode("cp932", "replace") == data and not bom:
            encoding = "cp932"
        else:
            raw, guessed = data.decode("utf-8", "surrogateescape"), "cp1252"
    if "\0" in raw or len(_CONTROL.findall(raw[:4096])) > len(raw[:4096]) / 20 + 2:
        raise BadInput(f"{name} is a binary file, not text. Name a Markdown or JSON file.")
    if max(raw.count("\n"), raw.count("\r")) > MAX_LINES:
        raise BadInput(f"{name} has over {MAX_LINES:,} lines. Split it.")
    return Source(bom, encoding, raw, guessed)


def _unmarked_encoding(data: bytes) -> str:
    """UTF-16 with no mark shows itself by zero bytes, nearly all on one side of each pair."""
    even, odd = data[0:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) <= max(4 * min(even, odd), len(data[:4096]) / 20, 1):
        return "utf-8"
    return "utf-16-le" if odd > even else "utf-16-be"
