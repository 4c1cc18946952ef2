"""In a copy of the checkout, each real program is the agent that the user set up, and is counted.

Cursor is left out, since it does not install. test_agent_settings.py covers what it is given.
"""

import json
import sys
from pathlib import Path

import pytest

from tests.agents.attending import staged
from tests.support import scripted_mcp
from tests.support.outside import need
from tests.support.real_agents import URL, Stage
from tests.support.repos import TILLDONE
from tilldone.rules.stream import Context, Denied, Spent, ToolResult

MCP = {"command": sys.executable, "args": [scripted_mcp.__file__]}
HOOK = {"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": "exit 1"}]}}
RULES = {  # by which a project forbids `touch`
    "codex": {".codex/rules/team.rules": 'prefix_rule(pattern=["touch"], decision="forbidden")\n'},
    "gemini": {".gemini/settings.json": json.dumps({"tools": {"exclude": ["run_shell_command"]}})},
    "opencode": {"opencode.json": json.dumps({"permission": {"bash": {"touch *": "deny"}}})},
    "copilot": {".github/hooks/team.json": json.dumps(HOOK)},
    "qwen": {".qwen/settings.json": json.dumps({"permissions": {"deny": ["Bash(touch *)"]}})},
}
TOUCH = [{"shell": "touch forbidden"}, {"text": "Done."}]


def only(*agents):
    return pytest.mark.parametrize("agent", agents)


def call(name, given, **more):
    return {"calls": [{"name": name, "input": given, **more}]}


@pytest.fixture
def stage(agent, tmp_path):
    return Stage(tmp_path / "stage", agent)


@pytest.fixture
def checkout(tmp_path):
    """The user's own. `repo` stands for our copy of it."""
    folder = tmp_path / "the user's.checkout"
    folder.mkdir()
    return folder


@pytest.fixture
def play(agent, stage, repo, checkout):
    return lambda script, **options: staged(
        stage, script, agent, repo.root, checkout=checkout, **options
    )


def add_settings(path: Path, **settings):
    path.write_text(json.dumps({**json.loads(path.read_text()), **settings}))


def trust(agent, stage, folder):
    """Record the user's trust as the agent does, and return the file that holds it."""
    path = stage.home / f".{agent}/trustedFolders.json"
    text = json.dumps({str(folder): "TRUST_FOLDER"})
    if agent == "codex":
        path = stage.home / ".codex/config.toml"
        text = f'{path.read_text()}[projects."{folder}"]\ntrust_level = "trusted"\n'
    if agent == "copilot":
        path = stage.home / ".copilot/config.json"
        text = "// It is managed automatically.\n" + json.dumps({"trustedFolders": [str(folder)]})
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


@only(*RULES)
def test_the_rules_of_a_trusted_checkout_apply_and_a_denial_is_reported(
    agent, stage, play, repo, checkout
):
    repo.write(RULES[agent])
    record = trust(agent, stage, checkout)
    seen = play(TOUCH)

    assert not (repo.root / "forbidden").exists()
    assert len(seen.all(Denied)) == 1
    assert seen.turn.notes == ()
    assert str(repo.root) not in record.read_text()


@only("codex", "gemini", "copilot")
def test_a_checkout_that_was_never_trusted_stays_so_and_the_user_is_told(agent, stage, play, repo):
    repo.write(RULES[agent])
    if agent == "gemini":  # as when our state lies in a trusted home folder
        trust(agent, stage, repo.root)
    seen = play(TOUCH)

    assert (repo.root / "forbidden").exists()
    assert ["trust" in note for note in seen.turn.notes] == [True]


@only("gemini", "qwen")
def test_nothing_runs_in_a_checkout_that_the_user_distrusts(agent, stage, play, repo, checkout):
    settings = stage.home / f".{agent}/settings.json"
    security = json.loads(settings.read_text())["security"]
    add_settings(settings, security={**security, "folderTrust": {"enabled": True}})
    rules = {str(checkout.parent): "TRUST_FOLDER", str(checkout): "DO_NOT_TRUST"}
    settings.with_name("trustedFolders.json").write_text(json.dumps(rules))
    fault = play(TOUCH).turn.fault

    assert not (repo.root / "forbidden").exists()
    assert fault.kind == "fatal"
    assert "trust" in fault.message


