"""The skill: its file, the commands that it shows, and the real agents against a scripted model."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.github import standing_in
from tests.support.plans import row, table
from tests.support.real_agents import Stage
from tests.support.repos import TILLDONE
from tests.support.scripted import verdict
from tests.support.steering import PROMISE, Turnstile, ok, refused
from tilldone.editor import skill

PLACES = {"claude": ".claude", "codex": ".agents", "cursor": ".cursor"}
BLOCKS = re.findall(r"(?s)```sh\n(.*?)```", skill.text_for("claude"))
COMMANDS = [line for block in BLOCKS for line in block.splitlines()]
START = "tilldone run 'GOAL' --verify 'CHECK' --budget +500k --detach"
LOAD = {"calls": [{"name": "Skill", "input": {"skill": skill.NAME}}]}


def filled_in(command, run="RALPH-001"):
    assert command in COMMANDS
    return command.replace("GOAL", "Make it").replace("CHECK", "test -f it").replace("RUN", run)


@pytest.mark.parametrize("agent", PLACES)
def test_it_is_written_where_the_agent_looks_and_removed_without_a_trace(repo, agent):
    ok(repo, "skill", "install", agent)
    text = repo.read(f"{PLACES[agent]}/skills/{skill.NAME}/SKILL.md")
    front_matter = yaml.safe_load(text.split("---\n")[1])
    assert front_matter["name"] == skill.NAME and "ralph this" in front_matter["description"]
    assert f"--agent {agent}" in text
    ok(repo, "skill", "uninstall", agent)
    assert not (repo.root / PLACES[agent]).exists()


def test_an_earlier_release_is_replaced_and_the_users_edits_are_not(repo, monkeypatch):
    path = Path.home() / f".agents/skills/{skill.NAME}/SKILL.md"
    monkeypatch.setattr(skill, "DESCRIPTION", "An earlier release's words")
    skill.install(path, "codex")
    assert "Wrote" in ok(repo, "skill", "install", "codex", "--user")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))  # as git may check it out
    assert "up to date" in ok(repo, "skill", "install", "codex", "--user")
    edited = path.read_text().replace("## Rules", "## My rules")
    path.write_text(edited)
    assert "--force" in refused(repo, 1, "skill", "install", "codex", "--user")
    assert "edits of yours" in refused(repo, 1, "skill", "uninstall", "codex", "--user")
    assert path.read_text() == edited
    ok(repo, "skill", "install", "codex", "--user", "--force")
    assert "My rules" not in path.read_text()


def test_every_command_that_it_shows_runs(repo, tmp_path, monkeypatch):
    turnstile = Turnstile(tmp_path)
    plan = shlex.quote(table(row("a"), row("b")))
    agent = (
        f"case $TILLDONE_ROLE-$TILLDONE_TASK_ID in planner-*) printf %s {plan} | tee Plans.md;; "
        f"worker-[ab]) touch $TILLDONE_TASK_ID.txt; {PROMISE};; "
        f"worker-*) {turnstile.snippet}; touch $N; [ $N = 1 ] || {{ touch it; {PROMISE}; }};; "
        f"*) {verdict()};; esac"
    )
    repo.commit({"tilldone.toml": f"agent_cmd = {json.dumps(agent)}\n"})
    left = set(COMMANDS)

    def say(command, run="RALPH-001"):
        left.discard(command)
        return ok(repo, *shlex.split(filled_in(command, run))[1:])

    say(START.replace("--detach", "--dry-run"))
    say(START)
    turnstile.prompt(1)
    say("tilldone steer 'TEXT' RUN")
    say("tilldone stop RUN")
    turnstile.let()
    repo.tilldone("watch")
    assert "tilldone resume" in say("tilldone status RUN")
    say("tilldone resume RUN --detach")
    ok(repo, "watch")
    assert "TEXT" in turnstile.prompt(2)
    assert "it" in say("tilldone diff RUN --stat").split()
    say("tilldone logs RUN --verify")
    say("tilldone revise 'TEXT' RUN --detach")
    ok(repo, "watch")
    say("tilldone accept RUN")
    assert (repo.root / "it").exists()

    say("tilldone plan 'GOAL'")
    say("tilldone check Plans.md")
    say("tilldone run Plans.md --jobs 2 --budget +500k --detach")
    ok(repo, "watch")
    plans_run = repo.record("status")["id"]
    with standing_in(tmp_path / "github", monkeypatch) as github:
        github.add_remote(repo, "origin", "team")
        say("tilldone accept RUN --pr", plans_run)
        assert len(github.pulls) == 1
    say("tilldone discard RUN", plans_run)
    assert not left


@pytest.mark.parametrize(
    ("variable", "status", "said"),
    [("TILLDONE_ROLE", 1, "yourself"), ("SANDBOX_RUNTIME", 3, "outside the sandbox")],
)
def test_no_run_is_detached_by_a_worker_or_in_a_sandbox(repo, monkeypatch, variable, status, said):
    monkeypatch.setenv(variable, "1")
    start = shlex.split(filled_in(START))[1:]
    assert said in refused(repo, status, *start, "--agent-cmd", "true")
    assert "no runs yet" in repo.tilldone("status").stdout


def stage_for(agent, repo, tmp_path, monkeypatch):
    stage = Stage(tmp_path / "stage", agent)
    stage.env["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"
    monkeypatch.setenv("TILLDONE_STATE_DIR", stage.env["TILLDONE_STATE_DIR"])
    ok(repo, "skill", "install", agent)
    repo.commit({})
    return stage


def chat_and_watch(stage, repo, chat, script):
    """The worker waits for `closed`, so the run completes only if it outlives the chat."""
    watch = shlex.join([*TILLDONE, "watch"])
    steps = f"{chat}; touch {stage.folder}/closed; {watch}"
    done = stage.run(["sh", "-c", steps], script, cwd=repo.root, input="ralph this, +500k")
    assert done.returncode == 0, done.stdout + done.stderr
    assert repo.record("status")["completed"]


def test_claude_code_loads_it_and_starts_a_run_that_outlives_the_chat(repo, tmp_path, monkeypatch):
    stage = stage_for("claude", repo, tmp_path, monkeypatch)
    start = filled_in(START) + " --agent claude"
    wait = f"until [ -e {stage.folder}/closed ]; do sleep 0.1; done"
    worker = [LOAD, {"shell": start}, {"shell": f"{wait}; touch it"}]
    script = {
        "<promise>": [*worker, {"text": "<promise>COMPLETE</promise>"}],
        "": [LOAD, {"shell": start}, {"text": "It has started."}],
    }
    chat_and_watch(stage, repo, "claude -p --allowedTools Skill 'Bash(tilldone run *)'", script)
    asked = [json.dumps(request) for request in stage.requests()]
    chats = [each for each in asked if "<promise>" not in each]
    workers = [each for each in asked if "<promise>" in each]
    assert f"{skill.NAME}: Hand a task" in chats[0]
    assert "Agree on the goal" not in chats[0] and "Agree on the goal" in chats[1]
    assert "RALPH-001 goes on in the background" in chats[2]
    assert "Agree on the goal" not in workers[-1] and "cannot start a run" in workers[-1]
    assert len(list(stage.home.glob(".claude/projects/*/*.jsonl"))) == 2  # a session of its own


def test_codex_lists_it_and_is_told_that_its_sandbox_holds_no_run(repo, tmp_path, monkeypatch):
    stage = stage_for("codex", repo, tmp_path, monkeypatch)
    start = f"{Path(sys.executable).parent}/{filled_in(START)} --agent-cmd true"
    codex = ["codex", "exec", "-s", "workspace-write", "ralph this"]
    stage.run(codex, [{"shell": start}, {"text": "I see."}], cwd=repo.root)
    first, last = map(json.dumps, stage.requests())
    assert f"{skill.NAME}/SKILL.md" in first
    assert "in Codex's sandbox" in last


def test_a_run_that_codex_may_start_outside_its_sandbox_outlives_it(repo, tmp_path, monkeypatch):
    stage = stage_for("codex", repo, tmp_path, monkeypatch)
    program = f"{Path(sys.executable).parent}/tilldone"
    (stage.home / ".codex/rules").mkdir()
    rule = f'prefix_rule(pattern=["{program}"], decision="allow")\n'
    (stage.home / ".codex/rules/default.rules").write_text(rule)
    worker = f"until [ -e {stage.folder}/closed ]; do sleep 0.1; done; touch it; {PROMISE}"
    repo.commit({"tilldone.toml": f"agent_cmd = {json.dumps(worker)}\n"})
    script = [{"shell": filled_in(START).replace("tilldone", program)}, {"text": "Started."}]
    chat_and_watch(stage, repo, "codex exec -s workspace-write -", script)
