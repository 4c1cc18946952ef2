"""Values that every format holds: keys, commands, limits, titles and ids."""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from unicodedata import normalize

from msgspec import Struct

from tilldone.errors import BadInput
from tilldone.formats.markdown import Mark
from tilldone.formats.source import Edit
from tilldone.rules.commands import is_blank
from tilldone.rules.task import Task
from tilldone.rules.text import one_line

MAX_TASKS = 100_000

# What would reach past the command's own end, if it stood bare between two &&.
_NOT_SELF_CONTAINED = re.compile(r"[;|&]|\b(?:cd|exit|exec)\b")
_WHOLE_NUMBER = re.compile(r"(\d{1,9})(?:\.0+)?(?:\s++[#(].*)?")  # 5, 5.0, 5 (a remark)


class Entry(Struct, frozen=True):
    """A task, and how to write a status and a note into its place in the file."""

    task: Task
    edits: Callable[[Mark, str], list[Edit]]
    restored: Callable[[Task], list[Edit]] | None = None  # to the spelling of an earlier reading


def require_room(count: int, line: int) -> None:
    """Refuse a plan as soon as it has too many tasks: each costs far more than its few bytes."""
    if count > MAX_TASKS:
        raise BadInput(f"line {line}: over {MAX_TASKS:,} tasks. Split the plan.")


@functools.lru_cache(maxsize=256)  # every story repeats the same few keys
def key(name: str) -> str:
    """A key or a column name, without its letter case, punctuation and spacing."""
    return re.sub(r"[\W_]+", "", name).casefold()


def title(text: str) -> str:
    return one_line(text.strip().partition("\n")[0], 200)


def all_of(commands: Sequence[str]) -> str | None:
    """One shell line that passes only if each command does. A blank one stays, to be refused."""
    if blank := [command for command in commands if is_blank(command)]:
        return blank[0]
    if len(commands) < 2:
        return commands[0] if commands else None
    return " && ".join(map(_enclosed, commands))


def _enclosed(command: str) -> str:
    if "#" in command or "\n" in command:
        return f"( {command}\n)"
    return f"( {command} )" if _NOT_SELF_CONTAINED.search(command) else command


def without_backticks(command: str) -> str:
    found = re.fullmatch(r"(`++)([^`]*+)\1", command.strip())
    return (found[2] if found else command).strip()


def iterations(value: str, line: int) -> int:
    found = _WHOLE_NUMBER.fullmatch(without_backticks(value))
    if not found or int(found[1]) < 1:
        raise BadInput(
            f"line {line}: the iteration limit is {one_line(value, 40)!r}. "
            "Write a whole number, 1 or more."
        )
    return int(found[1])


def derived_ids(titles: Sequence[str], places: Sequence[str]) -> list[str]:
    """Ids for tasks that have none. They come from the text, so moving a task keeps its id."""
    plain = [" ".join(normalize("NFC", text).casefold().split()) for text in titles]
    repeats, taken, ids = Counter(plain), Counter[str](), []
    for text, place in zip(plain, places, strict=True):
        seed = text + place.casefold() if repeats[text] > 1 else text
        words = [word[:12] for word in re.findall("[a-z0-9]+", text[:80])[:3]] or ["task"]
        name = "-".join([*words, hashlib.sha256(seed.encode()).hexdigest()[:6]])
        taken[name] += 1
        ids.append(name if taken[name] == 1 else f"{name}-{taken[name]}")
    return ids
