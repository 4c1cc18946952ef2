"""--sandbox through the real command, with scripted agents."""

import os
from pathlib import Path

import pytest

from tests.support.outside import need
from tilldone.system.sandbox_programs import PROGRAM

PROMISE = "echo '<promise>COMPLETE</promise>'"


def run(repo, agent, *args, verify="test -f made"):
    need(PROGRAM)
    options = ("--verify", verify, "--agent-cmd", agent, "--max-iter", "1")
    return repo.record("run", "Make the file", *options, *args)


@pytest.mark.parametrize("confined", [True, False])
def test_only_the_sandbox_keeps_a_worker_and_verify_in_their_checkout(repo, confined):
    agent = f"touch {repo.root}/by-worker ~/by-worker made; {PROMISE}"
    verify = f"touch {repo.root}/by-verify ~/by-verify; test -f made"
    assert run(repo, agent, *["--sandbox"] * confined, verify=verify)["completed"]
    written = [*repo.root.glob("by-*"), *Path.home().glob("by-*")]
    assert len(written) == (0 if confined else 4)


@pytest.mark.parametrize("confined", [True, False])
def test_a_worker_reads_its_prompt_but_not_the_journal_or_the_holdout(repo, tmp_path, confined):
    held = tmp_path / "held.sh"
    held.write_text("test -f made # unseen\n")
    agent = (
        f'cat "$TILLDONE_PROMPT_FILE" {held} > made;'
        f" find $TILLDONE_STATE_DIR -name 'journal*' -exec echo FOUND ';' >> made; {PROMISE}"
    )
    record = run(repo, agent, "--holdout", f"sh {held}", *["--sandbox"] * confined)
    assert (record["completed"], record["proof"]["holdout"]) == (True, "held")
    seen = repo.git("show", f"{record['branch']}:made")
    assert "Make the file" in seen
    assert ("unseen" in seen, "FOUND" in seen) == (not confined, not confined)


def test_the_holdout_is_confined_too_and_can_still_fail(repo, tmp_path):
    held = tmp_path / "held.sh"
    held.write_text(f"touch {tmp_path}/ran ~/by-holdout; test -s made\n")
    record = run(repo, f"touch made; {PROMISE}", "--holdout", f"sh {held}", "--sandbox")
    assert (record["completed"], record["proof"]["holdout"]) == (False, "failed")
    assert (tmp_path / "ran").exists()
    assert not (Path.home() / "by-holdout").exists()


def test_the_whole_proof_works_in_the_sandbox(repo):
    repo.commit(
        {"calc.py": "N = 1\n", "test_n.py": "import calc\ndef test_n(): assert calc.N > 1\n"}
    )
    agent = f"echo 'N = 22' > calc.py && git add -A && git log >&2 && {PROMISE}"
    record = run(repo, agent, "--sandbox", verify="pytest -q")
    assert [record["proof"][part] for part in ("clean", "census", "canary")] == ["held"] * 3


def test_in_place_the_checkout_is_writable(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    agent = f"cp README.md made; touch ~/made; {PROMISE}"
    options = ("--sandbox", "--in-place", "--holdout", "cmp README.md made")
    assert run(repo, agent, *options)["completed"]
    assert (repo.root / "made").exists()
    assert not (Path.home() / "made").exists()


def test_a_sandbox_that_does_not_work_stops_the_run_before_any_command(repo, tmp_path, monkeypatch):
    if PROGRAM != "bwrap":
        pytest.skip("Seatbelt is part of the system")
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permissions'; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    touch = f"touch {tmp_path}/ran"
    done = repo.tilldone("run", "Make it", "--verify", touch, "--agent-cmd", touch, "--sandbox")
    assert done.returncode == 3
    assert "No permissions" in done.stderr
    assert not (tmp_path / "ran").exists()
