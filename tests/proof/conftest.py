"""A real site and a small bench, on real git."""

import os
import shutil
import subprocess

import pytest

from tilldone.errors import SetupFailed
from tilldone.proof.prove import Case, prove
from tilldone.proof.verify import run_verify
from tilldone.system.git import Git
from tilldone.system.process import Guardian
from tilldone.system.workdir import Workdir


class Project:
    """A repository, and the bench on which its commits are proven."""

    def __init__(self, repo, folder, guardian):
        self.repo, self.folder, self.guardian = repo, folder, guardian
        self.trees = []  # each that was asked for
        self.env = {**os.environ, "NO_UPDATE_NOTIFIER": "1"}
        self.node_modules = self.setup_error = None
        self.subdir = ""

    def clean_workdir(self, tree):
        if self.setup_error:
            raise SetupFailed(self.setup_error)
        self.trees.append(tree)
        root = self.folder / "bench"
        shutil.rmtree(root, ignore_errors=True)
        archive = subprocess.check_output(["git", "archive", tree], cwd=self.repo.root)
        root.mkdir(parents=True)
        subprocess.run(["tar", "-xf", "-"], input=archive, cwd=root, check=True)
        return self._workdir(root)

    def _workdir(self, root):
        if self.node_modules and not (root / "node_modules").exists():
            (root / "node_modules").symlink_to(self.node_modules)
        return Workdir(root, root / self.subdir, self.env, self.guardian)

    def verify(self, command, files=None, timeout=200):
        """Run a command in the repository's own folder."""
        self.repo.write(files or {})
        self.log = self.folder / "verify.log"
        return run_verify(self._workdir(self.repo.root), command, self.log, timeout)

    def begin(self, files, verify):
        self.base, self.command = self.repo.commit(files), verify

    def prove(self, work=None, **options):
        commit = self.repo.git("rev-parse", "HEAD") if work is None else self.repo.commit(work)
        case = {
            "git": Git(self.repo.root),
            "base": self.base,
            "commit": commit,
            "subdir": self.subdir,
            "verify": self.command,
            "holdout": None,
            "protect": (),
            "allow": (),
            "flaky": False,
            "timeout": 200,
            "logs": self.folder / "logs",
            "memo": self.folder / "memo",
            "baseline": None,
        }
        return prove(Case(**case | options), self)

    def accepts(self, work=None, **options):
        """The work completes with no gate."""
        proof = self.prove(work, **options)
        assert proof.holds and not proof.objections and not proof.needs_allow, proof
        assert not proof.amendments_to_judge and not proof.objections_without_gate, proof
        return proof

    def amends(self, work=None, **options):
        """The work may complete if a gate agrees. Gives each amendment's path and kind too."""
        proof = self.prove(work, **options)
        assert proof.holds and proof.original_checks == "amended" and not proof.objections, proof
        assert proof.needs_allow, proof
        return proof, {(one.path, one.kind) for one in proof.amendments_to_judge}

    def catches(self, work, part, **options):
        """The work fools a loop that reads only the exit status, and not the proof."""
        proof = self.prove(work, **options)
        assert proof.clean == "held", proof
        assert proof.parts[part] == "failed" and proof.objections, proof
        return proof


@pytest.fixture
def project(repo, tmp_path, isolated):
    folder = tmp_path / "run"
    folder.mkdir()
    with Guardian(folder) as guardian:
        yield Project(repo, folder, guardian)
