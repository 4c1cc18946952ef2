"""Find the tests inside a file, and put the base's tests back into the work's version of it.

Each ecosystem reads its own language into a tree of `Region`s. All that is done with those trees
is here, and is the same for every language.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from tilldone.proof import syntax
from tilldone.proof.ecosystems import ecosystem_of
from tilldone.proof.syntax import Key as Key
from tilldone.proof.syntax import Mark, Source, Span
from tilldone.proof.syntax import Region as Region

Pair = tuple[Region | None, Region | None]  # the base's region, and the work's
Edit = tuple[Span, bytes]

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


def _marks_beyond(region: Region, other: Region) -> list[Mark]:
    """The marks that a region has and its counterpart has not."""
    known = {other.mark_text(mark) for mark in other.marks}
    return [mark for mark in region.marks if region.mark_text(mark) not in known]


# Putting tests back


def without_lifted_marks(path: str, base: str, work: str) -> str:
    """The base's text, less the skips and marks of a known failure that the work took off.

    A strict mark fails once its bug is fixed, so no fix could pass with it put back.
    """
    before = outline(path, base)
    after = outline(path, work)
    if before is None or after is None:
        return base
    cuts = []
    for old, new in all_pairs(before.file, after.file):
        if old and new and not _marks_beyond(new, old):  # else a mark was reworded, not lifted
            cuts += [_cut(old.source, mark.span) for mark in _marks_beyond(old, new)]
    if not cuts:
        return base
    marks = " ".join(before.file.source.text(span) for span, _ in cuts)
    lifted = syntax.decode(syntax.spliced(before.file.source.data, cuts))
    return _without_idle_imports(path, lifted, work, marks)


def _without_idle_imports(path: str, text: str, work: str, marks: str) -> str:
    """Drops the imports that only the marks needed, as the work did: Go and linters refuse them."""
    found = outline(path, text)
    if found is None:
        return text
    cuts = []
    for region in found.file.children:
        if region.kind == "import" and region.defines:
            mentions = re.compile(rf"\b({'|'.join(map(re.escape, region.defines))})\b")
            if mentions.search(marks) and not mentions.search(text.replace(region.text, "") + work):
                cuts.append(_cut(region.source, region.span))
    return syntax.decode(syntax.spliced(found.file.source.data, cuts))


def _cut(source: Source, span: Span) -> Edit:
    """Takes a span out, with its line if it has one to itself."""
    data = source.data
    line_start = data.rfind(b"\n", 0, span.start) + 1
    line_end = data.find(b"\n", span.end) + 1 or len(data)
    if data[line_start : span.start].strip() or data[span.end : line_end].strip():
        return span, b""
    return Span(line_start, line_end), b""


def restore(
    path: str,
    base: str,
    work: str,
    only: Collection[Key] | None = None,
    *,
    keep_new: bool = False,
    is_run: bool = True,
) -> str:
    """The work's text with the base's tests put back, less the marks that the work lifted.

    `only` chooses tests or groups by key. Without it every test is put back, and so is the code
    that is there for tests alone, such as the rest of a `#[cfg(test)]` module. Helpers at the top
    of a file cannot be told from source, and stay as the work has them. New tests are taken away
    unless `keep_new` is given, but new doctests always stay, since they are documentation too.
    """
    if base == work:
        return work
    before = outline(path, without_lifted_marks(path, base, work), is_run)
    after = outline(path, work, is_run)
    if before is None:
        return work
    if after is None:  # its tests cannot be told from the rest, so none of it can be trusted
        return base if before.tests else work
    restoring = _Restoring(only, keep_new)
    restoring.group(before.file, after.file)
    text = syntax.decode(syntax.spliced(after.file.source.data, restoring.edits))
    if not any(doc.examples for doc in before.docs):
        return text
    return _with_doctests(before, outline(path, text, is_run) or after, restoring)


@dataclass
class _Restoring:
    """Gathers the edits to the work's text that `restore` makes."""

    only: Collection[Key] | None
    keep_new: bool
    edits: list[Edit] = field(default_factory=list)

    def is_chosen(self, region: Region) -> bool:
        if self.only is None:
            return region.for_tests or region.kind == "doctest"
        if region.kind not in ("test", "doctest"):
            return False
        return any(region.key[:length] in self.only for length in range(1, len(region.key) + 1))

    def holds_chosen(self, region: Region) -> bool:
        return any(map(self.is_chosen, region.walk()))

    def group(self, old: Region, new: Region) -> None:
        self._frame(old, new)
        pairs = paired(old.children, new.children)
        names = {name for one in old.children if self.is_chosen(one) for name in one.defines}
        lost: list[Region] = []
        for before, after in pairs:
            if before and after:
                self._insert_before(after, lost)
                lost = []
                self._pair(before, after, new)
            elif before:
                lost += self._to_insert(before, new)
            elif after:
                self._added(after, names)
        self._append(new, lost)

    def _frame(self, old: Region, new: Region) -> None:
        """Puts back what is around a group's children: its first and last lines, and its marks."""
        marks = _marks_beyond(new, old)
        if not self.holds_chosen(old):
            marks = [mark for mark in marks if mark.kind == "only"]
        elif old.for_tests and is_altered(old, new):
            data = old.source.data
            self.edits.append((Span(new.start, new.body.start), data[old.start : old.body.start]))
            self.edits.append((Span(new.body.end, new.end), data[old.body.end : old.end]))
            marks = [mark for mark in marks if new.body.start <= mark.span.start < new.body.end]
        self.edits += [_cut(new.source, mark.span) for mark in marks]

    def _pair(self, old: Region, new: Region, parent: Region) -> None:
        is_exact = self.only is None and not self.keep_new and old.for_tests
        if old.kind == "group" and not is_exact:
            self.group(old, new)
        elif not self.is_chosen(old):
            self._cut_only(new, _marks_beyond(new, old))
        elif self._is_still_imported(old, parent):
            return
        elif old.kind == "group" or is_altered(old, new) or _marks_beyond(new, old):
            self.edits.append((new.span, _moved(old, new.source.indent_at(new.start))))

    def _to_insert(self, old: Region, parent: Region) -> list[Region]:
        """What is put back of a region that the work no longer has."""
        if self._is_still_imported(old, parent):
            return []
        if self.is_chosen(old) or (old.for_tests and self.holds_chosen(old)):
            return [old]
        tests = (child for child in old.children if child.kind in ("test", "group"))
        return [inner for child in tests for inner in self._to_insert(child, parent)]

    def _added(self, new: Region, restored_names: set[str]) -> None:
        replaces = new.kind != "import" and not restored_names.isdisjoint(new.defines)
        is_for_new_tests = new.for_tests and (self.only is None or new.kind in ("test", "group"))
        if replaces or (is_for_new_tests and not self.keep_new):
            self.edits.append((Span(new.start - len(_gap_before(new)), new.end), b""))
            return
        self._cut_only(new, new.marks)
        for child in new.children:
            self._added(child, set())

    def _cut_only(self, region: Region, marks: list[Mark]) -> None:
        """A new `only` on a test that stays would skip those that are put back."""
        self.edits += [_cut(region.source, mark.span) for mark in marks if mark.kind == "only"]

    def _is_still_imported(self, old: Region, parent: Region) -> bool:
        """Where new tests stay, so do the work's imports, if they give all that the base's gave."""
        if old.kind != "import" or not self.keep_new:
            return False
        imports = {item for new in parent.children for item in new.defines.items()}
        return imports >= set(old.defines.items())

    def _insert_before(self, anchor: Region, lost: list[Region]) -> None:
        if lost:
            indent = anchor.source.indent_at(anchor.start)
            gap = _line_breaks(anchor) + indent
            text = b"".join(self._text(old, indent) + gap for old in lost)
            self.edits.append((Span(anchor.start, anchor.start), text))

    def _append(self, group: Region, lost: list[Region]) -> None:
        source = group.source
        at = group.body.start + len(source.data[group.body.start : group.body.end].rstrip())
        for old in lost:
            model = group.children[-1] if group.children else old
            indent = model.source.indent_at(model.start)
            text = _line_breaks(old) + indent + self._text(old, indent)
            self.edits.append((Span(at, at), text))

    def _text(self, old: Region, indent: bytes) -> bytes:
        """A lost region's text. A group comes back without its tests that were not chosen."""
        others = [one for one in old.walk() if one.kind == "test" and not self.is_chosen(one)]
        return _moved(old, indent, without=others)


