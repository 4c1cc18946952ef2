"""What every adapter must do, with the real program against the scripted model server.

Cursor is the exception: scripted_cursor.py stands in for it. ACP is spoken by the real OpenCode.
"""

import json
import shlex
import sys
import time
from pathlib import Path

import pytest

from tests.agents.attending import PROMPT, staged
from tests.support.real_agents import Stage
from tilldone.agents.registry import NAMES
from tilldone.agents.transcript import replay
from tilldone.rules.stream import Context, Final, Spent, Text, ToolCall, ToolResult

PROMISE = "<promise>COMPLETE</promise>"
SCHEMA = {
    "type": "object",
    "properties": {"done": {"type": "boolean"}},
    "required": ["done"],
    "additionalProperties": False,
}
LOOPBACK = (
    "from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())"
)
OTHER_MODELS = {
    "codex": "gpt-5.5",
    "gemini": "gemini-2.5-flash",
    "opencode": "anthropic/claude-haiku-4-5",
    "acp": "anthropic/claude-haiku-4-5",
}
every_agent = pytest.mark.parametrize("agent", NAMES)


def only(*agents):
    return pytest.mark.parametrize("agent", agents)


@pytest.fixture
def stage(agent, tmp_path):
    stage = Stage(tmp_path / "stage", "opencode" if agent == "acp" else agent)
    if agent == "cursor":
        script = Path(__file__).with_name("scripted_cursor.py")
        words = [sys.executable, str(script), str(stage.folder / "script.json")]
        (stage.bin / "cursor-agent").write_text(f"#!/bin/sh\nexec {shlex.join(words)}\n")
        (stage.bin / "cursor-agent").chmod(0o755)
    return stage


@pytest.fixture
def play(agent, stage, repo):
    def play(script, **options):
        options.setdefault("args", ["opencode", "acp"] if agent == "acp" else [])
        return staged(stage, script, agent, repo.root, **options)

    return play


@every_agent
def test_a_worker_in_a_subfolder_edits_anywhere_runs_commands_and_is_counted(
    agent, stage, play, repo
):
    repo.write({"sub/file": "", ".ralph/keep": ""})
    (stage.bin / "python-of-the-project").symlink_to(Path(sys.executable).resolve())
    notes = repo.root / ".ralph/notes.md"
    test = f'python-of-the-project -c "{LOOPBACK}" && echo role=$TILLDONE_ROLE; exit 3'
    script = [
        {"text": f"I may say {PROMISE} later.", "write": [str(notes), "Noted.\n"]},
        {"shell": test},
        {"text": "All done. ✓"},
    ]
    seen = play(script, cwd="sub")

    turn = seen.turn
    assert (turn.message, turn.finished, turn.fault) == ("All done. ✓", True, None)
    assert notes.read_text() == "Noted.\n"
    assert repo.git("status", "--porcelain").splitlines() == ["?? .ralph/", "?? sub/"]
    edit, command = seen.all(ToolCall)
    assert (edit.kind, edit.target) == ("edit", str(notes))
    assert (command.kind, command.target) == ("shell", test)
    results = {result.id: result for result in seen.all(ToolResult)}
    assert not results[edit.id].failed
    assert results[command.id].failed
    assert "role=worker" in results[command.id].text
    assert PROMISE in seen.all(Text)[0].text
    assert seen.all(Spent)[-1].usage == turn.usage
    assert turn.usage.estimated == (agent == "acp")  # OpenCode tells it of the last request only
    if agent != "acp":
        given = 330 if agent == "qwen" else 300  # it takes what is written to the cache for input
        assert (turn.usage.input, turn.usage.output, turn.usage.cache_read) == (given, 60, 3000)
    if agent != "cursor":
        assert 0 < turn.usage.cost < 0.1
        assert PROMPT in json.dumps(stage.requests()[0])
        assert seen.all(Context)[-1].tokens in (1100, 1110)
    assert seen.all(Context)[-1].estimated == (agent == "cursor")
    replayed = list(replay(agent, seen.transcript))
    assert [event for event in replayed if isinstance(event, ToolCall)] == [edit, command]
    assert [event for event in replayed if isinstance(event, Final)] == [Final(turn.message)]


@every_agent
def test_a_judge_runs_tests_and_answers_in_json(agent, stage, play, repo):
    model = OTHER_MODELS.get(agent, "claude-haiku-4-5")
    script = [{"shell": "echo ran > proof"}, {"answer": {"done": True}}, {"text": "Answered."}]
    script = script if agent == "claude" else script[:2]
    turn = play(script, role="gate", schema=SCHEMA, model=model).turn

    assert turn.finished
    assert json.loads(turn.message) == {"done": True}
    assert repo.read("proof") == "ran\n"
    if agent in ("claude", "codex"):
        assert json.dumps(SCHEMA["properties"]) in json.dumps(stage.requests()[0])
    if agent != "cursor":
        assert model.rpartition("/")[2] in (stage.folder / "requests.jsonl").read_text()


@every_agent
def test_a_worker_that_is_ended_still_has_its_usage_and_claims_nothing(agent, play):
    script = [{"text": PROMISE, "shell": "true"}, {"shell": "touch started; sleep 60"}]
    turn = play(script, stop_at="started").turn

    assert turn.exit.stopped
    assert (turn.message, turn.finished, turn.fault) == ("", False, None)
    assert turn.usage.estimated == (agent in ("cursor", "acp"))
    assert turn.usage.tokens > 0
    if not turn.usage.estimated:
        assert turn.usage.tokens >= 120
        assert turn.usage.cost > 0


