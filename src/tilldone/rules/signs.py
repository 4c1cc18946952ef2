"""Which signs a run keeps, and which of them a worker is shown."""

import re
from collections.abc import Iterable, Sequence

from tilldone.rules.task import Sign
from tilldone.rules.text import one_line

MOST_KEPT = 30


def same_sign(one: Sign, other: Sign) -> bool:
    """The same lesson, whatever its case, punctuation, date or name."""
    if one.instruction and other.instruction:
        return _words(one.instruction) == _words(other.instruction)
    return _words(one.name) == _words(other.name)


def unknown(signs: Iterable[Sign], known: Sequence[Sign]) -> list[Sign]:
    """The signs whose lesson is not among the known ones."""
    return [sign for sign in signs if not any(same_sign(sign, other) for other in known)]


def with_signs(kept: Sequence[Sign], new: Iterable[Sign]) -> list[Sign]:
    """Add the new lessons, and drop the oldest beyond `MOST_KEPT`."""
    signs = list(kept)
    for sign in new:
        signs += unknown([sign], signs)
    return signs[-MOST_KEPT:]


def learned(name: str, trigger: str, instruction: str, iteration: int) -> Sign:
    """A sign from the loop or a worker, cut to size."""
    return Sign(
        one_line(name, 80),
        one_line(trigger, 200),
        one_line(instruction, 350),
        f"Iteration {iteration}",
    )


def by_relevance(signs: Sequence[Sign], situation: str) -> list[Sign]:
    """Those that share most words with the situation first; among equals, the newest."""
    present = {word for word in _words(situation) if len(word) > 3}

    def shared(sign: Sign) -> int:
        return len(present.intersection(_words(f"{sign.name} {sign.trigger} {sign.instruction}")))

    return sorted(signs, key=shared)[::-1]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
