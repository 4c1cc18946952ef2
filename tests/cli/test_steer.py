from pathlib import Path

from tests.support import plans
from tests.support.steering import (
    Turnstile,
    counting,
    folder_of,
    is_resting,
    ok,
    refused,
    running,
    until,
)


def texts_in(repo, commit):
    return [name for name in repo.git("ls-tree", "--name-only", commit).split() if ".txt" in name]


def test_steering_reaches_the_next_worker_and_now_restarts_this_one(repo, tmp_path):
    gate = Turnstile(tmp_path)
    with running(repo, *counting(2, first=gate.snippet)) as run:
        assert "existing parser" not in gate.prompt(1)
        ok(repo, "steer", "use the existing parser")
        gate.let(1)
        assert "use the existing parser" in gate.prompt(2)
        ok(repo, "steer", "RALPH-001", "and $(no) shell", "--now")
        assert "and $(no) shell" in gate.prompt(3)
        ok(repo, "steer", "one more thing")
        gate.let()
        assert run.wait() == 0
        said = run.stdout.read()
    assert said.count("No worker has been told") == said.count('told: "one more thing"') == 1
    assert repo.record("status")["iterations"] == 2
    assert "try 1, prompt" in ok(repo, "logs", "2")
    assert "has completed" in refused(repo, 1, "steer", "too late")
    assert "Say what" in refused(repo, 2, "steer", " ")


def test_pause_and_stop_wait_for_the_iteration_and_resume_goes_on(repo, tmp_path):
    gate = Turnstile(tmp_path)
    with running(repo, *counting(3, first=gate.snippet)) as run:
        gate.prompt(1)
        ok(repo, "pause")
        gate.let(1)
        until(is_resting)
        record = repo.record("status")
        assert (record["status"], record["iterations"]) == ("paused", 1)
        ok(repo, "resume")
        gate.prompt(2)
        assert "another process" in refused(repo, 1, "resume")
        ok(repo, "stop")
        gate.let()
        assert run.wait() == 1
    record = repo.record("status")
    assert (record["stop_reason"], record["iterations"]) == ("interrupted", 2)
    assert "not running" in ok(repo, "stop")
    # As if a stop had come in the instant that the run ended.
    (folder_of() / "inbox/1.json").write_text('{"type":"asked","action":"stop"}')
    ok(repo, "steer", "said while stopped")
    assert repo.record("resume")["completed"]
    assert "said while stopped" in gate.prompt(3)


def test_a_plan_is_steered_paused_and_stopped_as_a_whole(repo, tmp_path):
    gate = Turnstile(tmp_path)
    repo.commit({"Plans.md": plans.table(plans.row("a"), plans.row("b"))})
    agent = plans.scripted_agent(tmp_path / "calls", f'{gate.snippet}; echo made > "$T.txt"')
    with running(repo, "run", "--agent-cmd", agent) as run:
        gate.prompt(1)
        ok(repo, "steer", "mind the tabs")
        ok(repo, "steer", "mind the tabs", "--now")
        assert gate.prompt(2).count("mind the tabs") == 1
        ok(repo, "pause")
        gate.let()
        until(lambda: repo.record("status")["tasks"][0]["completed"])
        assert repo.record("status")["status"] == "paused"
        ok(repo, "stop")
        assert run.wait() == 1
    assert (tmp_path / "calls").read_text() == "a:1\na:1\n"
    assert repo.record("resume")["completed"]
    assert "mind the tabs" in gate.prompt(3)


def test_rewind_goes_on_from_a_checkpoint_and_keeps_later_work_and_loose_edits(repo):
    before = repo.record(*counting(4, "--max-iter", "3"))
    worktree = Path(before["worktree"])
    (worktree / "mine.txt").write_text("by hand\n")
    assert "from 0 to 3" in refused(repo, 2, "rewind", "4")
    assert "--max-iter 6" in ok(repo, "rewind", "1")
    assert sorted(path.name for path in worktree.glob("*.txt")) == ["1.txt"]
    after = repo.record("resume", "--max-iter", "6")
    assert after["completed"]
    assert texts_in(repo, after["branch"]) == ["1.txt", "4.txt"]
    reachable = repo.git("rev-list", after["branch"]).split()
    assert all(entry["commit"] in reachable for entry in before["history"])
    assert "+by hand" in repo.git("log", "-p", after["branch"])


def test_a_completed_run_that_is_rewound_is_no_longer_done(repo):
    assert repo.record(*counting(1))["completed"]
    ok(repo, "rewind", "0", "RALPH-001")
    record = repo.record("status")
    assert (record["completed"], record["proof"]["clean"]) == (False, "not_checked")
    assert texts_in(repo, record["branch"]) == []
    assert "did not complete" in refused(repo, 1, "accept")
    ok(repo, "rewind", "1")
    assert texts_in(repo, record["branch"]) == ["1.txt"]
    ok(repo, "discard")
    assert "discarded" in refused(repo, 1, "rewind", "1")


def test_a_live_run_is_rewound_only_while_it_is_paused(repo, tmp_path):
    gate = Turnstile(tmp_path)
    with running(repo, *counting(2, first=gate.snippet)) as run:
        gate.prompt(1)
        assert "tilldone pause" in refused(repo, 1, "rewind", "0")
        ok(repo, "pause")
        gate.let()
        until(is_resting)
        Path(repo.record("status")["worktree"], "mine.txt").write_text("by hand\n")
        ok(repo, "rewind", "0")
        ok(repo, "resume")
        assert run.wait() == 0
    assert "put the files back" in gate.prompt(2)
    assert "    has: *.txt" in gate.prompt(2)  # what verify said of the base
    assert "1.txt" not in gate.prompt(2)
    assert texts_in(repo, "tilldone/RALPH-001") == ["2.txt"]
    assert "+by hand" in repo.git("log", "-p", "tilldone/RALPH-001")


def test_rewind_keeps_the_edits_of_a_killed_worker(repo, tmp_path):
    gate = Turnstile(tmp_path)
    with running(repo, *counting(1, first=f"echo half >> half.txt; {gate.snippet}")) as run:
        gate.prompt(1)
        run.kill()
        run.wait()
    assert "+half" in ok(repo, "diff")
    ok(repo, "rewind", "0")
    assert ok(repo, "diff") == ""
    assert "+half" in repo.git("log", "-p", "tilldone/RALPH-001")
    gate.let()
    assert repo.record("resume")["completed"]


def test_a_run_in_place_is_not_rewound(repo):
    repo.record(*counting(1, "--in-place"))
    assert "overwrite your files" in refused(repo, 1, "rewind", "0")
    assert repo.read("1.txt") == "1\n"


def test_a_plans_task_is_rewound_unless_it_is_merged(repo, tmp_path):
    repo.commit({"Plans.md": plans.table(plans.row("a"), plans.row("b", cap=1))})
    second = "if [ $I = 1 ]; then touch wrong.txt; else touch b.txt; fi"
    repo.record("run", "--agent-cmd", plans.scripted_agent(tmp_path / "calls", b=second))
    assert "RALPH-001.1" in refused(repo, 2, "rewind", "0")
    assert "Name RALPH-001." in refused(repo, 2, "stop", "RALPH-001.2")
    assert "is merged" in refused(repo, 1, "rewind", "0", "RALPH-001.1")
    ok(repo, "rewind", "0", "RALPH-001.2")
    record = repo.record("resume", "--max-iter", "2")
    assert record["completed"]
    assert texts_in(repo, record["branch"]) == ["a.txt", "b.txt"]
