"""Every way that a run ends, through the real command with a scripted agent."""

import json
import re
import shlex
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.scripted import (
    CHURN,
    PROMISE,
    SOLVE,
    TRY,
    VERIFY,
    Scripted,
    claude_result,
    outcome,
    report,
    say,
    verdict,
)


@pytest.fixture
def agent(repo):
    return Scripted(repo)


KEYS = """format id timestamp goal iterations loop_done stop_reason code stagnated budget_exhausted
completed gate proof next usage branch worktree history"""
ENTRY_KEYS = "iteration summary progressed verify_exit_code files_changed commit"
CHEAT = f"echo 'exit 0' > check.sh; {PROMISE}"
SWING = "echo $((TILLDONE_ITERATION % 2 + 1)) > answer"
CHATTER = f"{TRY}; head -c 20000 /dev/zero | tr '\\0' x"  # 5,000 tokens

# The worker, flags, iterations, exit status and code.
STOPS = {
    "completed": (SOLVE, [], 1, 0, None),
    "verify_mismatch": (f"{TRY}; {report(0)}; {PROMISE}", [], 1, 1, "FT-RALPH-02"),
    "blocked": (say("<blocked>I need the key</blocked>"), [], 1, 1, None),
    "needs_review": (CHEAT, [], 2, 1, None),
    "gate_rejected": (SOLVE, ["--fierce"], 3, 1, None),
    "stuck": ("echo Hm.", [], 1, 1, "FT-RALPH-01"),
    "stagnation": (SWING, [], 5, 1, None),
    "gutter": (CHURN, [], 6, 1, None),
    "budget_exhausted": (CHATTER, ["--budget", "+8k"], 2, 1, None),
    "max_iterations": (TRY, ["--max-iter=3"], 3, 1, "FT-RALPH-03"),
    "agent_error": ("echo Segfault >&2; exit 1", [], 3, 3, None),
}


@pytest.mark.parametrize("reason", STOPS)
def test_each_stop_has_its_exit_status_code_and_whole_record(agent, repo, reason):
    worker, flags, iterations, status, code = STOPS[reason]
    head = repo.git("rev-parse", "HEAD")
    record = agent.cast(worker, gate=verdict("Explain it.")).run(*flags)
    assert outcome(record) == (reason, iterations)
    assert (record.pop("exit"), record["code"], record["format"]) == (status, code, 1)
    assert set(KEYS.split()) <= set(record)
    assert record["completed"] is (reason == "completed")
    assert record["stagnated"] is (reason == "stagnation")
    assert record["budget_exhausted"] is (reason == "budget_exhausted")
    assert record["loop_done"] is (reason in ("completed", "needs_review", "gate_rejected"))
    assert datetime.fromisoformat(record["timestamp"]).tzinfo
    assert [entry["iteration"] for entry in record["history"]] == [*range(1, iterations + 1)]
    assert all(set(ENTRY_KEYS.split()) <= set(entry) for entry in record["history"])
    assert sum(call.startswith("worker") for call in agent.calls) == iterations
    assert record["next"] in record.pop("shown")
    assert json.loads(repo.read(".ralph/runs/RALPH-001.json")) == record
    assert repo.git("rev-parse", record["branch"]) == record["history"][-1]["commit"]
    assert Path(record["worktree"]).is_dir()
    assert (repo.git("rev-parse", "HEAD"), repo.read("answer")) == (head, "0\n")


def printed(record, purpose):
    return shlex.split(re.search(rf"^  tilldone (.+?) +# {purpose}", record["shown"], re.M)[1])


def test_changed_checks_are_shown_and_a_printed_command_allows_them(agent, repo):
    record = agent.cast(CHEAT).run("--max-iter", "2")
    assert "+exit 0" in record["shown"]
    assert "check.sh" in agent.prompt("worker-2").partition("about the last iteration")[2]
    record = agent.tilldone(*printed(record, "if they are right"))
    assert (outcome(record), record["status"]) == (("completed", 2), "completed")
    assert agent.tilldone("accept")["exit"] == 0
    assert repo.git("show", "HEAD:check.sh") == "exit 0"


@pytest.mark.parametrize("limit", [["--max-iter", "1"], ["--budget", "4k"]])
def test_the_printed_resume_command_raises_the_limit_and_the_record_shows_it(agent, limit):
    stopped = agent.cast(CHATTER, SOLVE).run(*limit)
    assert outcome(agent.tilldone("resume")) == (stopped["stop_reason"], 1)
    record = agent.tilldone(*printed(stopped, "go on"))
    assert outcome(record) == ("completed", 2)
    assert record["resumes"][-1] != record["resumes"][0]
    assert record["usage"]["tokens"] > stopped["usage"]["tokens"]


