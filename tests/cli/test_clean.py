from pathlib import Path

from tests.support import plans
from tests.support.steering import Turnstile, counting, folder_of, ok, refused, running


def test_clean_removes_what_was_accepted_and_the_rest_only_when_forced(repo):
    repo.record(*counting(1, "--accept"))
    unfinished = repo.record(*counting(2, "--max-iter", "1", first="touch other"))
    worktree = Path(unfinished["worktree"])
    (worktree / "mine.txt").write_text("by hand\n")
    assert "RALPH-002 has work that is not accepted" in ok(repo, "clean")
    assert not (folder_of("RALPH-001") / "logs").exists()
    assert worktree.is_dir() and (folder_of("RALPH-002") / "logs").is_dir()
    assert repo.record("status", "RALPH-001")["completed"]
    assert "cleaned" in refused(repo, 1, "logs", "RALPH-001")
    assert "--force" in refused(repo, 1, "clean", "RALPH-002")
    ok(repo, "clean", "--force")
    assert not worktree.exists() and not (folder_of("RALPH-002") / "logs").exists()
    assert "nothing to remove" in ok(repo, "clean", "--force")
    assert repo.record("resume", "--max-iter", "2", "--accept")["completed"]
    assert repo.read("mine.txt") == "by hand\n"


def test_a_completed_run_can_be_accepted_after_a_forced_clean(repo):
    repo.record(*counting(1))
    ok(repo, "clean", "--force")
    ok(repo, "accept")
    assert repo.read("1.txt") == "1\n"


def test_a_live_run_is_never_cleaned(repo, tmp_path):
    gate = Turnstile(tmp_path)
    with running(repo, *counting(1, first=gate.snippet)) as run:
        gate.prompt(1)
        assert "is running" in ok(repo, "clean", "--force")
        gate.let()
        assert run.wait() == 0


def test_an_accepted_plan_keeps_the_tasks_that_did_not_land(repo, tmp_path):
    repo.commit({"Plans.md": plans.table(plans.row("a"), plans.row("b", cap=1))})
    agent = plans.scripted_agent(tmp_path / "calls", b="touch half")
    failed = repo.record("run", "--agent-cmd", agent)["tasks"][1]
    ok(repo, "accept")
    ok(repo, "clean")
    assert Path(failed["worktree"], "half").exists()
    ok(repo, "clean", "--force")
    assert not Path(failed["worktree"]).exists()
    assert "half" in repo.git("ls-tree", failed["branch"])
    assert "1 of 2 tasks landed" in ok(repo, "status")
