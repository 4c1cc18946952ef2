"""Real git repositories for tests, and the real command run in them."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TILLDONE = [sys.executable, "-m", "tilldone"]


@dataclass
class Repo:
    root: Path

    @classmethod
    def create(cls, root):
        root.mkdir(parents=True)
        repo = cls(root.resolve())
        repo.git("init", "-q", "-b", "main")
        repo.git("config", "user.name", "Test")
        repo.git("config", "user.email", "test@example.invalid")
        return repo

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    def write(self, files):
        """Write each file; None deletes it."""
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)

    def read(self, name):
        return (self.root / name).read_text()

    def commit(self, files, message="Change files"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def tilldone(self, *args, cwd=".", **options):
        return subprocess.run(
            [*TILLDONE, *map(str, args)],
            cwd=self.root / cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **options,
        )

    def record(self, *args, **options):
        """Run a command with --json, and return what it printed."""
        done = self.tilldone(*args, "--json", **options)
        assert "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout)

    def start(self, *args):
        return subprocess.Popen(
            [*TILLDONE, *map(str, args)],
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
