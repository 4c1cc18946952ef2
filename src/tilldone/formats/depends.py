"""Turn a Depends cell, as people write it, into task ids."""

import functools
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

from tilldone.errors import BadInput
from tilldone.formats import fields
from tilldone.rules.text import one_line

MAX_LINKS = 2_000_000  # ranges and phases can multiply a small file into the square of its size

_NOTHING = {"", "none", "na", "no", "nil", "nothing", "なし", "無し"}
# In a heading: "Phase 2", "Phase 2.1", "Phase 5a" or "Phase ui-3".
_PHASE_HEADING = re.compile(
    r"(?:phase|フェーズ) ?((?:[a-z]{1,12}-)?\d{1,9}(?:\.\d{1,9})?[a-z]?)(?![a-z\d])", re.I
)
_PHASE_RANGE = re.compile(r"(\d{1,3})[-~](\d{1,3})")
_REMARK = re.compile(r"[(（][^()（）]*+[)）]")
_MARKUP = re.compile(r"[`*#\[\]]|<br ?/?>")
# Every way to write "from ... to", where an id with a number follows.
_THROUGH = re.compile(r"(?<=\w) ?(?:[–—〜～~]|\.{2,3}| - | to | through ) ?(?=\w{0,12}[-.]?\d)")
_SEPARATOR = re.compile(r"(?<![nN])/|/(?![aA]\b)|[,;、，・+&]")  # not the slash of N/A
# A word that may be an id, a range, or after "Phase" the label of a phase.
_TOKEN = re.compile(
    r"(?P<phase>(?:phases?|フェーズ) ?)?(?P<name>[a-z\d][a-z\d_.~-]*+)", re.I | re.ASCII
)
_RANGE_DASH = re.compile("[-~]")
_NUMBER = re.compile(r"(\d+)")


@functools.lru_cache(maxsize=16)  # the tasks of a section all ask in turn
def phase_under(headings: tuple[str, ...]) -> str:
    """The label of the innermost phase that these headings name, or ""."""
    found = _PHASE_HEADING.search("\n".join(reversed(headings)))
    if found is None:
        return ""
    return found[1].lower()