@every_agent
def test_a_refused_key_is_fatal_and_names_the_remedy(play):
    turn = play([{"status": 401}]).turn

    assert (turn.fault.kind, turn.finished, turn.usage.tokens) == ("fatal", False, 0)
    assert "log" in turn.fault.message.lower()


@only("gemini", "opencode", "qwen")  # test_through_the_loop.py has Claude Code and Codex
def test_a_missing_key_is_fatal(agent, stage, play):
    stage.env = {name: value for name, value in stage.env.items() if "API_KEY" not in name}
    assert play([{"status": 401}]).turn.fault.kind == "fatal"


@only("cursor", "opencode", "copilot")
def test_a_rate_limit_is_a_limit(play):
    turn = play([{"status": 429, "headers": {"retry-after": 0}}]).turn
    assert (turn.fault.kind, turn.finished) == ("limit", False)


@only("gemini")
def test_gemini_retries_as_often_as_its_settings_say(stage, play):
    assert play([{"status": 429}]).turn.fault.kind == "limit"
    assert len(stage.requests()) == 3


@only("gemini")
def test_gemini_is_not_left_to_sit_out_a_long_limit(play):
    wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "90s"}
    error = {"code": 429, "message": "Slow down", "details": [wait]}
    turn = play([{"status": 429, "body": {"error": error}}]).turn

    assert (turn.fault.kind, turn.exit.timed_out) == ("limit", False)
    assert turn.fault.until == pytest.approx(time.time() + 90, abs=60)


@only("claude", "codex")
def test_a_long_limit_ends_the_agent_and_says_until_when(agent, stage, play):
    resets = int(time.time()) + 3600
    headers = {"retry-after": 3600}
    if agent == "claude":  # as a subscription is told
        del stage.env["ANTHROPIC_API_KEY"]
        stage.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy"
        said = {"status": "rejected", "reset": resets, "representative-claim": "five_hour"}
        headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in said.items()}
    turn = play([{"status": 429, "headers": headers}]).turn

    assert (turn.fault.kind, turn.exit.timed_out) == ("limit", False)
    assert turn.fault.until == pytest.approx(resets, abs=100)


@only("claude", "codex")
def test_an_unreachable_server_is_an_outage(stage, play):
    nobody = "http://127.0.0.1:8766"  # the namespace is this test's own
    stage.env["ANTHROPIC_BASE_URL"] = nobody
    table = f'name="m",base_url="{nobody}",wire_api="responses",request_max_retries=0'
    provider = f"model_providers.m={{{table}}}"
    (stage.home / ".codex/config.toml").write_text(f'model_provider="m"\n{provider}\n')
    turn = play([{"text": "Never asked."}]).turn
    assert (turn.fault.kind, turn.exit.timed_out) == ("outage", False)


@only("claude", "codex", "gemini", "opencode", "copilot")
def test_a_full_context_is_an_overflow(agent, play):
    error = {"type": "invalid_request_error", "code": "context_length_exceeded"}
    error["message"] = "prompt is too long: 300000 tokens > 200000 maximum"
    step = {"status": 400, "body": {"type": "error", "error": error}}
    if agent == "codex":
        step = {"events": [{"type": "response.failed", "response": {"error": error}}]}
    assert play([step]).turn.fault.kind == "overflow"


@pytest.mark.parametrize(
    ("agent", "args"),
    [
        ("claude", ["--permission-mode", "dontAsk"]),
        ("codex", ["-s", "read-only"]),
        ("gemini", ["--approval-mode=default"]),
        ("opencode", ["--agent", "plan"]),
        ("copilot", ["--deny-tool=write"]),
        ("qwen", ["--approval-mode=default"]),
    ],
)
def test_the_users_arguments_win_and_denied_tools_are_fatal(play, repo, args):
    turn = play([{"write": [str(repo.root / "new"), "x\n"]}, {"text": "I cannot."}], args=args).turn

    assert not (repo.root / "new").exists()
    assert (turn.exit.code, turn.fault.kind) == (0, "fatal")
    assert "denied its tools" in turn.fault.message


@only("claude")
def test_one_refused_call_among_others_is_no_fault(play, tmp_path):
    script = [{"write": [str(tmp_path / "outside"), "x"]}, {"shell": "true"}, {"text": "Done."}]
    seen = play(script)

    assert [result.failed for result in seen.all(ToolResult)] == [True, False]
    assert (seen.turn.finished, seen.turn.fault) == (True, None)


@only("claude", "codex", "gemini", "copilot")
def test_an_argument_that_the_program_does_not_know_is_fatal(play):
    fault = play([{"text": "Never asked."}], args=["--no-such-flag"]).turn.fault
    assert fault.kind == "fatal"
    assert "--agent-arg" in fault.message


@only("codex")
def test_a_limit_on_money_is_not_ignored_for_a_model_with_no_price(play):
    fault = play([{"text": "Done."}], args=["-m", "home-made"], max_cost=1).turn.fault
    assert "No price is known for home-made" in fault.message


@only("gemini")
def test_a_second_real_program_works_through_acp(stage, repo):
    script = [{"write": ["made", "x\n"]}, {"text": "Done."}]
    turn = staged(stage, script, "acp", repo.root, args=["gemini", "--acp", "--skip-trust"]).turn

    assert (turn.message, turn.finished) == ("Done.", True)
    assert repo.read("made") == "x\n"
    assert (turn.usage.input, turn.usage.output, turn.usage.cache_read) == (200, 40, 2000)
