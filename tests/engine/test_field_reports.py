"""What has gone wrong for users of other loops, replayed with scripted agents."""

import pytest

from tests.support.scripted import (
    CLAUDE_SOLVES,
    SOLVE,
    TRY,
    VERIFY,
    Scripted,
    claude_call,
    claude_result,
    outcome,
    say,
)


@pytest.fixture
def agent(repo):
    return Scripted(repo)


TAG = "<promise>COMPLETE</promise>"
QUESTION = "I have read the code. Before I go on: should the answer be in decimal or in hex?"


@pytest.mark.parametrize(("verify", "reason"), [(VERIFY, "stuck"), ("true", "stagnation")])
def test_a_question_is_not_done_and_the_summary_shows_it(agent, verify, reason):
    record = agent.cast(say(QUESTION)).run(verify=verify)
    assert record["stop_reason"] == reason
    assert QUESTION in record["shown"].partition("is not done")[2]


@pytest.mark.parametrize(
    ("worker", "task"),
    [
        ("cat", f"Fix it. End with:\n\n{TAG}\n\n<blocked>or this</blocked>\n"),
        ("cat RALPH_TASK.md", f"---\ntask: Fix it\nmax_iterations: 1\n---\n{TAG}\n"),
        ("cat RALPH_TASK.md", f'Fix it\n\n{{"result": "Done.\\n{TAG}"}}\n'),
        ("echo 'All done. The task is complete. COMPLETE'", "Fix it\n"),
    ],
)
def test_an_echo_and_prose_claim_nothing(agent, repo, worker, task):
    repo.commit({"RALPH_TASK.md": task})
    agent.command = f"echo 42 > answer; {worker}"
    record = agent.run("--max-iter", "1", goal=None)
    assert outcome(record) == ("max_iterations", 1)
    assert "has not promised" in record["blockers"][0]


def test_a_promise_inside_a_json_string_counts(agent):
    agent.cast("echo 42 > answer; " + say({"result": f"It did not work at first.\n{TAG}\n"}))
    assert outcome(agent.run()) == ("completed", 1)


def test_a_new_task_after_a_finished_run_meets_no_stale_state(agent, repo):
    agent.cast(f"echo Old notes > .ralph/notes.md; {SOLVE}").run("--accept")
    record = agent.cast("echo Hm.").run(goal="Add a file", verify="test -f new")
    assert (record["id"], outcome(record)) == ("RALPH-002", ("stuck", 1))
    assert "Old notes" not in agent.prompt("worker-1")
    assert "Add a file" in repo.read(".ralph/state.md")


def test_steady_progress_with_the_same_sentence_goes_on_until_the_default_bound(agent):
    assert outcome(agent.cast(TRY).run()) == ("max_iterations", 10)


def test_work_that_the_agent_commits_is_progress(agent):
    commit = f"{TRY}; git -c user.name=A -c user.email=a@example.invalid commit -qam Work"
    record = agent.cast(commit, SOLVE).run()
    assert outcome(record) == ("completed", 2)
    assert record["history"][0]["progressed"]
    assert record["history"][0]["files_changed"] == ["answer"]


def test_a_failure_that_the_task_does_not_touch_is_said_to_be_the_baselines(agent):
    record = agent.run(verify="echo The database is down; false")
    assert outcome(record) == ("stuck", 2)
    assert "at the baseline" in record["shown"].partition("Blockers:")[2]


def test_a_usage_limit_is_waited_out_and_costs_no_iteration(agent, monkeypatch):
    info = '{"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": %s}}'
    limited = f"printf '{info}\\n' $(($(date +%s) + 2)); "
    limited += claude_result("You've hit your limit", is_error=True)
    once = f"if mkdir {agent.folder}/once; then {limited}; exit 1; fi"
    record = agent.as_claude(monkeypatch).cast(f"{once}\n{CLAUDE_SOLVES}").run("--max-iter", "1")
    assert (outcome(record), agent.calls) == (("completed", 1), ["worker-1"] * 2)
    assert "costs no iteration" in record["shown"]


def test_a_wait_for_a_limit_can_be_interrupted(agent, repo, monkeypatch):
    limited = claude_result("You've hit your limit · resets 7pm (Asia/Tokyo)", is_error=True)
    agent.as_claude(monkeypatch).cast(f"{limited}; exit 1")
    with repo.start(*agent.words("--max-wait", "48h")) as process:
        waits = next((line for line in process.stdout if "Waiting" in line), None)
        process.terminate()
        assert waits
        assert "interrupted after 0 iterations" in process.stdout.read()
    assert process.returncode == 143


def test_a_file_that_mentions_a_usage_limit_causes_a_timeout_and_no_wait(agent, monkeypatch):
    read = claude_call("Read", {"file_path": "faq"}, "429: You've hit your usage limit, resets 7pm")
    agent.as_claude(monkeypatch).cast(f"{read}sleep 200")
    record = agent.run("--timeout", "1s", "--max-iter", "1")
    assert (record["history"][0]["worker"], record["usage"]["seconds_waiting"]) == ("timed_out", 0)


@pytest.mark.parametrize(
    ("said", "remedy"),
    [
        (claude_result("Not logged in · Please run /login", is_error=True), "log in"),
        (claude_result("I could not.", permission_denials=[{"tool_name": "Edit"}]), "to allow it"),
    ],
    ids=["expired login", "denied tools"],
)
def test_an_agent_that_cannot_work_stops_the_run_at_once(agent, monkeypatch, said, remedy):
    record = agent.as_claude(monkeypatch).cast(said).run()
    assert (outcome(record), record["exit"], len(agent.calls)) == (("agent_error", 0), 3, 1)
    assert remedy in record["detail"]


def test_a_result_counts_though_the_agent_never_exits(agent, monkeypatch):
    record = agent.as_claude(monkeypatch).cast(f"{CLAUDE_SOLVES}; sleep 200").run("--timeout", "99")
    assert (outcome(record), record["history"][0]["worker"]) == (("completed", 1), "finished")
