"""A setup that cannot reach the network. The agent and the installer are scripted commands."""


def test_a_proof_that_lacks_the_network_stops_the_run_and_costs_no_further_worker(repo, tmp_path):
    outage = tmp_path / "outage"
    setup = f"if [ -f {outage} ]; then echo 'npm error code ENOTFOUND'; exit 1; fi"
    worker = f"touch answer {outage}; echo '<promise>COMPLETE</promise>'"
    flags = ["--verify", "test -f answer", "--setup", setup, "--agent-cmd", worker]
    done = repo.tilldone("run", "Answer", *flags)

    assert done.returncode == 3
    assert "could not reach the network" in done.stderr + done.stdout
    outage.unlink()
    record = repo.record("resume")
    assert (record["stop_reason"], record["iterations"]) == ("completed", 1)
