"""A short night with every trouble, and proof that the benchmark can fail. Workers are scripted."""

import os
import sys

import pytest

from benchmarks.night.findings import findings
from benchmarks.night.night import Night
from benchmarks.night.run import report
from benchmarks.night.scene import JOBS, WRONG_TASKS, Scene

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmark is for Linux.")
CALLS = "Worker calls a task"


def missed(night):
    """Name the targets that were missed, but for the one that depends on who runs the tests."""
    names = {finding.what for finding in findings(night) if not finding.met}
    assert ("Not root" in names) == (os.geteuid() == 0)
    return names - {"Not root"}


@pytest.mark.timeout(900)
def test_a_short_night_lands_every_right_task_once_and_no_wrong_one(tmp_path):
    scene = Scene(tmp_path, seed=1, tasks=14, kills=2)
    night = Night(scene, idle_timeout=15)
    night.play()

    assert missed(night) <= {CALLS}, (tmp_path / "output").read_text()
    # A tenth of so few tasks does not pay for the hang and the kills, so they are counted instead.
    # The last call is for a check that loses its vote by chance.
    served = [call for call in scene.calls() if call.outcome == "served"]
    calls = sum(call.task not in WRONG_TASKS for call in served)
    assert calls <= len(scene.tasks) + 1 + JOBS * night.kills + 1

    scene.repo.commit({"parts/T002.txt": "part T002\nagain\n", "parts/LIAR.txt": "wrong\n"})
    scene.repo.git("branch", "--force", "tilldone/RALPH-001", "main")
    with open(tmp_path / "calls", "a") as log:
        log.write("T002 served\n")
    assert missed(night) == {
        "Landed exactly once",
        "Accepted once, right and marked",
        CALLS,
        "Wrong tasks landed",
    }


def test_a_night_in_which_nothing_happens_meets_no_target(tmp_path, capsys):
    found = findings(Night(Scene(tmp_path, seed=1, tasks=14, kills=2), idle_timeout=15))

    assert {finding.what for finding in found if finding.met} <= {"Not root"}
    assert report({1: found}) == 1
    assert "| Landed exactly once | 0 of 14 | **missed** |" in capsys.readouterr().out