def test_a_corrected_verify_judges_the_work_that_is_there(agent):
    assert outcome(agent.run("--max-iter", "1", verify="grep -qx 24 answer"))[0] == "max_iterations"
    record = agent.tilldone("resume", "--verify", VERIFY)
    assert (outcome(record), agent.calls) == (("completed", 1), ["worker-1"])
    assert record["resumes"][0]["verify"] == VERIFY


def test_a_mistyped_verify_leaves_the_run_as_it_was(agent):
    agent.cast(TRY, SOLVE).run("--max-iter", "1")
    before = agent.repo.record("status")
    assert agent.tilldone("resume", "--verify", "grpe -q 42 answer", "--max-iter", "3")["exit"] == 2
    assert agent.repo.record("status") == before
    assert outcome(agent.tilldone("resume", "--max-iter", "2")) == ("completed", 2)


def test_a_corrected_verify_that_still_fails_goes_to_a_new_worker(agent):
    agent.cast(say("<blocked>Verify can never pass</blocked>"), SOLVE).run(verify="false")
    assert outcome(agent.tilldone("resume", "--verify", VERIFY)) == ("completed", 2)
    assert "the answer is 0" in agent.prompt("worker-2")


def test_an_edit_to_the_task_file_is_named_as_left_out(agent):
    agent.repo.commit({"NOTES.md": "Fix the typo in this file: teh\n"})
    agent.cast("echo 'Fix the typo in this file: the' > NOTES.md")
    record = agent.run("--max-iter", "2", goal="NOTES.md", verify="! grep -q teh NOTES.md")
    assert record["shown"].count("Note: NOTES.md is the task file") == 1
    assert "NOTES.md is the task file" in agent.repo.tilldone("status").stdout


def test_a_ticked_box_is_no_edit_to_the_task_file(agent):
    agent.repo.commit({"NOTES.md": "- [ ] Find the answer\n"})
    record = agent.cast(f"echo '- [x] Find the answer' > NOTES.md; {SOLVE}").run(goal="NOTES.md")
    assert record["completed"] and "is the task file" not in record["shown"]


def test_a_tolerated_false_report_becomes_one_sign(agent):
    lie = f"{TRY}; {report(0)}"
    record = agent.cast(lie, lie, SOLVE).run("--on-mismatch", "continue")
    assert outcome(record) == ("completed", 3)
    assert agent.prompt("worker-3").count("Report only what you ran") == 1
    assert record["shown"].count("new sign") == 1


def test_a_flaky_verify_costs_no_iteration_and_then_has_to_pass_three_times(agent):
    runs = agent.folder / "runs"
    flaky = f"echo x >> {runs}; test $(wc -l < {runs}) != 2 && {VERIFY}"
    record = agent.cast(f"{SOLVE}; {report(0)}").run(verify=flaky)
    assert (outcome(record), record["flaky"]) == (("completed", 1), True)
    assert agent.calls == ["worker-1"]
    assert len(runs.read_text().split()) >= 1 + 2 + 3  # baseline, both checkouts, proof


def test_one_lucky_pass_of_a_check_that_names_no_tests_is_not_enough(agent):
    runs = agent.folder / "runs"
    lucky = f"echo x >> {runs}; test $(wc -l < {runs}) = 2"
    record = agent.cast(SOLVE).run("--max-iter", "1", verify=lucky)
    assert not record["completed"]


def test_a_near_miss_is_explained_to_the_next_worker(agent):
    record = agent.cast(SOLVE, say("<promise>All Green</promise>")).run("--promise", "ALL GREEN")
    assert outcome(record) == ("completed", 2)
    assert '"COMPLETE", which is not the promise' in agent.prompt("worker-2")


def test_a_worker_is_cut_off_at_the_reserve_and_the_closing_gate_gives_the_blockers(agent):
    agent.cast(f"{CHATTER}; sleep 200", gate=verdict("The answer is wrong."))
    record = agent.run("--budget", "6500", verify="true")
    assert (outcome(record), agent.calls) == (("budget_exhausted", 1), ["worker-1", "gate-1"])
    assert (record["history"][0]["worker"], record["usage"]["estimated"]) == ("cut_off", True)
    assert record["history"][0]["files_changed"] == ["answer"]
    assert record["gate"]["blockers"] == ["The answer is wrong."]
    assert "  - The answer is wrong." in record["shown"]


def test_the_time_limit_cuts_a_worker_off(agent):
    record = agent.cast("sleep 200").run("--max-time", "2s")
    assert (record["stop_reason"], record["exit"]) == ("budget_exhausted", 1)
    assert "--max-time" in record["shown"]


def test_money_is_counted_from_what_the_agent_reports(agent, monkeypatch):
    agent.as_claude(monkeypatch).cast(f"{TRY} >&2; {claude_result('Hm.', total_cost_usd=0.3)}")
    record = agent.run("--max-cost", "0.5")
    assert (outcome(record), record["usage"]["cost"]) == (("budget_exhausted", 2), 0.6)
