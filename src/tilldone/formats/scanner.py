"""Split Markdown into lines, and take out what code fences and comments hide."""

import re
from collections.abc import Iterator
from string import ascii_letters

from tilldone.formats import boxes, markdown
from tilldone.formats.markdown import BULLET, Line

_COMMENT_START = "<!--"
_COMMENT_END = "-->"
# Three or more backticks or tildes that the same line does not close.
_FENCE = re.compile(rf"[\s>]*+(?:{BULLET}\s++)?(`{{3,}}+(?!.*`)|~{{3,}}+(?!.*~~))")
_TASK_HEADING = re.compile(r"#{2,4} Task \d")
# Terminal colours and zero-width characters, which get pasted in with the text.
_INVISIBLE = re.compile("\x1b\\[[0-9;]{0,20}m|[\ufeff\u200b]")


def scan(text: str, warnings: list[str]) -> list[Line]:
    """The lines of a text. Blank ones are left out, except inside a fence."""
    scanner = _Scanner(text)
    closed = scanner.lines
    if scanner.in_comment or scanner.fence:
        closed = scanner.lines[: scanner.opened_at]
    warnings += _misplaced_fence_warnings(closed)
    if scanner.in_comment:
        warnings += _unclosed_warnings("comment", scanner.lines[scanner.opened_at :])
    elif scanner.fence:
        warnings += _unclosed_warnings("code fence", scanner.lines[scanner.opened_at :])
    return scanner.lines


def closing_line(text: str) -> str:
    """The line that ends a fence or a comment which the text leaves open, or else ""."""
    scanner = _Scanner(text)
    if scanner.in_comment:
        return f"{_COMMENT_END}\n"
    if scanner.fence:
        return f"{scanner.fence}\n"
    return ""


def _would_be_work(line: Line) -> bool:
    """Whether a line would be a box or a task's heading, if nothing hid it."""
    if _TASK_HEADING.match(line.text):
        return True
    return boxes.parse(Line(line.number, line.text, line.text)) is not None


def _misplaced_fence_warnings(lines: list[Line]) -> Iterator[str]:
    """Warn of each closed fence that hides boxes, unless it is plainly an example.

    An example is tidily fenced, and holds no more boxes than the file shows.
    """
    hiding = [block for block in markdown.fenced_blocks(lines) if any(map(_would_be_work, block))]
    if not hiding:
        return
    shown = sum(_would_be_work(line) for line in lines if line.shown)
    for block in hiding:
        hidden = sum(map(_would_be_work, block))
        if hidden > shown or not _is_tidily_fenced(block):
            yield (
                f"line {block[0].number}: the code fence from here to line {block[-1].number} "
                f"hides {hidden} of the boxes or tasks, so they are left out. If they are meant to "
                "count, move the fence."
            )


def _is_tidily_fenced(block: list[Line]) -> bool:
    """Whether a fence names its language, and has no other fence opening inside it."""
    opener, *rest = block
    marks = opener.text.strip()[:4].rstrip(ascii_letters)
    is_reopened = any(_names_language(line, marks) for line in rest)
    return _names_language(opener, marks) and not is_reopened


def _names_language(line: Line, marks: str) -> bool:
    """Whether a line opens a fence with just these marks, and a word after them."""
    text = line.text.strip()
    return text.startswith(marks) and text.removeprefix(marks).lstrip()[:1].isalpha()


def _unclosed_warnings(kind: str, lines: list[Line]) -> list[str]:
    opener, *rest = lines
    hidden = 0
    for line in rest:
        if _would_be_work(line) or line.text.lstrip()[:1] == "|":
            hidden += 1
    if not hidden:
        return []
    return [
        f"line {opener.number}: this {kind} is unclosed and hides {hidden} "
        "of the boxes or rows below. Close it."
    ]


class _Scanner:
    """Reads a whole text when it is made. Its attributes then say what is still open."""

    def __init__(self, text: str) -> None:
        self.lines: list[Line] = []
        self.fence = ""  # the backticks or tildes that opened the current fence
        self.in_comment = False
        self.opened_at = 0  # the index in `lines` where the fence or comment began
        self._last_comment_end = text.rfind(_COMMENT_END)
        self._next_line_start = 0
        for number, raw in enumerate(text.split("\n"), 1):
            self._next_line_start += len(raw) + 1
            if self.fence:
                self._read_fenced(number, raw)
            elif raw.strip():
                self._read_unfenced(number, raw)

    def _read_fenced(self, number: int, raw: str) -> None:
        bare = raw.lstrip("> \t").strip()
        if bare.startswith(self.fence) and not bare.strip(self.fence[0]):
            self.fence = ""
        self.lines.append(Line(number, raw, "", self.lines[self.opened_at].number))

    def _read_unfenced(self, number: int, raw: str) -> None:
        fence = _FENCE.match(raw)
        if fence and not self.in_comment:
            self.fence = fence[1]
            self.opened_at = len(self.lines)
            self.lines.append(Line(number, raw, "", number))
        elif self.in_comment or _COMMENT_START in raw:
            if not self.in_comment or _COMMENT_END in raw:
                self.opened_at = len(self.lines)
            self.lines.append(Line(number, raw, self._without_comments(raw)))
        else:
            self.lines.append(Line(number, raw, _INVISIBLE.sub(markdown.blanked, raw)))

    def _without_comments(self, raw: str) -> str:
        """Blank the comments of one line, and note whether one goes on into the next."""
        masked = markdown.mask_code(raw)
        parts = []
        position = 0
        start = 0
        if not self.in_comment:
            start = masked.find(_COMMENT_START)
        self.in_comment = False
        while start >= 0:
            end = raw.find(_COMMENT_END, start)
            if end < 0:
                self.in_comment = self._starts_long_comment(raw, start)
                break
            end += len(_COMMENT_END)
            parts.append(raw[position:start])
            parts.append(" " * (end - start))
            position = end
            start = masked.find(_COMMENT_START, position)
        if self.in_comment:
            parts.append(raw[position:start])
        else:
            parts.append(raw[position:])
        return "".join(parts)

    def _starts_long_comment(self, raw: str, start: int) -> bool:
        """Whether an opener with no end on its line is one. In a box or a row it is only a word."""
        before = raw[:start].strip()
        if not before:
            return True
        ends_later = self._last_comment_end >= self._next_line_start
        return ends_later and not boxes.BOX.match(raw) and "|" not in before
