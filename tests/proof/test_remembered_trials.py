"""A run that is resumed with other settings does not reuse its trials. The agent is scripted."""

import tilldone
from tests.support.scripted import CHECK, PROMISE, SOLVE, VERIFY, Scripted, verdict


def proved_once(agent, work, verify):
    """Stop a run after its work has passed the proof. Without the gate it would complete."""
    agent.cast(work, gate=verdict("Not yet."))
    assert agent.run("--fierce", "--max-iter", "1", verify=verify)["exit"] != 0
    assert "gate-1" in agent.calls
    agent.cast(PROMISE)


def resumed(agent, *flags):
    return agent.tilldone("resume", "--no-fierce", "--max-iter", "2", *flags)


def test_a_trial_is_reused_when_nothing_that_shapes_it_has_changed(repo, tmp_path):
    agent = Scripted(repo)
    log = tmp_path / "folders"
    proved_once(agent, SOLVE, f"pwd >> {log}; {VERIFY}")
    trials = log.read_text().count("/spare\n")
    record = resumed(agent)
    assert record["exit"] == 0, record["shown"]
    assert log.read_text().count("/spare\n") == trials > 0


def test_a_later_protect_sees_the_file_that_the_work_rewrites(repo):
    agent = Scripted(repo)
    repo.commit({"app.sh": "true\n", "limits.dat": "10\n", "check.sh": "sh app.sh\n" + CHECK})
    rewrite = "case $PWD in */spare) echo 99 > limits.dat;; esac"
    proved_once(agent, f"echo '{rewrite}' > app.sh; {SOLVE}", VERIFY)
    record = resumed(agent, "--protect", "limits.dat")
    assert record["exit"] != 0
    assert "limits.dat" in record["shown"]


def test_a_later_setup_is_run_before_the_work_is_proved_again(repo):
    agent = Scripted(repo)
    proved_once(agent, SOLVE, f"test ! -e broken && {VERIFY}")
    # The resume command has no --setup, so only the API can change it.
    setup = "case $PWD in */spare) touch broken;; esac"
    record = tilldone.resume(cwd=repo.root, setup=setup, fierce=False, max_iterations=2)
    assert record["stop_reason"] != "completed"
    assert "Verify fails on a clean checkout" in str(record)
