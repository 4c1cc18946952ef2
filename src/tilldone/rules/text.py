"""Make text from users and agents safe to show, and keep it to size."""

import re

_ESCAPES = re.compile(
    r"\x1b\[[0-?]{0,64}[ -/]{0,8}[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)"  # titles, links, the clipboard
    r"|\x1b[ -/]{0,8}[0-~]"
)
# Control characters other than tab and line feed, and those that reverse the direction of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATES = re.compile("[\ud800-\udfff]")
_ELLIPSIS_BYTES = len("…".encode())


def printable(text: str) -> str:
    """The text without anything that a terminal would obey, or that UTF-8 cannot hold."""
    text = _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return encodable(_CONTROLS.sub("", text))


def encodable(text: str) -> str:
    """The text with a replacement character for each half of a surrogate pair."""
    return _SURROGATES.sub("\ufffd", text)


def one_line(text: str, width: int = 200) -> str:
    """The text on one printable line of at most `width` characters."""
    line = " ".join(printable(text[: width * 20]).split())
    if len(line) <= width:
        return line
    return line[: width - 1].rstrip() + "…"


def head(text: str, size: int) -> str:
    """The start of the text, in at most `size` bytes."""
    data = encodable(text[: size + 1]).encode()
    if len(data) <= size:
        return data.decode()
    return data[: size - _ELLIPSIS_BYTES].decode(errors="ignore") + "…"


def tail(text: str, size: int) -> str:
    """The end of the text, in at most `size` bytes."""
    data = encodable(text[-size - 1 :]).encode()
    if len(data) <= size:
        return data.decode()
    return "…" + data[_ELLIPSIS_BYTES - size :].decode(errors="ignore")


def listed(items: list[str] | tuple[str, ...], most: int = 5) -> str:
    """Such as "a, b and 3 more"."""
    text = ", ".join(items[:most])
    if len(items) > most:
        text += f" and {len(items) - most} more"
    return text


def counted(number: int, noun: str) -> str:
    """Such as "1 file" or "1,200 files"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"
