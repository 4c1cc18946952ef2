"""Write text to a stream safely: with no secrets, no control codes and no failure of the run."""

import contextlib
import os
import re
from typing import TextIO

from tilldone.views.lines import Line


def put(stream: TextIO, text: str | bytes) -> OSError | None:
    """Write the text as it is. An error is only returned: a closed pipe must not fail a run."""
    if isinstance(text, str):
        text = text.encode(stream.encoding, "replace")
    try:
        stream.flush()
        stream.buffer.write(text)
        stream.buffer.flush()
    except OSError as error:
        with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        return error
    return None


def harmless(text: str) -> str:
    """Mask secrets, and remove what a terminal or the runner of GitHub Actions would obey."""
    from tilldone.rules.text import printable
    from tilldone.system.secrets import mask

    text = mask(printable(text))
    if os.environ.get("GITHUB_ACTIONS"):
        return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", text).replace("##[", "## [")
    return text


def wrapped(text: str, hints: Line, stream: TextIO) -> str:
    """Break each line of the text between words, to the width of the terminal."""
    import textwrap

    if not hints.wraps:
        return text
    try:
        width = max(os.get_terminal_size(stream.fileno()).columns or 80, 30)
    except OSError:
        return text
    lines = []
    for line in text.split("\n"):
        if len(line) > width:
            indent = min(hints.indent or _hanging_indent(line), width // 2)
            line = textwrap.fill(
                line,
                width,
                subsequent_indent=" " * indent,
                break_long_words=False,
                break_on_hyphens=False,
            )
        lines.append(line)
    return "\n".join(lines)


def _hanging_indent(line: str) -> int:
    """An indented line goes on a little deeper, so that the next item stands out."""
    indent = len(line) - len(line.lstrip(" "))
    if indent:
        return indent + 2
    return 0
