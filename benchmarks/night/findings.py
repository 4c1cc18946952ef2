"""Judge a night: what became of the tasks, and whether each trouble really happened."""

import os
import re
from collections import Counter
from typing import NamedTuple

from benchmarks.night.scene import COMMITS, REFUSALS, WRONG_TASKS, of_type

MOST_CALLS_A_TASK = 1.1


class Finding(NamedTuple):
    what: str
    figure: str
    met: bool


def findings(night):
    return [*results(night), *troubles(night)]


def results(night):
    """These come from git and from the workers' own log, and not from tilldone's journal."""
    scene = night.scene
    repo = scene.repo
    total = len(scene.tasks)
    branches = repo.git("for-each-ref", "--format=%(refname)", "refs/heads/*/RALPH-001").split()
    on_branch = changes(scene, branches)
    accepted = changes(scene, ["main"])

    once = sum(on_branch[task] == 1 for task in scene.tasks)
    yield Finding("Landed exactly once", f"{once} of {total}", once == total)

    marked = re.findall(r"^\| (\w+) \|.*cc:done", repo.read("Plans.md"), re.MULTILINE)
    right = sum(
        accepted[task] == 1
        and task in marked
        and repo.git("show", f"main:parts/{task}.txt") == f"part {task}"
        for task in scene.tasks
    )
    met = right == total and night.accept_code == 0
    yield Finding("Accepted once, right and marked", f"{right} of {total}", met)

    served = Counter(call.task for call in scene.calls() if call.outcome == "served")
    calls = sum(served[task] for task in scene.tasks)
    met = total <= calls <= total * MOST_CALLS_A_TASK
    yield Finding("Worker calls a task", f"{calls / total:.2f}", met)

    landed = [task for task in WRONG_TASKS if on_branch[task] or accepted[task] or task in marked]
    tries = [served[task] for task in WRONG_TASKS]
    figure = f"{len(landed)}, in {sum(tries)} calls"
    yield Finding("Wrong tasks landed", figure, all(tries) and not landed)


def changes(scene, refs):
    """Count the night's commits on these refs that change each task's file."""
    if not refs:
        return Counter()
    names = scene.repo.git("log", "--format=", "--name-only", *refs, f"^{scene.start}")
    return Counter(re.findall(r"^parts/(\w+)\.txt$", names, re.MULTILINE))


def troubles(night):
    scene = night.scene
    events = scene.plan_events()
    yield Finding("Not root", f"user {os.geteuid()}", os.geteuid() != 0)

    checks = Counter(scene.checks())
    flaked = checks["flaked"]
    yield Finding("Flaky failures", f"{flaked} of {flaked + checks['passed']}", flaked > 0)
    yield Finding("Port clashes", str(checks["port-in-use"]), checks["port-in-use"] > 0)

    outcomes = Counter(call.outcome for call in scene.calls())
    for cause in REFUSALS:
        met = outcomes[cause] > 0 and scene.was_noticed(cause)
        yield Finding(f"Starts refused: {cause}", str(outcomes[cause]), met)

    timed_out = sum(
        event["end"] == "timed_out"
        for task in scene.tasks
        for event in of_type(scene.task_events(task), "worked")
    )
    met = scene.was_noticed("hang") and timed_out == 1  # the sleep must not time one out
    yield Finding("Workers ended as hung", str(timed_out), met)

    slept = scene.seconds_slept()
    met = night.frozen > 1 and slept >= night.idle_timeout
    yield Finding("Sleep", f"{slept:.0f} s, {night.frozen} processes", met)
    yield Finding("Objects packed by gc", str(night.packed), night.packed > 0)

    history = scene.repo.git("rev-list", "main").split()
    kept = sum(commit in history for commit in night.user_commits)
    yield Finding("User's commits kept", str(kept), kept == len(COMMITS))

    met = night.kills == len(of_type(events, "resumed")) == len(scene.kills)
    yield Finding("Kills, each resumed", str(night.kills), met)
