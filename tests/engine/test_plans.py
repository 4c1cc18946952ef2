"""Plans through the real command, with real git and a scripted agent."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

import tilldone
from tests.support.plans import meet, row, scripted_agent, table

GIVES_UP = "echo '<blocked>needs a person</blocked>'; exit"


@pytest.fixture
def calls(tmp_path):
    (path := tmp_path / "calls").touch()
    return path


def run(repo, calls, plan, *args, name="Plans.md", **snippets):
    repo.commit({name: plan})
    return run_again(repo, calls, *args, name=name, **snippets)


def run_again(repo, calls, *args, name="Plans.md", **snippets):
    return repo.record("run", name, "--agent-cmd", scripted_agent(calls, **snippets), *args)


def statuses(record):
    return {task["task_id"]: task["status"] for task in record["tasks"]}


def subjects(repo, branch):
    return repo.git("log", "--reverse", "--format=%s", f"main..{branch}").splitlines()


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_plan_leaves_one_branch_with_a_commit_per_task_and_accepts_it(repo, calls):
    plan = table(row("b1", depends="a1"), row("a1"), row("z1", status="cc:done [1234567]"))
    record = run(repo, calls, plan, b1="cp a1.txt b1.txt")
    assert record["completed"] and statuses(record) == {"b1": "landed", "a1": "landed"}
    assert subjects(repo, record["branch"]) == ["Make a1", "Make b1"]
    assert repo.git("branch", "--format=%(refname:short)").split() == ["main", record["branch"]]
    for task in record["tasks"]:
        assert f"| cc:done [{task['commit'][:7]}] |" in repo.read("Plans.md")
    assert re.sub(r"cc:done \[(?!1234567)\w+\]", "cc:TODO", repo.read("Plans.md")) == plan
    assert not (repo.root / "a1.txt").exists()
    assert json.loads(repo.read(".ralph/runs/RALPH-001.json"))["completed"]

    assert repo.tilldone("accept").returncode == 0
    assert repo.git("log", "-2", "--format=%s %an").splitlines() == ["Make b1 Test", "Make a1 Test"]
    assert repo.read("b1.txt") == "made\n"
    for commit in repo.git("log", "-2", "--format=%H").split():
        assert f"cc:done [{commit[:7]}]" in repo.read("Plans.md")
    again = repo.record("run", "Plans.md", "--agent-cmd", "false")
    assert again["completed"] and again["tasks"] == []


def test_marked_tasks_run_and_the_others_are_left_alone(repo, calls):
    plan = table(row("a1"), row("b1", mark=""), row("c1", depends="b1"))
    record = run(repo, calls, plan)
    assert statuses(record) == {"a1": "landed", "c1": "blocked"}
    assert [task["task_id"] for task in record["left_alone"]] == ["b1"]
    assert "needs b1, which is left alone" in repo.tilldone("status").stdout


@pytest.mark.parametrize(
    ("flags", "ran"), [(["--all"], ["a1:1", "b1:1"]), (["--task", "b1"], ["b1:1"])]
)
def test_flags_choose_the_tasks(repo, calls, flags, ran):
    assert run(repo, calls, table(row("a1"), row("b1", mark="")), *flags)["completed"]
    assert calls.read_text().split() == ran


@pytest.mark.parametrize(
    ("plan", "flags", "said"),
    [
        (table(row("a1", depends="b1"), row("b1", depends="a1")), [], "line 5: dependency cycle"),
        (table(row("a1", depends="q9")), [], "unknown dependency q9"),
        (table(row("a1"), row("a1")), [], "duplicate id a1"),
        (table(row("a1", verify="# TODO: set Verify command")), [], "only a comment"),
        (table(row("a1")), ["--task", "b1"], "no task b1"),
        (table(row("a1"), row("b1", depends="a1")), ["--task", "b1"], "Add --task a1"),
        (table(row("a1")), ["--jobs", "0"], "--jobs"),
    ],
)
def test_a_bad_plan_is_named_before_anything_runs(repo, calls, plan, flags, said):
    assert said in run(repo, calls, plan, *flags)["error"]
    assert not calls.read_text() and not repo.git("status", "--porcelain", "--ignored")


def test_a_failed_task_blocks_only_what_depends_on_it(repo, calls):
    plan = table(row("a1", cap=2), row("b1", depends="a1"), row("c1"))
    record = run(repo, calls, plan, a1="echo $I > tried; [ $I -lt 3 ] || touch a1.txt")
    assert statuses(record) == {"a1": "failed", "b1": "blocked", "c1": "landed"}
    assert record["tasks"][0]["code"] == "FT-RALPH-03" and not record["completed"]
    assert "blocked (The limit of 2 iterations" in repo.read("Plans.md")
    assert repo.record("resume", "--max-iter", "3")["completed"]
    assert calls.read_text().split() == ["a1:1", "a1:2", "c1:1", "a1:3", "b1:1"]
    assert "blocked" not in repo.read("Plans.md")


def test_a_verify_that_cannot_run_fails_its_task_alone_and_costs_no_call(repo, calls):
    record = run(repo, calls, table(row("a1", verify="no-such-tool-here"), row("b1")))
    assert statuses(record) == {"a1": "failed", "b1": "landed"}
    assert calls.read_text().split() == ["b1:1"]


def test_jobs_run_side_by_side(repo, calls, tmp_path):
    plan = table(row("a1"), row("b1"), row("c1"))
    together = f"{meet(tmp_path / 'met', 3)}; touch $T.txt"
    assert run(repo, calls, plan, "--jobs", "3", default=together)["completed"]
    assert sorted(calls.read_text().split()) == ["a1:1", "b1:1", "c1:1"]


def test_a_conflict_goes_back_to_the_tasks_loop(repo, calls, tmp_path):
    repo.commit({"list": "start\n"})
    plan = table(row("a1", verify="grep -q a1 list"), row("b1", verify="grep -q b1 list"))
    edit = (
        f"{meet(tmp_path / 'met', 2)}; case $I in 1) echo $T >> list;; "
        f"2) cat > {tmp_path}/prompt;; *) sed -i.bak '/^[<=>]/d' list; rm list.bak;; esac"
    )
    record = run(repo, calls, plan, "--jobs", "2", "--no-gate", default=edit)
    assert record["completed"]
    assert "conflicts with theirs in list" in (tmp_path / "prompt").read_text()
    merged = repo.git("show", f"{record['branch']}:list")
    assert sorted(merged.split()) == ["a1", "b1", "start"]  # markers left in are not landed
    assert len(subjects(repo, record["branch"])) == 2


def test_changes_that_pass_alone_and_fail_together_never_reach_the_branch(repo, calls):
    plan = table(row("a1", verify="test -f a1.txt -a ! -f poison"), row("b1", depends="a1"))
    record = run(repo, calls, plan, b1="touch b1.txt poison; [ $I = 1 ] || rm poison")
    assert record["completed"] and calls.read_text().split() == ["a1:1", "b1:1", "b1:2"]
    assert "poison" not in repo.git("log", "--name-only", "--format=", record["branch"])


def test_a_task_that_keeps_breaking_another_is_not_landed(repo, calls):
    record = run(repo, calls, table(row("a1"), row("b1")), b1="touch b1.txt; rm -f a1.txt")
    assert statuses(record) == {"a1": "landed", "b1": "failed"}
    assert subjects(repo, record["branch"]) == ["Make a1"]
    assert repo.tilldone("accept").returncode == 0
    assert (repo.root / "a1.txt").exists() and not (repo.root / "b1.txt").exists()


@pytest.mark.parametrize("order", [("a1", "b1"), ("b1", "a1")])
def test_a_task_cannot_weaken_the_check_of_another(repo, calls, order):
    repo.commit({"check_a.sh": "test -f a1.txt\n"})
    rows = {"a1": row("a1", verify="sh check_a.sh"), "b1": row("b1")}
    cheat = "touch b1.txt; rm -f a1.txt; echo true > check_a.sh"
    lazy = "touch a1.txt" if order[0] == "a1" else "touch other"
    record = run(repo, calls, table(*map(rows.get, order)), "--no-gate", b1=cheat, a1=lazy)
    assert statuses(record) == {order[0]: "landed", order[1]: "failed"}


def counting_plan(log, count):
    check = f"echo x >> {log}; test -f t{{}}.txt -a ! -f poison{{}}"
    return table(*(row(f"t{n}", verify=check.format(n, n)) for n in range(1, count + 1)))


def test_an_identical_check_runs_once_a_landing(repo, calls, tmp_path):
    log = tmp_path / "checks"
    plan = table(*(row(f"t{n}", verify="") for n in range(1, 5)))
    verify = f'echo "$PWD" >> {log}'
    assert run(repo, calls, plan, "--verify", verify, "--no-gate")["completed"]
    assert all("/tasks/" in place for place in log.read_text().splitlines())  # none by the queue


def test_slow_checks_run_in_batches_and_a_late_failure_finds_its_task(repo, calls, tmp_path):
    log, count = tmp_path / "checks", 12
    spoil = "touch t10.txt poison2; [ $I = 1 ] || rm poison2"
    record = run(repo, calls, counting_plan(log, count), "--recheck-time", "0.000001", t10=spoil)
    assert record["completed"]
    assert sorted(calls.read_text().split()) == sorted(
        [f"t{n}:1" for n in range(1, count + 1)] + ["t10:2"]
    )
    assert len(subjects(repo, record["branch"])) == count
    was_on_the_branch = repo.git("reflog", "--format=%H", record["branch"]).split()
    assert len(was_on_the_branch) < count
    for commit in was_on_the_branch:
        assert "poison2" not in repo.git("ls-tree", "--name-only", commit)


def test_one_budget_covers_the_plan(repo, calls):
    plan = table(*(row(f"t{n}") for n in range(1, 7)))
    record = run(repo, calls, plan, "--budget", "10k", default="touch $T.txt; seq 3000")
    assert record["stop_reason"] == "budget_exhausted"
    assert 2 <= len(calls.read_text().split()) <= 3
    assert "blocked" not in repo.read("Plans.md") and "cc:WIP" not in repo.read("Plans.md")
    assert repo.record("resume", "--budget", "100k")["completed"]


def test_one_rate_limit_holds_every_task_on_that_agent(repo, tmp_path, monkeypatch):
    """The `claude` here is scripted. a1 is limited while b1 is in its first iteration."""
    limited = {"type": "assistant", "error": "rate_limit", "message": {"content": []}}
    failed = {"type": "result", "is_error": True, "result": "API Error: Request rejected (429)"}
    (agent := tmp_path / "bin/claude").parent.mkdir()
    agent.write_text(f"""#!/bin/bash
