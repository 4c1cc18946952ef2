"""Cursor's hooks, with scripted payloads. Cursor itself is not run."""

import json
import subprocess
import sys

import pytest

from tests.editor.scripted_editor import CONTINUE, DONE, START, ScriptedCursor, fire, prepare

CRITERIA = {"RALPH_TASK.md": "---\ntest_command: sh check.sh\n---\n# Answer\n- [ ] It is 42\n"}
APPROVAL = {"verdict": "APPROVED", "tests_pass": True, "goal_met": True, "evidence": "Yes."}


@pytest.fixture
def chat(repo):
    prepare(repo, "cursor")
    return ScriptedCursor(repo)


def test_a_false_claim_is_sent_back_and_proven_work_can_be_accepted(repo, chat):
    started = chat.submit(START)
    assert started["continue"] and "Answer with 42" in started["additional_context"]
    assert chat.read("notes.txt", "x" * 1234) == {"permission": "allow"}
    assert "notes.txt: 1,234 bytes" in repo.read(".ralph/context-log.md")
    chat.edit("answer.txt", "41\n")
    repo.tilldone("sign", "Count on your fingers")
    followup = chat.finish(DONE)
    assert "the answer is not 42" in followup and "Count on your fingers" in followup
    assert chat.submit(followup) == {"continue": True}
    chat.edit("answer.txt", "42\n")
    assert chat.finish(DONE) is None
    record = repo.record("status")
    assert (record["completed"], record["iterations"]) == (True, 2)
    assert "notes.txt: 1,234 bytes" in repo.read(".ralph/context-log.md")
    assert chat.finish() is None
    accepted = repo.tilldone("accept")
    assert accepted.returncode == 0, accepted.stderr
    assert repo.git("show", "HEAD:answer.txt") == "42"


def test_the_first_turn_gets_the_signs_once_by_a_documented_way(repo, chat):
    repo.tilldone("sign", "Count on your fingers")
    assert chat.fire("postToolUse", tool_name="Read") == {}
    chat.submit(START)
    assert ScriptedCursor(repo, "two").fire("postToolUse", tool_name="Read") == {}
    given = chat.fire("postToolUse", tool_name="Read")["additional_context"]
    assert "Count on your fingers" in given and "Answer with 42" in given
    assert chat.fire("postToolUse", tool_name="Read") == {}


def test_weakening_the_check_does_not_complete_and_the_user_is_told(repo, chat):
    chat.submit(START)
    chat.edit("check.sh", "true\n")
    assert "iteration 2" in chat.finish(DONE)
    assert "is not done: needs_review" in chat.finish(DONE)
    assert chat.finish(DONE) is None


def test_other_chats_and_mere_mentions_are_left_alone(repo, chat):
    other = ScriptedCursor(repo, "two")
    assert chat.submit("What is a Ralph loop?") == {"continue": True}
    assert chat.read("answer.txt", "0") == {"permission": "allow"}
    assert chat.finish() is None
    assert repo.git("status", "--porcelain", "--ignored") == ""
    chat.submit(START)
    assert other.submit("stop") == {"continue": True}
    other.read("private.txt", "secret")
    assert other.finish(DONE) is None and other.finish(status="aborted") is None
    assert "Another chat has RALPH-001" in other.submit(START)["user_message"]
    assert other.finish() is None
    assert "private.txt" not in repo.read(".ralph/context-log.md")
    assert "iteration 1 " in chat.finish()  # it did nothing, and may never have seen the prompt
    assert chat.finish() is None
    assert repo.record("status")["stop_reason"] == "stuck"


@pytest.mark.parametrize("how", ["aborted", "said", "discarded", "uninstalled"])
def test_the_user_can_end_the_loop_and_keeps_the_files(repo, chat, how):
    chat.submit(START)
    chat.edit("answer.txt", "7\n")
    if how == "aborted":
        assert chat.finish(status="aborted") is None
    elif how == "said":
        assert chat.submit("Stop!")["continue"]
    elif how == "discarded":
        repo.tilldone("discard")
    else:
        repo.tilldone("hooks", "uninstall", "cursor")
        repo.tilldone("hooks", "install", "cursor")
    assert chat.finish() is None
    assert repo.record("status")["stop_reason"] == "interrupted"
    assert repo.read("answer.txt") == "7\n"


def test_a_turn_that_ends_in_an_error_ends_the_loop_until_it_is_continued(repo, chat):
    chat.submit(START)
    assert chat.finish(status="error") is None
    assert repo.record("status")["stop_reason"] == "agent_error"
    assert chat.submit(CONTINUE)["continue"]
    assert repo.record("status")["stop_reason"] is None


