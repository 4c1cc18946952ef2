"""Turn the bytes of a user's file into text. `charset_normalizer` finds the encoding."""

import re
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

# The encodings that are considered, the likeliest first. A task file has few bytes outside
# ASCII, and each code page added here makes the others easier to mistake.
ENCODINGS = [
    "ascii",
    "utf_8",
    "utf_16",
    "utf_32",
    "cp1252",
    "cp1251",
    "cp932",
    "utf_16_le",
    "utf_16_be",
]
# The library scores how little a reading looks like text as its "chaos", from 0 upwards.
_MAX_CHAOS = 0.5
_BYTE_ORDER_MARK = "\ufeff"
_CONTROL_CHARACTER = re.compile("[\1-\6\16-\31]")


class Decoded(Struct, frozen=True):
    text: str  # without the byte-order mark
    encoding: str  # a codec that writes no mark of its own, so that it can encode a part
    bom: bytes


def decode(data: bytes) -> Decoded | None:
    """Decode a whole file. Returns None if it is not text in any of `ENCODINGS`."""
    from charset_normalizer import from_bytes  # slow to import, and many commands read no file

    matches = from_bytes(
        data,
        cp_isolation=ENCODINGS,
        chunk_size=10_000,  # small samples miss the few accents of a mostly English file
        threshold=100,  # keep every reading: a table or a row of emoji scores as chaos
        preemptive_behaviour=False,  # "charset=latin-1" in a task is not about the file
    )
    match = min(matches, key=_rank, default=None)
    if match is None or _is_binary(match):
        return None
    encoding = _codec_for_writing(match)
    bom = b""
    if match.bom:
        bom = _BYTE_ORDER_MARK.encode(encoding)
    return Decoded(str(match), encoding, bom)


def _rank(match: "CharsetMatch") -> tuple[bool, float, int]:
    """Order the library's readings.

    Its own `best()` will not do for a task file, which has few bytes outside ASCII. It reads Café
    as Cafй, misreads a few Russian words among English ones, and can pass over valid UTF-8.
    """
    likelihood = min(ENCODINGS.index(name) for name in match.could_be_from_charset)
    return not _is_certain(match), match.chaos, likelihood


def _is_certain(match: "CharsetMatch") -> bool:
    """Whether the file has a byte-order mark or is plain UTF-8, however odd its text looks."""
    return match.bom or (match.encoding in ("ascii", "utf_8") and "\0" not in str(match))


def _is_binary(match: "CharsetMatch") -> bool:
    text = str(match)
    start = text[:4096]
    if "\0" in text or len(_CONTROL_CHARACTER.findall(start)) > len(start) / 20 + 2:
        return True
    return match.chaos > _MAX_CHAOS and not _is_certain(match)


def _codec_for_writing(match: "CharsetMatch") -> str:
    if match.encoding == "ascii":
        return "utf_8"
    if match.encoding not in ("utf_16", "utf_32"):
        return match.encoding
    # These two would write a new mark, and in this machine's byte order.
    little_endian = f"{match.encoding}_le"
    if match.raw.startswith(_BYTE_ORDER_MARK.encode(little_endian)):
        return little_endian
    return f"{match.encoding}_be"
