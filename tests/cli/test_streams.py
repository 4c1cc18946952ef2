"""Closed and full output streams, and resumes that could only mislead. Agents are scripted."""

import os
import shlex
import subprocess

import pytest

from tests.support.outside import unavailable
from tests.support.repos import TILLDONE
from tests.support.watching import complete, scripted


def redirected(repo, redirection, *flags):
    line = f"{shlex.join([*TILLDONE, *scripted(), *flags])} {redirection}"
    return subprocess.run(line, shell=True, cwd=repo.root, capture_output=True, text=True)


@pytest.mark.parametrize("redirection", [">&-", "<&- >&- 2>&-"])
def test_a_run_completes_with_its_streams_closed(repo, redirection):
    assert redirected(repo, redirection).returncode == 0
    assert repo.record("status")["completed"]


def test_a_record_that_cannot_be_written_is_an_error(repo):
    if not os.path.exists("/dev/full"):
        unavailable("there is no /dev/full")
    done = redirected(repo, "> /dev/full", "--json")
    assert done.returncode == 3 and "tilldone status --json" in done.stderr


def test_resume_claims_no_success_for_checks_it_did_not_run_or_work_that_is_gone(repo):
    complete(repo)
    assert repo.record("resume", "--max-iter", "20")["completed"]
    assert "would not be run" in repo.record("resume", "--verify", "false")["error"]
    repo.tilldone("discard")
    assert "discarded" in repo.record("resume")["error"]


@pytest.mark.parametrize("goal", [".", "src/"])
def test_a_folder_is_no_goal(repo, goal):
    assert repo.tilldone("run", goal, "--agent-cmd", "true").returncode == 2
