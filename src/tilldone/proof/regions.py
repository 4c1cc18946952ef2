"""Find the tests inside a file, and pair them with those of another version of it.

Each ecosystem reads its own language into a tree of `Region`s. What is done with those trees,
here and in `restoring`, is the same for every language.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tilldone.proof import syntax
from tilldone.proof.ecosystems import ecosystem_of
from tilldone.proof.syntax import Region, Source

Pair = tuple[Region | None, Region | None]  # the base's region, and the work's

OTHER_IS_ONLY = "another test is marked `only`"


@dataclass(frozen=True)
class Outline:
    file: Region
    docs: list[Region]  # also those without examples

    @cached_property
    def tests(self) -> list[Region]:
        tests = [region for region in self.file.walk() if region.kind == "test"]
        doctests = [region for region in self.docs if region.examples]
        return sorted(tests + doctests, key=lambda region: region.start)


def has_grammar(path: str) -> bool:
    return ecosystem_of(path) is not None


@lru_cache(maxsize=16)
def parsed(path: str, text: str) -> Source | None:
    """None for a language with no grammar, and for a text that is too much for the parser."""
    ecosystem = ecosystem_of(path)
    if ecosystem is None:
        return None
    grammar = next(one for ending, one in ecosystem.grammars.items() if path.endswith(ending))
    return syntax.parse(grammar, text)


@lru_cache(maxsize=16)
def outline(path: str, text: str, is_run: bool = True) -> Outline | None:
    """`is_run` says that verify runs this very file, or tests in it."""
    ecosystem = ecosystem_of(path)
    source = parsed(path, text)
    if ecosystem is None or source is None:
        return None
    file = ecosystem.outline(source, is_run)
    _hand_down(file, frozenset())
    if _has_only(file):
        _skip_all_but_only(file)
    docs = list(ecosystem.docs(source, is_run))
    for doc in docs:
        doc.skips = frozenset(example.text for example in doc.examples if example.skipped)
    return Outline(file, docs)


def _hand_down(region: Region, inherited: frozenset[str]) -> None:
    """Gives each region the skips of its groups, and makes what is in a group of tests theirs."""
    own = {region.mark_text(mark) for mark in region.marks if mark.kind == "skip"}
    region.skips = inherited | own
    for child in region.children:
        child.for_tests |= region.for_tests
        _hand_down(child, region.skips)


def _has_only(region: Region) -> bool:
    return any(mark.kind == "only" for inner in region.walk() for mark in inner.marks)


def _skip_all_but_only(group: Region) -> None:
    for child in group.children:
        if not _has_only(child):
            for inner in child.walk():
                inner.skips |= {OTHER_IS_ONLY}
        elif any(map(_has_only, child.children)):
            _skip_all_but_only(child)


def tests_in(path: str, text: str) -> list[Region]:
    """The tests and doctests of a file, in their order."""
    found = outline(path, text)
    if found is None:
        return []
    return list(found.tests)


def holds_tests(path: str, text: str) -> bool:
    return bool(tests_in(path, text))


def find(path: str, text: str, reported: str) -> list[Region]:
    """The tests that best fit a name that a runner reported. A case or subtest gives its test."""
    ecosystem = ecosystem_of(path)
    if ecosystem is None:
        return []
    fits = {test: ecosystem.fit(test, reported) for test in tests_in(path, text)}
    best = max(fits.values(), default=0)
    return [test for test, fit in fits.items() if fit and fit == best]


# Comparing two versions of a file


def paired(base: list[Region], work: list[Region]) -> list[Pair]:
    """Siblings with their counterparts, in the base's order, and then those that are new."""
    namesakes: dict[object, tuple[list[Region], list[Region]]] = defaultdict(lambda: ([], []))
    for side, regions in enumerate((base, work)):
        for region in regions:
            namesakes[region.kind, region.key, region.label][side].append(region)
    partners: dict[Region, Region] = {}
    for olds, news in namesakes.values():
        partners |= _partners(olds, news)
    taken = set(partners.values())
    pairs: list[Pair] = [(old, partners.get(old)) for old in base]
    return pairs + [(None, new) for new in work if new not in taken]


def _partners(olds: list[Region], news: list[Region]) -> dict[Region, Region]:
    """Among regions of one name, those that are the same go together, and the rest in turn."""
    if len(olds) == len(news) == 1:
        return {olds[0]: news[0]}
    waiting = defaultdict(list)
    for new in reversed(news):
        waiting[_likeness(new)].append(new)
    partners = {}
    for old in olds:
        if waiting[_likeness(old)]:
            partners[old] = waiting[_likeness(old)].pop()
    taken = set(partners.values())
    other_olds = [old for old in olds if old not in partners]
    other_news = [new for new in news if new not in taken]
    return partners | dict(zip(other_olds, other_news, strict=False))


def _likeness(region: Region) -> object:
    return region.code, tuple(child.label for child in region.children[:1])


def all_pairs(base: Region, work: Region) -> Iterator[Pair]:
    """Two groups, and the pairs within them. A group that has no counterpart is not opened."""
    yield base, work
    for old, new in paired(base.children, work.children):
        if old and new:
            yield from all_pairs(old, new)
        else:
            yield old, new


def is_altered(old: Region, new: Region) -> bool:
    """Whether more has changed than layout, marks and children. A doctest may gain examples."""
    if old.kind != "doctest":
        return old.text != new.text and old.code != new.code
    before = [example.text for example in old.examples]
    after = [example.text for example in new.examples]
    if old.label == "docstring":  # its examples share their variables, so new ones must come last
        return after[: len(before)] != before
    return not set(before) <= set(after)


def is_newly_skipped(old: Region, new: Region) -> bool:
    added = new.skips - old.skips
    if old.kind == "doctest":
        return any(example.text in added for example in old.examples)
    return bool(added)
