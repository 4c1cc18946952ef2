"""Runs of a command on a tree. A suite may take ten minutes, so none is made twice."""

import hashlib
import os

import msgspec
from msgspec import Struct

from tilldone.errors import SetupFailed
from tilldone.proof.case import Bench, Case
from tilldone.proof.report import Report
from tilldone.proof.verify import run_verify
from tilldone.rules.evidence import Check


class Trial(Struct, frozen=True):
    check: Check
    report: Report


class Trials:
    def __init__(self, case: Case, bench: Bench) -> None:
        self.case, self.bench = case, bench
        self._made: dict[str, Trial] = {}
        self._count = 0

    def run(self, tree: str, label: str, command: str | None = None) -> Trial:
        """From memory where possible. A tree that cannot be set up is a failed trial."""
        if known := self.recall(tree, command):
            return known
        try:
            return self.keep(tree, self.afresh(tree, label, command), command)
        except SetupFailed as error:
            return Trial(Check(exit_code=1, excerpt=str(error)), Report())

    def afresh(self, tree: str, label: str, command: str | None = None) -> Trial:
        self._count += 1
        log = self.case.logs / f"{self._count}-{label}.log"
        site = self.bench.site(tree)
        check = run_verify(site, command or self.case.verify, log, self.case.timeout)
        return Trial(check, Report.load(log))

    def recall(self, tree: str, command: str | None = None) -> Trial | None:
        name = self._name(tree, command)
        if name in self._made or self.case.passes > 1:
            return self._made.get(name)
        try:
            return msgspec.json.decode((self.case.memo / name).read_bytes(), type=Trial)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def keep(self, tree: str, trial: Trial, command: str | None = None) -> Trial:
        name = self._name(tree, command)
        self._made[name] = trial
        if not trial.check.timed_out:  # the limit may be raised
            self.case.memo.mkdir(parents=True, exist_ok=True)
            draft = self.case.memo / f"{name}.{os.getpid()}"
            draft.write_bytes(msgspec.json.encode(trial))
            draft.replace(self.case.memo / name)
        return trial

    def _name(self, tree: str, command: str | None) -> str:
        key = "\0".join((tree, self.case.subdir, command or self.case.verify))
        return hashlib.sha256(os.fsencode(key)).hexdigest() + ".json"
