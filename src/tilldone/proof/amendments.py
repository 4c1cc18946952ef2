"""List what the work changed in the tests that the run began with, for the gate to judge.

Whole new tests are free, and so are the new imports and helpers that they need, a change of layout,
and a skip or a mark of a known failure that was taken off.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tilldone.proof import directives, line_comparison, regions, syntax
from tilldone.proof.diffs import diff, shortened
from tilldone.proof.ecosystems import ecosystem_of
from tilldone.proof.regions import Outline
from tilldone.proof.syntax import Key, Region
from tilldone.rules.evidence import Amendment, AmendmentKind
from tilldone.rules.text import encodable


class Change(NamedTuple):
    """A file that the work changed. The text is empty on the side that does not have it."""

    path: str
    base: str
    work: str
    is_test_file: bool  # if not, it is source, and only the tests inside it are compared
    is_run: bool = True  # verify runs this very file, or tests in it


class _Placed(NamedTuple):
    path: str
    test: Region


def of_tests(changes: Iterable[Change]) -> list[Amendment]:
    """Give it every changed file at once, so that a test that moved is found in its new file."""
    return _compare(changes).amendments


def new_tests(changes: Iterable[Change]) -> list[tuple[str, Region]]:
    """The path and region of each test that the work wrote, rather than moved or renamed."""
    return list(_compare(changes).added)


def of_file(path: str, kind: AmendmentKind, base: str, work: str) -> Amendment:
    """The amendment for a file that is a check as a whole: a snapshot, a script, a setting."""
    return _amendment(path, kind, diff(base, work))


def of_directives(changes: Iterable[Change], words: Collection[str]) -> list[Amendment]:
    """One for each file with new directives that silence a tool which one of `words` names."""
    tools = directives.tools_named(words)
    before: list[directives.Use] = []
    after: list[directives.Use] = []
    for change in changes:
        before += directives.uses(change.path, change.base, tools)
        if change.base or not change.is_test_file:
            uses = directives.uses(change.path, change.work, tools)
            after += [use for use in uses if not _is_in_a_test(use, change)]
    lines: dict[str, list[str]] = defaultdict(list)
    for use in directives.added(before, after):
        lines[use.path] += [f"@@ line {use.line} @@", *(f"+{line}" for line in use.shown)]
    return [_amendment(path, "directive", shown) for path, shown in lines.items()]


def _is_in_a_test(use: directives.Use, change: Change) -> bool:
    """A directive there is free with a new test, and is listed with an old one already."""
    found = regions.outline(change.path, change.work, change.is_run)
    tests = found.tests if found else []
    return any(test.kind == "test" and test.start <= use.at < test.end for test in tests)


@dataclass
class _Findings:
    amendments: list[Amendment] = field(default_factory=list)
    lost: list[_Placed] = field(default_factory=list)
    added: list[_Placed] = field(default_factory=list)


def _compare(changes: Iterable[Change]) -> _Findings:
    findings = _Findings()
    for change in changes:
        if change.base == change.work:
            continue
        is_run = change.is_run or change.is_test_file
        before = regions.outline(change.path, change.base, is_run)
        after = regions.outline(change.path, change.work, is_run)
        if before and after:
            _FileComparison(change, before, after, findings).run()
        elif change.is_test_file or (before and before.tests):
            findings.amendments += _by_lines(change)
    _follow_lost_tests(findings)
    findings.amendments.sort(key=lambda amendment: amendment.path)
    return findings


@dataclass
class _FileComparison:
    change: Change
    before: Outline
    after: Outline
    findings: _Findings
    support: list[str] = field(default_factory=list)  # the diff of what is outside the tests

    def run(self) -> None:
        pairs = [
            *regions.all_pairs(self.before.file, self.after.file),
            *regions.paired(self.before.docs, self.after.docs),
        ]
        for old, new in pairs:
            if old and new:
                self._kept(old, new)
            elif old:
                self._lost(old)
            elif new:
                self._added(new)
        if self.support:
            self.findings.amendments.append(_amendment(self.change.path, "fixture", self.support))

    def _serves_tests(self, region: Region) -> bool:
        return self.change.is_test_file or region.for_tests

    def _kept(self, old: Region, new: Region) -> None:
        if old.kind == "doctest" and not (old.examples and new.examples):
            self._lost(old)
            self._added(new)
        elif old.kind in ("test", "doctest"):
            self._kept_test(old, new)
        elif old.kind == "group":
            self._kept_group(old, new)
        elif old.kind == "support" and self._serves_tests(old):
            self._kept_support(old, new)

    def _kept_support(self, old: Region, new: Region) -> None:
        is_newly_marked = bool(new.marks) and regions.is_newly_skipped(old, new)
        if is_newly_marked or regions.is_altered(old, new):
            self.support += diff(old.text, new.text)

    def _kept_test(self, old: Region, new: Region) -> None:
        if regions.is_newly_skipped(old, new):
            self._note("test_skipped", old, _skip_reasons(old, new) + diff(old.text, new.text))
        elif regions.is_altered(old, new):
            self._note("test_changed", old, diff(old.text, new.text))

    def _kept_group(self, old: Region, new: Region) -> None:
        is_file = old is self.before.file
        if self._serves_tests(old) and not is_file and regions.is_altered(old, new):
            self._note("test_changed", old, diff(_frame(old), _frame(new)))
        if self.change.base:
            self._imports(old, new)

    def _imports(self, old: Region, new: Region) -> None:
        """Notes the names that the base's tests use and that now mean something else."""
        before = self._bindings(old)
        after = self._bindings(new)
        for name in sorted(before.keys() | after.keys()):
            was = before.get(name)
            now = after.get(name)
            if was and now and was.defines[name] == now.defines[name]:
                continue
            is_wildcard = was is not None and name.endswith("*")
            if is_wildcard or self._is_used_in_both(name, was, now):
                lines = diff(_text_of(was), _text_of(now))
                self.support += [line for line in lines if line not in self.support]

    def _is_used_in_both(self, name: str, was: Region | None, now: Region | None) -> bool:
        """Whether each version mentions a name other than in its import, if it has one."""
        uses_before = self._names_before[name]
        if was:
            uses_before -= 1
        uses_after = self._names_after[name]
        if now:
            uses_after -= 1
        return uses_before > 0 and uses_after > 0

    def _bindings(self, group: Region) -> dict[str, Region]:
        imports = (
            one for one in group.children if one.kind == "import" and self._serves_tests(one)
        )
        return {name: region for region in imports for name in region.defines}

    def _lost(self, old: Region) -> None:
        for region in old.walk():
            if region.kind == "test" or region.examples:
                self.findings.lost.append(_Placed(self.change.path, region))
            elif region.kind == "support" and self._serves_tests(region):
                self.support += diff(region.text, "")

    def _added(self, new: Region) -> None:
        for region in new.walk():
            if region.kind == "test" or region.examples:
                self.findings.added.append(_Placed(self.change.path, region))
        self._added_support(new)

    def _added_support(self, new: Region) -> None:
        if not self._serves_tests(new):
            for child in new.children:
                self._added_support(child)
        elif new.kind != "import" and self._affects_old_tests(new):
            self.support += diff("", new.text)

    def _affects_old_tests(self, new: Region) -> bool:
        ecosystem = ecosystem_of(self.change.path)
        is_shared = ecosystem is not None and self.change.path.endswith(ecosystem.shared_files)
        if not self.change.base and not is_shared:
            return False
        if new.effect == "acts":
            return True
        if new.effect == "computes" and all(self._names_after[name] <= 1 for name in new.defines):
            return True  # nothing uses the value, so it is there for what the call does
        return self._takes_a_used_name(new)

    def _takes_a_used_name(self, new: Region) -> bool:
        if new.kind != "support":
            return bool(new.defines) and new.key in self._redefined
        if len(new.key) > 1 and new.key[-1] in new.defines:
            # A member, which may replace one that its class inherits.
            return new.key in self._redefined or new.key[-1] in self._members_before
        return any(self._names_before[name] for name in new.defines)

    @cached_property
    def _members_before(self) -> set[str]:
        return set(re.findall(r"\b(?:self|cls|this)\.(\w+)", self.change.base))

    @cached_property
    def _redefined(self) -> set[Key]:
        """The base's definitions of which the work has a second one."""
        before = Counter(region.key for region in self.before.file.walk() if region.defines)
        after = Counter(region.key for region in self.after.file.walk() if region.defines)
        return {key for key, count in before.items() if after[key] > count}

    @cached_property
    def _names_before(self) -> Counter[str]:
        return _names(self.before)

    @cached_property
    def _names_after(self) -> Counter[str]:
        return _names(self.after)

    def _note(self, kind: AmendmentKind, test: Region, lines: list[str]) -> None:
        self.findings.amendments.append(_amendment(self.change.path, kind, lines, test.name))


