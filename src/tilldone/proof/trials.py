"""Runs of a command on a tree. A suite may take ten minutes, so none is made twice."""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tilldone.errors import SetupFailed
from tilldone.proof.case import Case, Checkouts
from tilldone.proof.conventions import is_code, is_never_output
from tilldone.proof.globs import matcher
from tilldone.proof.narrowing import Words
from tilldone.proof.report import Report
from tilldone.proof.trees import TEXT_BYTES, Tree
from tilldone.proof.verify import run_baseline, run_narrowed, run_verify
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.flakiness import Standing, disagree, outcome
from tilldone.rules.text import encodable
from tilldone.system.files import write_atomic
from tilldone.system.workdir import Workdir

BASELINE = "baseline"  # the label of the run that finds out whether the probes can be used
CONTROL = "control"  # and of one that may follow another on the same tree without a reset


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


class _Question(NamedTuple):
    """What a trial asks. `label` names its log."""

    tree: Tree
    label: str
    command: str | None = None  # None is verify
    words: Words = ()  # those of a narrowed run


class Trials:
    def __init__(self, case: Case, bench: Checkouts) -> None:
        self.case = case
        self.bench = bench
        self.protected = matcher(case.protect)
        # Whether verify passes only without the probes, as the baseline found.
        self.plain = case.baseline is not None and case.baseline[0].plain
        # Whether a test that had passed went on to fail beside a canary, perhaps by chance.
        self.saw_stray_failure = False
        self._made: dict[str, Trial] = {}
        self._doubted: dict[str, _Question] = {}
        self._votes: dict[str, tuple[VerifyResult, ...]] = {}
        self._settled: set[str] = set()  # by this proof, not by an earlier one
        self._count = 0
        self._checked_out: tuple[str, Workdir] | None = None  # the last run's tree, and where

    def recall(self, tree: Tree) -> Trial | None:
        """Return what is already known of verify on a tree."""
        return self._recall(_Question(tree, ""))

    def run(self, tree: Tree, label: str, command: str | None = None, words: Words = ()) -> Trial:
        """Run once, or recall. A tree that cannot be set up is a failed trial."""
        question = _Question(tree, label, command, words)
        known = self._recall(question)
        if known:
            return known
        try:
            return self._keep(question, self._afresh(question))
        except SetupFailed as error:
            return Trial(VerifyResult(exit_code=1, excerpt=str(error)), Report())

    def run_with_log(self, tree: Tree, log: Path) -> Trial:
        """Run verify once, ahead of the proof that will recall it. Raises `SetupFailed`."""
        question = _Question(tree, "clean")
        return self._keep(question, self._execute(question, self._workdir_for(question), log))

    def run_to_pass(self, tree: Tree, label: str, command: str | None = None) -> Trial:
        """Like `run`, where a failure may count against the work. See `overturn_failures`."""
        trial = self.run(tree, label, command)
        question = _Question(tree, label, command)
        name = self._name(question)
        if not trial.check.passed and name not in self._settled:
            self._doubted[name] = question
        return trial

    def overturn_failures(self) -> bool:
        """Put the failures of `run_to_pass` to a vote, and tell whether any was mere chance.

        Many such failures are expected and decide nothing, so this waits until one does.
        """
        doubted = list(self._doubted.values())
        self._doubted.clear()
        overturned = False
        for question in doubted:
            with contextlib.suppress(SetupFailed):
                overturned |= self._settle(question, "unknown").check.passed
        return overturned

    def settle(self, tree: Tree, label: str, standing: Standing) -> Trial:
        """Run verify until the result is beyond doubt. Raises `SetupFailed`."""
        return self._settle(_Question(tree, label), standing)

    def doubt_pass(self, tree: Tree, label: str) -> None:
        """Have the next `settle` vote on a tree that has passed only once."""
        question = _Question(tree, label)
        known = self._recall(question)
        if known and len(known.runs) == 1:
            self._keep(question, replace(known, runs=()))

    def votes(self) -> list[tuple[VerifyResult, ...]]:
        """The runs of verify, never of the holdout, on each tree where they disagreed."""
        return list(self._votes.values())

    def _settle(self, question: _Question, standing: Standing) -> Trial:
        name = self._name(question)
        was_settled = name in self._settled
        self._settled.add(name)
        known = self._recall(question)
        if known is None:
            return self._vote(question, [], standing)
        if not known.runs:
            return self._vote(question, [known], standing)
        if known.check.passed or was_settled:
            return known
        # An earlier proof lost this vote. If that was chance, right work could never pass, since
        # its files do not change. So one run tells whether to hold a stricter vote.
        again = self._afresh(question)
        if not again.check.passed:
            return known
        return self._vote(question, [again], "flaky", lost=known.runs)

    def _vote(
        self,
        question: _Question,
        trials: list[Trial],
        standing: Standing,
        lost: tuple[VerifyResult, ...] = (),
    ) -> Trial:
        """Add to `trials` until they decide. `lost` are the runs of an earlier vote."""
        while outcome([trial.check for trial in trials], standing) == "undecided":
            trials.append(self._afresh(question))
        runs = tuple(trial.check for trial in trials)
        if disagree(lost + runs) and question.command is None:
            self._votes[question.tree.id] = lost + runs
        passed = outcome(runs, standing) == "passed"
        typical = next(trial for trial in trials if trial.check.passed == passed)
        return self._keep(question, replace(typical, runs=runs))

    def _afresh(self, question: _Question) -> Trial:
        self._count += 1
        log = self.case.logs / f"{self._count}-{question.label}.log"
        return self._execute(question, self._workdir_for(question), log)

    def _workdir_for(self, question: _Question) -> Workdir:
        last = self._checked_out
        if question.label == CONTROL and last and last[0] == question.tree.id:
            return last[1]  # which spares a project its setup and its build
        self._checked_out = None  # in case the setup fails halfway
        workdir = self.bench.clean_workdir(question.tree.id)
        self._checked_out = question.tree.id, workdir
        return workdir

    def _execute(self, question: _Question, workdir: Workdir, log: Path) -> Trial:
        watched = {
            path: _digest(workdir.root / path)
            for path, entry in question.tree.files.items()
            if entry.size < TEXT_BYTES and (is_never_output(path) or self.protected(path))
        }
        verify = self.case.verify
        timeout = self.case.timeout
        if question.label == BASELINE:
            check = run_baseline(workdir, verify, log, timeout)
        elif question.words:
            check = run_narrowed(workdir, verify, log, timeout, question.words)
        elif question.command is None:
            check = run_verify(workdir, verify, log, timeout, plain=self.plain)
        else:
            check = run_verify(workdir, question.command, log, timeout)
        rewritten = (path for path, was in watched.items() if _digest(workdir.root / path) != was)
        return Trial(check, Report.load(log), frozenset(map(encodable, rewritten)))

    def _recall(self, question: _Question) -> Trial | None:
        name = self._name(question)
        if name not in self._made and not self.case.flaky:
            with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                stored = (self.case.memo / name).read_bytes()
                self._made[name] = msgspec.json.decode(stored, type=Trial)
        return self._made.get(name)

    def _keep(self, question: _Question, trial: Trial) -> Trial:
        name = self._name(question)
        self._made[name] = trial
        if not trial.check.timed_out:  # the machine may only have been busy
            self.case.memo.mkdir(parents=True, exist_ok=True)
            write_atomic(self.case.memo / name, msgspec.json.encode(trial), sync=False)
        return trial

    def _name(self, question: _Question) -> str:
        """The file that a trial is remembered in, named after everything that shapes it.

        A run may be resumed with other settings, and must not then reuse the earlier results.
        """
        case = self.case
        key = {
            "tree": question.tree.id,
            "subdir": case.subdir,
            "command": question.command or case.verify,
            "words": question.words,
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
    if is_code(path.name):
        data = data.translate(None, b" \t\r\n'\",;()")
    return hash(data)
