"""One seed's repository, plan and scripted agent, and the traces that a night leaves in them."""

import json
import random
import shutil
import socket
from pathlib import Path
from typing import NamedTuple

from tests.support.plans import HEADER, row
from tests.support.repos import Repo

HERE = Path(__file__).parent
JOBS = 4
WRONG_TASKS = ("LIAR", "VANDAL")  # `worker.sh` says what they do
REFUSALS = ("outage-1", "outage-2", "limit")
REFUSAL_SECONDS = 6
COMMITS = ("commit-1", "commit-2")


class Call(NamedTuple):
    task: str
    outcome: str  # "served", or one of REFUSALS


class Scene:
    def __init__(self, folder, seed, tasks, kills):
        self.folder = folder
        self.random = random.Random(seed)
        self.tasks = [f"T{number:03}" for number in range(1, tasks + 1)]
        self.kills = [f"kill-{number}" for number in range(1, kills + 1)]
        self.troubles = [*REFUSALS, "hang", "sleep", "gc", *COMMITS, *self.kills]
        self.cues = self._choose_cues()
        self.repo = Repo.create(folder / "project")
        self.start = self.repo.commit(
            {
                "Plans.md": self._plan(),
                "check.sh": (HERE / "check.sh").read_text(),
                "parts/old.txt": "part old\n",
            }
        )
        self._write_props()
        self.env = {
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "home"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "TILLDONE_STATE_DIR": str(folder / "state"),
            "NIGHT": str(folder),
            "NIGHT_PORT": str(free_port()),
        }

    def _choose_cues(self):
        """Give each trouble the task whose first call sets it off. The last tasks get none."""
        early = self.tasks[:-JOBS]
        if len(early) < len(self.troubles):
            raise ValueError(f"These troubles need at least {len(self.troubles) + JOBS} tasks.")
        return dict(zip(self.troubles, self.random.sample(early, len(self.troubles)), strict=True))

    def _plan(self):
        rows = []
        refused = sorted(self.cues[cause] for cause in REFUSALS)
        for index, task in enumerate(self.tasks):
            needs = []
            if index >= JOBS:
                needs = self.random.sample(self.tasks[:index], self.random.randint(0, 2))
            if task in refused:  # so that no two refusals overlap
                needs += [other for other in refused if other < task]
            if task == self.tasks[-1]:  # so that the plan outlasts its troubles
                needs = self.cues.values()
            rows.append(task_row(task, needs))
        for task in WRONG_TASKS:
            rows.insert(self.random.randrange(JOBS, len(rows)), task_row(task, ["T001"]))
        return "# Plan\n\nVerify: sh check.sh old\n\n" + HEADER + "".join(rows)

    def _write_props(self):
        folder = self.folder
        for name in ("bin", "home", "cues", "begun", "over"):
            (folder / name).mkdir()
        for name in ("calls", "checks"):
            (folder / name).touch()
        shutil.copy(HERE / "worker.sh", folder / "bin/claude")
        shutil.copy(HERE / "hazards.pl", folder)
        (folder / "bin/git").symlink_to(shutil.which("git"))
        (folder / "dice").write_text("".join(self.random.choices("0123456789", k=100_000)))
        for trouble, task in self.cues.items():
            seconds = REFUSAL_SECONDS
            if trouble not in REFUSALS:
                seconds = self.random.randint(0, 3)
            (folder / "cues" / task).write_text(f"{trouble} {seconds}\n")

    def has_begun(self, trouble):
        return (self.folder / "begun" / trouble).exists()

    def time_of(self, trouble):
        """Return when a refusal that has begun ends, or when another trouble is to strike."""
        return int((self.folder / "begun" / trouble).read_text())

    def calls(self):
        return [Call(*line.split()) for line in (self.folder / "calls").read_text().splitlines()]

    def checks(self):
        return (self.folder / "checks").read_text().split()

    def plan_events(self):
        return self._events("runs/*/RALPH-001/journal.jsonl")

    def task_events(self, task):
        for start in of_type(self.plan_events(), "plan_started"):
            number = [each["id"] for each in start["tasks"]].index(task) + 1
            return self._events(f"runs/*/RALPH-001/tasks/{number}/journal.jsonl")
        return []

    def _events(self, pattern):
        events = []
        for journal in (self.folder / "state").glob(pattern):
            whole_lines = journal.read_bytes().split(b"\n")[:-1]
            events += map(json.loads, whole_lines)
        return events

    def was_noticed(self, trouble):
        """Tell whether tilldone has recorded a refusal or the hang, in the task that met it."""
        events = self.task_events(self.cues[trouble])
        if trouble == "hang":
            return any(event["end"] == "timed_out" for event in of_type(events, "worked"))
        return bool(of_type(events, "faulted"))

    def seconds_slept(self):
        """Return the longest sleep that the plan's journal knows of."""
        return max((event.get("slept", 0) for event in self.plan_events()), default=0)


def task_row(task, needs):
    return row(task, verify=f"sh check.sh {task}", depends=", ".join(sorted(set(needs))) or "-")


def of_type(events, name):
    return [event for event in events if event["type"] == name]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
