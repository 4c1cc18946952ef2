"""The changed lines that an amendment shows."""

import difflib
from collections import Counter

DIFF_CHARACTERS = 3000
LINE_CHARACTERS = 300
MOST_COMPARED_LINES = 2000  # difflib is quadratic, so longer changes are shown without matching


def diff(base: str, work: str) -> list[str]:
    """The changed lines, with two around them."""
    before = base.splitlines()
    after = work.splitlines()
    if max(len(before), len(after)) > MOST_COMPARED_LINES:
        removed = Counter(before) - Counter(after)
        added = Counter(after) - Counter(before)
        return [f"-{line}" for line in removed] + [f"+{line}" for line in added]
    lines = list(difflib.unified_diff(before, after, n=2, lineterm=""))[2:]
    return ["@@" if line.startswith("@@") else line for line in lines]


def shortened(lines: list[str]) -> str:
    """The lines as one text, with long ones cut, and with a count of those that do not fit."""
    shown: list[str] = []
    room = DIFF_CHARACTERS
    for line in lines:
        if len(line) > LINE_CHARACTERS:
            line = line[:LINE_CHARACTERS] + " [cut]"
        room -= len(line) + 1
        if room < 0:
            shown.append(f"[{len(lines) - len(shown)} more lines]")
            break
        shown.append(line)
    return "\n".join(shown)
