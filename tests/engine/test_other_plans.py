"""Other tools' plans through the real command, with real git and a scripted agent."""

import json
from pathlib import Path

import pytest

from tests.support.plans import scripted_agent
from tests.support.released import restore

# Runs that the first release made and left unfinished, of files that are read differently now.
FIRST_RELEASE = Path(__file__).parent / "first-release"
QUICK = ("--verify", "true", "--no-gate")
KIRO = ".kiro/specs/tides/tasks.md"


@pytest.fixture
def calls(tmp_path):
    return tmp_path / "calls"


def test_the_only_plan_is_found_and_both_worker_and_gate_get_the_whole_task(repo, tmp_path):
    plan = "Use metres.\n\n- [ ] 1. Keep tides\n  - [ ] 1.1 Save one\n  - [ ]* 1.2 Fuzz it\n"
    done = "specs/old/tasks.md"
    repo.commit({KIRO: plan, ".kiro/specs/tides/design.md": "x", done: "- [x] T001 a"})
    verdict = {"verdict": "APPROVED", "tests_pass": True, "goal_met": True, "evidence": "seen"}
    agent = (
        f"cat > {tmp_path}/$TILLDONE_ROLE; case $TILLDONE_ROLE in "
        f"gate) echo '{json.dumps(verdict | {'blockers': []})}';; "
        '*) touch it; echo "<promise>$TILLDONE_PROMISE</promise>";; esac'
    )
    said = repo.tilldone("run", "--agent-cmd", agent, "--verify", "true")
    assert said.returncode == 0 and "These tasks are optional" in said.stdout + said.stderr
    for role in ("worker", "gate"):
        prompt = (tmp_path / role).read_text()
        assert all(words in prompt for words in ("Use metres", "Keep tides", KIRO, "design.md"))
    assert repo.read(KIRO) == plan.replace("[ ] 1.", "[x] 1.")


def test_several_plans_are_listed_unless_one_of_the_three_default_files_is_there(repo):
    repo.commit({KIRO: "- [ ] 1. a", "tasks.yaml": "tasks:\n- title: b"})
    refused = repo.tilldone("run", "--agent-cmd", "true", "--dry-run")
    assert refused.returncode == 2
    assert f"tilldone run {KIRO}" in refused.stderr and "run tasks.yaml" in refused.stderr
    repo.commit({"RALPH_TASK.md": "Tidy up"})
    assert repo.record("run", "--agent-cmd", "true", "--dry-run")["goal"] == "Tidy up"


def test_a_plans_own_check_guards_a_merge_that_verify_lets_through(repo, calls):
    stories = [{"id": "a", "title": "Make a", "passes": False}]
    prd = json.dumps({"qualityGates": ["test ! -e a.txt"], "stories": stories})
    repo.commit({"prd.json": prd})
    record = repo.record("run", "--agent-cmd", scripted_agent(calls), *QUICK, "--max-iter", "2")
    assert calls.exists() and not record["completed"] and repo.read("prd.json") == prd


@pytest.mark.parametrize(
    ("run", "file", "left_open"),
    [
        ("RALPH-001", "tasks.md", ["  - [ ] 1.1 Save a tide", "  - [ ] 2.1 Draw the axes"]),
        ("RALPH-002", "ferry-plan.md", []),
        ("RALPH-003", "PRD.md", []),
    ],
)
def test_a_run_of_the_first_release_ends_and_marks_the_tasks_that_it_began_with(
    tmp_path, calls, run, file, left_open
):
    repo = restore(FIRST_RELEASE, tmp_path)
    before = repo.read(file)
    agent = scripted_agent(calls, default='echo "$T" > "done-$T"')
    record = repo.record("resume", run, "--max-iter", "3", "--agent-cmd", agent, "--accept")
    assert record["status"] == "accepted" and len(calls.read_text().split()) == 1
    after = repo.read(file)
    assert [line for line in after.splitlines() if "[ ]" in line] == left_open
    assert after.replace("[x]", "[ ]") == before.replace("[x]", "[ ]")


def test_a_new_run_builds_on_what_a_run_of_the_first_release_has_landed(tmp_path, calls):
    repo = restore(FIRST_RELEASE, tmp_path)
    record = repo.record("run", "tasks.md", "--agent-cmd", scripted_agent(calls), *QUICK)
    assert calls.read_text() == "2.1:1\n"
    assert any("builds on the work of RALPH-001" in text for text in record["warnings"])
