"""Kill a run or a plan, and its accept, at seeded instants, resume, and say what was lost.

The agent is scripted. An instant is a line of the journal plus a delay, so that every step is hit
however fast the machine is.
"""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tests.support import watching
from tests.support.plans import row, table
from tests.support.repos import TILLDONE, Repo

KILLED_WHILE_WRITING = """import os, pathlib, sys
from tilldone.system.files import write_atomic
os.fsync = lambda _: os.kill(os.getpid(), 9)
write_atomic(pathlib.Path(sys.argv[1]), b"lost")
"""

VICTIMS = ("runner", "group", "runner and guardian")
ITERATIONS = 3
AGENT = """
n=$TILLDONE_ITERATION
echo "start $n" >> {ledger}
if grep -qx "partial $n" {ledger} && ! test -f part$n; then echo "lost $n" >> {ledger}; fi
echo $n > part$n
echo "partial $n" >> {ledger}
echo "Working on step $n."
if [ $n = 2 ]; then {strays}; else {mild}; fi
sleep 0.1
echo $n > step$n
if [ $n = 3 ]; then rm README.md; echo '<promise>COMPLETE</promise>'; fi
"""
VERIFY = "echo ran > verify.out; ls step*; test -f step3"
# What an undisturbed run gives.
HISTORY = [["part1", "step1"], ["part2", "step2"], ["README.md", "part3", "step3"]]
ACCEPTED = {f"{name}{n}": f"{n}" for name in ("part", "step") for n in (1, 2, 3)}
ACCEPTED |= {"staged.txt": "old", "edited.txt": "old"}

BRANCH = "tilldone/RALPH-001"
PLAN = table(row("a1"), row("b1"), row("c1", depends="a1, b1"))
PLAN_AGENT = """
step="$TILLDONE_TASK_ID $TILLDONE_ITERATION"
echo "$step" >> {ledger}; {strays}; sleep 0.1
case $step in
  "a1 1") echo half > half;;
  "c1 1") cat a1.txt b1.txt > c1.txt;;
  *) echo "$step" > $TILLDONE_TASK_ID.txt;;
esac
echo "<promise>$TILLDONE_PROMISE</promise>"
"""
PLAN_ACCEPTED = {"a1.txt": "a1 2", "b1.txt": "b1 1", "c1.txt": "a1 2\nb1 1", "half": "half"}
PLAN_ACCEPTED |= {"README.md": "A project.", "staged.txt": "old", "edited.txt": "old"}


@dataclass
class Trial:
    """`faults` is empty when nothing was lost. `kills` names the steps that were hit."""

    folder: Path
    seed: int
    faults: list = field(default_factory=list)
    kills: list = field(default_factory=list)
    commits, accepted = "1", ACCEPTED

    def play(self, most_kills=2):
        self.random, self.victim = random.Random(self.seed), VICTIMS[self.seed % len(VICTIMS)]
        self.state, self.ledger = self.folder / "state", self.folder / "ledger"
        self.env = {**os.environ, "TILLDONE_STATE_DIR": str(self.state)}
        self.repo = Repo.create(self.folder / "project")
        self.repo.commit({"README.md": "A project.\n"})
        watching.be_busy(self.repo)
        self.ledger.touch()
        with watching.Strays() as self.strays:
            if self._run(most_kills):
                self._accept(most_kills)
            self._expect("processes left", self.strays.alive(), [])
        return self

    def _run(self, kills):
        strays = self.strays.stubborn if self.random.random() < 0.34 else self.strays.mild
        agent = AGENT.format(ledger=self.ledger, strays=strays, mild=self.strays.mild)
        first = ["run", "Take three steps", "--verify", VERIFY, "--agent-cmd", agent]
        mine, spent, finished = watching.belongings(self.repo), (0, 0), []
        for _ in range(kills):
            self._kill(["resume"] if self._events() else first, lines=self.random.randint(1, 24))
            self._expect("the user's things", watching.belongings(self.repo), mine)
            spent = self._spending(self._record("status"), spent)
            worked = sum(event["type"] == "worked" for event in self._events())
            finished.append((worked, len(self._ledger())))
        record = self._record(*(["resume"] if self._events() else first))
        self._spending(record, spent)
        self._expect("the user's things", watching.belongings(self.repo), mine)
        self._expect("stop", record.get("stop_reason") or record, "completed")
        self._expect("history", [it["files_changed"] for it in record.get("history", ())], HISTORY)
        self._expect("partial work", [line for line in self._ledger() if "lost" in line], [])
        for worked, at in finished:
            starts = [int(line[6:]) for line in self._ledger()[at:] if line.startswith("start")]
            self._expect("repeated iterations", [n for n in starts if n <= worked], [])
        return not self.faults

    def _accept(self, kills):
        repo = self.repo
        head, status = repo.git("rev-parse", "HEAD"), watching.status(repo)
        mine = [repo.git("diff"), repo.git("diff", "--cached"), repo.git("stash", "list")]
        for _ in range(kills):
            early = self.random.random() < 0.3  # while the work is proven again
            self._kill(["accept"], lines=0 if early else 1, delay=0.8 if early else 0.03)
        self._expect("accept", self._record("accept").get("status"), "accepted")
        self._expect("commits", repo.git("rev-list", "--count", f"{head}..HEAD"), self.commits)
        names = repo.git("ls-tree", "--name-only", "HEAD").split()
        self._expect(
            "files", {name: repo.git("show", f"HEAD:{name}") for name in names}, self.accepted
        )
        self._expect("status", watching.status(repo), status)
        now = [repo.git("diff"), repo.git("diff", "--cached"), repo.git("stash", "list")]
        self._expect("the user's edits", now, mine)

    def _kill(self, args, lines, delay=0.08):
        wanted, delay = len(self._events()) + lines, self.random.uniform(0, delay)
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        runner = subprocess.Popen(
            [*TILLDONE, *args], cwd=self.repo.root, env=self.env, start_new_session=True, **quiet
        )
        has_ended = lambda: runner.poll() is not None  # noqa: E731
        watching.wait_until(lambda: has_ended() or len(self._events()) >= wanted, pause=0.003)
        time.sleep(delay)
        if has_ended():
            return
        guardians = guardians_of(runner.pid) if self.victim == "runner and guardian" else []
        for guardian in guardians:  # so that it cannot act in between
            guardian.suspend()
        (os.killpg if self.victim == "group" else os.kill)(runner.pid, signal.SIGKILL)
        for guardian in guardians:
            with contextlib.suppress(psutil.Error):
                guardian.kill()
        if runner.wait() == -signal.SIGKILL:
            steps = [event["step"] for event in self._events() if "step" in event]
            self.kills.append("accept" if args == ["accept"] else (steps or ["start"])[-1])

    def _spending(self, record, before):
        now = (
            (record["usage"]["tokens"], record["usage"]["seconds"]) if "usage" in record else (0, 0)
        )
        self._expect("spending forgotten", now[0] >= before[0] and now[1] >= before[1], True)
        return now

    def _expect(self, what, found, wanted):
        if found != wanted:
            self.faults.append(f"seed {self.seed}, {self.victim}: {what}: {found!r}"[:2000])

    def _record(self, *args):
        return self.repo.record(*args, env=self.env)

    def _events(self):
        return watching.events(self.state)

    def _ledger(self):
        return self.ledger.read_text().splitlines()


