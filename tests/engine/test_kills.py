"""SIGKILL, and runs side by side. The agents are scripted."""

import signal
from pathlib import Path

import pytest

from tests.support.kills import VICTIMS, PlanTrial, Trial, guardians_of
from tests.support.watching import Strays, journal_path, scripted, wait_until, work_of

WORK = "echo done > done.txt"


@pytest.mark.parametrize("kind", [Trial, PlanTrial])
@pytest.mark.parametrize("seed", range(len(VICTIMS)))
def test_a_killed_run_and_accept_end_as_undisturbed_ones_do(tmp_path, seed, kind):
    trial = kind(tmp_path, seed).play()
    assert trial.kills
    assert trial.faults == []


@pytest.mark.parametrize("kind", [Trial, PlanTrial])
def test_an_undisturbed_run_gives_what_the_trials_expect(tmp_path, kind):
    assert kind(tmp_path, 0).play(most_kills=0).faults == []


def test_processes_end_with_a_killed_runner_even_if_nobody_resumes(repo):
    with Strays() as strays, repo.start(*scripted(f"{strays.stubborn}; sleep 60")) as runner:
        wait_until(lambda: len(strays.alive()) == 2)
        runner.kill()
        wait_until(lambda: not strays.alive())


def test_resume_ends_what_outlived_the_guardian_before_the_next_worker(repo):
    with Strays() as strays:
        first = f"touch partial; {strays.stubborn}; sleep 60"
        with repo.start(*scripted(f"if test -f partial; then {WORK}; else {first}; fi")) as runner:
            wait_until(lambda: len(strays.alive()) == 2)
            runner.send_signal(signal.SIGSTOP)
            for guardian in guardians_of(runner.pid):
                guardian.kill()
            runner.kill()
        assert len(strays.alive()) == 2
        assert work_of(repo, repo.record("resume")) == {"partial", "done.txt"}
        assert strays.alive() == []


@pytest.mark.parametrize("checkout", ["work", "spare"])
def test_a_verify_killed_half_way_through_changing_a_file_does_not_fail_the_next(
    repo, tmp_path, checkout
):
    once = f"test -f {tmp_path}/once || {{ : > README.md; touch {tmp_path}/once; sleep 60; }}"
    # Until the kill it fails in the other checkout, so that verify gets to this one.
    here = f'{{ test -f {tmp_path}/once || test "${{PWD##*/}}" = {checkout}; }}'
    verify = f"test -f done.txt && {here} && {{ {once}; }} && test -s README.md"
    with repo.start(*scripted(WORK, verify)) as runner:
        wait_until((tmp_path / "once").exists)
        runner.kill()
    record = repo.record("resume")
    assert (record["completed"], record["iterations"]) == (True, 1)
    assert any("set-aside" in warning for warning in record["warnings"]) == (checkout == "work")


def test_two_runs_at_once_share_neither_number_nor_worktree(repo, tmp_path):
    meet = (
        f'pwd >> {tmp_path}/met; until [ "$(wc -l < {tmp_path}/met)" -eq 2 ]; do sleep 0.05; done'
    )
    runs = [
        repo.start(*scripted(f"{meet}; touch {name}", f"test -f {name}", "--timeout=60"))
        for name in "ab"
    ]
    for run in runs:
        said = run.communicate()[0]
        assert run.returncode == 0, said
    records = [repo.record("status", name) for name in ("1", "2")]
    assert sorted(sorted(work_of(repo, record)) for record in records) == [["a"], ["b"]]
    assert len({*(tmp_path / "met").read_text().split()}) == 2


def test_a_run_cannot_be_taken_up_twice_at_once(repo, tmp_path):
    waiting = f"echo >> {tmp_path}/began; until test -f {tmp_path}/go; do sleep 0.05; done; {WORK}"
    repo.record(*scripted(f"if test -f a; then {waiting}; fi; touch a", "false", "--max-iter=1"))
    resumes = [repo.start("resume", "--max-iter=2") for _ in range(2)]
    try:
        loser = wait_until(lambda: next((one for one in resumes if one.poll() is not None), None))
        assert "running in another process" in loser.communicate()[0]
        for command in (["discard"], ["accept", "--force"]):
            assert "running in another process" in repo.tilldone(*command).stderr
    finally:
        (tmp_path / "go").touch()
    next(one for one in resumes if one is not loser).communicate()
    assert (tmp_path / "began").read_text() == "\n"


def test_a_torn_journal_resumes_and_a_damaged_one_says_so(repo):
    script = "touch part$TILLDONE_ITERATION"
    record = repo.record(*scripted(script, "test -f part2", "--max-iter=1"))
    with open(journal_path(), "ab") as journal:
        journal.write(b'{"type":"wor')
    assert repo.record("resume", "--max-iter=2")["completed"]
    journal_path().write_bytes(b"\0" * 20 + journal_path().read_bytes()[20:])
    done = repo.tilldone("accept")
    assert (done.returncode, "Line 1 of" in done.stderr) == (3, True)
    assert Path(record["worktree"], "part2").exists()
    assert repo.record(*scripted())["id"] == "RALPH-002"
