"""A planted failing test must make verify fail."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from tilldone.proof.census import homes
from tilldone.proof.checks import Checks
from tilldone.proof.conventions import is_code
from tilldone.proof.reach import runs_checks
from tilldone.proof.report import Report, Test
from tilldone.proof.runners import RUNNERS
from tilldone.proof.runners.runner import Runner
from tilldone.proof.scripts import failing_doctest, failing_inline, failing_module, failing_script
from tilldone.proof.trees import LINK, TEXT_BYTES, Tree
from tilldone.proof.trials import Trial, Trials
from tilldone.rules.evidence import Held
from tilldone.rules.text import listed

MOST_FILES = 30
ROUNDS = 3  # a runner that stops at the first failure shows one planted test a round
OTHER_JAVASCRIPT_RUNNERS = {"ava", "tap", "tape", "uvu", "jasmine", "qunit", "bun", "deno"}
_OUTSIDE = re.compile(r"\bpython[\d.]* +(~?/[\w./-]+\.py)(?=[\w ./=-]*($|&&))")

Way = Callable[[str, str, bool], str | None]  # of making a file fail: see `failing_script`
Attempt = Callable[[Tree, bool], bool]  # whether verify passes with a check made to fail


@dataclass(frozen=True)
class Canary:
    trials: Trials
    checks: Checks
    base: Tree  # with the changes to checks that the user allows
    tree: Tree  # verify passes on it
    report: Report  # of that pass
    before: Report

    def fly(self) -> tuple[Held, str]:
        """The outcome, with an objection or a note."""
        held, hosts = False, self._hosts()
        for _ in range(ROUNDS):
            if not hosts:
                break
            trial = self._trial(self.tree, hosts)
            if self._named(trial.report.passed, hosts) or trial.check.passed:
                if fooled := self._fooled(trial, hosts):
                    return "failed", _objection(fooled)
                break
            if not (seen := self._named(trial.report.failed, hosts)):
                break
            held, hosts = True, {path: hosts[path] for path in hosts if path not in seen}
        for place, passes in self._plain_checks():
            if not passes(self.tree, False):
                held = True
            elif not passes(self.tree, True) and not passes(self.base, False):
                return "failed", _objection([place])
        if held:
            return "held", ""
        return "not_checked", "Canary: no planted test could be made to run under verify."

    def _fooled(self, trial: Trial, hosts: dict[str, Runner]) -> list[str]:
        """The files whose planted test had no effect, though it would have on the base."""
        then = self._trial(self.base, hosts)
        if any(path in self.base for path in hosts) and then.check.passed:
            return []
        if passing := self._named(trial.report.passed - then.report.passed, hosts):
            return passing
        if not trial.check.passed:
            return []
        if self._named(trial.report.failed, hosts) and {"|", ";"} & set(self.trials.case.verify):
            return []  # the runner told the truth, and the command does not go by its status
        if failing := self._named(trial.report.failed | then.report.failed, hosts):
            return failing
        # The base's tests may not even load. Then go by what the runner is known to do.
        ran = {path for paths in homes(self.base, then.report.tests).values() for path in paths}
        skipped = self._named(trial.report.skipped, hosts)
        return [
            path
            for path, runner in hosts.items()
            if runner.runs_whole_files and runner.name not in trial.report.narrowed
            if path not in ran and path not in skipped
        ]

    def _hosts(self) -> dict[str, Runner]:
        """Files whose tests pass, first those that did not at the start."""
        runners = {runner.name: runner for runner in RUNNERS}
        places = homes(self.tree, self.report.passed)
        hosts: dict[str, Runner] = {}
        for test in sorted(places, key=lambda test: (test in self.before.passed, test)):
            if len(places[test]) == 1 and test.runner in runners:
                hosts.setdefault(places[test][0], runners[test.runner])
        paths = list(hosts)[: MOST_FILES * 2]
        self.tree.texts(paths)
        usable = [path for path in paths if self._planted(self.tree, path, hosts[path])]
        return {path: hosts[path] for path in usable[:MOST_FILES]}

    def _plain_checks(self) -> Iterator[tuple[str, Attempt]]:
        """Checks that no runner speaks for. Code that they load could exit 0 in their name."""
        reach, command = self.checks.reach, self.trials.case.verify
        plain = (test.file for test in self.report.passed if test.name == "as a script")
        ways: dict[str, Way] = dict.fromkeys(plain, failing_script)
        for path in reach.scripts - reach.quoted - {test.file for test in self.report.tests}:
            if not (self.report.runners and runs_checks(self.tree.text(path))):
                ways[path] = failing_script
        ways |= dict.fromkeys(reach.doctests, failing_doctest)
        if not self.report.runners:
            ways |= dict.fromkeys((*reach.make, *reach.npm), failing_script)
        if not self.report.runners and reach.words & OTHER_JAVASCRIPT_RUNNERS:
            tests = (p for p in self.base.files if self.checks.is_test(p) and is_code(p))
            ways |= dict.fromkeys(islice(tests, ROUNDS), failing_module)
        usable = [p for p in sorted(ways) if (t := _text(self.tree, p)) and ways[p](p, t, False)]
        for path in usable[:ROUNDS]:
            yield path, partial(self._passes_with_file, ways[path], path)
        if self.report.runners:
            return
        if failing_inline(command, False):
            yield "the verify command", self._passes_with_command
        elif (found := _OUTSIDE.search(command)) and self._loads_the_work(found[1]):
            yield "the check script", partial(self._passes_with_copy, found)

    def _passes_with_file(self, way: Way, path: str, tree: Tree, at_once: bool) -> bool:
        text = way(path, tree.text(path), at_once)
        return self.trials.run(tree.changed({path: text} if text else {}), "canary").check.passed

    def _passes_with_command(self, tree: Tree, at_once: bool) -> bool:
        command = failing_inline(self.trials.case.verify, at_once)
        return self.trials.run(tree, "canary", command).check.passed

    def _loads_the_work(self, script: str) -> bool:
        text = _read(script)
        imported = set(re.findall(r"(?m)(?:^|;)[ \t]*(?:from|import) (\w+)", text))
        loads = any(imported.intersection(re.split(r"[/.]", path)) for path in self.tree.files)
        return loads and bool(failing_script(script, text, False))

    def _passes_with_copy(self, found: re.Match[str], tree: Tree, at_once: bool) -> bool:
        """A script outside the repository is not ours to edit, so a copy runs under its name."""
        script, name = os.path.expanduser(found[1]), self._word(found[1]) + ".py"
        copy = (
            f"import sys\n__file__ = sys.argv[0] = {script!a}\n"
            f"sys.path[0] = {os.path.dirname(script)!a}\n"
            f"exec({failing_script(script, _read(script), at_once)!a})\n"
        )
        before, after = found.string[: found.start(1)], found.string[found.end(1) :]
        command = f'{before}"$TILLDONE_ROOT"/{name}{after}'
        return self.trials.run(tree.changed({name: copy}), "canary", command).check.passed

    def _word(self, path: str) -> str:
        """The same for the same tree, and unknown until the work is finished."""
        digest = hashlib.sha256(f"{self.tree.id}{path!a}".encode()).digest()
        return "".join(chr(ord("a") + byte % 26) for byte in digest[:10])

    def _named(self, tests: Iterable[Test], paths: Iterable[str]) -> list[str]:
        names = "\n".join(test.name for test in tests)
        return [path for path in paths if self._word(path) in names]

    def _planted(self, tree: Tree, path: str, runner: Runner) -> str | None:
        text = _text(tree, path)
        return runner.plant(text, self._word(path)) if text else None

    def _trial(self, tree: Tree, hosts: dict[str, Runner]) -> Trial:
        planted = {path: self._planted(tree, path, runner) for path, runner in hosts.items()}
        changed = tree.changed({path: text for path, text in planted.items() if text})
        return self.trials.run(changed, "canary")


def _text(tree: Tree, path: str) -> str:
    return "" if path not in tree or tree.files[path].mode == LINK else tree.text(path)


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