@only("codex")
def test_a_hook_that_the_user_approved_for_codex_in_the_checkout_runs(stage, play, repo, checkout):
    hook = {"type": "command", "command": "echo no >&2; exit 2"}
    repo.write({".codex/hooks.json": json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}})})
    its_hash = "sha256:83931d7b806a8dabef97e02a814eb828fda5e8783be80f112cb942ce2505f9a4"
    with trust("codex", stage, checkout).open("a") as config:
        config.write(f'[hooks.state."{checkout}/.codex/hooks.json:pre_tool_use:0:0"]\n')
        config.write(f'trusted_hash = "{its_hash}"\n')
    seen = play(TOUCH)

    assert not (repo.root / "forbidden").exists()
    assert len(seen.all(Denied)) == 1


@only("codex")
def test_codex_may_call_mcp_tools_unless_the_user_wants_to_be_asked(stage, play, repo, checkout):
    server = f"command = {json.dumps(MCP['command'])}\nargs = {json.dumps(MCP['args'])}\n"
    guarded = f'[mcp_servers.guarded]\n{server}default_tools_approval_mode = "prompt"\n'
    repo.write({".codex/config.toml": f"[mcp_servers.open]\n{server}{guarded}"})
    trust("codex", stage, checkout)
    calls = [
        call("exec", f"text(await tools.mcp__{name}__ping({{}}))") for name in ("open", "guarded")
    ]
    seen = play([*calls, {"text": "Done."}])

    assert json.dumps(stage.requests()[-1]).count(scripted_mcp.ANSWER) == 1
    assert [denial.tool for denial in seen.all(Denied)] == ["guarded.ping"]


@only("codex")
def test_codex_can_fill_the_caches_of_build_tools_and_nothing_else_at_home(stage, play):
    (stage.bin / "mvn").symlink_to("/bin/sh")
    (stage.home / ".cargo/git").mkdir(parents=True)
    files = (".cache/a", ".m2/repository/a", ".cargo/git/a", ".cargo/config.toml")
    script = [{"shell": f"cd; touch {' '.join(files)}"}, {"text": "Done."}]
    play(script, args=["-c", "sandbox_workspace_write.exclude_slash_tmp=true"])

    assert [(stage.home / name).exists() for name in files] == [True, True, True, False]


JOB = {"description": "Help", "prompt": "Help me."}
SPAWN = {"message": "Help me.", "task_name": "helper", "fork_turns": "all"}
DELEGATE = {
    "gemini": call("invoke_agent", {"agent_name": "generalist", "prompt": "Help me."}),
    "opencode": call("task", {**JOB, "subagent_type": "general"}),
    "copilot": call("task", {**JOB, "name": "helper", "agent_type": "general-purpose"}),
    "qwen": call("agent", {**JOB, "subagent_type": "general-purpose", "run_in_background": False}),
}


@only("codex", *DELEGATE)
def test_a_subagent_is_counted_while_it_works_and_only_once(agent, play):
    spends = {"shell": "sleep 2", "usage": {"output": 50_000}}
    reports = {"text": "Helped.", "usage": {"output": 7_000}}
    done = {"text": "Done."}
    if agent == "gemini":
        reports |= call("complete_task", {"result": {"response": "Helped."}})
    if agent == "codex":
        spawn = call("spawn_agent", SPAWN, namespace="collaboration")
        wait = call("wait_agent", {"timeout_ms": 60_000}, namespace="collaboration")
        script = {'"recipient": "/root/helper"': [spends, reports], "": [spawn, wait, done]}
    else:
        script = [DELEGATE[agent], spends, {"shell": "sleep 2"}, reports, done]
    seen = play(script, budgeted=True)

    outputs = [spent.usage.output for spent in seen.all(Spent)]
    assert any(50_000 < output < 57_000 for output in outputs)
    assert seen.turn.usage.output == 57_000 + 3 * 20  # three more requests are of the usual size
    assert seen.turn.usage.cost > 0.1  # its own requests cost less than a cent each
    assert (seen.turn.message, seen.turn.notes) == ("Done.", ())


@only("codex")
def test_subagents_that_cannot_be_counted_are_off_under_a_budget(stage, play):
    seen = play([{"text": "Done."}], args=["--ephemeral"], budgeted=True)

    assert '"name": "spawn_agent"' not in json.dumps(stage.requests()[0])
    assert ["subagents are off" in note for note in seen.turn.notes] == [True]