def _names(outline: Outline) -> Counter[str]:
    """How often a file mentions each name, other than as a member of something: `a` in `a.b`."""
    source = outline.file.source
    names: Counter[str] = Counter()
    for node in syntax.descendants(source.root):
        is_name = "identifier" in node.type and not node.child_count
        before = source.data[max(0, node.start_byte - 2) : node.start_byte]
        if is_name and (before == b".." or not before.endswith(b".")):
            names[source.text(node)] += 1
    return names


def _text_of(region: Region | None) -> str:
    if region is None:
        return ""
    return region.text


def _frame(group: Region) -> str:
    """A group's text without its children."""
    head = group.source.text(syntax.Span(group.start, group.body.start))
    tail = group.source.text(syntax.Span(group.body.end, group.end))
    return f"{head} ... {tail}"


def _follow_lost_tests(findings: _Findings) -> None:
    """Looks for each lost test among the new ones, by the surest likeness first."""
    likenesses: list[Callable[[Region], Hashable]] = [
        lambda test: (test.key[-1], _content(test)),
        _content,
        lambda test: test.key[-1],
    ]
    for likeness in likenesses:
        waiting = defaultdict(list)
        for new in reversed(findings.added):
            waiting[likeness(new.test)].append(new)
        followed = set()
        for old in findings.lost:
            if waiting[likeness(old.test)]:
                new = waiting[likeness(old.test)].pop()
                followed |= {old, new}
                findings.amendments.append(_move(old, new))
        findings.lost = [old for old in findings.lost if old not in followed]
        findings.added = [new for new in findings.added if new not in followed]
    for path, test in findings.lost:
        lines = diff(test.text, "")
        findings.amendments.append(_amendment(path, "test_removed", lines, test.name))


def _content(test: Region) -> Hashable:
    return test.examples or test.code


def _move(old: _Placed, new: _Placed) -> Amendment:
    kind: AmendmentKind = "test_moved"
    if old.test.key[-1] != new.test.key[-1]:
        kind = "test_renamed"
    lines = [f"Now {new.test.name} in {new.path}"]
    lines += _skip_reasons(old.test, new.test)
    return _amendment(old.path, kind, lines + diff(old.test.text, new.test.text), old.test.name)


def _by_lines(change: Change) -> Iterator[Amendment]:
    if kind := line_comparison.kind_of_change(change.base, change.work):
        yield of_file(change.path, kind, change.base, change.work)


def _skip_reasons(old: Region, new: Region) -> list[str]:
    return [f"Skipped by: {reason}" for reason in sorted(new.skips - old.skips)]


def _amendment(path: str, kind: AmendmentKind, lines: list[str], test: str = "") -> Amendment:
    return Amendment(path=path, kind=kind, test=encodable(test), diff=encodable(shortened(lines)))
