"""`tilldone plan`, with a scripted agent."""

import shlex

from tests.support.plans import row, table

GOOD = table(row("a1"), row("b1", depends="a1"))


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
    assert done.returncode == 0 and repo.read("Plans.md") == GOOD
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
    assert repo.read("Plans.md") == GOOD
    assert "The requirement" in (tmp_path / "prompt1").read_text()


def test_a_plan_may_come_as_the_final_message(repo, tmp_path):
    (tmp_path / "answer").write_text(f"Here it is:\n```markdown\n{GOOD}```\n")
    assert repo.tilldone("plan", "go on", "--agent-cmd", f"cat {tmp_path}/answer").returncode == 0
    assert repo.read("Plans.md") == GOOD


def test_an_agent_that_only_echoes_writes_no_plan(repo):
    done = repo.tilldone("plan", "build it", "--agent-cmd", "cat")
    assert done.returncode == 1 and "nothing was written" in done.stderr
    assert not (repo.root / "Plans.md").exists()
