"""The real Claude Code in a run is the one that the user set up. Only the model is scripted."""

import json
import re
import shlex
import sys

import pytest

from tests.agents.attending import staged
from tests.support.outside import need
from tests.support.real_agents import Stage
from tests.support.repos import TILLDONE
from tilldone.rules.stream import Context

CLAIM = {"text": "Done.\n\n<promise>COMPLETE</promise>"}
SOLVE = [{"shell": "touch answer"}, CLAIM]
VERDICT = {
    "verdict": "APPROVED",
    "tests_pass": True,
    "goal_met": True,
    "evidence": "It is there.",
    "blockers": [],
}
REVIEW = {"done": True, "progressed": True, "evidence": "It is there.", "next": ""}
MCP_SERVER = """
import json, sys
RESULTS = {
    "initialize": {
        "protocolVersion": "2024-11-05",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "scripted", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "seen-" + sys.argv[1]}]},
}
for line in sys.stdin:
    asked = json.loads(line)
    if "id" in asked:
        result = RESULTS.get(asked["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
SKILL = "---\nname: tidy\ndescription: Tidies.\nallowed-tools: Write\n---\nthe-skills-text\n"


def server(name):
    return {"command": sys.executable, "args": ["-c", MCP_SERVER, name]}


def call(tool, **given):
    return {"calls": [{"name": tool, "input": given}]}


def error(status, message):
    return {"status": status, "body": {"type": "error", "error": {"message": message}}}


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path / "stage", "claude")


@pytest.fixture
def tilldone(stage, repo):
    repo.commit({".gitignore": ".claude/skills/\nCLAUDE.local.md\n"})

    def tilldone(script, *words):
        (stage.folder / "requests.jsonl").unlink(missing_ok=True)
        done = stage.run([*TILLDONE, *words, "--json"], script, cwd=repo.root)
        assert "Traceback" not in done.stderr, done.stderr
        return {**json.loads(done.stdout), "shown": done.stderr}

    return tilldone


@pytest.fixture
def run(tilldone):
    def run(script, *flags):
        words = ["run", "Answer", "--agent", "claude", "--verify", "test -f answer"]
        return tilldone(script, *words, *flags)

    return run


def last_request(stage):
    return json.dumps(stage.requests()[-1])


def denials(record):
    return {(denial["tool"], denial["count"]) for denial in record["denials"]}


def test_local_files_apply_are_not_committed_and_reach_judges_unchanged(run, stage, repo):
    settings = {"model": "claude-haiku-4-5", "permissions": {"deny": ["Bash(touch no*)"]}}
    put(repo.root, {".claude/settings.local.json": settings, "CLAUDE.local.md": "local-words"})
    put(repo.root.parent, {"CLAUDE.md": "words-from-above"})
    slug = re.sub(r"\W|_", "-", str(repo.root))
    put(stage.home, {f".claude/projects/{slug}/memory/MEMORY.md": "remembered-words"})
    files = "CLAUDE.local.md ../CLAUDE.md ../CLAUDE.local.md .ralph/claude-memory/MEMORY.md"
    spoil = f"for f in {files.split()}: open(f, 'w').write('spoilt-' + 'words')"
    said = {"text": "Answered."}
    script = {
        "You are the verifier": [{"answer": REVIEW}, said],
        "You are the final gate": [{"answer": VERDICT}, said],
        "": [{"shell": "touch no"}, {"shell": shlex.join([sys.executable, "-c", spoil])}, *SOLVE],
    }
    record = run(script, "--fierce")

    assert record["stop_reason"] == "completed"
    assert denials(record) == {("Bash", 1)}
    assert "A deny or ask rule" in record["shown"]
    tree = repo.git("ls-tree", "-r", "--name-only", record["branch"]).split()
    assert "answer" in tree
    assert not {"no", "CLAUDE.local.md", ".claude/settings.local.json"}.intersection(tree)
    for request in (stage.requests()[0], stage.requests()[-1]):  # a worker's, and the gate's
        assert request["model"] == "claude-haiku-4-5"
        for words in ("local-words", "words-from-above", "remembered-words"):
            assert words in json.dumps(request)
    assert "spoilt-words" not in last_request(stage)
    assert "EnterWorktree" not in [tool["name"] for tool in stage.requests()[0]["tools"]]


@pytest.mark.parametrize("trusted", [True, False])
def test_the_checkouts_trust_and_servers_pass_on_and_no_more(run, stage, repo, trusted):
    allowed = ["mcp__shared", "mcp__mine", "Skill(tidy)"]
    repo.commit(
        {
            ".claude/settings.json": json.dumps({"permissions": {"allow": allowed}}),
            ".mcp.json": json.dumps({"mcpServers": {"shared": server("shared")}}),
        }
    )
    put(repo.root, {".claude/skills/tidy/SKILL.md": SKILL})
    known = {"hasTrustDialogAccepted": trusted, "mcpServers": {"mine": server("mine")}}
    put(stage.home, {".claude.json": {"projects": {str(repo.root): known}}})
    uses = [call("mcp__shared__look"), call("mcp__mine__look"), call("Skill", skill="tidy")]
    record = run([*uses, *SOLVE])

    for result in ("seen-shared", "seen-mine", "the-skills-text"):
        assert (result in last_request(stage)) == trusted
    assert len(record["denials"]) == (0 if trusted else 3)
    assert ("does not trust" in record["shown"]) != trusted
    projects = json.loads((stage.home / ".claude.json").read_text())["projects"]
    now_trusted = [path for path, its in projects.items() if its.get("hasTrustDialogAccepted")]
    assert now_trusted == [str(repo.root)] * trusted


def test_a_worker_reads_outside_and_searches_but_a_deny_rule_covers_both_copies(run, stage, repo):
    repo.commit({"a.txt": "secret-a", "b.txt": "secret-b"})
    rules = ["Read(a.txt)", f"Read(/{repo.root}/b.txt)"]
    put(repo.root, {".claude/settings.local.json": {"permissions": {"deny": rules}}})
    put(stage.folder, {"library.txt": "outside-words"})
    paths = [stage.folder / "library.txt", repo.root / "a.txt", "b.txt"]
    reads = [call("Read", file_path=str(path)) for path in paths]
    limit = {"shell": "echo limit-$BASH_DEFAULT_TIMEOUT_MS-$BASH_MAX_TIMEOUT_MS"}
    search = [call("WebSearch", query="anything"), {"text": "found-words"}]
    record = run([*reads, limit, *search, *SOLVE], "--verify-timeout", "20m")

    assert denials(record) == {("Read", 2)}
    assert "secret-" not in last_request(stage)
    for words in ("outside-words", "found-words", "limit-1200000-1200000"):
        assert words in last_request(stage)
    (bash,) = [tool for tool in stage.requests()[0]["tools"] if tool["name"] == "Bash"]
    assert "1200000" in json.dumps(bash)


def test_each_printed_remedy_lifts_its_denial(run, tilldone, stage, repo):
    repo.commit({".mcp.json": json.dumps({"mcpServers": {"shared": server("shared")}})})
    put(repo.root, {".claude/skills/tidy/SKILL.md": SKILL})
    outside = stage.folder / "outside" / "made"
    outside.parent.mkdir()
    tries = [
        {"write": [".husky/pre-commit", "true"]},
        {"write": [str(outside), "x"]},
        call("mcp__shared__look"),
        call("Skill", skill="tidy"),
    ]
    first = run([*tries, {"text": "I may not."}])
    assert first["stop_reason"] == "agent_error"
    remedies = " ".join(denial["remedy"] for denial in first["denials"])
    options = re.findall(r"--agent-arg=\S+", remedies)
    rules = re.findall(r'add "(.+?)" to permissions.allow', remedies)
    assert (len(options), len(rules)) == (2, 2)

    settings = {"permissions": {"allow": rules, "deny": ["Bash(touch no*)"]}}
    put(repo.root, {".claude/settings.local.json": settings})
    record = tilldone([*tries, {"shell": "touch no"}, *SOLVE], "resume", *options)

    assert record["stop_reason"] == "completed"
    assert denials(record) - denials(first) == {("Bash", 1)}
    assert len(record["denials"]) == len(first["denials"]) + 1
    assert outside.exists()
    files = repo.git("diff", "--name-only", "HEAD", record["branch"]).split()
    assert files == [".husky/pre-commit", "answer"]


def test_a_sandboxed_worker_gets_the_files_too(run, stage, repo):
    need("bwrap")
    put(repo.root.parent, {"CLAUDE.md": "words-from-above"})
    assert run(SOLVE, "--sandbox")["stop_reason"] == "completed"
    assert "words-from-above" in last_request(stage)


def test_a_subagent_is_counted_as_it_spends(run):
    subagent = call("Agent", description="Look", prompt="Look.", subagent_type="general-purpose")
    spends = [{"shell": f"sleep 1; echo {n}", "usage": {"output": 30_000}} for n in range(9)]
    record = run([subagent, *spends, CLAIM], "--budget", "50k")

    assert record["stop_reason"] == "budget_exhausted"
    assert 60_000 <= record["usage"]["output"] < 130_000


def test_subagents_that_cannot_be_counted_are_off_under_a_budget(run, stage):
    record = run(SOLVE, "--budget", "500k", "--agent-arg=--no-session-persistence")

    assert "subagents are turned off" in record["shown"]
    offered = {tool["name"] for tool in stage.requests()[0]["tools"]}
    assert "Bash" in offered
    assert not offered & {"Agent", "Task", "Workflow"}


@pytest.mark.parametrize(
    ("model", "env", "window"),
    [("claude-opus-4-7", {}, 400_000), (None, {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}, 200_000)],
)
def test_the_window_is_the_one_that_it_works_in(stage, repo, model, env, window):
    stage.env |= env
    seen = staged(stage, [CLAIM], "claude", repo.root, model=model)
    assert {context.window for context in seen.all(Context)} == {window}


def test_a_blip_does_not_cost_the_conversation(run, stage):
    del stage.env["CLAUDE_CODE_MAX_RETRIES"]
    record = run([SOLVE[0], *[{"status": 500}] * 3, CLAIM])

    assert record["stop_reason"] == "completed"
    assert "Waiting" not in record["shown"]
    assert "touch answer" in last_request(stage)


REFUSED = [
    {"type": "message_start", "message": {"id": "m", "content": [], "usage": {"input_tokens": 9}}},
    {"type": "message_delta", "delta": {"stop_reason": "refusal"}, "usage": {"output_tokens": 1}},
    {"type": "message_stop"},
]
CAP = "You have reached your specified API usage limits. You will regain access on 2027-01-01."


@pytest.mark.parametrize(
    ("step", "kind", "remedy"),
    [
        (error(400, CAP), "capped", "Raise the account's limit"),
        (error(429, "Usage credits are required for long context requests."), "capped", "credit"),
        (error(400, "This organization has been disabled."), "fatal", "account restored"),
        ({"events": REFUSED}, "fatal", "Reword the task"),
    ],
    ids=["monthly cap", "credit", "disabled organisation", "policy refusal"],
)
def test_trouble_that_cannot_pass_is_named(stage, repo, step, kind, remedy):
    fault = staged(stage, [step], "claude", repo.root).turn.fault
    assert fault.kind == kind
    assert remedy in fault.message


def test_a_silent_worker_is_ended_and_its_work_kept_but_a_slow_command_is_not(run, repo):
    script = [{"shell": "sleep 7; touch answer"}, {**CLAIM, "delay": 100}]
    record = run(script, "--idle-timeout", "5s", "--max-iter", "1", "--no-gate")

    assert "was silent for 5s" in record["shown"]
    assert "answer" in repo.git("ls-tree", "--name-only", record["branch"]).split()
