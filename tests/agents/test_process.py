"""Attending a process, with scripted programs in the agents' place."""

import json
import os
import sys
import tracemalloc

import pytest

from tests.agents.attending import PROMPT, here
from tilldone.agents import command
from tilldone.agents.claude import Claude
from tilldone.agents.own import Reply, adapter_of
from tilldone.agents.registry import NAMES, adapter_for, installed
from tilldone.agents.transcript import replay
from tilldone.errors import BadInput
from tilldone.rules.stream import Final, Text
from tilldone.rules.usage import Usage

PROMISE = "<promise>COMPLETE</promise>"
RESULT = {"type": "result", "result": "Done."}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    """Put a shell script on PATH under an agent's name."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    def put(name, *lines):
        said = (f"cat <<'E'\n{json.dumps(x)}\nE" if isinstance(x, dict) else x for x in lines)
        (tmp_path / "bin" / name).write_text("\n".join(["#!/bin/sh", *said, ""]))
        (tmp_path / "bin" / name).chmod(0o755)

    return put


def test_a_command_gets_the_prompt_and_its_stdout_is_the_message(root):
    turn = here("command", root, args=["cat; echo noise >&2"]).turn

    assert (turn.message, turn.finished, turn.fault) == (PROMPT, True, None)
    assert turn.usage == Usage(input=5, output=5, estimated=True)


def test_a_command_is_told_its_job_and_runs_in_the_subfolder(root):
    line = (
        'echo $TILLDONE_ROLE $TILLDONE_ITERATION $TILLDONE_TASK_ID $TILLDONE_PROMISE "${PWD##*/}"'
    )
    job = {"role": "gate", "iteration": 4, "task_id": "T1", "promise": "OK", "cwd": "sub"}
    turn = here("command", root, args=[f'{line}; cat "$TILLDONE_PROMPT_FILE"'], **job).turn
    assert turn.message == f"gate 4 T1 OK sub\n{PROMPT}"


def test_further_arguments_stay_words(root):
    turn = here("command", root, args=["printf '[%s]'\n", "a b", "$(touch x); '"]).turn
    assert turn.message == "[a b][$(touch x); ']"


def test_a_command_that_times_out_keeps_its_message(root):
    turn = here("command", root, args=["echo so far; sleep 60"], timeout=2).turn
    assert (turn.exit.timed_out, turn.message, turn.finished) == (True, "so far\n", False)


@pytest.mark.parametrize(("said", "finished"), [(PROMISE, True), (f"{PROMISE} is due", False)])
def test_a_silent_command_is_ended_only_after_a_claim(root, monkeypatch, said, finished):
    monkeypatch.setattr(command, "SILENCE_SECONDS", 0.1)
    line = f"echo '{said}'; sleep 100"
    turn = here("command", root, args=[line], timeout=60 if finished else 1).turn
    assert (turn.finished, turn.exit.timed_out) == (finished, not finished)


def call_of(tool):
    use = {"type": "tool_use", "id": "1", "name": tool, "input": {}}
    return {"type": "assistant", "message": {"content": [use]}}


@pytest.mark.parametrize(
    ("agent", "lines", "ended"),
    [
        ("claude", [call_of("Read")], True),
        ("claude", [call_of("Bash")], False),
        ("claude", [call_of("Agent")], False),  # it gets the time of a command as well
        ("command", [], False),
    ],
)
def test_silence_ends_an_agent_unless_a_command_may_be_running(root, scripted, agent, lines, ended):
    scripted("claude", *lines, f"sleep {60 if ended else 2}", RESULT)
    turn = here(agent, root, args=["claude"], idle_timeout=1, command_timeout=60).turn
    assert (turn.finished, turn.exit.timed_out, len(turn.notes)) == (not ended, ended, int(ended))


def test_a_crash_is_no_fault_and_its_reason_is_kept(root):
    turn = here("command", root, args=["echo 'rate limit, 429' | tee /dev/stderr; exit 1"]).turn
    assert (turn.finished, turn.fault, turn.error) == (False, None, "rate limit, 429")


@pytest.mark.parametrize("agent", [*NAMES, "command"])
def test_a_missing_program_is_fatal_and_names_the_remedy(root, agent):
    fault = here(agent, root, args=["no-such-program"]).turn.fault
    assert fault.kind == "fatal"
    assert "not installed" in fault.message
    assert adapter_for(agent).install in fault.message


def test_an_agent_that_lingers_after_its_result_is_ended_and_counts(root, scripted, monkeypatch):
    monkeypatch.setattr(Claude, "grace", 0.1)
    scripted("claude", RESULT, "while echo still here; do sleep 0.05; done")
    turn = here("claude", root).turn
    assert (turn.exit.stopped, turn.finished, turn.message) == (True, True, "Done.")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (RESULT, "Done."),
        (f"printf '%s' '{json.dumps(RESULT)}'", "Done."),
        ("echo I hit the rate limit in the tests.", "I hit the rate limit in the tests.\n"),
        ({"done": True}, '{"done": true}\n'),
        ({"type": "result", "result": "Half a pair: \ud83d"}, "Half a pair: ?"),
    ],
)
def test_claude_needs_nothing_but_its_answer(root, scripted, line, message):
    scripted("claude", line)
    turn = here("claude", root).turn
    assert (turn.message, turn.finished, turn.fault) == (message, True, None)
    assert turn.usage.estimated


def test_codex_needs_nothing_but_its_core_events(root, scripted):
    usage = {"input_tokens": 30, "cached_input_tokens": 20, "output_tokens": 5}
    scripted(
        "codex",
        {"type": "error", "message": "Reconnecting... 2/5 (unexpected status 500)"},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Done."}},
        {"type": "turn.completed", "usage": usage},
    )
    turn = here("codex", root).turn
    assert (turn.message, turn.finished, turn.fault) == ("Done.", True, None)
    assert turn.usage == Usage(input=10, output=5, cache_read=20)


def test_an_expired_login_is_fatal_even_with_exit_status_0(root, scripted):
    scripted("claude", {**RESULT, "is_error": True, "result": "Invalid API key · Run /login"})
    turn = here("claude", root).turn
    assert (turn.fault.kind, turn.finished, turn.message) == ("fatal", False, "")


@pytest.mark.parametrize(("work", "kind"), [("true", "fatal"), ("echo x > made", None)])
def test_a_denial_is_fatal_only_if_nothing_was_done(root, scripted, work, kind):
    scripted("claude", work, {**RESULT, "permission_denials": [{"tool_name": "Write"}]})
    fault = here("claude", root).turn.fault
    assert (fault and fault.kind) == kind


@pytest.mark.parametrize("streams", [True, False])
def test_a_limit_in_a_file_that_the_agent_read_is_a_timeout_and_no_wait(root, scripted, streams):
    text = "Claude AI usage limit reached|1760000400"
    block = {"type": "tool_result", "tool_use_id": "1", "content": text, "is_error": True}
    said = {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}
    events = [{"type": "user", "message": {"content": [block]}}, said]
    scripted("claude", *(events if streams else [f"echo '{text}'"]), "sleep 60")
    turn = here("claude", root, timeout=1).turn
    assert (turn.exit.timed_out, turn.fault) == (True, None)


@pytest.mark.parametrize("agent", ["command", "claude"])
@pytest.mark.parametrize("flood", ["cat /dev/zero", "yes", """yes '{"type":"new"}'"""])
def test_a_flood_keeps_memory_flat_and_the_final_message(root, scripted, agent, flood):
    scripted("claude", f"{flood} | head -c 75000000", RESULT)
    tracemalloc.start()
    try:
        seen = here(agent, root, args=["claude"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    seen.transcript.unlink()

    assert "Done." in seen.turn.message[-20:]
    assert len(seen.turn.message) <= 256 * 1024
    assert peak < 30e6


def test_an_agent_of_ones_own_gives_the_command_and_reads_the_output(root):
    class Shouter:
        name = "shouter"

        def command(self, request):
            return [sys.executable, "-c", f"print({request.role!r}, input())"]

        def read(self, output):
            return Reply(output.upper(), Usage(input=7, cost=0.5))

    seen = here(adapter_of(Shouter()), root)

    assert seen.turn.message == f"worker {PROMPT}\n".upper()
    assert seen.turn.usage == Usage(input=7, cost=0.5)
    assert Text(f"worker {PROMPT}") in replay("shouter", seen.transcript)
    assert Final(f"worker {PROMPT}\n") in replay("command", seen.transcript)


def test_installed_agents_come_in_order_of_preference(scripted):
    assert installed() == []
    for program in ("opencode", "agent", "codex"):
        scripted(program)
    assert installed() == ["codex", "opencode"]


def test_an_unknown_agent_is_bad_input_that_lists_the_names():
    with pytest.raises(
        BadInput, match="claude, codex, cursor, gemini, opencode, copilot, qwen, acp"
    ):
        adapter_for("registry")
