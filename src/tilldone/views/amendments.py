"""What the work did to the user's checks, and what its own new tests show, in words."""

from collections.abc import Iterator, Sequence

from tilldone.rules.evidence import Amendment, Proof
from tilldone.rules.text import listed, one_line

HEADING = "Your checks were amended"
_KINDS = {
    "test_changed": "changed",
    "test_removed": "removed",
    "test_moved": "moved",
    "test_renamed": "renamed",
    "test_skipped": "newly skipped",
    "fixture": "fixture or helper changed",
    "snapshot": "expected output changed",
    "script": "check script changed",
    "setting": "runner setting changed",
    "directive": "a new directive silences a tool",
}


def amendment_lines(amendments: Sequence[Amendment]) -> list[str]:
    """Describe the amendments, with one line for each kind of change in each file."""
    groups: dict[tuple[str, str, bool], list[str]] = {}
    for amendment in amendments:
        tests = groups.setdefault((amendment.path, amendment.kind, amendment.allowed), [])
        if amendment.test:
            tests.append(one_line(amendment.test, 80))
    lines = []
    for (path, kind, allowed), tests in groups.items():
        line = f"{path}: {_KINDS[kind]}"
        if tests:
            line += f": {listed(tests)}"
        if allowed:
            line += " (you allowed this)"
        lines.append(line)
    return lines


def new_test_lines(proof: Proof) -> Iterator[str]:
    """Say whether the work's own tests are evidence for it. Nothing is said if it has none."""
    if proof.new_tests == "held":
        yield "A new test fails without the work, and passes with it."
    elif proof.added_tests:
        yield "The work adds tests, but none was seen to fail without it."
    if proof.skipped_new_tests:
        yield f"New tests that are skipped: {listed(proof.skipped_new_tests)}."
