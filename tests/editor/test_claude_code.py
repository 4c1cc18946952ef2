"""The hooks in the real Claude Code, against a scripted model."""

import json
import subprocess
import time

import pytest

from tests.editor.scripted_editor import CONTINUE, DONE, PROJECT, START, prepare
from tests.support.real_agents import Stage

CLAUDE = ["claude", "-p", "--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
FIX = [{"shell": "echo 42 > answer.txt"}, {"text": DONE}]


@pytest.fixture
def stage(tmp_path, monkeypatch):
    stage = Stage(tmp_path / "stage", "claude")
    monkeypatch.setenv("TILLDONE_STATE_DIR", stage.env["TILLDONE_STATE_DIR"])
    return stage


def say(stage, repo, prompt, script, *flags):
    done = stage.run([*CLAUDE, *flags], script, cwd=repo.root, input=prompt)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_chat_is_held_until_verify_and_the_gate_agree(repo, stage):
    prepare(repo, "claude", files={"RALPH_TASK.md": PROJECT["RALPH_TASK.md"] + "- [ ] It is 42\n"})
    read = {"name": "Read", "input": {"file_path": str(repo.root / "check.sh")}}
    verdict = {"verdict": "APPROVED", "tests_pass": True, "goal_met": True, "evidence": "It is."}
    script = {
        "StructuredOutput": [{"answer": verdict | {"blockers": []}}],
        "": [{"calls": [read]}, {"shell": "echo 41 > answer.txt"}, {"text": DONE}, *FIX],
    }
    say(stage, repo, START, script)
    record = repo.record("status")
    assert (record["completed"], record["iterations"]) == (True, 2)
    assert record["gate"]["verdict"] == "APPROVED"
    assert not record["usage"].get("estimated")
    asked = [json.dumps(request["messages"]) for request in stage.requests()]
    assert "Answer with 42" in asked[0] and "The promise was made, but verify fails" in asked[3]
    assert f"check.sh: {len(PROJECT['check.sh'])} bytes" in repo.read(".ralph/context-log.md")


def test_a_chat_that_only_mentions_ralph_ends_as_usual(repo, stage):
    prepare(repo, "claude")
    say(stage, repo, "How do I start a Ralph loop?", [{"shell": "ls"}, {"text": "Like so."}])
    assert len(stage.requests()) == 2
    assert repo.git("status", "--porcelain", "--ignored") == ""


def test_a_chat_that_fails_in_the_gutter_is_taken_over_by_a_new_one(repo, stage):
    long_task = PROJECT["RALPH_TASK.md"] + "Think hard about it.\n" * 600
    prepare(repo, "claude", files={"RALPH_TASK.md": long_task})
    circles = [{"shell": "echo 1 > answer.txt; sh check.sh"}] * 3
    refused = {"status": 400, "body": {"error": {"message": "No"}}}
    script = [*circles, {"text": "No luck."}, {"shell": "touch begun"}, refused]
    stage.run(CLAUDE, script, cwd=repo.root, input=START)
    asked = [json.dumps(request["messages"]) for request in stage.requests()]
    assert "RALPH-001-prompt.md" in asked[0] and "fresh conversation" in asked[4]
    assert repo.read(".ralph/runs/RALPH-001-prompt.md").count("Think hard") == 600
    failed = repo.record("status")
    assert failed["stop_reason"] == "agent_error"
    assert "API Error: 400 No" in json.dumps(failed)
    assert failed["usage"]["output"] == 100  # five requests, the failed turn's among them
    say(stage, repo, CONTINUE, FIX)
    record = repo.record("status")
    assert (record["id"], record["completed"], record["iterations"]) == ("RALPH-001", True, 2)
    assert "begun" in record["history"][-1]["files_changed"]


def test_an_interrupted_turn_frees_the_chat(repo, stage):
    prepare(repo, "claude")
    wait = {"shell": "echo 1 > answer.txt; sleep 100"}
    flags = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    chat = subprocess.Popen(
        stage.command([*CLAUDE, *flags], [wait, {"text": "Paris."}]),
        cwd=repo.root,
        env=stage.env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def send(**message):
        print(json.dumps(message), file=chat.stdin, flush=True)

    def result():
        return next(line for line in chat.stdout if json.loads(line)["type"] == "result")

    with chat:
        send(type="user", message={"role": "user", "content": START})
        while repo.read("answer.txt") != "1\n" and chat.poll() is None:
            time.sleep(0.05)
        send(type="control_request", request_id="1", request={"subtype": "interrupt"})
        result()
        while not any("interrupted by user" in p.read_text() for p in stage.home.rglob("*.jsonl")):
            time.sleep(0.05)  # it writes its transcript a little later, but sooner than people type
        send(type="user", message={"role": "user", "content": "What is France's capital?"})
        assert "Paris." in result()
        assert len(stage.requests()) == 2
        record = repo.record("status")
    assert (record["stop_reason"], record["iterations"]) == ("interrupted", 0)