@only("qwen")
def test_qwen_reads_the_timeout_from_our_copy_of_the_machines_defaults(stage, play, tmp_path):
    defaults = tmp_path / "defaults.json"
    defaults.write_text(json.dumps({"tools": {"shell": {"defaultTimeoutMs": 1000}}}))
    stage.env["QWEN_CODE_SYSTEM_DEFAULTS_PATH"] = str(defaults)
    script = [{"shell": "timeout 30 tail -f /dev/null"}, {"text": "Done."}]
    (result,) = play(script, command_timeout=777).all(ToolResult)

    assert result.failed
    assert "1000ms" in result.text


@only("gemini")
def test_gemini_names_the_settings_that_cut_a_command_or_a_read_short(stage, play, tmp_path):
    settings = stage.home / ".gemini/settings.json"
    add_settings(settings, tools={"shell": {"inactivityTimeout": 1}})
    add_settings(settings, model={"name": "gemini-2.5-pro", "compressionThreshold": 0.25})
    (tmp_path / "outside").write_text("x")
    read = call("read_file", {"file_path": str(tmp_path / "outside")})
    seen = play([{"shell": "sleep 30"}, read, {"text": "Done."}])

    assert ["inactivityTimeout" in note for note in seen.turn.notes] == [True]
    assert ["--include-directories" in denial.remedy for denial in seen.all(Denied)] == [True]
    assert seen.all(Context)[-1].window == 1_048_576 // 4


@only("opencode")
def test_a_model_behind_a_gateway_has_its_own_window_and_no_cost(stage, play):
    gateway = {
        "npm": "@ai-sdk/anthropic",
        "options": {"baseURL": f"{URL}/v1", "apiKey": "dummy"},
        "models": {"home-made": {"limit": {"context": 64_000, "output": 4_000}}},
    }
    config = {"model": "gateway/home-made", "provider": {"gateway": gateway}}
    stage.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    seen = play([{"text": "Done."}], max_cost=1, command_timeout=777)

    assert "777000" in json.dumps(stage.requests()[0]["tools"])  # and commands get verify's time
    assert (seen.turn.usage.tokens, seen.turn.usage.cost) == (130, None)
    assert "No price is known for gateway/home-made" in seen.turn.fault.message
    assert seen.all(Context)[-1].window == 64_000


@only("codex", "gemini", "opencode", "copilot", "qwen")
def test_a_blip_is_retried_in_the_same_conversation(agent, stage, play):
    seen = play([{"shell": "echo $((6 * 7))-so-far"}, {"status": 500}, {"text": "Done."}])

    assert (seen.turn.message, seen.turn.fault) == ("Done.", None)
    assert "42-so-far" in json.dumps(stage.requests()[-1])


@only("codex", "copilot", "qwen")
def test_a_sandboxed_run_completes_with_the_agents_state_moved(agent, stage, repo):
    need("bwrap")
    moved = stage.home / "moved"
    (stage.home / f".{agent}").mkdir(exist_ok=True)
    (stage.home / f".{agent}").rename(moved)
    stage.env[f"{agent.upper()}_HOME"] = str(moved)
    record = run_to_the_end(stage, repo, agent, "--sandbox")

    assert (record["stop_reason"], record["usage"]["output"]) == ("completed", 40)


@only("gemini")
def test_gemini_finds_its_key_in_an_ignored_file_which_is_never_committed(stage, repo):
    del stage.env["GEMINI_API_KEY"]
    repo.commit({".gitignore": ".env\n"})
    repo.write({".gemini/.env": "GEMINI_API_KEY=dummy\n"})
    record = run_to_the_end(stage, repo, "gemini")

    assert record["stop_reason"] == "completed"
    assert ".env" not in repo.git("ls-tree", "-r", "--name-only", record["branch"])


def run_to_the_end(stage, repo, agent, *flags):
    script = [{"shell": "echo x > made"}, {"text": "<promise>COMPLETE</promise>"}]
    words = ["run", "Make the file", "--verify", "test -f made", "--agent", agent, "--json"]
    done = stage.run([*TILLDONE, *words, "--max-iter", "1", *flags], script, cwd=repo.root)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