class PlanTrial(Trial):
    """Two tasks run side by side, one for two iterations, and a third needs both."""

    commits, accepted = "3", PLAN_ACCEPTED

    def _run(self, kills):
        repo = self.repo
        repo.write({"Plans.md": PLAN})
        agent = PLAN_AGENT.format(ledger=self.ledger, strays=self.strays.mild)
        first, mine, finished = ["run", "--jobs", "2", "--agent-cmd", agent], self._belongings(), []
        for _ in range(kills):
            self._kill(["resume"] if self._events() else first, lines=self.random.randint(1, 45))
            files, in_git = self._belongings()  # a half-written mark may lie about until the resume
            files = {name: it for name, it in files.items() if not name.endswith(".tilldone-tmp")}
            self._expect("the user's things", (files, in_git), mine)
            tasks = self._record("status").get("tasks", ())
            done = {f"{t['task_id']} {it['iteration']}" for t in tasks for it in t["history"]}
            finished.append((done, len(self._ledger())))
        record = self._record(*(["resume"] if self._events() else first))
        self._expect("the user's things", self._belongings(), mine)
        self._expect("stop", record.get("stop_reason") or record, "completed")
        self._expect("iterations", [t["iterations"] for t in record.get("tasks", ())], [2, 1, 1])
        self._expect("branches", repo.git("branch", "--list", "tilldone/*").split(), [BRANCH])
        self._expect("marks", self._marks(), self._last_commits(BRANCH))
        for done, at in finished:
            self._expect("repeated iterations", done.intersection(self._ledger()[at:]), set())
        return not self.faults

    def _accept(self, kills):
        super()._accept(kills)
        self._expect("marks", self._marks(), self._last_commits("HEAD"))

    def _belongings(self):
        files, in_git = watching.belongings(self.repo)
        mode, plan = files["Plans.md"]
        return {**files, "Plans.md": (mode, re.sub(rb"cc:[^|]*", b"", plan))}, in_git

    def _marks(self):
        return set(re.findall(r"cc:done \[(\w+)\]", self.repo.read("Plans.md")))

    def _last_commits(self, name):
        return {commit[:7] for commit in self.repo.git("rev-list", "-3", name).split()}

    def _events(self):
        own = super()._events()
        paths = self.state.glob("runs/*/RALPH-001/tasks/*/journal.jsonl") if own else ()
        lines = (line for path in paths for line in path.read_bytes().split(b"\n")[:-1])
        return sorted([*own, *map(json.loads, lines)], key=lambda event: event["at"])


def guardians_of(runner):
    found = []
    for child in psutil.Process(runner).children():
        with contextlib.suppress(psutil.Error):
            found += [child] if any(w.endswith("guardian.py") for w in child.cmdline()) else []
    return found
