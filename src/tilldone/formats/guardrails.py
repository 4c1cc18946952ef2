"""The format of guardrails.md: people's text, which is passed on whole, and the signs in it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilldone.formats import markdown, scanner, source
from tilldone.formats.format import Document, Reading, StatusChange
from tilldone.formats.markdown import Line
from tilldone.formats.source import Edit
from tilldone.rules.signs import unknown
from tilldone.rules.task import Sign
from tilldone.rules.text import one_line

GUARDRAILS = ".ralph/guardrails.md"
HEADER = "# Guardrails\nLessons that every worker reads. Edit them freely.\n"
MAX_FIELD = 2000

# What shows a file to be guardrails: its name, or else its title and a sign below it.
_FILE_NAME = re.compile(r"(?:ralph.)?guardrails\.", re.I)
_FILE_TITLE = re.compile(r"\s*+#++ (?:(?:ralph )?guardrails|signs?\b)", re.I)
_ANY_SIGN = re.compile(r"# sign:", re.I)

# "Sign: name", perhaps numbered or after an emoji.
_SIGN_HEADING = re.compile(r"[\W_]{0,8}sign(?:[ -]#?\d{1,6})?[*_ ]{0,3}[:：](?P<name>.*)", re.I)
# "- **Trigger**: text", with or without the bullet and the emphasis.
_LABELLED_LINE = re.compile(
    rf"\s*+(?:{markdown.BULLET}\s++)?"
    r"[*_]{0,2}(?P<label>\w[\w ]{0,30}?)[*_]{0,2} ?[:：](?:\*\*|__)?(?P<text>.*)"
)
_FIELD_OF_LABEL = {
    "trigger": "trigger",
    "when": "trigger",
    "instruction": "instruction",
    "do": "instruction",
    "added after": "added_after",
    "added": "added_after",
}
# What a template has where text is wanted: [Name], <when>, {what}, (why), dots, or nothing.
_PLACEHOLDER = re.compile(r"\[[^\[\]]*+\]|<[^<>]*+>|\{[^{}]*+\}|\([^()]*+\)|\.\.\.|…|")


def matches(document: Document) -> bool:
    if _FILE_NAME.match(document.name):
        return True
    if document.is_named_as_task:
        return False
    return bool(_FILE_TITLE.match(document.text) and _ANY_SIGN.search(document.text))


def read(document: Document) -> Reading:
    return Reading(format="guardrails", description="guardrails", signs=parse_signs(document.text))


def edit(document: Document, change: StatusChange) -> None:
    """Guardrails hold no task to mark."""


def add(document: Document, title: str) -> list[Edit]:
    return []


def read_people_text(path: Path) -> str:
    """The text of a file that people write, or "" if there is no such file."""
    return source.load_or_empty(path).text


def parse_signs(text: str) -> tuple[Sign, ...]:
    """The signs outside fences and comments. An unfilled template is not a sign."""
    if "sign" not in text.lower():
        return ()
    lines = scanner.scan(text.replace("\r\n", "\n").replace("\r", "\n"), [])
    signs = [_sign(name, body) for name, body in _sign_sections(lines)]
    return tuple(filter(_is_filled_in, signs))


def _sign_sections(lines: list[Line]) -> Iterator[tuple[str, list[Line]]]:
    """The name of each sign, and the lines from its heading to the next heading."""
    name = None
    body: list[Line] = []
    for line in lines:
        heading = markdown.heading(line)
        if heading is None:
            body.append(line)
            continue
        if name is not None:
            yield name, body
        name = None
        body = []
        if found := _SIGN_HEADING.match(heading.text):
            name = found["name"].strip("*_ ")
    if name is not None:
        yield name, body


def _sign(name: str, body: list[Line]) -> Sign:
    """Read a sign's labelled fields. Where it has no instruction, its prose serves as one."""
    words = {"name": name.split()}
    prose = []
    field = ""  # the one that the line above belongs to
    above = 0
    for line in body:
        labelled = _LABELLED_LINE.match(line.shown)
        if labelled and labelled["label"].lower() in _FIELD_OF_LABEL:
            field = _FIELD_OF_LABEL[labelled["label"].lower()]
            words.setdefault(field, []).extend(labelled["text"].split())
        elif field and _continues_field(line, above):
            words[field] += line.shown.split()
        else:
            field = ""
            if not labelled and any(map(str.isalnum, line.shown)):
                prose += line.shown.split()
        above = line.number
    words.setdefault("instruction", prose)
    return Sign(**{field: " ".join(found) for field, found in words.items()})


def _continues_field(line: Line, above: int) -> bool:
    if line.indent >= 2:
        return True
    return markdown.continues_sentence(line, above) and not _LABELLED_LINE.match(line.shown)


def _is_filled_in(sign: Sign) -> bool:
    if _PLACEHOLDER.fullmatch(sign.name):
        return False
    if not sign.trigger and not sign.instruction:
        return True  # its name says it all
    return not (_PLACEHOLDER.fullmatch(sign.trigger) and _PLACEHOLDER.fullmatch(sign.instruction))


def render_sign(sign: Sign) -> str:
    rendered = f"## Sign: {_safe_field(sign.name)}\n"
    for label, value in (
        ("Trigger", sign.trigger),
        ("Instruction", sign.instruction),
        ("Added after", sign.added_after),
    ):
        if text := _safe_field(value):
            rendered += f"- **{label}**: {text}\n"
    return rendered


def _safe_field(text: str) -> str:
    """The text as one line that cannot open a comment, which would hide the signs below it."""
    return one_line(text, MAX_FIELD).replace("<!--", "<! --")


def append_signs(path: Path, signs: Iterable[Sign]) -> tuple[Sign, ...]:
    """Add the signs that the file lacks, and return them."""
    file = source.load_or_empty(path)
    added = _new_signs(signs, list(parse_signs(file.text)))
    if not added:
        return ()
    text = ""
    if not file.raw:
        text = HEADER
    elif not file.text.endswith("\n"):
        text = "\n"
    text += scanner.closing_line(file.text)
    for sign in added:
        text += f"\n{render_sign(sign)}"
    with source.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as out:
            out.write(file.encode(text))
    return added


def _new_signs(signs: Iterable[Sign], known: list[Sign]) -> tuple[Sign, ...]:
    new = []
    for sign in signs:
        for stored in parse_signs(render_sign(sign)):  # compare it as it would be read back
            if unknown([stored], known):
                known.append(stored)
                new.append(sign)
    return tuple(new)
