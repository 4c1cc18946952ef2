"""Hooks that the first release installed still work, also in a chat that it left half way.

The editors are scripted. The commands and the stored files are written out here, and not taken
from the source, so that a change to them fails.
"""

import json
import subprocess
import sys

import pytest

from tests.editor.scripted_editor import DONE, PROJECT, START
from tests.support.steering import folder_of

EVENTS = {
    "claude": ["UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "Stop", "SessionEnd"],
    "cursor": [
        "beforeSubmitPrompt",
        "beforeReadFile",
        "afterFileEdit",
        "afterAgentResponse",
        "stop",
    ],
}
SETTINGS_FILES = {"claude": ".claude/settings.json", "cursor": ".cursor/hooks.json"}
CONVERSATION_KEYS = {"claude": "session_id", "cursor": "conversation_id"}


@pytest.fixture(autouse=True)
def project(repo):
    repo.commit(PROJECT)


def call(repo, editor, event, **payload):
    """Run the command that is in users' settings, and return its answer."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", "tilldone.editor.hook", editor, event],
        cwd=repo.root,
        input=json.dumps({CONVERSATION_KEYS[editor]: "one", **payload}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "did nothing" not in done.stderr and "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout or "{}")


def seen_in_this_turn():
    lines = (folder_of() / "chat.jsonl").read_text().splitlines()
    return [(fact["kind"], fact["target"]) for fact in map(json.loads, lines)]


@pytest.mark.parametrize("editor", EVENTS)
def test_every_released_event_is_still_installed(repo, editor):
    assert repo.tilldone("hooks", "install", editor).returncode == 0
    hooks = json.loads(repo.read(SETTINGS_FILES[editor]))["hooks"]
    for event in EVENTS[editor]:
        assert f"-P -m tilldone.editor.hook {editor} {event}" in json.dumps(hooks[event])


def test_every_event_of_claude_code_is_still_acted_on(repo):
    started = call(repo, "claude", "UserPromptSubmit", prompt=START)
    assert "RALPH-001" in started["systemMessage"]
    assert started["hookSpecificOutput"]["hookEventName"] == "UserPromptSubmit"
    assert "Answer with 42" in started["hookSpecificOutput"]["additionalContext"]

    repo.write({"answer.txt": "41\n"})
    edit = {"tool_name": "Write", "tool_input": {"file_path": "answer.txt"}}
    assert call(repo, "claude", "PostToolUse", **edit) == {}
    failure = {"tool_name": "Bash", "tool_input": {"command": "make"}, "error": "No makefile"}
    assert call(repo, "claude", "PostToolUseFailure", **failure) == {}
    assert seen_in_this_turn()[-2:] == [("edit", "answer.txt"), ("shell", "make")]

    sent_back = call(repo, "claude", "Stop", last_assistant_message=DONE)
    assert sent_back["decision"] == "block" and "the answer is not 42" in sent_back["reason"]

    call(repo, "claude", "SessionEnd")
    assert repo.record("status")["detail"] == "The chat was stopped."


def test_every_event_of_cursor_is_still_acted_on(repo):
    started = call(repo, "cursor", "beforeSubmitPrompt", prompt=START)
    assert started["continue"] is True and "RALPH-001" in started["user_message"]
    assert "Answer with 42" in started["additional_context"]

    read = call(repo, "cursor", "beforeReadFile", file_path="check.sh", content="true")
    assert read == {"permission": "allow"}
    repo.write({"answer.txt": "41\n"})
    assert call(repo, "cursor", "afterFileEdit", file_path="answer.txt") == {}
    assert seen_in_this_turn()[-2:] == [("read", "check.sh"), ("edit", "answer.txt")]

    assert call(repo, "cursor", "afterAgentResponse", text=DONE) == {}
    sent_back = call(repo, "cursor", "stop", status="completed")
    assert "the answer is not 42" in sent_back["followup_message"]
    assert repo.record("status")["history"][0]["promised"]


def test_a_turn_that_the_release_stored_is_finished(repo):
    call(repo, "cursor", "beforeSubmitPrompt", prompt=START)
    seen = folder_of() / "chat.jsonl"
    facts = [
        {"kind": "read", "target": "the prompt", "size": 2000},
        {"kind": "edit", "target": "answer.txt", "size": 0, "failure": "", "content": 7},
        {"said": DONE},
    ]
    seen.write_text("".join(f"{json.dumps(fact)}\n" for fact in facts))
    binding = {
        "editor": "cursor",
        "conversation": "stored",
        "run": "RALPH-001",
        "resumes": 0,
        "seen": str(seen),
        "context_log": str(repo.root / ".ralph/context-log.md"),
        "transcript_offset": 0,
        "tokens": 0,
        "briefed": False,
    }
    repo.write({".git/tilldone-chat.json": json.dumps(binding), "answer.txt": "42\n"})

    assert call(repo, "cursor", "stop", conversation_id="stored", status="completed") == {}
    record = repo.record("status")
    assert (record["completed"], record["usage"]["input"]) == (True, 500)
    assert not (repo.root / ".git/tilldone-chat.json").exists()
