"""Drop from a message what merely repeats the prompt, which is full of tags."""

import itertools
import re

from tilldone.rules.tags import FENCE, TAG
from tilldone.rules.text import printable

_LINE_PREFIX = "0123456789 \t:|>+→"  # what `cat -n`, a diff or a quotation puts before a line
_WORD_CHARACTER = re.compile(r"\w")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def without_echo(text: str, prompt: str) -> str:
    """The text without the lines that repeat the prompt.

    Two lines in a row that follow each other in the prompt are an echo. So is a single line of
    the prompt that holds a tag among words. A lone tag is not, as a true claim looks the same.
    """
    given = list(_comparable(printable(prompt).splitlines()).values())
    given_lines = set(given)
    given_pairs = set(itertools.pairwise(given))
    lines = text.splitlines()
    said = _comparable(lines)

    echoed = set()
    for index, line in said.items():
        if line in given_lines and _has_tag_among_words(line):
            echoed.add(index)
    for first, second in itertools.pairwise(said):
        if (said[first], said[second]) in given_pairs:
            echoed.update((first, second))
    return "\n".join(line for index, line in enumerate(lines) if index not in echoed)


def _comparable(lines: list[str]) -> dict[int, str]:
    """By index, the lines that say something, without line numbers and with boxes unticked."""
    comparable = {}
    for index, line in enumerate(lines):
        bare = line.lstrip(_LINE_PREFIX).rstrip().replace("[x]", "[ ]")
        if _WORD_CHARACTER.search(bare) and not FENCE.match(bare):
            comparable[index] = bare
    return comparable


def _has_tag_among_words(line: str) -> bool:
    return bool(TAG.search(line) and _LETTER_OR_DIGIT.search(TAG.sub("", line)))