@pytest.mark.parametrize(("cause", "words"), [("reads", CONTINUE), ("circles", START)])
def test_a_polluted_chat_is_told_so_and_a_new_one_takes_over(repo, chat, cause, words):
    chat.submit(START)
    chat.read("first.txt", "x" * 400_000)
    chat.edit("answer.txt", "1\n")
    assert "fresh conversation" not in chat.finish()
    if cause == "reads":
        chat.read("second.txt", "x" * 400_000)
    for content in "2" if cause == "reads" else "2323":
        chat.edit("answer.txt", content)
    assert "fresh conversation" in chat.finish()
    fresh = ScriptedCursor(repo, "two")
    assert "iteration 3" in fresh.submit(words)["additional_context"]
    assert chat.finish(DONE) is None
    fresh.edit("answer.txt", "42\n")
    assert fresh.finish(DONE) is None
    record = repo.record("status")
    assert (record["id"], record["completed"]) == ("RALPH-001", True)


def test_a_typed_goal_keeps_to_the_settings_and_goes_on_only_when_asked(repo, chat):
    repo.commit({"tilldone.toml": 'verify = "sh check.sh"\nmax_iter = 1\n'})
    assert "find the answer" in chat.submit("Start a Ralph loop to find the answer")["user_message"]
    chat.edit("answer.txt", "1\n")
    assert chat.finish() is None
    assert repo.record("status")["stop_reason"] == "max_iterations"
    assert "iteration 2 of at most 2" in chat.submit(CONTINUE)["additional_context"]


def test_the_configured_agent_judges_the_criteria(repo, chat):
    judge = f"echo '{json.dumps(APPROVAL | {'blockers': []})}'"
    repo.commit(CRITERIA | {"tilldone.toml": f"agent_cmd = {json.dumps(judge)}\n"})
    assert "none can run" not in chat.submit(START)["user_message"]
    chat.edit("answer.txt", "42\n")
    transcript = repo.root.parent / "transcript.jsonl"
    said = {"role": "assistant", "message": {"content": [{"type": "text", "text": DONE}]}}
    transcript.write_text(f"[]\nnot json\n{json.dumps(said)}\n")
    assert chat.fire("stop", status="completed", transcript_path=str(transcript)) == {}
    record = repo.record("status")
    assert record["completed"] and record["gate"]["verdict"] == "APPROVED"


def test_a_missing_judge_is_named_at_the_start_and_never_counts_as_approval(repo, chat):
    repo.commit(CRITERIA)
    assert "none can run" in chat.submit(START)["user_message"]
    chat.edit("answer.txt", "42\n")
    assert "is not done: agent_error" in chat.finish(DONE)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"RALPH_TASK.md": None}, "no RALPH_TASK.md"),
        ({"RALPH_TASK.md": "# Be good\n"}, "none can run"),
        ({"RALPH_TASK.md": "---\ntest_command: no-such-program\n---\nGo\n"}, "no-such-program"),
        ({"tilldone.toml": "max_cost = 5\n"}, "reports no cost"),
    ],
)
def test_a_loop_that_cannot_start_says_why_and_leaves_no_run(repo, chat, files, said):
    repo.commit(files)
    assert said in chat.submit(START)["user_message"]
    assert chat.finish() is None
    assert "no runs yet" in repo.tilldone("status").stdout


def test_hooks_do_nothing_in_our_own_agents_or_twice_in_cursor(repo, chat, monkeypatch):
    prepare(repo, "claude")
    payload = chat.common | {"session_id": "one", "prompt": START}
    assert fire(repo, "claude", "UserPromptSubmit", payload) == {}
    monkeypatch.setenv("TILLDONE_ROLE", "worker")
    assert chat.submit(START) == {"continue": True}
    assert "no runs yet" in repo.tilldone("status").stdout


def test_scripted_claude_code_waiting_for_a_background_task_has_not_made_an_attempt(repo):
    prepare(repo, "claude")
    fire(repo, "claude", "UserPromptSubmit", {"session_id": "one", "prompt": START})
    stop = {"session_id": "one", "background_tasks": [{"id": "1"}]}
    assert fire(repo, "claude", "Stop", stop | {"last_assistant_message": "Waiting."}) == {}
    repo.write({"answer.txt": "1"})
    answer = fire(repo, "claude", "Stop", stop | {"last_assistant_message": DONE})
    assert answer["decision"] == "block" and "iteration 2" in answer["reason"]


def test_a_fault_of_ours_lets_the_user_go_on(repo, chat, tmp_path):
    for payload in ("", "[1]", '{"conversation_id": 1, "workspace_roots": 5}'):
        assert fire(repo, "cursor", "beforeReadFile", payload) == {"permission": "allow"}
    chat.submit(START)
    binding = json.loads(repo.read(".git/tilldone-chat.json"))
    journal = tmp_path / binding["seen"].replace("chat.jsonl", "journal.jsonl")
    journal.write_text(journal.read_text() + "rubbish\nrubbish\n")
    assert chat.submit("How is it going?")["continue"]
    assert chat.finish() is None


def test_a_read_in_a_live_loop_imports_nothing_heavy(repo, chat):
    chat.submit(START)
    done = subprocess.run(
        [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "tilldone.editor.hook",
            "cursor",
            "beforeReadFile",
        ],
        input=json.dumps(chat.common | {"file_path": "a.txt", "content": "a"}),
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "a.txt" in repo.read(".ralph/context-log.md") and "json" in imported
    assert not imported & {"msgspec", "click", "subprocess", "dataclasses", "tilldone.errors"}
