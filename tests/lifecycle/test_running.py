"""Start, stop, resume and steer mean the same for a task, a plan, the API and a chat."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lifecycle.drivers import SOLVE, Refusal
from tests.support.scripted import TRY, outcome
from tests.support.steering import PROMISE, Turnstile, until

SOLVE_FROM_THE_FIRST_GUESS = f'grep -qx "guess 1" answer && {{ {SOLVE}; }}'


@contextlib.contextmanager
def meanwhile(driver, tmp_path, *words):
    """Give a piece of shell that holds a turn until the user has run this command."""
    turnstile = Turnstile(tmp_path)

    def interrupt():
        try:
            until((turnstile.folder / "1/prompt").exists)
            driver.command(*words)
        finally:
            turnstile.let()

    with ThreadPoolExecutor() as threads:
        user = threads.submit(interrupt)
        yield turnstile.snippet
        user.result()


def test_a_false_claim_is_sent_back_and_proven_work_completes(driver, repo, agent):
    record = driver.start(f"echo 41 > answer; {PROMISE}", SOLVE)

    assert (record["id"], record["status"]) == ("RALPH-001", "completed")
    assert outcome(driver.task_in(record)) == ("completed", 2)
    assert driver.task_in(record)["proof"]["clean"] == "held"
    assert "the answer is 41" in agent.prompt("worker-2")
    assert repo.git("show", f"{record['branch']}:answer") == "42"
    assert repo.git("show", "HEAD:answer") == "0"
    assert json.loads(repo.read(".ralph/runs/RALPH-001.json"))["completed"]
    with pytest.raises(Refusal, match="has completed"):
        driver.command("steer", "Do more")


def test_a_run_at_its_limit_is_steered_and_goes_on_with_its_work(driver, agent):
    stopped = driver.start(TRY, max_iter=1)
    assert (stopped["status"], stopped["completed"]) == ("stopped", False)
    assert outcome(driver.task_in(stopped)) == ("max_iterations", 1)

    driver.command("steer", "Think of six times seven")
    record = driver.resume(SOLVE_FROM_THE_FIRST_GUESS)

    assert (record["id"], record["completed"]) == ("RALPH-001", True)
    assert outcome(driver.task_in(record)) == ("completed", 2)
    assert "Think of six times seven" in agent.prompt("worker-2")


def test_a_stop_ends_the_run_after_its_iteration_and_a_resume_goes_on(driver, agent, tmp_path):
    with meanwhile(driver, tmp_path, "stop") as wait_for_the_user:
        stopped = driver.start(f"{wait_for_the_user}; {TRY}", SOLVE)
    assert (stopped["status"], stopped["stop_reason"]) == ("stopped", "interrupted")
    assert agent.calls == ["worker-1"]

    record = driver.resume(SOLVE_FROM_THE_FIRST_GUESS)
    assert outcome(driver.task_in(record)) == ("completed", 2)


def test_steering_a_live_run_reaches_the_next_worker(driver, agent, tmp_path):
    with meanwhile(driver, tmp_path, "steer", "Think of six times seven") as wait_for_the_user:
        record = driver.start(f"{wait_for_the_user}; {TRY}", SOLVE)
    assert outcome(driver.task_in(record)) == ("completed", 2)
    assert "six times seven" not in agent.prompt("worker-1")
    assert "six times seven" in agent.prompt("worker-2")
