"""guardrails.md: people's text, passed on whole, and the signs in it."""

import re
from collections.abc import Iterable
from pathlib import Path

from tilldone.formats import markdown, source
from tilldone.rules.signs import unknown
from tilldone.rules.task import Sign
from tilldone.rules.text import one_line

GUARDRAILS = ".ralph/guardrails.md"
HEADER = "# Guardrails\nLessons that every worker reads. Edit them freely.\n"
MAX_FIELD = 2000

# "Sign: name", perhaps numbered or after an emoji.
_NAME = re.compile(r"[\W_]{0,8}sign(?:[ -]#?\d{1,6})?[*_ ]{0,3}[:：](.*)", re.I)
# "- **Trigger**: text", with or without the bullet and the emphasis.
_FIELD = re.compile(
    rf"\s*+(?:{markdown.BULLET}\s++)?"
    r"[*_]{0,2}(\w[\w ]{0,30}?)[*_]{0,2} ?[:：](?:\*\*|__)?(.*)"
)
_FIELDS = {"trigger": "trigger", "instruction": "instruction", "added after": "added_after"}
_FIELDS |= {"when": "trigger", "do": "instruction", "added": "added_after"}
# What a template has where text is wanted: [Name], <when>, {what}, (why), dots, or nothing.
_PLACEHOLDER = re.compile(r"\[[^\[\]]*+\]|<[^<>]*+>|\{[^{}]*+\}|\([^()]*+\)|\.\.\.|…|")


def read_people_text(path: Path) -> str:
    return source.load_or_empty(path).text


def parse_signs(text: str) -> tuple[Sign, ...]:
    """The signs outside fences and comments. An unfilled template is none."""
    if "sign" not in text.lower():
        return ()
    found: list[dict[str, list[str]]] = []
    parts: dict[str, list[str]] | None = None
    field, previous = "", 0
    for line in markdown.scan(re.sub(r"\r\n?", "\n", text), []):
        if heading := markdown.heading(line):
            name = _NAME.match(heading[1])
            parts, field = {"name": [name[1].strip("*_ ")]} if name else None, ""
            found += [parts] if parts else []
        elif parts is not None:
            label = _FIELD.match(line.shown)
            if label and label[1].lower() in _FIELDS:
                field = _FIELDS[label[1].lower()]
                parts.setdefault(field, []).append(label[2])
            elif field and (line.indent >= 2 or (not label and markdown.wraps(line, previous))):
                parts[field].append(line.shown)
            else:
                field = ""
                if not label and any(map(str.isalnum, line.shown)):
                    parts.setdefault("prose", []).append(line.shown)
        previous = line.number
    return tuple(filter(_is_filled, map(_sign, found)))


def _sign(parts: dict[str, list[str]]) -> Sign:
    prose = parts.pop("prose", [])
    parts.setdefault("instruction", prose)
    return Sign(**{field: " ".join(" ".join(lines).split()) for field, lines in parts.items()})


def _is_filled(sign: Sign) -> bool:
    name, trigger, instruction = (
        not _PLACEHOLDER.fullmatch(text) for text in (sign.name, sign.trigger, sign.instruction)
    )
    return name and (trigger or instruction or not sign.trigger + sign.instruction)


def render_sign(sign: Sign) -> str:
    name, trigger, instruction, added_after = (
        one_line(text, MAX_FIELD).replace("<!--", "<! --")
        for text in (sign.name, sign.trigger, sign.instruction, sign.added_after)
    )
    labelled = {"Trigger": trigger, "Instruction": instruction, "Added after": added_after}
    lines = [f"- **{label}**: {text}\n" for label, text in labelled.items() if text]
    return "".join([f"## Sign: {name}\n", *lines])


def append_signs(path: Path, signs: Iterable[Sign]) -> tuple[Sign, ...]:
    """Add the signs that the file lacks, and return them."""
    file = source.load_or_empty(path)
    known, added = list(parse_signs(file.text)), []
    for sign in signs:
        for stored in parse_signs(render_sign(sign)):  # compare it as it would be read back
            if unknown([stored], known):
                known.append(stored)
                added.append(sign)
    if not added:
        return ()
    lead = HEADER if not file.raw else "" if file.text.endswith("\n") else "\n"
    text = lead + markdown.closer(file.text) + "".join(f"\n{render_sign(sign)}" for sign in added)
    with source.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as out:
            out.write(file.encode(text))
    return tuple(added)
