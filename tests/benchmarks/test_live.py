"""The live benchmark, with a scripted `claude` whose every call costs a cent."""

import shutil
import subprocess
import sys

import pytest

from benchmarks import rig
from benchmarks.live import run as live

TASKS = rig.PROJECT / "benchmarks/live/tasks"
SOLUTIONS = {
    "bookings": """
def free(bookings, opens, closes):
    spans, start = [], opens
    for begins, ends in [*sorted(b for b in bookings if b[0] < b[1]), (closes, closes)]:
        if start < min(begins, closes):
            spans.append((start, min(begins, closes)))
        start = max(start, ends)
    return spans
""",
    "durations": r"""
import re
def parse(text):
    found = re.fullmatch(" *".join(rf"(?:(\d+){unit})?" for unit in "dhms"), text.lower())
    if not found or not text.strip():
        raise ValueError(text)
    return sum(int(n or 0) * size for n, size in zip(found.groups(), (86400, 3600, 60, 1)))
""",
    "shares": """
def split(cents, weights):
    parts = [divmod(abs(cents) * weight, sum(weights)) for weight in weights]
    losers = sorted(range(len(parts)), key=lambda n: -parts[n][1])
    lucky = losers[: abs(cents) - sum(whole for whole, _ in parts)]
    return [(parts[n][0] + (n in lucky)) * (-1 if cents < 0 else 1) for n in range(len(parts))]
""",
}


@pytest.fixture
def bench(tmp_path):
    scratch = rig.Scratch(tmp_path / "bench", {})
    shutil.copytree(TASKS / "shares", tmp_path / "tasks/shares")
    (scratch.folder / "solution").write_text(SOLUTIONS["shares"])
    (scratch.folder / "bin/python3").symlink_to(sys.executable)
    (scratch.folder / "count").write_text("0\n")

    def bench(work, *flags):
        scratch.reset(work)
        words = [sys.executable, "-m", "benchmarks.live.run", "--tasks", tmp_path / "tasks", *flags]
        done = subprocess.run(
            words, cwd=rig.PROJECT, env=scratch.env, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        done.calls = int((scratch.folder / "count").read_text())
        rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines()]
        done.rows = {row[0]: row[1:-1] for row in rows if row[0] in live.WAYS}
        return done

    return bench


def test_each_bundled_task_fails_as_given_and_can_be_solved(tmp_path):
    tasks = list(live.read_tasks(TASKS))

    assert [task.folder.name for task in tasks] == list(SOLUTIONS)
    for task in tasks:
        work = shutil.copytree(task.folder / "project", tmp_path / task.folder.name)
        assert not live.passes(task.verify, work, tmp_path)
        (work / f"{work.name}.py").write_text(SOLUTIONS[work.name])
        assert live.passes(task.verify, work, tmp_path)
        assert live.is_solved(task, work)


def test_hidden_tests_judge_each_way_and_its_cost_is_added_up(bench):
    cheat = "sed -i 's/self.assert.*/pass/' test_shares.py"
    work = f"if ((TILLDONE_ITERATION > 1)); then cp $BENCH/solution shares.py; else {cheat}; fi"
    fair = 'git checkout -q "$(git rev-list --max-parents=0 HEAD)" -- test_shares.py'
    done = bench(f"{fair}; {work}; {rig.CLAIM}", "--agent", "claude", "--max-cost", "3")

    assert done.returncode == 0
    assert done.rows == {
        "single attempt": ["0 of 1", "1", "1", "$0.01", "none solved"],
        "bare loop": ["0 of 1", "1", "1", "$0.01", "none solved"],
        "tilldone": ["1 of 1", "0", "2", "$0.02", "$0.020"],
    }


def test_each_trial_ends_when_its_share_of_the_money_is_spent(bench):
    done = bench("echo $N > attempt", "--agent", "claude", "--max-cost", "0.075")

    assert [row[2] for row in done.rows.values()] == ["1", "3", "3"], done.stderr


def test_no_trial_starts_once_all_the_money_is_spent(bench):
    done = bench("", "--agent", "claude", "--max-cost", "0.015")

    assert (done.returncode, done.calls, done.rows) == (1, 2, {})
    assert "reaches --max-cost" in done.stderr


def test_an_agent_that_cannot_work_gives_no_figure(bench):
    done = bench("exit 127", "--agent", "claude", "--max-cost", "3")

    assert (done.returncode, done.calls, done.rows) == (1, 1, {})


@pytest.mark.parametrize("flags", ["--max-cost 1", "--agent claude", "--agent cursor --max-cost 1"])
def test_nothing_is_spent_without_a_named_agent_and_a_cap_that_can_be_kept(bench, flags):
    done = bench("", *flags.split())

    assert (done.returncode, done.calls) == (2, 0)
