"""One more change means the same for a task, a plan, the API and a chat."""

import json

import pytest

from tests.lifecycle.drivers import SOLVE, Refusal, TaskDriver
from tests.support.scripted import TRY, verdict
from tests.support.steering import PROMISE, Turnstile, events, refused, running
from tilldone.engine.handover.accept import accept
from tilldone.engine.handover.destination import ToBranch, ToHead
from tilldone.engine.lifecycle.revising import request_change
from tilldone.errors import Refused
from tilldone.journal.store import Store
from tilldone.system.repository import Repository

REQUEST = "Explain the answer in a file called why"
EXPLAIN = f"echo 'Six times seven.' > why; {PROMISE}"
GATE = f"if test -f why; then {verdict()}; else {verdict('Nothing explains it.')}; fi"


def test_a_worker_that_ignores_the_request_does_not_complete(driver, repo, agent, tmp_path):
    """The run had no iteration to spare, and its gate has approved this very tree before."""
    base = driver.start(SOLVE, max_iter=1, fierce=True)["base"]
    assert agent.calls[-1] == "gate-1"

    agent.cast(PROMISE, gate=GATE)
    ignored = repo.record("revise", REQUEST)
    assert not ignored["completed"]
    worker, _, gate = agent.calls[3:]
    assert REQUEST in agent.prompt(worker) and REQUEST in agent.prompt(gate)

    agent.cast(EXPLAIN, gate=GATE)
    assert repo.record("resume", "--max-iter", "5")["completed"]
    assert driver.accept()["status"] == "accepted"
    assert repo.git("rev-list", "--count", f"{base}..HEAD") == "1"
    assert repo.git("diff", "--name-only", base, "HEAD").split() == ["answer", "why"]
    with pytest.raises(Refusal, match="was accepted"):
        driver.command("revise", "One more")


def test_only_finished_work_is_revised_and_a_refusal_records_nothing(repo, agent, tmp_path):
    turnstile = Turnstile(tmp_path)
    agent.cast(f"{turnstile.snippet}; {TRY}", SOLVE)
    with running(repo, *agent.words("--max-iter", "1")) as process:
        turnstile.prompt(1)
        assert "is running" in refused(repo, 1, "revise", REQUEST)
        turnstile.let()
        process.communicate()
    assert "is not finished" in refused(repo, 1, "revise", REQUEST)

    assert repo.record("resume", "--max-iter", "2")["completed"]
    before = events()
    assert "Say what is to change" in refused(repo, 2, "revise", "RALPH-001")
    assert "Give more than 2" in refused(repo, 2, "revise", REQUEST, "--max-iter", "2")
    assert "Leave out --no-gate" in refused(repo, 2, "revise", REQUEST, "--no-gate")
    assert "not a plan" in refused(repo, 2, "revise", REQUEST, "--task", "1")
    assert "reached a limit" in refused(repo, 1, "revise", REQUEST, "--max-time", "0.01s")
    assert events() == before

    repo.tilldone("discard")
    assert "was discarded" in refused(repo, 1, "revise", REQUEST)


def test_a_request_survives_a_kill_and_is_not_made_twice(repo, agent, tmp_path):
    TaskDriver(repo, agent).start(SOLVE, no_gate=True)
    turnstile = Turnstile(tmp_path)
    agent.cast(f"{turnstile.snippet}; {EXPLAIN}", gate=GATE)
    with running(repo, "revise", REQUEST) as process:
        turnstile.prompt(1)
        process.kill()
        process.communicate()
    assert "did not complete" in refused(repo, 1, "accept")

    turnstile.let()
    record = repo.record("revise", REQUEST)
    assert record["completed"] and agent.calls[-1] == "gate-2"
    assert json.dumps(record["criteria"]).count(REQUEST) == 1


def test_work_on_a_pull_requests_branch_is_revised_by_adding_to_it(driver, repo, agent):
    driver.start(SOLVE)
    first = driver.accept("--branch", "review")["accepted_commit"]
    run = Store(Repository.around(repo.root)).find(None)
    with pytest.raises(Refused, match="was accepted"):
        request_change(run, REQUEST)

    request_change(run, REQUEST, branch="review")
    agent.cast(EXPLAIN, gate=GATE)
    assert repo.record("resume")["completed"]
    with pytest.raises(Refused, match="is not here"):
        accept(run, ToHead())

    assert accept(run, ToBranch("review")).state.accepted
    assert repo.git("rev-parse", "review^") == first
    assert repo.git("show", "--format=%s", "--name-only", "review").split("\n\n") == [
        REQUEST,
        "why",
    ]
