"""accept --pr, with the real `gh`, a stand-in for GitHub and a scripted agent."""

import os
import re
import subprocess
from pathlib import Path

import yaml

from tests.support.printed import arguments_for
from tests.support.steering import PROMISE, counting, ok, refused

MANUAL = Path(__file__).parents[2] / "docs/github.md"


def test_a_request_from_a_fork_closes_its_issue_and_no_other(repo, github):
    repo.git("remote", "rename", "origin", "upstream")
    fork = github.add_remote(repo, "origin", "mine")
    github.add_issue(7, "Add it, fixes #5 [skip ci]", "Closes #6")
    ok(repo, "run", "gh:7", "--verify", "test -f it", "--agent-cmd", f"touch it; {PROMISE}")
    github.refused.add("PullRequestCreate")
    try_again = arguments_for(refused(repo, 3, "accept", "--pr", "--branch", "work"), "--pr")
    github.refused.clear()
    addresses = [repo.record(*try_again)["pull_request"] for _ in range(2)]
    [pull] = github.pulls
    assert addresses == [pull["url"]] * 2
    assert (pull["repositoryId"], pull["baseRefName"]) == ("team", "main")
    assert pull["isCrossRepository"] and pull["body"].startswith("Closes team/project#7\n")
    message = fork.git("log", "-1", "--format=%B", "work").splitlines()
    assert message[0] == pull["title"] == "Add it, fixes issue #5 (skip ci)"
    assert message[-1] == "Closes team/project#7"


def test_unfinished_work_closes_no_issue(repo, github):
    github.add_issue(7, "Add it")
    repo.record("run", "gh:7", "--verify", "false", "--agent-cmd", "touch it", "--max-iter", "1")
    ok(repo, "accept", "--pr", "--force", "--branch", "work")
    [pull] = github.pulls
    assert pull["draft"] and "Closes" not in pull["body"] + github.origin.git("log", "work")


def test_the_workflow_of_the_manual_keeps_unfinished_work(repo, github, tmp_path):
    [workflow] = re.findall(r"(?s)```yaml\n(.*?)```", MANUAL.read_text())
    steps = yaml.safe_load(workflow)["jobs"]["loop"]["steps"]
    repo.record(*counting(2, "--max-iter", "1"))
    env = {**os.environ, "BRANCH": "tilldone-1-1", "RUNNER_TEMP": str(tmp_path)}
    for step in steps:
        if "run" in step and "!cancelled()" in step.get("if", ""):
            subprocess.run(["bash", "-ec", step["run"]], cwd=repo.root, env=env, check=True)
    assert [pull["draft"] for pull in github.pulls] == [True]
    repo.git("fetch", "-q", str(tmp_path / "work.bundle"), "tilldone-1-1:kept")
    assert repo.git("show", "kept:1.txt") == "1"
