"""Values that every format holds: keys, limits, titles and ids."""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

from tilldone.errors import BadInput
from tilldone.formats.markdown import mask_code
from tilldone.rules.text import one_line

MAX_TASKS = 100_000

_WHOLE_NUMBER = re.compile(r"(\d{1,9})(?:\.0+)?(?:\s++[#(].*)?")  # 5, 5.0, 5 (a remark)
_CODE_SPAN = re.compile(r"(`++)(?P<code>[^`]*+)\1")
_NOT_LETTERS_OR_DIGITS = re.compile(r"[\W_]+")
_NUMBERED_ID = re.compile(r"(?P<stem>.{0,40}?)(?P<number>\d{1,9})")
_OPTIONAL = re.compile(r"^[*_]*+(?:[(\[]optional[)\]]|optional:)|[(\[]optional[)\]][*_.]*+$", re.I)
_ASCII_WORD = re.compile("[a-z0-9]+")


def require_room(count: int, line: int) -> None:
    """Refuse a plan as soon as it has too many tasks: each costs far more than its few bytes."""
    if count > MAX_TASKS:
        raise BadInput(f"line {line}: over {MAX_TASKS:,} tasks. Split the plan.")


@functools.lru_cache(maxsize=256)  # every story repeats the same few keys
def key(name: str) -> str:
    """A key or a column name, without its letter case, punctuation and spacing."""
    return _NOT_LETTERS_OR_DIGITS.sub("", name).casefold()


def has_words(text: str) -> bool:
    """Whether the text has a letter or a digit, and is not only a dash or other filler."""
    return bool(key(text))


def title(text: str) -> str:
    first_line = text.strip().partition("\n")[0]
    return one_line(first_line, 200)


def without_backticks(text: str) -> str:
    """The content of a text that is one code span, or else the text itself."""
    if span := _CODE_SPAN.fullmatch(text.strip()):
        return span["code"].strip()
    return text.strip()


def iterations(value: str, line: int) -> int:
    """Read an iteration limit. Raises BadInput unless it is a whole number, 1 or more."""
    found = _WHOLE_NUMBER.fullmatch(without_backticks(value))
    if not found or int(found[1]) < 1:
        raise BadInput(
            f"line {line}: the iteration limit is {one_line(value, 40)!r}. "
            "Write a whole number, 1 or more."
        )
    return int(found[1])


def derived_ids(titles: Sequence[str], sections: Sequence[str]) -> list[str]:
    """Ids for tasks that have none. They come from the text, so moving a task keeps its id.

    Tasks with the same title are told apart by their sections, and failing that by a number.
    """
    plain_titles = [" ".join(normalize("NFC", text).casefold().split()) for text in titles]
    title_counts = Counter(plain_titles)
    id_counts: Counter[str] = Counter()
    ids = []
    for text, section in zip(plain_titles, sections, strict=True):
        seed = text
        if title_counts[text] > 1:
            seed += section.casefold()
        name = f"{_slug(text)}-{hashlib.sha256(seed.encode()).hexdigest()[:6]}"
        id_counts[name] += 1
        if id_counts[name] > 1:
            name = f"{name}-{id_counts[name]}"
        ids.append(name)
    return ids


def next_id(ids: Sequence[str]) -> str:
    """An unused id in the style of the last one that ends in a number, or "" if none does."""
    used = set(ids)
    for name in reversed(ids):
        if found := _NUMBERED_ID.fullmatch(name):
            number = int(found["number"])
            while name in used:
                number += 1
                name = found["stem"] + str(number).zfill(len(found["number"]))
            return name
    return ""


def says_optional(title: str) -> bool:
    """Whether a title starts or ends with "(optional)", or starts with "Optional:"."""
    return bool(_OPTIONAL.search(title))


def has_ralph_tag(title: str) -> bool:
    return "[ralph]" in mask_code(title).lower()


def unknown_status_warning(word: str, line: int) -> str:
    return f"line {line}: the status {one_line(word, 40)!r} is read as open."


def _slug(text: str) -> str:
    words = _ASCII_WORD.findall(text[:80])[:3]
    return "-".join(word[:12] for word in words) or "task"
