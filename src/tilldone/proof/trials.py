"""Runs of a command on a tree. A suite may take ten minutes, so none is made twice."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tilldone.errors import SetupFailed
from tilldone.proof.case import Case, Checkouts
from tilldone.proof.conventions import is_code, is_never_output
from tilldone.proof.globs import matcher
from tilldone.proof.report import Report
from tilldone.proof.trees import TEXT_BYTES, Tree
from tilldone.proof.verify import run_baseline, run_verify
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.flakiness import Standing, disagree, outcome
from tilldone.rules.text import encodable

BASELINE = "baseline"  # the label of the run that finds out whether the probes can be used


class Trial(Struct, frozen=True):
    check: VerifyResult
    report: Report
    rewritten: frozenset[str] = frozenset()  # likely checks that the run itself changed
    runs: tuple[VerifyResult, ...] = ()  # every run, where the result was put to a vote


def what_it_said(trial: Trial) -> str:
    """The end of an objection: the output of the run that it is about."""
    if trial.check.timed_out:
        return f"\nIt timed out.\n{trial.check.excerpt}"
    return f"\n{trial.check.excerpt}"


class Trials:
    def __init__(self, case: Case, bench: Checkouts) -> None:
        self.case = case
        self.bench = bench
        self.protected = matcher(case.protect)
        # Whether verify passes only without the probes, as the baseline found.
        self.plain = case.baseline is not None and case.baseline[0].plain
        self._made: dict[str, Trial] = {}
        self._doubted: dict[str, tuple[Tree, str, str | None]] = {}
        self._votes: dict[str, tuple[VerifyResult, ...]] = {}
        self._settled: set[str] = set()  # by this proof, not by an earlier one
        self._count = 0

    def run(self, tree: Tree, label: str, command: str | None = None) -> Trial:
        """Run once, or recall. A tree that cannot be set up is a failed trial."""
        if known := self._recall(tree, command):
            return known
        try:
            return self._keep(tree, self._afresh(tree, label, command), command)
        except SetupFailed as error:
            return Trial(VerifyResult(exit_code=1, excerpt=str(error)), Report())

    def run_to_pass(self, tree: Tree, label: str, command: str | None = None) -> Trial:
        """Like `run`, where a failure may count against the work. See `overturn_failures`."""
        trial = self.run(tree, label, command)
        name = self._name(tree, command)
        if not trial.check.passed and name not in self._settled:
            self._doubted[name] = (tree, label, command)
        return trial

    def overturn_failures(self) -> bool:
        """Put the failures of `run_to_pass` to a vote, and tell whether any was mere chance.

        Many such failures are expected and decide nothing, so this waits until one does.
        """
        doubted = list(self._doubted.values())
        self._doubted.clear()
        overturned = False
        for tree, label, command in doubted:
            with contextlib.suppress(SetupFailed):
                overturned |= self.settle(tree, label, command).check.passed
        return overturned

    def settle(
        self, tree: Tree, label: str, command: str | None = None, standing: Standing = "unknown"
    ) -> Trial:
        """Run until the result is beyond doubt. Raises `SetupFailed`."""
        name = self._name(tree, command)
        known = self._recall(tree, command)
        if known and known.runs and (known.check.passed or name in self._settled):
            return known
        self._settled.add(name)
        trials = [known] if known else []
        lost: tuple[VerifyResult, ...] = ()
        if known and known.runs:
            # An earlier proof lost this vote. If that was chance, right work could never pass,
            # since its files do not change. So one run tells whether to hold a stricter vote.
            trials = [self._afresh(tree, label, command)]
            if not trials[0].check.passed:
                return known
            lost = known.runs
            standing = "flaky"
        while outcome([trial.check for trial in trials], standing) == "undecided":
            trials.append(self._afresh(tree, label, command))
        runs = tuple(trial.check for trial in trials)
        if disagree(lost + runs) and command is None:
            self._votes[tree.id] = lost + runs
        passed = outcome(runs, standing) == "passed"
        typical = next(trial for trial in trials if trial.check.passed == passed)
        return self._keep(tree, replace(typical, runs=runs), command)

    def votes(self) -> list[tuple[VerifyResult, ...]]:
        """The runs of verify, never of the holdout, on each tree where they disagreed."""
        return list(self._votes.values())

    def _afresh(self, tree: Tree, label: str, command: str | None) -> Trial:
        self._count += 1
        log = self.case.logs / f"{self._count}-{label}.log"
        workdir = self.bench.clean_workdir(tree.id)
        watched = {
            path: _digest(workdir.root / path)
            for path, entry in tree.files.items()
            if entry.size < TEXT_BYTES and (is_never_output(path) or self.protected(path))
        }
        if label == BASELINE:
            check = run_baseline(workdir, self.case.verify, log, self.case.timeout)
        elif command is None:
            check = run_verify(workdir, self.case.verify, log, self.case.timeout, plain=self.plain)
        else:
            check = run_verify(workdir, command, log, self.case.timeout)
        rewritten = (path for path, was in watched.items() if _digest(workdir.root / path) != was)
        return Trial(check, Report.load(log), frozenset(map(encodable, rewritten)))

    def _recall(self, tree: Tree, command: str | None) -> Trial | None:
        name = self._name(tree, command)
        if name not in self._made and not self.case.flaky:
            with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                stored = (self.case.memo / name).read_bytes()
                self._made[name] = msgspec.json.decode(stored, type=Trial)
        return self._made.get(name)

    def _keep(self, tree: Tree, trial: Trial, command: str | None) -> Trial:
        name = self._name(tree, command)
        self._made[name] = trial
        if not trial.check.timed_out:  # the machine may only have been busy
            self.case.memo.mkdir(parents=True, exist_ok=True)
            draft = self.case.memo / f"{name}.{os.getpid()}"
            draft.write_bytes(msgspec.json.encode(trial))
            draft.replace(self.case.memo / name)
        return trial

    def _name(self, tree: Tree, command: str | None) -> str:
        """The file that a trial is remembered in, named after everything that shapes it.

        A run may be resumed with other settings, and must not then reuse the earlier results.
        """
        case = self.case
        key = {
            "tree": tree.id,
            "subdir": case.subdir,
            "command": command or case.verify,
            "timeout": case.timeout,
            "plain": self.plain,
            "protect": case.protect,  # decides which files are watched for rewriting
            "setup": case.setup,
            "copy": case.copy,
            "sandbox": case.sandbox,
            "hidden": case.holdout if case.sandbox else None,  # a sandbox hides its files
        }
        return hashlib.sha256(json.dumps(key).encode()).hexdigest() + ".json"


def _digest(path: Path) -> int | None:
    """Blind to what a formatter changes, since verify may run one."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        data = file.read(TEXT_BYTES)
    return hash(data.translate(None, b" \t\r\n'\",;()") if is_code(path.name) else data)
