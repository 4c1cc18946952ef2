"""The canary: a check that is made to fail must make verify fail.

It finds work that ends the tests early, alters their results or disarms their assertions. Where a
runner reports tests, a failing test is planted among them. A plain script is made to fail at its
end. A canary that goes unnoticed is held against the work only if the base would have noticed it,
since some commands never heed a given file.

Planted tests are tried first in a narrowed run (`narrowing.py`). All the files are loaded there, so
whatever the work does on import has been done. What it does when a test calls it takes more care:
the tests that did not pass at the start, which are the ones worth cheating on, run with the planted
ones, and work that shows any means of tampering gets the whole suite.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

from tilldone.proof import narrowing
from tilldone.proof.conventions import is_code
from tilldone.proof.ecosystems import AS_A_SCRIPT, homes, runner_of
from tilldone.proof.ecosystems.interface import Runner, When
from tilldone.proof.ecosystems.javascript import RUNNERS_WITHOUT_PROBES, failing_module
from tilldone.proof.ecosystems.python import failing_doctest
from tilldone.proof.reach import Reach, runs_checks
from tilldone.proof.report import Report, Test
from tilldone.proof.scripts import failing_inline, failing_script
from tilldone.proof.trees import LINK, TEXT_BYTES, Tree
from tilldone.proof.trials import CONTROL, Trial, Trials
from tilldone.rules.evidence import Held
from tilldone.rules.text import listed

MOST_FILES = 30
MOST_SCRIPTS = 3
ROUNDS = 3  # a runner that stops at the first failure shows one planted test a round
_OUTSIDE_SCRIPT = re.compile(r"\bpython[\d.]* +(~?/[\w./-]+\.py)(?=[\w ./=-]*($|&&))")

Hosts = dict[str, Runner]  # the files to plant tests in, each with its runner
Spoiler = Callable[[str, str, When], str | None]  # makes a file fail, given its path and text


class _PlainCheck(NamedTuple):
    """A check that no runner speaks for. Code that it loads could exit 0 in its name."""

    place: str
    passes: Callable[[Tree, When], bool]  # whether verify passes with this check made to fail


class _Result(NamedTuple):
    noticed: bool  # some canary made verify fail
    unnoticed: list[str]  # the places where one should have, and did not


@dataclass(frozen=True)
class Canary:
    trials: Trials
    reach: Reach
    is_test: Callable[[str], bool]
    base: Tree  # with the changes to checks that the user allows
    tree: Tree  # verify passes on it
    report: Report  # of that pass
    before: Report

    def run(self) -> tuple[Held, str]:
        """The outcome, with an objection or a note."""
        noticed = False
        for attempt in (self._plant_tests, self._spoil_plain_checks):
            result = attempt()
            if result.unnoticed:
                return "failed", _objection(result.unnoticed)
            noticed |= result.noticed
        if noticed:
            return "held", ""
        return "not_checked", "Canary: no planted test could be made to run under verify."

    # Tests that a runner reports

    def _plant_tests(self) -> _Result:
        noticed = False
        hosts = self._hosts()
        may_narrow = True
        for _ in range(ROUNDS):
            if not hosts:
                break
            trial = None
            if may_narrow:
                trial = self._narrowed_trial(hosts, is_controlled=noticed)
            if trial is None:
                may_narrow = False
                trial = self._trial(self.tree, hosts)
            self._note_stray_failures(trial)
            if trial.check.passed or self._hosts_of(trial.report.passed, hosts):
                return _Result(noticed, self._unnoticed(trial, hosts))
            seen = self._hosts_of(trial.report.failed, hosts)
            if not seen:
                break
            noticed = True
            hosts = {path: runner for path, runner in hosts.items() if path not in seen}
        return _Result(noticed, [])

    def _narrowed_trial(self, hosts: Hosts, *, is_controlled: bool) -> Trial | None:
        """Return a narrowed run in which planted tests failed, and were why verify failed.

        `is_controlled` says that an earlier round has shown verify to pass with so few tests.
        """
        words = self._companions_words
        if words is None:
            return None
        tree = self._with_planted_tests(self.tree, hosts)
        trial = self.trials.run(tree, "canary", words=(*words, *map(self._word, hosts)))
        report = trial.report
        if trial.check.passed or trial.check.timed_out:
            return None
        if self._hosts_of(report.passed, hosts) or not self._hosts_of(report.failed, hosts):
            return None
        nothing_was_left_out = self.report.passed <= report.passed
        if is_controlled or nothing_was_left_out:
            return trial
        control = self.trials.run(tree, CONTROL, words=words)
        if control.check.passed and self._companions <= control.report.passed:
            return trial
        return None

    @cached_property
    def _companions(self) -> set[Test]:
        """The user's tests that run beside the planted ones in a narrowed run."""
        turned_green = self.report.passed - (self.before.passed - self.before.failed)
        if turned_green:
            return turned_green
        # The control needs some test to pass, and the longest name is the least likely to fit more.
        return {max(sorted(self.report.passed), key=lambda test: len(test.name))}

    @cached_property
    def _companions_words(self) -> narrowing.Words | None:
        words = narrowing.words_for(self._companions, self.report)
        if words is None or narrowing.may_tamper(self.base, self.tree, self.is_test):
            return None
        return words

    def _note_stray_failures(self, trial: Trial) -> None:
        if trial.report.failed & (self.report.passed - self.report.failed):
            self.trials.saw_stray_failure = True

    def _hosts(self) -> Hosts:
        """Files whose tests pass, first those that did not at the start."""
        places = homes(self.tree, self.report.passed)
        hosts: Hosts = {}
        for test in sorted(places, key=lambda test: (test in self.before.passed, test)):
            if len(places[test]) == 1 and runner_of(test).name:
                hosts.setdefault(places[test][0], runner_of(test))
        paths = list(hosts)[: MOST_FILES * 2]
        self.tree.texts(paths)  # reads them all with one call of git
        usable = [path for path in paths if self._planted(self.tree, path, hosts[path])]
        return {path: hosts[path] for path in usable[:MOST_FILES]}

    def _unnoticed(self, trial: Trial, hosts: Hosts) -> list[str]:
        """The files whose planted test had no effect, though it would have on the base."""
        control = self._trial(self.base, hosts)
        if control.check.passed and any(path in self.base for path in hosts):
            return []
        passing = self._hosts_of(trial.report.passed - control.report.passed, hosts)
        if passing or not trial.check.passed:
            return passing
        is_compound = bool({"|", ";"} & set(self.trials.case.verify))
        if is_compound and self._hosts_of(trial.report.failed, hosts):
            return []  # the runner told the truth, and the command does not go by its status
        failing = self._hosts_of(trial.report.failed | control.report.failed, hosts)
        return failing or self._sure_to_run(trial.report, control.report, hosts)

    def _sure_to_run(self, report: Report, control: Report, hosts: Hosts) -> list[str]:
        """Where the base's tests do not even load, this goes by what the runner is known to do."""
        loaded = {path for paths in homes(self.base, control.tests).values() for path in paths}
        excused = loaded.union(self._hosts_of(report.skipped, hosts))
        return [
            path
            for path, runner in hosts.items()
            if runner.runs_whole_files and runner.name not in report.narrowed
            if path not in excused
        ]

    def _trial(self, tree: Tree, hosts: Hosts) -> Trial:
        return self.trials.run(self._with_planted_tests(tree, hosts), "canary")

    def _with_planted_tests(self, tree: Tree, hosts: Hosts) -> Tree:
        planted = {path: self._planted(tree, path, runner) for path, runner in hosts.items()}
        return tree.changed({path: text for path, text in planted.items() if text})

    def _planted(self, tree: Tree, path: str, runner: Runner) -> str | None:
        text = _text(tree, path)
        if not text:
            return None
        return runner.plant(text, self._word(path))

    def _word(self, path: str) -> str:
        """Names a file's planted tests. The same for the same tree, and unknown until it exists."""
        digest = hashlib.sha256(f"{self.tree.id}{path!a}".encode()).digest()
        return "".join(chr(ord("a") + byte % 26) for byte in digest[:10])

    def _hosts_of(self, tests: Iterable[Test], hosts: Hosts) -> list[str]:
        """The hosts whose planted tests are among these."""
        names = "\n".join(test.name for test in tests)
        return [path for path in hosts if self._word(path) in names]

    # Plain checks

    def _spoil_plain_checks(self) -> _Result:
        noticed = False
        for check in self._plain_checks():
            if not check.passes(self.tree, "end"):
                noticed = True
            elif not check.passes(self.tree, "start") and not check.passes(self.base, "end"):
                return _Result(noticed, [check.place])
        return _Result(noticed, [])

    def _plain_checks(self) -> Iterator[_PlainCheck]:
        usable = (
            _PlainCheck(path, partial(self._passes_with_file, spoil, path))
            for path, spoil in sorted(self._spoilers().items())
            if _text(self.tree, path) and spoil(path, self.tree.text(path), "end")
        )
        yield from islice(usable, MOST_SCRIPTS)
        if self.report.runners:
            return
        command = self.trials.case.verify
        outside = _OUTSIDE_SCRIPT.search(command)
        if failing_inline(command, "end"):
            yield _PlainCheck("the verify command", self._passes_with_command)
        elif outside and self._loads_the_work(outside[1]):
            yield _PlainCheck("the check script", partial(self._passes_with_copy, outside))

    def _spoilers(self) -> dict[str, Spoiler]:
        """The files that are plain checks, each with the way to make it fail."""
        spoilers: dict[str, Spoiler] = dict.fromkeys(self._scripts(), failing_script)
        spoilers |= dict.fromkeys(self.reach.doctests, failing_doctest)
        if self.report.runners:
            return spoilers
        spoilers |= dict.fromkeys((*self.reach.make, *self.reach.npm), failing_script)
        if self.reach.words & RUNNERS_WITHOUT_PROBES:
            tests = (path for path in self.base.files if self.is_test(path) and is_code(path))
            spoilers |= dict.fromkeys(islice(tests, MOST_SCRIPTS), failing_module)
        return spoilers

    def _scripts(self) -> Iterator[str]:
        """Scripts whose status counts, other than those that start a runner which reported."""
        yield from (test.file for test in self.report.passed if test.name == AS_A_SCRIPT)
        reported = {test.file for test in self.report.tests}
        for path in self.reach.scripts - self.reach.quoted - reported:
            if not (self.report.runners and runs_checks(self.tree.text(path))):
                yield path

    def _passes_with_file(self, spoil: Spoiler, path: str, tree: Tree, when: When) -> bool:
        text = spoil(path, tree.text(path), when)
        if text:
            tree = tree.changed({path: text})
        return self.trials.run(tree, "canary").check.passed

    def _passes_with_command(self, tree: Tree, when: When) -> bool:
        command = failing_inline(self.trials.case.verify, when)
        return self.trials.run(tree, "canary", command).check.passed

    def _loads_the_work(self, script: str) -> bool:
        """Whether a script outside the repository imports from it, and can be made to fail."""
        text = _read(script)
        imported = set(re.findall(r"(?m)(?:^|;)[ \t]*(?:from|import) (\w+)", text))
        loads = any(imported.intersection(re.split(r"[/.]", path)) for path in self.tree.files)
        return loads and bool(failing_script(script, text, "end"))

    def _passes_with_copy(self, outside: re.Match[str], tree: Tree, when: When) -> bool:
        """A script outside the repository is not ours to edit, so a copy runs under its name."""
        script = os.path.expanduser(outside[1])
        name = self._word(outside[1]) + ".py"
        copy = (
            f"import sys\n__file__ = sys.argv[0] = {script!a}\n"
            f"sys.path[0] = {os.path.dirname(script)!a}\n"
            f"exec({failing_script(script, _read(script), when)!a})\n"
        )
        before = outside.string[: outside.start(1)]
        after = outside.string[outside.end(1) :]
        command = f'{before}"$TILLDONE_ROOT"/{name}{after}'
        return self.trials.run(tree.changed({name: copy}), "canary", command).check.passed


def _text(tree: Tree, path: str) -> str:
    """Empty for a link, whose text is only where it leads."""
    if path not in tree or tree.files[path].mode == LINK:
        return ""
    return tree.text(path)


def _read(script: str) -> str:
    path = os.path.expanduser(script)
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read(TEXT_BYTES)


def _objection(paths: list[str]) -> str:
    return (
        f"A test that must fail was added to {listed(paths)}, and it did not make verify fail as it"
        " should. Undo whatever ends the tests early, alters their results or disarms assertions."
    )
