"""--in-place, with scripted agents."""

from tests.support.watching import be_busy, belongings, complete, scripted, status, wait_until

WORK, VERIFY = "echo done > done.txt", "date > verify.out; test -f done.txt"


def test_the_work_happens_in_the_checkout_and_only_it_is_committed(repo):
    be_busy(repo)
    before, (_, in_git) = status(repo), belongings(repo)
    record = complete(repo, WORK, VERIFY, "--in-place")
    assert (record["worktree"], repo.read("done.txt")) == (str(repo.root), "done\n")
    assert belongings(repo)[1] == in_git
    assert repo.record("accept")["status"] == "accepted"
    assert repo.git("show", "--format=", "--name-only") == "done.txt"
    assert status(repo) == [*before, "?? verify.out"]


def test_the_users_edit_in_the_same_file_is_not_committed(repo):
    repo.write({"README.md": "Mine.\n"})
    head = repo.git("rev-parse", "HEAD")
    complete(repo, f"{WORK}; echo work >> README.md", VERIFY, "--in-place")
    assert repo.tilldone("accept").returncode == 1
    assert repo.record("accept", "--no-commit")["status"] == "accepted"
    assert (repo.git("rev-parse", "HEAD"), repo.read("README.md")) == (head, "Mine.\nwork\n")


def test_an_agents_own_commit_is_not_made_twice(repo):
    complete(repo, f"{WORK}; git add done.txt; git commit -qm Mine", VERIFY, "--in-place")
    assert repo.record("accept")["accepted_commit"] == repo.git("rev-parse", "HEAD")
    assert repo.git("log", "-1", "--format=%s") == "Mine"


def test_resuming_and_discarding_never_reset_the_files(repo):
    repo.record(*scripted("touch part$TILLDONE_ITERATION", VERIFY, "--in-place", "--max-iter=1"))
    repo.write({"README.md": "Edited since.\n", "new": "new\n"})
    assert repo.record("resume", "--max-iter=2")["iterations"] == 2
    before = belongings(repo)
    assert repo.tilldone("discard").returncode == 0
    assert belongings(repo) == before
    assert status(repo) == [" M README.md", "?? new", "?? part1", "?? part2", "?? verify.out"]


def test_two_runs_cannot_share_the_checkout(repo, tmp_path):
    waiting = f"touch began; until test -f {tmp_path}/go; do sleep 0.05; done; {WORK}"
    with repo.start(*scripted(waiting, VERIFY, "--in-place")) as first:
        try:
            wait_until((repo.root / "began").exists)
            second = repo.tilldone(*scripted(WORK, VERIFY, "--in-place"))
        finally:
            (tmp_path / "go").touch()
        first.communicate()
    assert (first.returncode, second.returncode) == (0, 1)
    assert "changing this checkout" in second.stderr


def test_what_the_user_edits_between_a_stop_and_a_resume_is_not_committed(repo):
    agent = f'touch step$TILLDONE_ITERATION; [ "$TILLDONE_ITERATION" = 1 ] || {WORK}'
    repo.record(*scripted(agent, "test -f done.txt", "--in-place", "--max-iter", "1"))
    repo.write({"README.md": "Mine.\n", "private": "Mine too.\n"})
    assert repo.record("resume", "--max-iter", "2", "--accept")["status"] == "accepted"
    assert repo.git("show", "--format=", "--name-only").split() == ["done.txt", "step1", "step2"]
    assert status(repo) == [" M README.md", "?? private"]


def test_a_file_that_the_user_removed_after_the_run_is_not_brought_back(repo):
    complete(repo, WORK, VERIFY, "--in-place")
    repo.write({"done.txt": None})
    assert repo.tilldone("accept").returncode == 1
    assert repo.record("accept", "--no-commit")["status"] == "accepted"
    assert not (repo.root / "done.txt").exists()