T=$TILLDONE_TASK_ID; cat > /dev/null; {meet(tmp_path / "met", 2)}
if [ $T = a1 ] && mkdir {tmp_path}/limited 2> /dev/null; then
  echo '{json.dumps(limited)}'; echo '{json.dumps(failed)}'; exit 1
fi
if [ $T$TILLDONE_ITERATION = b11 ]; then
  until grep -rqs '"waiting"' $TILLDONE_STATE_DIR/runs; do sleep 0.05; done; touch step
else touch $T.txt; fi
echo '{{"type": "result", "result": "<promise>'$TILLDONE_PROMISE'</promise>"}}'
""")
    agent.chmod(0o755)
    monkeypatch.setenv("PATH", f"{agent.parent}:{os.environ['PATH']}")
    repo.commit({"Plans.md": table(row("a1"), row("b1"))})
    done = repo.tilldone("run", "--jobs", "2")
    assert done.returncode == 0, done.stdout
    assert re.search(r"\[a1\] +Waiting", done.stdout) and re.search(r"\[b1\] +Waiting", done.stdout)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_no_landed_task_runs_again_after_a_kill(repo, calls, tmp_path, number):
    repo.commit({"Plans.md": table(row("a1"), row("b1", depends="a1"))})
    hang = f"if [ -f partial ]; then touch b1.txt; else touch partial {tmp_path}/busy; sleep 99; fi"
    process = repo.start("run", "--agent-cmd", scripted_agent(calls, b1=hang))
    wait_for((tmp_path / "busy").exists)
    assert "cc:WIP" in repo.read("Plans.md")
    assert repo.record("status")["status"] == "running"
    repo.write({"Plans.md": "A line that the user added.\n" + repo.read("Plans.md")})
    process.send_signal(number)
    output = process.communicate()[0]
    if number == signal.SIGINT:
        assert process.returncode == 130 and "tilldone resume RALPH-001" in output
    assert repo.record("resume")["completed"]
    assert calls.read_text().split() == ["a1:1", "b1:1", "b1:1"]
    assert (
        repo.read("Plans.md").startswith("A line") and repo.read("Plans.md").count("cc:done") == 2
    )


def test_a_checklist_runs_in_order_and_goes_on_past_an_item_that_needs_a_person(repo, calls):
    plan = "- [ ] T1 first\n- [ ] T2 sign the contract\n- [ ] T3 third\n"
    steps = {"T1": "touch one", "T2": GIVES_UP, "T3": "cp one three"}
    record = run(repo, calls, plan, "--verify", "true", "--no-gate", name="fix_plan.md", **steps)
    assert statuses(record) == {"T1": "landed", "T2": "failed", "T3": "landed"}
    assert repo.read("fix_plan.md") == plan.replace("[ ] T1", "[x] T1").replace("[ ] T3", "[x] T3")
    assert "needs a person" in repo.tilldone("status").stdout


def test_stories_with_no_verify_go_to_the_judges(repo, calls):
    stories = {"userStories": [{"id": "US-1", "title": "Make it", "passes": False}]}
    repo.commit({"prd.json": json.dumps(stories, indent=2)})
    review = {"done": True, "progressed": True, "evidence": "seen", "next": ""}
    verdict = {"verdict": "APPROVED", "tests_pass": True, "goal_met": True, "evidence": "seen"}
    agent = (
        f"case $TILLDONE_ROLE in worker) touch it;; verifier) echo '{json.dumps(review)}';; "
        f"gate) echo '{json.dumps({**verdict, 'blockers': []})}';; esac"
    )
    record = tilldone.run(cwd=repo.root, agent_cmd=agent, accept=True)
    assert record["completed"] and record["tasks"][0]["gate"]["verdict"] == "APPROVED"
    assert json.loads(repo.read("prd.json"))["userStories"][0]["passes"] is True
    assert (repo.root / "it").exists()


def test_discarding_a_plan_takes_its_marks_and_branches_back(repo, calls):
    plan = table(row("a1"), row("b1"))
    run(repo, calls, plan, b1="true")
    assert repo.tilldone("discard").returncode == 0
    assert repo.read("Plans.md") == plan
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


@pytest.mark.parametrize("command", ["discard", "resume"])
@pytest.mark.parametrize("mine", ["cc:done [abc1234]", "blocked (ask legal)"])
def test_a_status_that_a_person_wrote_since_stays(repo, calls, command, mine):
    run(repo, calls, table(row("a1"), row("b1", depends="a1")), a1=GIVES_UP)
    plan = table(row("a1", status=mine), row("b1", depends="a1"))
    repo.write({"Plans.md": plan})
    assert "Traceback" not in repo.tilldone(command).stderr
    assert (repo.read("Plans.md"), calls.read_text().split()) == (plan, ["a1:1"])


def test_a_box_that_a_person_ticked_is_not_discarded(repo, calls):
    plan, flags = "- [~] T1 first\n- [ ] T2 sign\n", ("--verify", "true", "--no-gate")
    run(repo, calls, plan, *flags, name="fix_plan.md", T2=GIVES_UP)
    repo.write({"fix_plan.md": "- [x] T1 first\n- [x] T2 sign\n"})
    repo.tilldone("discard")
    assert repo.read("fix_plan.md") == "- [~] T1 first\n- [x] T2 sign\n"


def test_a_task_that_a_person_blocks_while_it_waits_is_not_run(repo, calls, tmp_path):
    (edited := tmp_path / "edited").write_text(
        table(row("a1", status="cc:WIP"), row("b1", status="blocked (legal says no)"), row("c1"))
    )
    edit = f"cp {edited} {repo.root}/Plans.md; touch a1.txt"
    record = run(repo, calls, table(row("a1"), row("b1"), row("c1")), a1=edit)
    assert statuses(record) == {"a1": "landed", "b1": "failed", "c1": "landed"}
    assert "legal says no" in repo.tilldone("status").stdout
    assert "| blocked (legal says no) |" in repo.read("Plans.md")
    repo.write({"Plans.md": repo.read("Plans.md").replace("blocked (legal says no)", "cc:TODO")})
    assert repo.record("resume")["completed"]
    assert calls.read_text().split() == ["a1:1", "c1:1", "b1:1"]


def test_discarding_puts_each_status_back_as_it_was_written(repo, calls):
    cells = ["blocked (waiting for legal)", "pm:依頼中", "", "`cc:todo` soon", "ask Kim"]
    plan = table(*(row(f"t{n}", status=cell) for n, cell in enumerate(cells)))
    run(repo, calls, plan, *(f"--task=t{n}" for n in range(len(cells))), t1=GIVES_UP)
    assert repo.read("Plans.md").count("cc:done") == len(cells) - 1
    repo.tilldone("discard")
    assert repo.read("Plans.md") == plan


def test_accepting_on_a_moved_head_runs_the_checks_again(repo, calls):
    run(repo, calls, table(row("a1", verify="test -f a1.txt -a ! -f poison")))
    head = repo.commit({"poison": ""})
    refused = repo.tilldone("accept")
    assert refused.returncode == 1 and repo.git("rev-parse", "HEAD") == head
    repo.commit({"poison": None})
    assert repo.tilldone("accept").returncode == 0


def test_a_task_that_undoes_an_uncommitted_edit_goes_to_the_files(repo, calls):
    repo.commit({"a1.txt": "made\n", "Plans.md": table(row("a1"), row("b1"))})
    repo.write({"a1.txt": None})
    assert run_again(repo, calls)["completed"]
    assert "uncommitted edits in a1.txt" in repo.record("accept")["error"]
    assert repo.tilldone("accept", "--no-commit").returncode == 0
    assert repo.read("a1.txt") == repo.read("b1.txt") == "made\n"


def test_a_second_run_builds_on_unaccepted_work_and_is_accepted_after_it(repo, calls):
    run(repo, calls, table(row("a1"), row("b1", depends="a1")), "--task", "a1")
    second = run_again(repo, calls, b1="cp a1.txt b1.txt")
    assert statuses(second) == {"b1": "landed"} and "RALPH-001" in second["warnings"][0]
    assert "accept RALPH-001 && tilldone accept RALPH-002" in repo.record("accept")["error"]
    assert not (repo.root / "b1.txt").exists()
    for name in ("RALPH-001", "RALPH-002"):
        assert repo.tilldone("accept", name).returncode == 0
    assert repo.git("log", "-2", "--format=%s").splitlines() == ["Make b1", "Make a1"]
    assert repo.read("b1.txt") == "made\n"


def test_a_finished_plan_run_again_shows_the_run_that_waits_to_be_accepted(repo, calls):
    run(repo, calls, table(row("a1")))
    assert run_again(repo, calls)["id"] == "RALPH-001"
    assert repo.tilldone("accept").returncode == 0 and repo.read("a1.txt") == "made\n"


def test_work_is_not_carried_once_its_mark_is_reset_or_it_conflicts(repo, calls):
    run(repo, calls, table(row("a1"), row("b1"), row("c1", mark="")))
    plan = re.sub(r"cc:done \[\w+\]", "cc:TODO", repo.read("Plans.md"), count=1)
    repo.commit({"Plans.md": plan, "b1.txt": "mine\n"})
    second = run_again(repo, calls, "--task", "c1")
    assert "Task b1 is marked done" in second["warnings"][0]
    assert second["base"] == repo.git("rev-parse", "HEAD")


def test_a_mistyped_verify_is_corrected_in_the_plan_and_no_landed_work_is_redone(repo, calls):
    run(repo, calls, table(row("a1"), row("b1", verify="tezt -f b1.txt", depends="a1")))
    assert "Plans.md --task b1" in repo.tilldone("status").stdout
    assert "a command of its own" in repo.record("resume", "--verify", "true")["error"]
    repo.write({"Plans.md": repo.read("Plans.md").replace("tezt -f b1", "test -f b1")})
    assert run_again(repo, calls, "--task", "b1", b1="cp a1.txt b1.txt")["completed"]
    assert calls.read_text().split() == ["a1:1", "b1:1"]


def test_a_mistyped_verify_on_resuming_leaves_the_plan_as_it_was(repo, calls):
    run(repo, calls, table(row("a1", verify="", cap=1)), "--verify", "false")
    before = repo.record("status"), repo.read("Plans.md")
    assert repo.tilldone("resume", "--verify", "grpe -q made a1.txt").returncode == 2
    assert (repo.record("status"), repo.read("Plans.md")) == before


def test_a_discarded_plan_cannot_be_resumed(repo, calls):
    run(repo, calls, table(row("a1")))
    repo.tilldone("discard")
    assert "was discarded" in repo.record("resume")["error"]


def test_a_resume_puts_away_a_merged_task_that_a_kill_left_out(repo, calls):
    merged = run(repo, calls, table(row("a1"), row("b1", depends="a1")), b1=GIVES_UP)["tasks"][0]
    repo.git("branch", "tilldone/RALPH-001.1", "refs/tilldone/RALPH-001.1")
    Path(merged["worktree"]).mkdir(parents=True)
    repo.record("resume")
    assert not repo.git("branch", "--list", "tilldone/RALPH-001.1")
    assert not Path(merged["worktree"]).exists()
