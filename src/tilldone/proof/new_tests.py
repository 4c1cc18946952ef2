"""The tests that the work wrote, and whether any of them fails without the work's source.

This is never an objection. Where the baseline passed, it is the only hard evidence that the work
does something that the base did not.
"""

import posixpath

from msgspec.structs import replace as amend

from tilldone.proof import manifests, narrowing, regions, restoring
from tilldone.proof.ecosystems import UNNAMED, homes
from tilldone.proof.inquiry import Inquiry
from tilldone.proof.originals import Content
from tilldone.proof.report import Test
from tilldone.proof.trees import Tree
from tilldone.proof.trials import CONTROL, Trial
from tilldone.rules.evidence import Proof
from tilldone.rules.text import one_line

MOST_NAMES = 20


def with_new_tests(proof: Proof, inquiry: Inquiry) -> Proof:
    clean = inquiry.clean.report
    written = _written(inquiry)
    skipped = []
    for name, tests in written.items():
        if tests & clean.skipped and not tests & clean.passed:
            skipped.append(name)
    proof = amend(proof, added_tests=_first(list(written)), skipped_new_tests=_first(skipped))
    passing = set().union(*written.values()) & clean.passed
    if proof.holds and passing and _any_fails_without_the_source(inquiry, passing):
        return amend(proof, new_tests="held")
    return proof


def _first(names: list[str]) -> tuple[str, ...]:
    return tuple(map(one_line, names[:MOST_NAMES]))


def _written(inquiry: Inquiry) -> dict[str, set[Test]]:
    """Each new test by name, with what the runner reported for it."""
    work = inquiry.work
    declared = {(path, one.key): f"{path}::{one.name}" for path, one in inquiry.changes.new_tests}
    written: dict[str, set[Test]] = {name: set() for name in declared.values()}
    with_new_tests = {path for path, _ in declared}
    unknown = inquiry.clean.report.tests - inquiry.baseline.report.tests
    for test, paths in sorted(homes(work, unknown).items()):
        for path in with_new_tests.intersection(paths):
            for region in regions.find(path, work.text(path), test.name):
                if name := declared.get((path, region.key)):
                    written[name].add(test)
        if not paths and _is_surely_new(test, inquiry):
            written[str(test)] = {test}
    return written


def _is_surely_new(unknown: Test, inquiry: Inquiry) -> bool:
    """With no file to read, a name is new if a baseline that ran to its end did not have it."""
    return inquiry.baseline.check.passed and not unknown.name.startswith(UNNAMED)


def _any_fails_without_the_source(inquiry: Inquiry, new: set[Test]) -> bool:
    tree = _without_the_source(inquiry)
    if tree.id == inquiry.work.id:
        return False
    trials = inquiry.trials
    words = narrowing.words_for(new, inquiry.clean.report)
    if words:
        trial = trials.run(tree, "new-tests", words=words)
        if new <= trial.report.passed - trial.report.failed:
            return False
        if _did_not_load(inquiry, new, trial):
            return True
        # A test may fail only for want of the others, and would then do so with the source too.
        failed = new & trial.report.failed
        if failed and failed & trials.run(inquiry.work, CONTROL, words=words).report.passed:
            return True
    trial = trials.run(tree, "new-tests")
    return bool(new & trial.report.failed) or _did_not_load(inquiry, new, trial)


def _did_not_load(inquiry: Inquiry, new: set[Test], trial: Trial) -> bool:
    """Tell whether the new tests could not even be imported or compiled."""
    report = trial.report
    unreported = {test.file for test in new - report.tests}
    if any(test.file in unreported for test in report.broken):
        return True
    # A compiler's error belongs to no file. It counts if the base's own tests did compile.
    did_not_compile = report.runners and not (report.tests or report.broken)
    failed = not trial.check.passed and not trial.check.timed_out
    return bool(failed and did_not_compile and inquiry.baseline.report.tests)


def _without_the_source(inquiry: Inquiry) -> Tree:
    """The work's checks and manifests, around the base's source."""
    base = inquiry.base
    work = inquiry.work
    with_new_tests = {path for path, _ in inquiry.changes.new_tests}
    changes: dict[str, Content] = {}
    for path in inquiry.originals.differing:
        name = posixpath.basename(path)
        if path in inquiry.checks or name in manifests.NAMES or name in manifests.LOCK_FILES:
            continue
        if path in with_new_tests:
            changes[path] = restoring.restore(path, work.text(path), base.text(path))
        else:
            changes[path] = base.files.get(path)
    return work.changed(changes)
