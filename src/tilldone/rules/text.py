"""Make text from users and agents safe to show, and keep it to size."""

import re

_ESCAPES = re.compile(
    r"\x1b\[[0-?]{0,64}[ -/]{0,8}[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)"  # titles, links, the clipboard
    r"|\x1b[ -/]{0,8}[0-~]"
)
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATES = re.compile("[\ud800-\udfff]")


def printable(text: str) -> str:
    """Without anything that a terminal would obey, or that UTF-8 cannot hold."""
    text = _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return encodable(_CONTROLS.sub("", text))


def encodable(text: str) -> str:
    return _SURROGATES.sub("\ufffd", text)


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(printable(text[: width * 20]).split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def head(text: str, size: int) -> str:
    """The start of the text, in at most `size` bytes."""
    data = encodable(text[: size + 1]).encode()
    return data.decode() if len(data) <= size else data[: size - 3].decode(errors="ignore") + "…"


def tail(text: str, size: int) -> str:
    """The end of the text, in at most `size` bytes."""
    data = encodable(text[-size - 1 :]).encode()
    return data.decode() if len(data) <= size else "…" + data[3 - size :].decode(errors="ignore")


def listed(items: "list[str] | tuple[str, ...]", most: int = 5) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
