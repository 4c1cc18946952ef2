"""The whole list of the work's amendments: those in its text, and those that only a run shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tilldone.proof import conventions, regions
from tilldone.proof.census import Census
from tilldone.proof.ecosystems import declared_name, homes
from tilldone.proof.globs import Matcher
from tilldone.proof.inquiry import Inquiry
from tilldone.proof.originals import Leeway
from tilldone.proof.relaxations import Attempt
from tilldone.proof.report import Test
from tilldone.rules.evidence import Amendment, AmendmentKind
from tilldone.rules.text import encodable, head, printable

DIFF_BYTES = 4096
ALL_DIFFS_BYTES = 2**18  # beyond this, an amendment is listed without its lines


def list_amendments(
    inquiry: Inquiry, allowed: Matcher, census: Census | None
) -> tuple[Amendment, ...]:
    """`census` is that of a run which passed, if any did."""
    unaltered = inquiry.attempts.run(Leeway(allowed))
    found = list(inquiry.changes.amendments)
    if not unaltered.passed:
        found += _needed_files(inquiry, unaltered, [one for one in found if not allowed(one.path)])
    found = [replace(one, allowed=allowed(one.path)) for one in found]
    if census:
        found += _lost_tests(inquiry, census, found)
    found.sort(key=lambda one: (one.allowed, one.path))
    return tuple(_to_size(found))


def _needed_files(inquiry: Inquiry, failed: Attempt, known: list[Amendment]) -> list[Amendment]:
    """Changes that look free, though the user's checks fail without them."""
    listed = {one.path for one in known if one.kind != "directive"}
    paths = [path for path in failed.original.changed if path not in listed]
    if listed:
        # Other amendments explain the failure, but a snapshot that gained lines may do so too.
        paths = [path for path in paths if not conventions.is_code(path)]
    else:
        paths += failed.original.added
    return [inquiry.changes.whole_file(path) for path in paths]


def _lost_tests(inquiry: Inquiry, census: Census, known: list[Amendment]) -> list[Amendment]:
    """Tests that no longer run although their text is as it was, as when their data shrinks."""
    explained = defaultdict(set)
    for one in known:
        if one.kind.startswith("test_"):
            explained[one.path].add(one.test)
    cases: dict[tuple[str, AmendmentKind, str], list[Test]] = defaultdict(list)
    for test, paths in sorted(homes(inquiry.base, census.lost).items()):
        if any(_is_explained(inquiry, test, path, explained[path]) for path in paths):
            continue
        kind: AmendmentKind = "test_removed"
        if test in census.clean.skipped:
            kind = "test_skipped"
        cases[_place_of(test, paths), kind, declared_name(test)].append(test)
    found = []
    for (path, kind, name), tests in cases.items():
        lines = ["These no longer run and pass:", *(f"-{test}" for test in tests)]
        allowed = census.missing.isdisjoint(tests)
        diff = "\n".join(lines)
        found.append(Amendment(path=path, kind=kind, test=name, allowed=allowed, diff=diff))
    return found


def _place_of(test: Test, paths: list[str]) -> str:
    if paths:
        return paths[0]
    return test.file or test.runner


def _is_explained(inquiry: Inquiry, test: Test, path: str, amended: set[str]) -> bool:
    if not amended:
        return False
    declared = regions.find(path, inquiry.base.text(path), test.name)
    return not declared or "" in amended or any(one.name in amended for one in declared)


def _to_size(amendments: Iterable[Amendment]) -> Iterator[Amendment]:
    """Make them safe to show, and keep the journal small however much the work has changed."""
    room = ALL_DIFFS_BYTES
    for one in amendments:
        diff = ""
        if room > 0:
            diff = head(printable(one.diff), DIFF_BYTES)
        room -= len(diff)
        yield replace(one, path=encodable(one.path), test=printable(one.test), diff=diff)
