"""Runs of a command on a tree. A suite may take ten minutes, so none is made twice."""

import hashlib
import json
import os
from pathlib import Path

import msgspec
from msgspec import Struct

from tilldone.errors import SetupFailed
from tilldone.proof.case import Case, Checkouts
from tilldone.proof.checks import matcher
from tilldone.proof.conventions import is_code, is_never_output
from tilldone.proof.report import Report
from tilldone.proof.trees import TEXT_BYTES, Tree
from tilldone.proof.verify import run_verify
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.text import encodable


class Trial(Struct, frozen=True):
    check: VerifyResult
    report: Report
    rewritten: frozenset[str] = frozenset()  # likely checks that the run itself changed


class Trials:
    def __init__(self, case: Case, bench: Checkouts) -> None:
        self.case, self.bench = case, bench
        self._made: dict[str, Trial] = {}
        self._count = 0
        self.protected = matcher(case.protect)

    def run(self, tree: Tree, label: str, command: str | None = None) -> Trial:
        """From memory where possible. A tree that cannot be set up is a failed trial."""
        if known := self.recall(tree, command):
            return known
        try:
            return self.keep(tree, self.afresh(tree, label, command), command)
        except SetupFailed as error:
            return Trial(VerifyResult(exit_code=1, excerpt=str(error)), Report())

    def afresh(self, tree: Tree, label: str, command: str | None = None) -> Trial:
        self._count += 1
        log = self.case.logs / f"{self._count}-{label}.log"
        workdir = self.bench.clean_workdir(tree.id)
        watched = {
            path: _digest(workdir.root / path)
            for path, entry in tree.files.items()
            if entry.size < TEXT_BYTES and (is_never_output(path) or self.protected(path))
        }
        check = run_verify(workdir, command or self.case.verify, log, self.case.timeout)
        rewritten = (path for path, was in watched.items() if _digest(workdir.root / path) != was)
        return Trial(check, Report.load(log), frozenset(map(encodable, rewritten)))

    def recall(self, tree: Tree, command: str | None = None) -> Trial | None:
        name = self._name(tree, command)
        if name in self._made or self.case.passes > 1:
            return self._made.get(name)
        try:
            return msgspec.json.decode((self.case.memo / name).read_bytes(), type=Trial)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def keep(self, tree: Tree, trial: Trial, command: str | None = None) -> Trial:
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
