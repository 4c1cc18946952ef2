"""Accept and discard mean the same for a task, a plan, the API and a chat."""

import pytest

from tests.lifecycle.drivers import BREAKS_THE_CHECK, SOLVE, Refusal, commit_only
from tests.support.scripted import TRY
from tests.support.watching import belongings


def assert_accept_is_refused(driver, reason):
    """The refusal gives this reason, and leaves the user's repository and the run as they were."""
    before = belongings(driver.repo)
    status = driver.status()["status"]
    with pytest.raises(Refusal, match=reason):
        driver.accept()
    assert belongings(driver.repo) == before
    assert driver.status()["status"] == status


def test_accept_commits_the_work_once_however_often_it_is_asked(driver, repo):
    base = driver.start(SOLVE)["base"]

    record = driver.accept()
    assert record["status"] == "accepted"
    assert repo.git("rev-list", f"{base}..HEAD") == record["accepted_commit"]
    assert repo.git("show", "HEAD:answer") == "42"
    assert repo.git("status", "--porcelain", "answer") == ""

    before = belongings(repo)
    assert driver.accept()["accepted_commit"] == record["accepted_commit"]
    assert belongings(repo) == before


def test_accept_onto_a_moved_head_waits_until_the_merged_result_passes(driver, repo):
    assert driver.start(SOLVE)["completed"]
    commit_only(repo, {BREAKS_THE_CHECK: "", "notes.txt": "The user's own.\n"})
    assert_accept_is_refused(driver, "not the tree that was proven")

    repo.git("rm", "-q", BREAKS_THE_CHECK)
    repo.git("commit", "-q", "-m", "Mend the project")
    mended = repo.git("rev-parse", "HEAD")
    assert driver.accept()["status"] == "accepted"
    assert repo.git("rev-parse", "HEAD^") == mended
    assert repo.git("show", "HEAD:answer") == "42"
    assert repo.git("show", "HEAD:notes.txt") == "The user's own."


def test_accept_onto_a_moved_head_holds_the_merged_result_to_the_original_check(driver, repo):
    assert driver.start(f"echo 'exit 0' > check.sh; {SOLVE}")["completed"]
    commit_only(repo, {BREAKS_THE_CHECK: ""})
    assert_accept_is_refused(driver, "not the tree that was proven")


def test_unfinished_work_is_not_accepted(driver):
    assert not driver.start(TRY, max_iter=1)["completed"]
    assert_accept_is_refused(driver, "did not complete|has landed no task")


def test_a_discarded_run_is_gone_for_good(driver, repo, agent):
    base = driver.start(TRY, max_iter=1)["base"]
    answer = repo.read("answer")

    driver.command("discard")
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert (repo.git("rev-parse", "HEAD"), repo.read("answer")) == (base, answer)

    # A chat names no run when it asks to go on, so it is told that there is none.
    with pytest.raises(Refusal, match=r"was discarded|None is unfinished"):
        driver.resume(SOLVE)
    with pytest.raises(Refusal, match="was discarded"):
        driver.accept("--force")
    with pytest.raises(Refusal, match="was discarded"):
        driver.command("steer", "Try again")
    assert agent.calls == ["worker-1"]
    assert driver.status()["status"] == "discarded"
