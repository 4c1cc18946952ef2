"""A planted failing test must make verify fail."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from tilldone.proof.census import homes
from tilldone.proof.checks import Checks
from tilldone.proof.reach import runs_checks
from tilldone.proof.report import Report, Test
from tilldone.proof.runners import RUNNERS
from tilldone.proof.runners.runner import Runner
from tilldone.proof.scripts import failing_doctest, failing_one_liner, failing_script
from tilldone.proof.trees import LINK, Tree
from tilldone.proof.trials import Trial, Trials
from tilldone.rules.evidence import Held
from tilldone.rules.text import listed

MOST_FILES = 30
ROUNDS = 3  # a runner that stops at the first failure shows one planted test a round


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
        for path in self._scripts()[:ROUNDS]:
            if not self._trial(self.tree, {path: None}).check.passed:
                held = True
            elif not self._trial(self.base, {path: None}).check.passed:
                return "failed", _objection([path])
        if not self.report.runners and (command := failing_one_liner(self.trials.case.verify)):
            if not self.trials.run(self.tree, "canary", command).check.passed:
                held = True
            elif not self.trials.run(self.base, "canary", command).check.passed:
                return "failed", _objection(["the verify command"])
        if held:
            return "held", ""
        return "not_checked", "Canary: there is no place where verify would run a planted test."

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

    def _scripts(self) -> list[str]:
        """Checks that no runner speaks for. Code that they load could exit 0 in their name."""
        plain = {test.file for test in self.report.passed if test.name == "as a script"}
        plain |= self.checks.reach.doctests
        spoken_for = {test.file for test in self.report.tests}
        for path in self.checks.reach.scripts - spoken_for:
            if not (self.report.runners and runs_checks(self.tree.text(path))):
                plain.add(path)
        return [path for path in sorted(plain) if self._planted(self.tree, path, None)]

    def _word(self, path: str) -> str:
        """The same for the same tree, and unknown until the work is finished."""
        digest = hashlib.sha256(f"{self.tree.id}{path!a}".encode()).digest()
        return "".join(chr(ord("a") + byte % 26) for byte in digest[:10])

    def _named(self, tests: Iterable[Test], paths: Iterable[str]) -> list[str]:
        names = "\n".join(test.name for test in tests)
        return [path for path in paths if self._word(path) in names]

    def _planted(self, tree: Tree, path: str, runner: Runner | None) -> str | None:
        text = tree.text(path)
        if not text or tree.files[path].mode == LINK:
            return None
        if runner:
            return runner.plant(text, self._word(path))
        in_examples = path in self.checks.reach.doctests
        return (failing_doctest if in_examples else failing_script)(path, text)

    def _trial(self, tree: Tree, hosts: dict[str, Runner] | dict[str, None]) -> Trial:
        planted = {path: self._planted(tree, path, runner) for path, runner in hosts.items()}
        changed = tree.changed({path: text for path, text in planted.items() if text})
        return self.trials.run(changed, "canary")


def _objection(paths: list[str]) -> str:
    return (
        f"A test that must fail was added to {listed(paths)}, and it did not make verify fail as it"
        " should. Undo whatever ends the tests early, alters their results or disarms assertions."
    )
