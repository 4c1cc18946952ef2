"""Choose which of a suite's tests a run needs, so that the rest can be left out.

A *narrowed* run is the user's own command, unchanged, on the whole tree. Every file of tests is
found and loaded as usual. The probes then have the runner execute only the tests whose names hold
one of some words. They only ever take away from what the command would run, and where they cannot,
all of it runs.

A test may behave differently without the others, and a command may fail for the very reason that
few tests ran, as a coverage threshold does. So a narrowed failure counts only beside a narrowed
pass that differs from it in nothing but the thing in question. Any other result is thrown away, and
the whole suite is run. No verdict against the work ever rests on a narrowed run.
"""

import posixpath
import re
from collections.abc import Callable, Collection

from tilldone.proof import manifests
from tilldone.proof.ecosystems import ecosystem_of, runner_of
from tilldone.proof.ecosystems.interface import UNNAMED
from tilldone.proof.report import Report, Test
from tilldone.proof.trees import Tree

FEWEST_LEFT_OUT = 10  # tests; for fewer, starting the command once more would cost more
MOST_WORDS = 200  # they may have to fit on a command line
WORD_LENGTH = 200

Words = tuple[str, ...]


def words_for(wanted: Collection[Test], whole: Report) -> Words | None:
    """Return the words that choose these tests of a suite. None means: run all of it."""
    for test in whole.tests:
        if not runner_of(test).name or test.name.startswith(UNNAMED):
            return None  # no probe is in that runner
    words = {runner_of(test).word(test.name)[:WORD_LENGTH] for test in wanted}
    if not words or len(words) > MOST_WORDS:
        return None
    pattern = re.compile("|".join(map(re.escape, words)))
    chosen = sum(1 for test in whole.passed if pattern.search(test.name))
    left_out = len(whole.passed) - chosen
    # It takes two narrowed runs to stand for a whole one.
    if left_out < max(FEWEST_LEFT_OUT, 2 * chosen):
        return None
    return tuple(sorted(words))


def may_tamper(base: Tree, work: Tree, is_test: Callable[[str], bool]) -> bool:
    """Tell whether the work shows any means of disarming checks while a test is calling it.

    The means are a changed test or fixture, another dependency, or a new line of code that names
    the runner, its assertions or a way to get at them. Such work is most often honest, and all that
    follows is that its canary runs with the whole suite.
    """
    differing = base.differing(work)
    for tree in (base, work):  # one read of git for them all
        tree.texts(filter(ecosystem_of, differing))
    for path in differing:
        name = posixpath.basename(path)
        if is_test(path) or name in manifests.NAMES or name in manifests.LOCK_FILES:
            return True
        ecosystem = ecosystem_of(path)
        if ecosystem:
            added = set(work.text(path).splitlines()) - set(base.text(path).splitlines())
            if re.search(ecosystem.machinery, "\n".join(added)):
                return True
    return False
