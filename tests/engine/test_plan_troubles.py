"""Plans on a machine where ordinary things go wrong, with a scripted agent."""

import pytest

from tests.engine.test_plans import run, run_again, statuses, wait_for
from tests.support.plans import meet, row, scripted_agent, table


@pytest.fixture
def calls(tmp_path):
    path = tmp_path / "calls"
    path.touch()
    return path


def fails_in_the_queue(log, runs):
    """A check that fails on these of its runs in the merge queue."""
    count = f"echo >> {log}; case $(($(wc -l < {log}))) in {runs}) exit 1;; esac"
    return f"if [ $TILLDONE_JOB = 0 ]; then {count}; fi; test -f a1.txt"


def test_a_check_that_flakes_in_the_queue_costs_no_worker_and_is_named(repo, calls, tmp_path):
    repo.commit({"check.sh": fails_in_the_queue(tmp_path / "runs", "1")})
    assert run(repo, calls, table(row("a1", verify="sh check.sh"), row("b1")))["completed"]
    assert calls.read_text().split() == ["a1:1", "b1:1"]
    assert "`sh check.sh` is flaky" in repo.tilldone("status").stdout


def test_one_lucky_pass_gets_no_task_through_the_queue(repo, calls, tmp_path):
    repo.commit({"check.sh": fails_in_the_queue(tmp_path / "runs", "2) ;; *")})
    record = run(repo, calls, table(row("a1", verify="sh check.sh"), row("b1", cap=1)))
    assert statuses(record) == {"a1": "landed", "b1": "failed"}


def test_checks_that_share_a_lock_take_turns_and_each_job_has_a_number(repo, calls, tmp_path):
    lock = tmp_path / "lock"
    clash = tmp_path / "clash"
    check = f"""test -f $1 || exit 1
mkdir {lock} || {{ touch {clash}; exit 1; }}
for _ in $(seq 600); do [ -f {clash} ] && break; sleep 0.05; done
sleep 0.3; rmdir {lock}
"""
    repo.commit({"check.sh": check})
    plan = table(*(row(name, verify=f"sh check.sh {name}.txt") for name in ("a1", "b1")))
    work = f"{meet(tmp_path / 'met', 2)}; echo $TILLDONE_JOB > $T.txt"
    record = run(repo, calls, plan, "--jobs", "2", default=work)
    assert record["completed"] and sorted(calls.read_text().split()) == ["a1:1", "b1:1"]
    numbers = {repo.git("show", f"{record['branch']}:{name}.txt") for name in ("a1", "b1")}
    assert numbers == {"1", "2"}
    assert "one at a time" in repo.tilldone("status").stdout


def test_an_agent_that_cannot_work_leaves_every_task_open(repo, calls, tmp_path):
    plan = table(*(row(f"t{n}") for n in range(4)))
    work = f"[ -f {tmp_path}/mended ] || exit 1; touch $T.txt"
    record = run(repo, calls, plan, default=work)
    assert record["stop_reason"] == "agent_error" and repo.read("Plans.md") == plan
    assert {call[:2] for call in calls.read_text().split()} == {"t0", "t1"}
    (tmp_path / "mended").touch()
    assert repo.record("resume")["completed"]


@pytest.mark.parametrize("where", ["$TILLDONE_JOB = 0", "-f b1.txt"], ids=["queue", "proof"])
def test_a_setup_that_is_down_blames_no_task(repo, calls, tmp_path, where):
    down = tmp_path / "down"
    down.touch()
    offline = "echo 'Could not resolve host: packages.invalid'; exit 1"
    setup = f"if [ -f {down} -a {where} ]; then {offline}; fi"
    plan = table(row("a1"), row("b1"))
    record = run(repo, calls, plan, "--setup", setup, "--max-wait", "1s")
    assert not record["completed"] and "blocked" not in repo.read("Plans.md")
    down.unlink()
    assert repo.record("resume")["completed"]
    assert calls.read_text().split() == ["a1:1", "b1:1"]


