"""Syntax colours for the lines of a diff, as HTML."""

import functools
from collections.abc import Sequence
from pathlib import PurePosixPath

from markupsafe import Markup, escape
from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_for_filename
from pygments.util import ClassNotFound

from tilldone.browser.diffs import File, Line

# Colouring is slow, so a large diff has it only for its smaller files.
COLOURED_CHARACTERS = 100_000
# The class of each kind of token in style.css. The first that fits is used.
_CLASSES = (
    (token.Comment, "c"),
    (token.String, "s"),
    (token.Number, "n"),
    (token.Keyword, "k"),
    (token.Operator.Word, "k"),
    (token.Name.Tag, "k"),
    (token.Generic.Heading, "k"),
    (token.Generic.Subheading, "k"),
    (token.Name.Function, "f"),
    (token.Name.Class, "f"),
    (token.Name.Decorator, "f"),
    (token.Name.Attribute, "n"),
    (token.Name.Builtin, "n"),
)


def as_html(files: Sequence[File]) -> dict[str, list[Markup]]:
    """Return the HTML of each file's lines, by its path.

    Secrets must be masked already, since one that is cut into tokens would not be recognised.
    """
    html = {}
    room = COLOURED_CHARACTERS
    for file in sorted(files, key=_size):
        room -= _size(file)
        lexer = None
        if room >= 0:
            lexer = _lexer_for(file.path)
        if lexer:
            html[file.path] = _coloured(file.lines, lexer)
        else:
            html[file.path] = [escape(line.text) for line in file.lines]
    return html


def _size(file: File) -> int:
    return sum(len(line.text) for line in file.lines)


def _lexer_for(path: str) -> Lexer | None:
    name = PurePosixPath(path)
    if name.suffix:  # a search takes milliseconds, so files of one kind share it
        return _lexer_named(f"file{name.suffix}")
    return _lexer_named(name.name)


@functools.lru_cache(maxsize=256)
def _lexer_named(name: str) -> Lexer | None:
    try:
        return get_lexer_for_filename(name, stripnl=False)
    except ClassNotFound:
        return None


def _coloured(lines: Sequence[Line], lexer: Lexer) -> list[Markup]:
    """Read each side of each hunk as one text, so that a string may span lines."""
    html = [escape(line.text) for line in lines]
    for side in _sides(lines):
        code = [lines[index].text[1:] for index in side]
        for index, coloured in zip(side, _lexed(code, lexer), strict=True):
            html[index] = escape(lines[index].text[:1]) + coloured
    return html


def _sides(lines: Sequence[Line]) -> list[list[int]]:
    """List the indexes of the old lines, and of the new lines, of each hunk."""
    hunks: list[list[int]] = [[]]
    for index, line in enumerate(lines):
        if line.kind == "note":
            hunks.append([])
        else:
            hunks[-1].append(index)
    sides = []
    for hunk in hunks:
        if any(lines[index].kind == "del" for index in hunk):
            sides.append([index for index in hunk if lines[index].kind != "add"])
        sides.append([index for index in hunk if lines[index].kind != "del"])
    return [side for side in sides if side]


def _lexed(code: list[str], lexer: Lexer) -> list[Markup]:
    source = "".join(f"{line}\n" for line in code)
    tokens = list(lexer.get_tokens(source))
    if "".join(text for _, text in tokens) != source:  # a reviewer must see the text as it is
        return [escape(line) for line in code]
    rows = [""]
    for kind, text in tokens:
        first, *later = text.split("\n")
        rows[-1] += _span(kind, first)
        rows += [_span(kind, piece) for piece in later]
    return [Markup(row) for row in rows[:-1]]


def _span(kind: tuple[str, ...], text: str) -> str:
    name = _class_of(kind)
    if name and text:
        return f'<span class="{name}">{escape(text)}</span>'
    return str(escape(text))


@functools.cache
def _class_of(kind: tuple[str, ...]) -> str:
    for family, name in _CLASSES:
        if kind[: len(family)] == family:
            return name
    return ""
