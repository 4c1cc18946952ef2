"""A plan's own checks, as a Markdown section or a list of values states them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tilldone.formats import fields, markdown
from tilldone.formats.markdown import BULLET, Line
from tilldone.rules.text import one_line

_HEADING = re.compile(r"[\W\d]*+(?:validation commands?|quality gates?)\W*+", re.I)
_SIMILAR_HEADING = re.compile(r"\b(?:verif\w++|test|check) commands?\b", re.I)
_ITEM = re.compile(rf"\s*+{BULLET}\s++(?:\[[ xX]\]\s++)?(?P<text>.*)")
# One code span, perhaps with a short label before it or a remark after it.
_QUOTED = re.compile(r"(?:[^`:]{1,40}:\**+\s*+)?`(?P<command>[^`]++)`[^`]*+")
# A program's name or path, perhaps after variables. A sentence starts with a capital.
_STARTS_AS_COMMAND = re.compile(r"(?>(?:[A-Z_]++=\S*+ ++)*)[a-z./][a-zA-Z\d./_+-]*+(?:\s|$)")
_WORD_OF_PROSE = re.compile(r"\s(?:pass(?:es)?|succeeds?|must|should|is|are|the)(?:\s|\.?$)")
_ONLY_A_NAME = re.compile(r"tests?|lint|typecheck|build|\w*_\w*")
_SETS_UP_THE_SHELL = re.compile(r"^\s*+(?:cd|export|source|\.|if|for|while)\s|\\$|<<", re.M)


def command_in(text: str) -> str | None:
    """The command that a text states, or None if it is prose, such as "Tests pass"."""
    text = text.strip()
    if quoted := _QUOTED.fullmatch(text):
        text = quoted["command"].strip()
        if _STARTS_AS_COMMAND.match(text.lstrip("( ")):
            return text
        return None
    if "`" in text or not _STARTS_AS_COMMAND.match(text) or _WORD_OF_PROSE.search(text):
        return None
    if " " not in text and _ONLY_A_NAME.fullmatch(text):
        return None
    return text


def among(texts: Iterable[str], line: int, warnings: list[str]) -> list[str]:
    """The commands among these texts, with a warning for each that is none."""
    commands = []
    for text in texts:
        if command := command_in(text):
            commands.append(command)
        else:
            warnings.append(
                f"line {line}: the check {one_line(text, 60)!r} is not read as a command, so it "
                "is not run. Put the command alone in backticks."
            )
    return commands


def in_sections(lines: Sequence[Line], warnings: list[str]) -> list[str]:
    """The commands below a heading "Validation Commands" or "Quality Gates"."""
    commands: list[str] = []
    for index, line in enumerate(lines):
        heading = markdown.heading(line)
        if heading is None:
            continue
        if _HEADING.fullmatch(heading.text):
            commands += _commands(list(_body(lines, index, heading.level)), warnings)
        elif _SIMILAR_HEADING.search(heading.text):
            warnings.append(
                f"line {line.number}: the commands of this section are not run. "
                "To have them run, name it Validation Commands."
            )
    return list(dict.fromkeys(commands))


def _body(lines: Sequence[Line], index: int, level: int) -> Iterator[Line]:
    for following in range(index + 1, len(lines)):
        heading = markdown.heading(lines[following])
        if heading and (heading.level <= level or _HEADING.fullmatch(heading.text)):
            return
        yield lines[following]


def _commands(body: list[Line], warnings: list[str]) -> Iterator[str]:
    for line in body:
        if item := _ITEM.match(line.shown):
            yield from among([item["text"]], line.number, warnings)
        elif "`" in line.shown:
            yield from among([line.shown], line.number, warnings)
    for block in markdown.fenced_blocks(body):
        script = [line.text.strip().removeprefix("$ ") for line in block[1:-1]]
        script = [text for text in script if fields.has_words(text) and text[0] != "#"]
        if _SETS_UP_THE_SHELL.search("\n".join(script)):
            yield "\n".join(["set -e", *script])  # its lines only work together
        else:
            yield from script
