"""Show cheaply that a baseline's failure is not the probes' doing.

A run without the probes cannot be narrowed by them. So it is made on a copy of the base that has
lost its other files of tests. If the same test fails there in the same words, the failure is real.
Anything else shows nothing, and the whole suite is then run without the probes.
"""

import re
from itertools import chain
from typing import NamedTuple

from tilldone.proof import conventions, restoring
from tilldone.proof.ecosystems import homes, runner_of
from tilldone.proof.narrowing import FEWEST_LEFT_OUT
from tilldone.proof.report import Report
from tilldone.proof.trees import Tree


class Sample(NamedTuple):
    """The base with one file of tests, and a failure that the probes reported in that file."""

    tree: Tree
    word: str  # of the test's name; empty for a file that did not load
    message: str  # the first line, where the runner gives one

    def is_shown_in(self, output: str) -> bool:
        if self.message:
            return self.word in output and self.message in output
        name = re.compile(rf"\b{re.escape(self.word)}\b")
        return any("FAIL" in line and name.search(line) for line in output.splitlines())


def sample(base: Tree, report: Report) -> Sample | None:
    """Choose what to run without the probes. None means that nothing less than the suite serves."""
    places = homes(base, report.tests | report.broken)
    failures = [test for test in report.failed | report.broken if places[test]]
    if not failures:
        return None
    failure = min(failures)
    word = runner_of(failure).word(failure.name)
    message = report.messages.get(str(failure), "").strip().partition("\n")[0].strip()
    others = set(chain.from_iterable(places.values())) - set(places[failure])
    left_out = sum(1 for test in report.tests if others.intersection(places[test]))
    if left_out < FEWEST_LEFT_OUT or not (word or message):
        return None
    tree = base.changed({path: _without_tests(base, path) for path in others})
    return Sample(tree, word, message)


def _without_tests(tree: Tree, path: str) -> str | None:
    """Return what is left of a file: nothing, unless it is source with tests inside."""
    if conventions.is_test(path):
        return None
    return restoring.restore(path, "", tree.text(path))
