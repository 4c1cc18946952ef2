"""Take an agent's words out of the JSON that its program printed around them.

An adapter knows its agent's stream. `--agent-cmd` may run any program, such as
`claude -p --output-format json`, so here the envelope's shape is unknown: every string in it is
taken as said, except in the parts that are named after tools, prompts or thoughts.
"""

import json
import re
from collections.abc import Iterator

from tilldone.rules.claims import readable
from tilldone.rules.echoes import without_echo
from tilldone.rules.text import printable
from tilldone.rules.worker_report import find_report, is_report

_LAST_EVENTS = 20  # of a stream, in which its last words are looked for

# In a key, a `type` or a `role`: this part of an envelope is not what the agent said.
_NOT_SAID = re.compile("tool|command|function|user|prompt|thinking|reasoning")
# Words, a tag or a report, unlike the bare names and ids in a stream's closing figures.
_SAYS_SOMETHING = re.compile(r"[ <{]")
_TAG_AFTER_ESCAPED_BREAK = re.compile(r"\\n<(?:promise|ralph|blocked)>", re.I)


def own_words(message: str, prompt: str) -> str:
    """The message out of any envelope, and without what merely repeats the prompt.

    Echoes go first, since an echoed prompt may itself end in JSON, and again after each
    opening, since an envelope may hold one.
    """
    text = readable(message, prompt)
    for open_envelope in (unwrapped, _with_real_line_breaks):
        inner = open_envelope(text)
        if inner != text:
            text = without_echo(inner, prompt)
    return text


def unwrapped(message: str) -> str:
    """The text inside a message that ends in a JSON envelope; any other message as it is."""
    inner = _text_inside(message)
    if inner is not None:
        return inner
    lines = message.rstrip().split("\n")
    for index in reversed(range(len(lines))[-_LAST_EVENTS:]):
        inner = _text_inside(lines[index])
        if inner is None:
            break
        if _SAYS_SOMETHING.search(inner):
            earlier = [line for line in lines[:index] if not _is_event(line)]
            return "\n".join([*earlier, inner])
    # Any events that are left hold only figures and tools' output.
    return "\n".join(line for line in lines if not line.startswith('{"type"'))


def _is_event(line: str) -> bool:
    return line.startswith('{"') and find_report(line) is None


def _with_real_line_breaks(text: str) -> str:
    """Undo the escaped line breaks of an envelope that cannot be parsed, where a tag follows."""
    lines = []
    for line in text.split("\n"):
        if _TAG_AFTER_ESCAPED_BREAK.search(line):
            line = line.replace("\\n", "\n")
        lines.append(line)
    return "\n".join(lines)


def _text_inside(text: str) -> str | None:
    """What is said inside an envelope. None if the text is not one."""
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    try:
        value = json.loads(text)
        is_quotation = isinstance(value, str) and "\n" not in value
        if is_quotation or is_report(value):
            return None
        return printable("\n".join(_said_in(value)))
    except (ValueError, RecursionError):
        return None


def _said_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _said_in(item)
    elif is_report(value):
        yield json.dumps(value)
    elif isinstance(value, dict) and _is_from_the_agent(value):
        yield from _said_in([item for key, item in value.items() if not _NOT_SAID.search(key)])


def _is_from_the_agent(part: dict[str, object]) -> bool:
    labels = (part.get("type"), part.get("role"))
    return not any(isinstance(label, str) and _NOT_SAID.search(label) for label in labels)
