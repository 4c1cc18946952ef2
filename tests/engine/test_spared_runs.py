"""Runs of verify that are left out lose nothing. The agent is scripted."""

from tests.support import plans
from tests.support.scripted import PROMISE, SOLVE, VERIFY, Scripted, verdict


def places(log):
    return [line.rpartition("/")[2] for line in log.read_text().split()]


def test_a_false_claim_is_run_three_times_and_a_true_one_once_in_each_checkout(repo, tmp_path):
    agent = Scripted(repo).cast(f"echo 1 > answer; {PROMISE}", SOLVE)
    log = tmp_path / "folders"
    record = agent.run(verify=f"pwd >> {log}; {VERIFY}")
    assert record["completed"] and not record["proof"]["flaky"]
    false_claim = ["spare", "work", "work"]
    assert places(log) == ["work", *false_claim, "spare", "work"]  # the check names no tests
    assert record["proof"]["canary"] == "not_checked"  # the script loads none of the work


def test_what_verify_leaves_behind_stays_out_of_every_task_of_a_plan(repo, tmp_path):
    check = "date +%N > report.xml"
    rows = [plans.row(name, verify=check) for name in ("a1", "b1")]
    repo.commit({"Plans.md": plans.table(*rows)})
    worker = plans.scripted_agent(tmp_path / "calls", f'echo made > "$T.txt"; {check}')
    agent = f'if [ "$TILLDONE_ROLE" = worker ]; then {worker}; else {verdict()}; fi'
    record = repo.record("run", "Plans.md", "--agent-cmd", agent)
    files = repo.git("ls-tree", "--name-only", record["branch"]).split()
    assert record["completed"] and "b1.txt" in files and "report.xml" not in files


def test_a_shared_start_is_run_once_for_all_the_tasks_that_have_landed(repo, tmp_path):
    log = tmp_path / "starts"
    names = [f"t{number}" for number in range(4)]
    rows = [plans.row(name, verify=f"pwd >> {log} && test -f {name}.txt") for name in names]
    repo.commit({"Plans.md": plans.table(*rows)})
    record = repo.record("run", "Plans.md", "--agent-cmd", plans.scripted_agent(tmp_path / "calls"))
    # Each task has a baseline and a run in each checkout, and each merge but the first has one.
    assert record["completed"] and len(places(log)) == 4 * 3 + 3


def test_a_test_that_the_probes_break_is_found_in_a_large_suite_too(repo):
    """The failure is not seen again in its file alone, so the whole suite is run plain."""
    head = "import os, unittest\nclass T(unittest.TestCase):\n"
    many = "".join(f"    def test_{number}(self): pass\n" for number in range(12))
    probed = "    def test_it(self): self.assertFalse('TILLDONE_ROOT' in os.environ)\n"
    agent = Scripted(repo)
    repo.commit({"test_a.py": head + probed, "test_b.py": head + many})
    record = agent.run(verify="python -m unittest")
    assert record["completed"] and "gate-1" in agent.calls  # so the baseline counted as green


def test_a_check_is_not_carried_by_what_another_with_the_same_start_has_built(repo, tmp_path):
    """Task c breaks b's build, which then passes only where a's has just run."""
    rows = [
        plans.row("a", verify="rm -rf out && sh a.txt"),
        plans.row("b", verify="rm -rf out && sh b.txt"),
        plans.row("c", cap=1),
    ]
    repo.commit({"Plans.md": plans.table(*rows), ".gitignore": "out\n", "folder": "mkdir -p out"})
    agent = plans.scripted_agent(
        tmp_path / "calls",
        a="echo 'mkdir out' > a.txt",
        b="echo '. ./folder; touch out/b' > b.txt",
        c="echo true > folder; touch c.txt",
    )
    record = repo.record("run", "Plans.md", "--agent-cmd", agent)
    assert [task["status"] == "landed" for task in record["tasks"]] == [True, True, False]


def test_a_task_that_was_proven_under_another_command_is_checked_before_it_lands(repo, tmp_path):
    """The queue's setup fails once, so task b is complete and not merged when verify changes."""
    repo.commit({"Plans.md": plans.table(plans.row("a"), plans.row("b", verify="", cap=1))})
    setup = f'test "$TILLDONE_JOB" != 0 -o ! -f b.txt -o -f {tmp_path}/mended'
    agent = plans.scripted_agent(tmp_path / "calls")
    flags = ["--verify", "test -f b.txt", "--setup", setup, "--no-gate"]
    assert not repo.record("run", "Plans.md", "--agent-cmd", agent, *flags)["completed"]
    (tmp_path / "mended").touch()
    record = repo.record("resume", "--verify", "grep -q more b.txt")
    assert [task["status"] == "landed" for task in record["tasks"]] == [True, False]
