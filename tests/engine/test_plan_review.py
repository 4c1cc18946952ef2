"""The morning after a plan: revise a task, take a part, and go on with the rest."""

import contextlib
import os
import re
import shutil
import subprocess

import psutil
import pytest

from tests.support.plans import meet, row, scripted_agent, table
from tests.support.scripted import verdict
from tests.support.steering import Turnstile, ok, refused, running, until
from tests.support.watching import belongings
from tilldone.engine.plan.history import taking_tasks
from tilldone.system.repository import Repository


@pytest.fixture
def calls(tmp_path):
    return tmp_path / "calls"


def agent_for(calls, **snippets):
    """A scripted agent whose gate approves. A task that has no snippet makes its file."""
    worker = scripted_agent(calls, **snippets)
    return f'if [ "$TILLDONE_ROLE" = worker ]; then {worker}; else {verdict()}; fi'


def run(repo, calls, rows, *flags, **snippets):
    repo.commit({"Plans.md": table(*rows)}, "Plan")
    return repo.record("run", "--agent-cmd", agent_for(calls, **snippets), *flags)


def commits(repo):
    """List the subject and the files of each commit since the plan's."""
    log = repo.git("log", "--reverse", "--format=%x00%s", "--name-only", ":/^Plan..HEAD")
    entries = [entry.strip().split("\n") for entry in log.split("\0")[1:]]
    return [(subject, *filter(None, files)) for subject, *files in entries]


def marks(repo):
    return dict(re.findall(r"^\| (\w+) .*\| cc:(.*?) \|$", repo.read("Plans.md"), re.M))


def done_by(repo, file):
    return f"done [{repo.git('log', '-1', '--format=%H', '--', file)[:7]}]"


def test_a_change_goes_through_the_queue_and_into_its_tasks_commit(repo, calls):
    rows = [row("a1"), row("b1"), row("c1", cap=1)]
    # The change first breaks b1's check, which only the merge queue runs.
    change = "echo changed > a1.txt; if [ $I = 1 ]; then rm b1.txt; else echo made > b1.txt; fi"
    run(repo, calls, rows, c1="touch other", **{"a1-change-1": change})
    assert "Task c1 is not finished" in refused(repo, 1, "revise", "More", "--task", "c1")
    assert "Its tasks are: a1, b1, c1" in refused(repo, 2, "revise", "More", "--task", "zz")

    repo.tilldone("revise", "Say changed", "RALPH-001.1")
    assert calls.read_text().split()[3:] == ["a1-change-1:1", "a1-change-1:2"]  # and not c1 again
    ok(repo, "accept")
    assert commits(repo) == [("Make a1", "a1.txt"), ("Make b1", "b1.txt")]
    assert repo.git("show", "HEAD^:a1.txt") == "changed"
    assert marks(repo)["a1"] == done_by(repo, "a1.txt")


def test_a_change_to_a_later_tasks_lines_keeps_a_commit_of_its_own(repo, calls):
    change = "echo changed | tee a1.txt > b1.txt"
    run(repo, calls, [row("a1"), row("b1")], **{"a1-change-1": change})
    ok(repo, "revise", "Say changed", "--task", "a1")
    assert "since b1 also changed b1.txt" in refused(repo, 1, "accept", "--task", "a1")
    ok(repo, "accept")
    assert commits(repo)[2:] == [("Say changed", "a1.txt", "b1.txt")]


def test_each_task_is_taken_once_whether_it_was_left_or_had_failed(repo, calls, tmp_path):
    rows = [row("a1"), row("b1"), row("c1", depends="b1"), row("d1", cap=1)]
    run(repo, calls, rows, d1="touch draft; [ $I = 1 ] || mv draft d1.txt")
    assert "has not landed" in refused(repo, 1, "accept", "--task", "d1")

    assert "Left for `tilldone accept RALPH-001`: a1." in ok(repo, "accept", "--task", "c1")
    assert commits(repo) == [("Make b1", "b1.txt"), ("Make c1", "c1.txt")]
    assert "was accepted before" in ok(repo, "accept", "--task", "b1")
    assert "Task b1 was accepted" in refused(repo, 1, "revise", "More", "--task", "b1")

    assert "Left for `tilldone resume RALPH-001`: d1." in ok(repo, "accept")
    assert repo.record("resume", "--max-iter", "2")["completed"]
    assert repo.record("accept")["status"] == "accepted"
    assert [subject[5:] for subject, _ in commits(repo)] == ["b1", "c1", "a1", "d1"]
    assert marks(repo) == {name: done_by(repo, f"{name}.txt") for name in ("a1", "b1", "c1", "d1")}