def test_a_git_error_fails_its_task_alone(repo, calls):
    lock = repo.root / ".git/refs/heads/tilldone/RALPH-001.1"
    jam = f"touch a1.txt; rm {lock}; mkdir {lock}; echo junk > {lock}/in-the-way"
    record = run(repo, calls, table(row("a1"), row("b1")), a1=jam)
    assert statuses(record) == {"a1": "failed", "b1": "landed"}


def test_git_gc_takes_nothing_from_an_open_batch(repo, calls):
    plan = table(*(row(f"t{n}") for n in range(1, 8)))
    work = f"git -C {repo.root} gc -q --prune=now; touch $T.txt"
    assert run(repo, calls, plan, "--recheck-time", "0.000001", default=work)["completed"]
    assert "queue" not in repo.git("for-each-ref")


def test_a_second_run_leaves_the_tasks_that_a_live_one_holds(repo, calls, tmp_path):
    repo.commit({"Plans.md": table(row("a1"), row("b1"))})
    waits = f"{meet(tmp_path / 'met', 2)}; touch a1.txt"
    first = repo.start("run", "--task", "a1", "--agent-cmd", scripted_agent(calls, a1=waits))
    wait_for((tmp_path / "met/a1").exists)
    refused = run_again(repo, calls, "--task", "a1")
    second = run_again(repo, calls)
    (tmp_path / "met/go").touch()
    first.communicate()
    assert "RALPH-001 is running" in refused["error"]
    assert statuses(second) == {"b1": "landed"} and "RALPH-001" in second["warnings"][0]
    assert calls.read_text().split() == ["a1:1", "b1:1"]


def test_two_runs_that_start_in_one_instant_do_not_take_the_same_task(repo, calls, tmp_path):
    repo.commit({"Plans.md": table(row("a1")), ".gitattributes": "slow filter=slow\n"})
    # A run takes a snapshot of this file after it has chosen its tasks, and before it has begun.
    repo.write({"slow": "text\n"})
    repo.git("config", "filter.slow.clean", "sleep 2; cat")
    agent = scripted_agent(calls, a1=f"{meet(tmp_path / 'met', 2)}; touch a1.txt")
    runs = [repo.start("run", "--agent-cmd", agent) for _ in range(2)]
    wait_for((tmp_path / "met/a1").exists)
    wait_for(lambda: any(each.poll() is not None for each in runs))
    (tmp_path / "met/go").touch()
    said = "".join(each.communicate()[0] for each in runs)
    assert "RALPH-001 is running, and holds these tasks: a1." in said
    assert calls.read_text().split() == ["a1:1"]


@pytest.mark.parametrize(("failing", "accepted"), [("1|2|3", True), ("4) ;; *", False)])
def test_accept_gives_a_check_that_has_passed_the_longer_vote(
    repo, calls, tmp_path, failing, accepted
):
    morning = tmp_path / "morning"
    count = f"echo >> {morning}; case $(($(wc -l < {morning}))) in {failing}) exit 1;; esac"
    repo.commit({"check.sh": f"test -f a1.txt || exit 1; if [ -e {morning} ]; then {count}; fi"})
    assert run(repo, calls, table(row("a1", verify="sh check.sh")))["completed"]
    repo.write({"notes": "The user went on.\n"})
    repo.git("add", "notes")
    repo.git("commit", "-m", "Add notes")
    morning.touch()
    done = repo.tilldone("accept")
    assert (done.returncode == 0) == accepted, done.stderr
    assert (repo.root / "a1.txt").exists() == accepted


def test_a_guard_that_is_known_to_be_flaky_gets_the_longer_vote(repo, calls, tmp_path):
    # It flakes once when a1 is merged, and three times in a row when b1 is.
    runs = tmp_path / "runs"
    count = f"echo >> {runs}; case $(($(wc -l < {runs}))) in 1|5|6|7) exit 1;; esac"
    repo.commit({"guard.sh": f"if [ -e a1.txt ]; then {count}; fi"})
    assert run(repo, calls, table(row("a1"), row("b1")), "--verify", "sh guard.sh")["completed"]
    assert calls.read_text().split() == ["a1:1", "b1:1"]
    assert len(runs.read_text()) == 12
