"""`tilldone plan`, with a scripted agent."""

import shlex

from tests.support.outside import need
from tests.support.plans import row, table
from tilldone.formats.reader import read_file

GOOD = table(row("a1"), row("b1", depends="a1"))


def with_goal(goal):
    return f"{GOOD}\n## The goal\n\n```text\n{goal}\n```\n"


def drafter(tmp_path, *drafts):
    for number, draft in enumerate(drafts, 1):
        (tmp_path / f"draft{number}").write_text(draft)
    folder = shlex.quote(str(tmp_path))
    return (
        f"cat > {folder}/prompt$TILLDONE_ITERATION; cp {folder}/draft$TILLDONE_ITERATION Plans.md"
    )


def test_objections_go_back_until_the_draft_can_run(repo, tmp_path):
    bad = table(row("a1", depends="b1", verify="true"), row("b1", depends="a1"))
    agent = drafter(tmp_path, "Just prose.", bad, GOOD) + "; touch stray"
    done = repo.tilldone("plan", "build it", "--agent-cmd", agent)
    assert done.returncode == 0 and repo.read("Plans.md") == with_goal("build it")
    assert "no tasks found" in (tmp_path / "prompt2").read_text()
    third = (tmp_path / "prompt3").read_text()
    assert "dependency cycle" in third and "already passes today" in third
    assert repo.git("status", "--porcelain") == "?? Plans.md"


def test_a_plan_is_never_overwritten_unasked(repo, tmp_path):
    repo.write({"Plans.md": "mine", "PRD.md": "- [ ] The requirement\n"})
    agent = drafter(tmp_path, GOOD)
    assert repo.tilldone("plan", "PRD.md", "--agent-cmd", agent).returncode == 2
    assert repo.read("Plans.md") == "mine" and not (tmp_path / "prompt1").exists()
    assert repo.tilldone("plan", "PRD.md", "--agent-cmd", agent, "--force").returncode == 0
    assert repo.read("Plans.md") == with_goal("- [ ] The requirement")
    assert "The requirement" in (tmp_path / "prompt1").read_text()


def test_a_plan_may_come_as_the_final_message(repo, tmp_path):
    (tmp_path / "answer").write_text(f"Here it is:\n```markdown\n{GOOD}```\n")
    assert repo.tilldone("plan", "go on", "--agent-cmd", f"cat {tmp_path}/answer").returncode == 0
    assert repo.read("Plans.md") == with_goal("go on")


def test_an_agent_that_only_echoes_writes_no_plan(repo):
    done = repo.tilldone("plan", "build it", "--agent-cmd", "cat")
    assert done.returncode == 1 and "nothing was written" in done.stderr
    assert not (repo.root / "Plans.md").exists()


def test_a_plan_runs_every_task_and_the_whole_suite(repo, tmp_path):
    need("make")
    repo.commit({"Makefile": "test:\n\ttrue\n"})
    partial = table(row("a1"), row("b1", verify="", mark=""))
    whole = table(row("a1", verify="make docs", mark=""), row("b1", verify="", mark=""))
    whole = whole.replace("# Plan\n", "# Plan\n\nVerify: make test\n")
    goal = "Add a docs target.\n```\n- [ ] one\n```\n- [ ] two\nVerify: false"
    done = repo.tilldone("plan", goal, "--agent-cmd", drafter(tmp_path, partial, whole))
    assert done.returncode == 0, done.stderr
    sent_back = (tmp_path / "prompt2").read_text()
    assert "would leave out b1" in sent_back and "It seems to be: make test" in sent_back
    assert goal in repo.read("Plans.md")
    plan = read_file(repo.root / "Plans.md").plan
    assert plan.verify == "make test"
    assert [(task.id, task.verify) for task in plan.tasks] == [("a1", "make docs"), ("b1", None)]