class Resolver:
    """Knows the ids of one plan, and the phase of each."""

    def __init__(self, ids: Sequence[str], phases: Sequence[str]) -> None:
        self._ids = {name.casefold().lstrip("#"): name for name in ids}
        self._sorted_ids = sorted(self._ids.values(), key=_natural_key)
        self._sort_keys = [_natural_key(name) for name in self._sorted_ids]
        self._shapes = {_shape(name) for name in self._ids}
        self._sections = _by_section(ids)
        self._phases = self._sections | _by_phase(ids, phases)
        self._links = 0

    def resolve(self, cell: str, own_id: str, line: int, warnings: list[str]) -> tuple[str, ...]:
        """The ids that a cell names. Unknown ones are kept, to be reported if the task runs."""
        if fields.key(cell) in _NOTHING:
            return ()
        found: list[str] = []
        text = " ".join(_MARKUP.sub(" ", _REMARK.sub(" ", cell)).split())
        for part in _SEPARATOR.split(_THROUGH.sub("~", text)):
            if fields.key(part) in _NOTHING:
                continue
            names = self._ids_in_part(part.strip(), own_id)
            self._links += len(names)
            if self._links > MAX_LINKS:
                raise BadInput(f"line {line}: over {MAX_LINKS:,} dependencies. Split the plan.")
            if not names:
                warnings.append(
                    f"line {line}: {one_line(part, 60)!r} in Depends names no other task, "
                    "so it is not waited for."
                )
            found += names
        return tuple(dict.fromkeys(found))

    def _ids_in_part(self, part: str, own_id: str) -> list[str]:
        """The ids in the text between two commas."""
        if known := self._ids.get(part.casefold()):
            return [known]
        tokens = {}  # a repeated word is expanded once
        for token in _TOKEN.finditer(part):
            tokens[bool(token["phase"]), _name_in(token)] = token
        found: dict[str, None] = {}
        for token in tokens.values():
            names = self._ids_in_token(token)
            found |= dict.fromkeys(names)
            self._links += len(names) - 1
            if self._links > MAX_LINKS:
                break
        found.pop(own_id, None)  # a range or a remark may name its own row
        return list(found)

    def _ids_in_token(self, token: re.Match[str]) -> list[str]:
        name = _name_in(token)
        if token["phase"]:
            return self._ids_in_phase(name.casefold())
        if names := self._ids_named(name) or self._ids_in_range(name):
            return names
        # No task has this id. It is still meant as one, and not as a remark, in three cases.
        stands_alone = token[0] == token.string
        looks_like_the_ids = _shape(name) in self._shapes
        leads_with_number = token.start() == 0 and _NUMBER.search(name)
        if stands_alone or looks_like_the_ids or leads_with_number:
            return [name]
        return []

    def _ids_named(self, name: str) -> list[str]:
        """The task with this id, or else the tasks of the section with this number."""
        if known := self._ids.get(name.casefold()):
            return [known]
        return self._sections.get(name.casefold(), [])

    def _ids_in_phase(self, label: str) -> list[str]:
        labels = [label]
        span = _PHASE_RANGE.fullmatch(label)
        if span and int(span[1]) <= int(span[2]):
            labels = [str(number) for number in range(int(span[1]), int(span[2]) + 1)]
        names = []
        for each in labels:
            names += self._phases.get(each, [f"Phase {each}"])
        return names

    def _ids_in_range(self, text: str) -> list[str]:
        """Expand "first-last". Ids hold hyphens too, so each is tried as the one in the middle."""
        for dash in _RANGE_DASH.finditer(text[:100]):
            first = text[: dash.start()]
            last = text[dash.end() :]
            if last.isdigit() and not first.isdigit():  # 2.1-3 and T101-103
                last = first.rstrip("0123456789") + last
            alike = _shape(first) == _shape(last) and _shape(first) in self._shapes
            if alike or (self._ids_named(first) and self._ids_named(last)):
                return self._ids_between(first, last)
        return []

    def _ids_between(self, first: str, last: str) -> list[str]:
        ends = (self._ids_named(first) or [first]) + (self._ids_named(last) or [last])
        low = min(ends, key=_natural_key)
        high = max(ends, key=_natural_key)
        start = bisect_left(self._sort_keys, _natural_key(low))
        stop = bisect_right(self._sort_keys, _natural_key(high))
        return list(dict.fromkeys([low, *self._sorted_ids[start:stop], high]))


def _by_section(ids: Sequence[str]) -> dict[str, list[str]]:
    """The ids under each leading number: 29.1 stands for 29.1.1, 29.1.2 and so on."""
    sections = defaultdict(list)
    for name in ids:
        parts = name.casefold().split(".", 4)
        for depth in range(1, len(parts)):
            sections[".".join(parts[:depth])].append(name)
    return dict(sections)


def _by_phase(ids: Sequence[str], phases: Sequence[str]) -> dict[str, list[str]]:
    """The ids under each phase's heading. Phase 5 takes in 5a and 5b."""
    members = defaultdict(list)
    for name, phase in zip(ids, phases, strict=True):
        for label in {phase, phase.rstrip("abcdefgh")}:
            members[label].append(name)
    return dict(members)


def _name_in(token: re.Match[str]) -> str:
    return token["name"].rstrip(".-~")


def _natural_key(name: str) -> list[str]:
    """A sort key that puts 55.2 before 55.10."""
    parts = _NUMBER.split(name.casefold().lstrip("#"))
    return [part.zfill(12) if part.isdigit() else part for part in parts]


def _shape(name: str) -> str:
    """An id with its numbers made alike, so that T1 and T27 have one shape."""
    return _NUMBER.sub("0", name.casefold())