@pytest.mark.parametrize("by", ["its own check", "a guard"])
def test_a_part_that_fails_without_the_rest_is_refused(repo, calls, by):
    if by == "its own check":
        run(repo, calls, [row("a1"), row("b1", verify="test -f b1.txt -a -f a1.txt")])
    else:
        run(repo, calls, [row("a1"), row("b1")], "--verify", "test -f a1.txt -o ! -f b1.txt")
    before = belongings(repo)
    assert "Without a1, the work fails" in refused(repo, 1, "accept", "--task", "b1")
    assert belongings(repo) == before


def test_watching_a_task_that_the_queue_refused_exits_1(repo, calls, tmp_path):
    clash = f"[ $I != 1 ] || {{ {meet(tmp_path / 'met', 2)}; echo $T | tee shared > $T.txt; }}"
    run(repo, calls, [row("a1"), row("b1")], "--jobs", "2", a1=clash, b1=clash)
    statuses = [repo.tilldone("watch", f"RALPH-001.{number}").returncode for number in (1, 2)]
    assert sorted(statuses) == [0, 1]


def killing_git(folder, when):
    """Return an environment whose git kills its caller as an accept moves HEAD."""
    git = shutil.which("git")
    move = f'{git} "$@"' if when == "after" else ":"
    folder.mkdir()
    (folder / "git").write_text(
        f'#!/bin/sh\ncase "$*" in *"tilldone: accept"*) {move}; kill -9 $PPID; exit 1;; esac\n'
        f'exec {git} "$@"\n'
    )
    (folder / "git").chmod(0o755)
    return {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize(
    ("when", "then", "taken"),
    [
        ("before", "accept", ["a1", "b1"]),
        ("after", "accept", ["b1", "a1"]),
        ("after", "discard", ["b1"]),
    ],
)
def test_a_killed_accept_of_a_part_loses_and_repeats_nothing(
    repo, calls, tmp_path, when, then, taken
):
    run(repo, calls, [row("a1"), row("b1")])
    killed = repo.tilldone("accept", "--task", "b1", env=killing_git(tmp_path / "bin", when))
    assert killed.returncode == -9

    ok(repo, then)
    assert commits(repo) == [(f"Make {name}", f"{name}.txt") for name in taken]
    assert marks(repo) == {"a1": "TODO"} | {name: done_by(repo, f"{name}.txt") for name in taken}
    assert repo.git("status", "--porcelain", "*.txt") == ""


def test_a_new_run_builds_on_what_is_left_and_on_its_changes(repo, calls):
    rows = [row("a1"), row("b1"), row("c1", verify="grep changed b1.txt && test -f c1.txt")]
    change = {"b1-change-1": "echo changed > b1.txt"}
    run(repo, calls, rows, "--task", "a1", "--task", "b1", **change)
    ok(repo, "revise", "Say changed", "--task", "b1")
    ok(repo, "accept", "--task", "a1")
    assert repo.record("run", "--agent-cmd", agent_for(calls))["completed"]
    in_order = refused(repo, 1, "accept", "RALPH-002").partition("Take them in order: ")[2]
    subprocess.run(in_order, shell=True, cwd=repo.root, check=True)
    assert repo.git("show", "HEAD:b1.txt", "HEAD:c1.txt") == "changed\nmade"


def waits_for_the_lock(process):
    files = psutil.Process(process.pid).open_files()
    return any(file.path.endswith("tasks.lock") for file in files)


def test_two_resumes_in_one_instant_do_not_take_the_same_task(repo, calls, tmp_path):
    turnstile = Turnstile(tmp_path)
    a1 = f"touch $I; [ $I = 1 ] || {{ {turnstile.snippet}; touch a1.txt; }}"
    run(repo, calls, [row("a1", cap=1)], a1=a1)
    repo.tilldone("run", "--task", "a1", "--agent-cmd", agent_for(calls, a1=a1))
    with contextlib.ExitStack() as processes:
        # Both find the task free, and then have to wait for the lock.
        with taking_tasks(Repository.around(repo.root)):
            resumes = [
                processes.enter_context(running(repo, "resume", name, "--max-iter", "2"))
                for name in ("1", "2")
            ]
            until(lambda: all(map(waits_for_the_lock, resumes)))
        turnstile.prompt(1)
        until(lambda: any(each.poll() is not None for each in resumes))
        turnstile.let()
        said = "".join(each.communicate()[0] for each in resumes)
    assert "is running, and holds these tasks: a1." in said
    assert calls.read_text().split() == ["a1:1", "a1:1", "a1:2"]
