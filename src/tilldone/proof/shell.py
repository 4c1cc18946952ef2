"""Split shell text into simple commands.

The reading is loose: quotes are dropped, variables are not expanded, and every branch of an `if`
is taken. That is enough to tell which programs and files a script names.
"""

import posixpath
import re
from collections.abc import Container, Iterator
from itertools import dropwhile
from typing import NamedTuple

_OWN_FOLDER = re.compile(r"\$\(dirname [^)]{0,80}\)")
_IGNORED = re.compile(r"(?m)(^|[ \t])#.*|\d?>&\d|['\"]")  # comments, `2>&1` and quotes
# The groups are what captures a command's output, the command, and a pipe that compares it.
_COMMAND = re.compile(r"(\$\(|<\(|`)?([^;&|()`\n]+)(?=(\| *(?:grep|diff|cmp))?)")
_SAVES_OUTPUT = re.compile(r"> *(?!/dev/null)[^ ]")
# What may stand before a program's name: an assignment, a keyword, or a wrapper with its options.
_LEAD_IN = re.compile(r"\w+=.*|if|then|else|do|while|!|\{|env|exec|time|timeout|\d+[smh]?|-.*")


class Command(NamedTuple):
    """One simple command of a script."""

    words: list[str]  # from the program's name on; none if it only sets variables or is a `cd`
    all_words: list[str]
    folder: str  # that it runs in
    home: str  # the folder of its script
    is_judged: bool  # its output is captured, saved or compared
    script: str  # the whole text that it is part of


def commands_in(text: str, folder: str, home: str, folders: Container[str]) -> Iterator[Command]:
    """The commands of a script that starts in `folder`. A `cd` counts if it is to `folders`."""
    text = _OWN_FOLDER.sub("$HERE", text.replace("\\\n", " "))
    text = _IGNORED.sub("", text)
    for captured, command, piped in _COMMAND.findall(text):
        all_words = command.replace("<", " < ").split()
        words = list(dropwhile(_LEAD_IN.fullmatch, all_words))
        is_judged = bool(captured or piped or _SAVES_OUTPUT.search(command))
        if len(words) > 1 and words[0] == "cd":
            # A variable in the path is taken to mean the script's own folder.
            start = home if "$" in words[1] else folder
            target = path_in(start, words[1])
            if target in folders:
                folder = target
            words = []
        yield Command(words, all_words, folder, home, is_judged, text)


def path_in(folder: str, name: str) -> str:
    """The path from the repository's root, which is itself ""."""
    path = posixpath.normpath(posixpath.join(folder, name))
    if path == ".":
        return ""
    return path


def has_shebang(text: str) -> bool:
    """Whether a file's first line says that a shell runs it."""
    return bool(re.match(r"#!.*sh\b", text[:100]))
