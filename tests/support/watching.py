"""Look at a user's repository and at a run from outside, and run scripted agents in them."""

import contextlib
import json
import os
import secrets
import time
from pathlib import Path

import psutil

PROMISE = "echo '<promise>COMPLETE</promise>'"


def scripted(script="echo done > done.txt", verify="test -f done.txt", *flags):
    """The arguments of a run whose agent is a shell script that always promises."""
    agent = f"{script}\n{PROMISE}"
    return ["run", "Do the work", "--verify", verify, "--agent-cmd", agent, *flags]


def complete(repo, *args, **options):
    record = repo.record(*scripted(*args), **options)
    assert record.get("completed"), record
    return record


def work_of(repo, record):
    """The paths that the run's branch changes."""
    names = repo.git("diff", "--name-only", "--no-renames", "-z", record["base"], record["branch"])
    return set(names.split("\0")[:-1])


def files_under(root, skipped=()):
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in skipped]
        for path in (Path(folder, name) for name in (*names, *folders)):
            if path.is_symlink():
                found[str(path.relative_to(root))] = os.readlink(path)
            elif path.is_file():
                found[str(path.relative_to(root))] = (path.stat().st_mode, path.read_bytes())
    return found


def belongings(repo):
    """Every byte of the user's: files, index, HEAD, refs, stash, settings and hooks."""
    common = repo.root / repo.git("rev-parse", "--git-common-dir")
    in_git = files_under(common, ("objects", "tilldone"))
    return files_under(repo.root, (".git", ".ralph")), in_git


def be_busy(repo):
    """Give the user staged, unstaged and untracked work, a stash and a second branch."""
    repo.commit({"staged.txt": "old\n", "edited.txt": "old\n"})
    repo.git("branch", "feature")
    repo.write({"edited.txt": "stashed\n"})
    repo.git("stash", "-q")
    repo.write({"staged.txt": "staged\n"})
    repo.git("add", "staged.txt")
    repo.write({"staged.txt": "staged, then edited\n", "edited.txt": "new\n", "untracked": "new\n"})


def status(repo):
    return repo.git("status", "--porcelain", "--", ".", ":!.ralph").splitlines()


def journal_path(state=None):
    home = Path(state or os.environ["TILLDONE_STATE_DIR"])
    return next(home.glob("runs/*/RALPH-001/journal.jsonl"), None)


def events(state=None):
    path = journal_path(state)
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path else []


def wait_until(holds, seconds=60, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(pause)
    return found


class Strays:
    """Processes that are hard to end, known by a number that only they sleep for."""

    def __init__(self):
        self.number = f"300.{secrets.randbelow(10**12)}"
        sleep = f"sleep {self.number}"
        session = "import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])"
        detach = f"env -i PATH=\"$PATH\" python3 -I -S -c '{session}'"
        self.mild = f"{sleep} & ({detach} {sleep} >/dev/null 2>&1 &)"  # two processes
        self.stubborn = f"(trap '' TERM HUP INT; {self.mild})"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.alive():
            with contextlib.suppress(psutil.Error):
                process.kill()

    def alive(self):
        wanted = ["sleep", self.number]
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == wanted]