def without_amended_tests(path: str, base: str, work: str) -> str:
    """The work's text, less the tests that are new or altered. An emptied group goes too."""
    before = outline(path, base)
    after = outline(path, work)
    if before is None or after is None:
        return work
    pairs = all_pairs(before.file, after.file)
    kept = {new for old, new in pairs if old and new and not is_altered(old, new)}

    def cuts(group: Region) -> Iterator[Edit]:
        for child in group.children:
            tests = {one for one in child.walk() if one.kind == "test"}
            if tests and kept.isdisjoint(tests):
                yield Span(child.start - len(_gap_before(child)), child.end), b""
            else:
                yield from cuts(child)

    return syntax.decode(syntax.spliced(after.file.source.data, cuts(after.file)))


def _gap_before(region: Region) -> bytes:
    before = region.source.data[max(0, region.start - 400) : region.start]
    return before[len(before.rstrip()) :]


def _line_breaks(region: Region) -> bytes:
    """Those that are before a region, and at least one."""
    return _gap_before(region).strip(b" \t") or b"\n"


def _moved(region: Region, indent: bytes, without: Collection[Region] = ()) -> bytes:
    """A region's text, for a place that may be indented differently."""
    data = region.source.data
    cuts = [
        (Span(one.start - len(_gap_before(one)) - region.start, one.end - region.start), b"")
        for one in without
    ]
    text = syntax.spliced(data[region.start : region.end], cuts)
    own = region.source.indent_at(region.start)
    if own == indent:
        return text
    return text.replace(b"\n" + own, b"\n" + indent)


def _with_doctests(before: Outline, after: Outline, restoring: _Restoring) -> str:
    source = after.file.source
    edits = []
    for old, new in paired(before.docs, after.docs):
        if not (old and new and old.examples and restoring.is_chosen(old)):
            continue
        if is_altered(old, new) or is_newly_skipped(old, new):
            indent = source.indent_at(new.start)
            text = _moved(old, indent)
            if new.start == new.end:
                text += b"\n" + indent
            edits.append((new.span, text))
    return syntax.decode(syntax.spliced(source.data, edits))


def with_lost_doctests(base: str, work: str) -> str:
    """A Python file in which the examples of what has left it still run, under `__test__`."""
    before = outline("module.py", base, is_run=False)
    after = outline("module.py", work, is_run=False)
    if before is None or after is None:
        return work
    present = {doc.key for doc in after.docs}
    lost = [doc for doc in before.docs if doc.examples and doc.key not in present]
    if not lost:
        return work
    entries = "".join(f"    {'.'.join(doc.key)!a}: {doc.text},\n" for doc in lost)
    return f"{work}\n__test__ = {{\n{entries}}}\n"
