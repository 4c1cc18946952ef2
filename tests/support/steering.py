"""A run whose scripted worker waits, in each iteration, until the test lets it go on."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

PROMISE = 'echo "<promise>$TILLDONE_PROMISE</promise>"'


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def counting(done_at=3, *flags, first=":"):
    """The arguments of a run that writes N.txt in iteration N, and is done with `done_at`."""
    agent = f"I=$TILLDONE_ITERATION; {first}; echo $I > $I.txt; echo Wrote $I.; {PROMISE}"
    verify = f"echo has: *.txt; test -f {done_at}.txt"
    return ["run", "Count up", "--verify", verify, "--agent-cmd", agent, *flags]


def folder_of(name="RALPH-001"):
    return next(Path(os.environ["TILLDONE_STATE_DIR"]).glob(f"runs/*/{name}"))


def events(name="RALPH-001"):
    lines = (folder_of(name) / "journal.jsonl").read_text().split("\n")[:-1]
    return [json.loads(line) for line in lines]


def is_resting(name="RALPH-001"):
    steps = [event["step"] for event in events(name) if "step" in event]
    return steps[-1:] == ["rest"]


class Turnstile:
    """Calls are numbered from 1 as they come, restarted workers included."""

    def __init__(self, folder):
        self.folder = folder = folder / "turnstile"
        folder.mkdir()
        self.snippet = (
            f"N=1; until mkdir {folder}/$N 2>/dev/null; do N=$((N+1)); done; "
            f"cat > {folder}/$N/draft; mv {folder}/$N/draft {folder}/$N/prompt; "
            f"for _ in $(seq 2000); do [ -e {folder}/$N/go -o -e {folder}/go ] && break; "
            "sleep 0.05; done"
        )

    def prompt(self, call):
        until((self.folder / f"{call}/prompt").exists)
        return (self.folder / f"{call}/prompt").read_text()

    def let(self, call=""):
        """With no call, all of them."""
        (self.folder / str(call) / "go").touch()


@contextlib.contextmanager
def running(repo, *args):
    with repo.start(*args) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.send_signal(signal.SIGTERM)
                process.communicate()


def ok(repo, *args, **options):
    done = repo.tilldone(*args, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refused(repo, status, *args):
    done = repo.tilldone(*args)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done
    return done.stderr
