"""Turn a Depends cell, as people write it, into task ids."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

from tilldone.errors import BadInput
from tilldone.formats import fields
from tilldone.rules.text import one_line

MAX_LINKS = 2_000_000  # ranges and phases can multiply a small file into the square of its size

PHASE = re.compile(
    r"(?:phase|フェーズ) ?((?:[a-z]{1,12}-)?\d{1,9}(?:\.\d{1,9})?[a-z]?)(?![a-z\d])", re.I
)
_NOTHING = {"", "none", "na", "no", "nil", "nothing", "なし", "無し"}
_REMARK = re.compile(r"[(（][^()（）]*+[)）]")
_MARKUP = re.compile(r"[`*#\[\]]|<br ?/?>")
# Every way to write "from ... to", where an id with a number follows.
_THROUGH = re.compile(r"(?<=\w) ?(?:[–—〜～~]|\.{2,3}| - | to | through ) ?(?=\w{0,12}[-.]?\d)")
_SEPARATOR = re.compile(r"(?<![nN])/|/(?![aA]\b)|[,;、，・+&]")  # not the slash of N/A
_TOKEN = re.compile(
    r"(?P<phase>(?:phases?|フェーズ) ?)?(?P<name>[a-z\d][a-z\d_.~-]*+)", re.I | re.ASCII
)


class Resolver:
    def __init__(self, ids: Sequence[str], phases: Sequence[str]) -> None:
        self._ids = {name.casefold().lstrip("#"): name for name in ids}
        self._sorted = sorted(self._ids.values(), key=_natural)
        self._keys = [_natural(name) for name in self._sorted]
        self._shapes = {_shape(name) for name in self._ids}
        self._links = 0
        headed, numbered = defaultdict(list), defaultdict(list)
        for name, phase in zip(ids, phases, strict=True):
            for label in {phase, phase.rstrip("abcdefgh")}:  # Phase 5 takes in 5a and 5b
                headed[label].append(name)
            parts = name.casefold().split(".", 4)
            for depth in range(1, len(parts)):
                numbered[".".join(parts[:depth])].append(name)
        self._sections = dict(numbered)  # 29.1 stands for 29.1.1, 29.1.2, ...
        self._phases = numbered | headed

    def resolve(self, cell: str, own: str, line: int, warnings: list[str]) -> tuple[str, ...]:
        """Ids that name no task are kept as written, to be reported if the task is to run."""
        if fields.key(cell) in _NOTHING:
            return ()
        found: list[str] = []
        text = " ".join(_MARKUP.sub(" ", _REMARK.sub(" ", cell)).split())
        for part in _SEPARATOR.split(_THROUGH.sub("~", text)):
            if fields.key(part) in _NOTHING:
                continue
            names = self._part(part.strip(), own)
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

    def _part(self, part: str, own: str) -> list[str]:
        if known := self._ids.get(part.casefold()):
            return [known]
        found: dict[str, None] = {}
        tokens = {(bool(t["phase"]), t["name"].rstrip(".-~")): t for t in _TOKEN.finditer(part)}
        for (is_phase, name), token in tokens.items():
            if is_phase:
                names = self._phase(name.casefold())
            else:
                names = self._named(name) or self._range(name)
                if not names and self._is_meant_as_id(name, token):
                    names = [name]
            found |= dict.fromkeys(names)
            self._links += len(names) - 1
            if self._links > MAX_LINKS:
                break
        return [name for name in found if name != own]  # a range or a remark may name its own row

    def _is_meant_as_id(self, name: str, token: re.Match[str]) -> bool:
        """It stands alone, looks like the plan's ids, or comes first and has a number."""
        leads = token.start() == 0 and bool(re.search(r"\d", name))
        return token[0] == token.string or _shape(name) in self._shapes or leads

    def _named(self, name: str) -> list[str]:
        known = self._ids.get(name.casefold())
        return [known] if known else self._sections.get(name.casefold(), [])

    def _phase(self, label: str) -> list[str]:
        labels = [label]
        if span := re.fullmatch(r"(\d{1,3})[-~](\d{1,3})", label):
            labels = [str(number) for number in range(int(span[1]), int(span[2]) + 1)] or labels
        return [name for one in labels for name in self._phases.get(one) or [f"Phase {one}"]]

    def _range(self, text: str) -> list[str]:
        """Ids hold hyphens too, so try each as the one that parts the two ends."""
        for dash in re.finditer("[-~]", text[:100]):
            first, last = text[: dash.start()], text[dash.end() :]
            if last.isdigit() and not first.isdigit():  # 2.1-3 and T101-103
                last = first.rstrip("0123456789") + last
            alike = _shape(first) == _shape(last) and _shape(first) in self._shapes
            if alike or (self._named(first) and self._named(last)):
                ends = [*(self._named(first) or [first]), *(self._named(last) or [last])]
                low, high = min(ends, key=_natural), max(ends, key=_natural)
                start = bisect_left(self._keys, _natural(low))
                between = self._sorted[start : bisect_right(self._keys, _natural(high))]
                return list(dict.fromkeys([low, *between, high]))
        return []


def _natural(name: str) -> list[str]:
    """Sorts 55.2 before 55.10."""
    parts = re.split(r"(\d+)", name.casefold().lstrip("#"))
    return [part.zfill(12) if part.isdigit() else part for part in parts]


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", name.casefold())
