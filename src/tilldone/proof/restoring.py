"""Put the base's tests back into the work's version of a file, by edits to its bytes."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from tilldone.proof import syntax
from tilldone.proof.regions import Outline, all_pairs, is_altered, is_newly_skipped, outline, paired
from tilldone.proof.syntax import Key, Mark, Region, Source, Span

Edit = tuple[Span, bytes]  # what takes the place of a span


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
    lifted = _edited(before, cuts)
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
    return _edited(found, cuts)


def _marks_beyond(region: Region, other: Region) -> list[Mark]:
    """The marks that a region has and its counterpart has not."""
    known = {other.mark_text(mark) for mark in other.marks}
    return [mark for mark in region.marks if region.mark_text(mark) not in known]


def _edited(found: Outline, edits: Iterable[Edit]) -> str:
    return syntax.decode(syntax.spliced(found.file.source.data, edits))


def _removal(region: Region) -> Edit:
    """Takes a region out, with the white space before it."""
    return Span(region.start - len(_gap_before(region)), region.end), b""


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
        if before.tests:
            return base
        return work
    restorer = _Restorer(only, keep_new)
    restorer.group(before.file, after.file)
    text = _edited(after, restorer.edits)
    if not any(doc.examples for doc in before.docs):
        return text
    return _with_doctests(before, outline(path, text, is_run) or after, restorer)


@dataclass
class _Restorer:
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
            self.edits.append((new.span, _moved(old, new.indent)))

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
            self.edits.append(_removal(new))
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
            indent = anchor.indent
            gap = _line_breaks(anchor) + indent
            text = b"".join(self._text(old, indent) + gap for old in lost)
            self.edits.append((Span(anchor.start, anchor.start), text))

    def _append(self, group: Region, lost: list[Region]) -> None:
        source = group.source
        at = group.body.start + len(source.data[group.body.start : group.body.end].rstrip())
        for old in lost:
            indent = old.indent
            if group.children:
                indent = group.children[-1].indent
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
    return _edited(after, _removals_of_other_tests(after.file, kept))


def _removals_of_other_tests(group: Region, kept: set[Region]) -> Iterator[Edit]:
    for child in group.children:
        tests = {one for one in child.walk() if one.kind == "test"}
        if tests and kept.isdisjoint(tests):
            yield _removal(child)
        else:
            yield from _removals_of_other_tests(child, kept)


def _gap_before(region: Region) -> bytes:
    before = region.source.data[max(0, region.start - 400) : region.start]
    return before[len(before.rstrip()) :]


def _line_breaks(region: Region) -> bytes:
    """Those that are before a region, and at least one."""
    return _gap_before(region).strip(b" \t") or b"\n"


def _moved(region: Region, indent: bytes, without: Collection[Region] = ()) -> bytes:
    """A region's text, for a place that may be indented differently."""
    up_to_its_end = region.source.data[: region.end]
    text = syntax.spliced(up_to_its_end, map(_removal, without))[region.start :]
    return text.replace(b"\n" + region.indent, b"\n" + indent)


def _with_doctests(before: Outline, after: Outline, restorer: _Restorer) -> str:
    edits = []
    for old, new in paired(before.docs, after.docs):
        if not (old and new and old.examples and restorer.is_chosen(old)):
            continue
        if is_altered(old, new) or is_newly_skipped(old, new):
            indent = new.indent
            text = _moved(old, indent)
            if new.start == new.end:
                text += b"\n" + indent
            edits.append((new.span, text))
    return _edited(after, edits)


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
