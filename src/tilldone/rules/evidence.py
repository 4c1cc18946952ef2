"""What the loop finds out about a tree: from verify, from the proof and from the judges."""

from typing import Literal

from msgspec import Struct

Held = Literal["held", "failed", "not_checked"]


class Tally(Struct, frozen=True):
    """How many tests a runner reported, by their result."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.skipped


class VerifyResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One run of a verify command."""

    exit_code: int
    timed_out: bool = False
    seconds: float = 0
    excerpt: str = ""  # the lines that matter, without ANSI, about 2 KB
    fingerprint: str = ""  # equal for the same failure; empty for a pass and for no output
    tests: Tally | None = None  # None for an unknown runner
    failing: tuple[str, ...] = ()  # the first few failing tests, by name
    no_tests: bool = False  # the runner said that it found nothing to run
    plain: bool = False  # the verdict is from a run without our probes: it fails only under them

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


AmendmentKind = Literal[
    "test_changed", "test_removed", "test_moved", "test_renamed", "test_skipped",
    "fixture", "snapshot", "script", "setting", "directive",
]  # fmt: skip


class Amendment(Struct, frozen=True, kw_only=True):
    """One change that the work makes to the checks that the run began with."""

    path: str
    kind: AmendmentKind
    test: str = ""  # the test's name, where the change is to one test
    allowed: bool = False  # the user's --allow covers it, so no judge is asked about it
    diff: str = ""  # the changed lines, cut to a few KB


class CheckGroup(Struct, frozen=True):
    """Some of the files that count as the user's checks, and why they do."""

    reason: str
    paths: tuple[str, ...]  # a folder, with a closing slash, stands for every file in it
    more: int = 0  # how many further paths were left out of a long list


class Proof(Struct, frozen=True, kw_only=True):
    """Whether a pass of verify can be trusted, in five parts. docs/proof.md describes each."""

    clean: Held = "not_checked"
    original_checks: Held | Literal["amended"] = "not_checked"
    census: Held = "not_checked"
    canary: Held = "not_checked"
    holdout: Held = "not_checked"
    objections: tuple[str, ...] = ()  # in plain words, for the next worker
    notes: tuple[str, ...] = ()  # what could not be checked, and why
    changed_checks: tuple[str, ...] = ()  # the user's checks that the work changed
    # The --allow that would accept the work's changes to the checks, with no gate to agree.
    needs_allow: tuple[str, ...] = ()
    flaky: bool = False  # verify disagreed with itself on one tree
    flaky_tests: tuple[str, ...] = ()  # those that failed then
    amendments: tuple[Amendment, ...] = ()
    # The objections that stand unless a gate agrees to the amendments. With none, the work also
    # passes with the user's own checks put back.
    objections_without_gate: tuple[str, ...] = ()
    new_tests: Literal["held", "not_checked"] = "not_checked"  # one fails without the work's source
    added_tests: tuple[str, ...] = ()  # the first of the tests that the work wrote, by name
    skipped_new_tests: tuple[str, ...] = ()

    @property
    def amendments_to_judge(self) -> list[Amendment]:
        return [amendment for amendment in self.amendments if not amendment.allowed]

    @property
    def parts(self) -> dict[str, str]:
        names = ("clean", "original_checks", "census", "canary", "holdout")
        return {name: getattr(self, name) for name in names}

    @property
    def holds(self) -> bool:
        """Whether no part failed. A part that could not be checked does not count against it."""
        return "failed" not in self.parts.values()


class Review(Struct, frozen=True):
    """The verifier's answer."""

    done: bool
    progressed: bool
    evidence: str
    next: str


class Verdict(Struct, frozen=True):
    """The gate's answer."""

    verdict: Literal["APPROVED", "REJECTED"]
    tests_pass: bool
    goal_met: bool
    evidence: str
    blockers: tuple[str, ...]

    @property
    def approves(self) -> bool:
        """Whether the gate approved, and nothing else in its answer says otherwise."""
        agreed = self.tests_pass and self.goal_met and not self.blockers
        return self.verdict == "APPROVED" and agreed


class NumberSource(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where the measuring command printed its number on the base. Later runs must do the same."""

    name: str = ""  # of its METRIC line; empty if it is the last number on the last line
    line: str = ""  # that last line, with a # for each number
    on_stderr: bool = False
    repeats: bool = False  # the command prints several such lines, of which the last counts


class Measurement(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Runs of the measuring command on one tree, in turns with the tree that it is to beat."""

    values: tuple[float, ...] = ()
    against: tuple[float, ...] = ()  # the other tree's
    better: bool = False  # by more than the noise
    trouble: str = ""  # why there is no number, in plain words
    seconds: float = 0  # that one run takes, with its clean checkout
