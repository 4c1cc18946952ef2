"""The commits that an accept makes, with a scripted agent that uses real git."""

import re

import pytest

from tests.support import plans
from tests.support.steering import PROMISE, counting, events, ok, refused
from tilldone.rules.task import Task
from tilldone.views.commit_message import subject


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


def subjects(repo):
    return repo.git("log", "--reverse", "--format=%s").splitlines()[1:]


def test_the_message_is_the_workers_own_with_its_trailers_last(repo):
    run(repo, "touch it; git add it; git commit -qsm 'feat: add it' -m 'It was missing.'")
    assert "on the branch main" in ok(repo, "accept")
    message = repo.git("log", "-1", "--format=%B")
    assert message.startswith("feat: add it\n\nIt was missing.\n\nCompleted by tilldone run")
    assert repo.git("log", "-1", "--format=%(trailers)").startswith("Signed-off-by")


def test_a_rewound_iteration_lends_no_message(repo):
    run(repo, f"touch it $I; {commit('Try')}$I")
    ok(repo, "rewind", "0")
    ok(repo, "resume")
    ok(repo, "accept")
    assert subjects(repo) == ["Try2"]


@pytest.mark.parametrize(
    ("title", "goal", "wanted"),
    [
        ("**Add** the parser.", "", "Add the parser"),
        ("Cut…", "Mend it, e.g. Monday's bug. Then do more.", "Mend it, e.g. Monday's bug"),
        ("", "# " + "word " * 30, "word " * 13 + "word…"),
        ("", "x" * 80, "x" * 71 + "…"),
        ("Lint src/**/*.py and a/**/b", "", "Lint src/**/*.py and a/**/b"),
    ],
)
def test_a_subject_is_clean(title, goal, wanted):
    assert subject(Task(goal=goal, title=title)) == wanted


def test_kept_commits_hold_only_the_work_and_undo_nothing_of_the_users(repo):
    repo.commit({"shared": "a\nb\nc\nd\n"}, "Mine")
    first = f"echo x > scratch; echo 1 > one; {commit('One')}; "
    first += f"rm scratch; echo 2 > two; sed -i s/a/A/ shared; {commit('Two')}; touch loose"
    run(repo, f"if [ $I = 1 ]; then {first}; else touch it; {commit('Three')}; fi")
    repo.commit({"shared": "a\nb\nc\nD\n"}, "Mine too")
    ok(repo, "accept", "--keep-commits")
    assert subjects(repo)[2:] == ["One", "Two", "Add it", "Three", "Add it"]
    files = repo.git("log", "--reverse", "--format=", "--name-only", "-5").split()
    assert files == ["one", "two", "loose", "it", "shared"]
    assert repo.git("show", "HEAD:shared").split() == ["A", "b", "c", "D"]


def test_a_plans_marks_name_each_tasks_last_commit(repo, tmp_path):
    repo.commit({"Plans.md": plans.table(plans.row("a"), plans.row("b"))}, "Plan")
    script = f"touch $T.0; {commit('Begin')}; touch $T.txt; {commit('End')}"
    ok(repo, "run", "--agent-cmd", plans.scripted_agent(tmp_path / "calls", script))
    ok(repo, "accept", "--keep-commits")
    assert subjects(repo)[1:] == ["Begin", "End"] * 2
    marks = re.findall(r"cc:done \[(\w+)", repo.read("Plans.md"))
    assert marks == [each[:7] for each in repo.git("rev-parse", "HEAD~2", "HEAD").split()]


def test_a_given_message_is_used_as_it_is_and_signs_outlive_a_branch(repo):
    sign = r"printf '### Sign: Look first\n- **Instruction**: Read it.\n'"
    run(repo, f"touch it; {commit('Theirs')}; {sign}")
    for flags in (("-m", " "), ("-m", "x", "--keep-commits"), ("-m", "x", "--no-commit")):
        refused(repo, 2, "accept", *flags)
    ok(repo, "accept", "-m", "Mine $(x)", "--branch", "feature")
    assert repo.git("log", "--format=%B", "main..feature") == "Mine $(x)"
    assert "Look first" in repo.read(".ralph/guardrails.md")


def test_a_run_says_that_a_pre_commit_hook_is_not_run(repo):
    assert "pre-commit" not in ok(repo, *counting(1))
    repo.commit({".hooks/pre-commit": "#!/bin/sh\nexit 1\n"})
    (repo.root / ".hooks/pre-commit").chmod(0o755)
    repo.git("config", "core.hooksPath", ".hooks")
    assert "pre-commit hook is not run" in ok(repo, *counting(1))
