"""The commits that an accept makes, with a scripted agent that uses real git."""

import pytest

from tests.support.steering import PROMISE, counting, events, ok


def run(repo, script, *flags):
    agent = f"I=$TILLDONE_ITERATION; {script}; {PROMISE}"
    return ok(repo, "run", "Add it", "--verify", "test -f it", "--agent-cmd", agent, *flags)


def commit(message):
    return f"git add -A; git commit -qm '{message}'"


def recorded():
    return [each for event in events() for each in event.get("commits", ())]


def test_a_workers_commits_outlive_its_worktree(repo):
    run(repo, f"echo draft > it; {commit('Draft it')}; echo final > it; {commit('Finish it')}")
    ok(repo, "clean", "--force", "RALPH-001")
    assert [each["message"] for each in recorded()] == ["Draft it", "Finish it"]
    assert repo.git("show", f"{recorded()[0]['tree']}:it") == "draft"


@pytest.mark.parametrize(
    "damage",
    ["rm -rf .git", "rm .git/HEAD; mkfifo .git/HEAD", "rm -rf .git/objects/??",
     "git reset -q --soft HEAD^; git commit -q --amend -m Rewritten"],
)  # fmt: skip
def test_commits_that_cannot_be_used_stop_nothing(repo, damage):
    run(repo, f"touch it; {commit('Mine')}; {damage}")
    assert recorded() == []


def test_a_run_says_that_a_pre_commit_hook_is_not_run(repo):
    assert "pre-commit" not in ok(repo, *counting(1))
    repo.commit({".hooks/pre-commit": "#!/bin/sh\nexit 1\n"})
    (repo.root / ".hooks/pre-commit").chmod(0o755)
    repo.git("config", "core.hooksPath", ".hooks")
    assert "pre-commit hook is not run" in ok(repo, *counting(1))
