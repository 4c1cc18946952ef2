"""Ctrl-C, SIGTERM, a closed terminal and timeouts. The agents are scripted."""

import fcntl
import os
import signal
import subprocess
import termios

import pytest

from tests.support.repos import TILLDONE
from tests.support.watching import Strays, scripted, wait_until, work_of

WORK = "echo done > done.txt"
SLACK = 30  # seconds; far less than the agent would take


def hanging_once(strays):
    first = f"touch partial; {strays.stubborn}; trap '' TERM; sleep 120"
    return scripted(f"if test -f partial; then {WORK}; else {first}; fi")


def assert_resumes(repo, strays):
    assert strays.alive() == []
    stopped = repo.record("status")
    assert stopped["stop_reason"] == "interrupted"
    record = repo.record("resume")
    assert (record["completed"], record["iterations"]) == (True, 1)
    assert work_of(repo, record) == {"partial", "done.txt"}


def at_terminal(repo, args):
    """The command, with a real terminal of its own, and our end of that terminal."""
    ours, theirs = os.openpty()
    runner = subprocess.Popen(
        [*TILLDONE, *args],
        cwd=repo.root,
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=take_terminal,
    )
    os.close(theirs)
    return runner, open(ours, "r+b", buffering=0)


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_and_says_how_to_resume(repo, number):
    with Strays() as strays, repo.start(*hanging_once(strays)) as runner:
        wait_until(lambda: len(strays.alive()) == 2)
        os.killpg(runner.pid, number)
        os.killpg(runner.pid, number)  # people press it twice
        said = runner.communicate(timeout=SLACK)[0]
        assert runner.returncode == 128 + number
        assert "tilldone resume RALPH-001" in said and "Traceback" not in said
        assert_resumes(repo, strays)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP], ids=["ctrl-c", "closed"])
def test_the_terminal_stops_the_run(repo, number):
    with Strays() as strays:
        runner, terminal = at_terminal(repo, hanging_once(strays))
        with terminal:
            wait_until(lambda: len(strays.alive()) == 2)
            terminal.write(b"\x03") if number == signal.SIGINT else terminal.close()
            assert runner.wait(SLACK) == 128 + number
        assert_resumes(repo, strays)


@pytest.mark.parametrize("during", ["work", "checkpoint"])
def test_a_git_that_hangs_in_a_filter_does_not_hold_up_a_signal(repo, during):
    with Strays() as strays:
        repo.commit({".gitattributes": "done.txt filter=slow\n"})
        repo.git("config", "filter.slow.clean", f"sleep {strays.number}; cat")
        hang = f"sleep {strays.number}" if during == "work" else ":"
        with repo.start(*scripted(f"test -f done.txt || {{ {WORK}; {hang}; }}")) as runner:
            wait_until(strays.alive)
            runner.terminate()
            runner.communicate(timeout=SLACK)
        wait_until(lambda: not strays.alive())
        repo.git("config", "filter.slow.clean", "cat")
        assert repo.record("resume")["completed"]


def test_a_resume_with_other_limits_keeps_the_interrupted_workers_files_and_notes(repo):
    with Strays() as strays:
        first = f"touch partial; echo halfway > .ralph/notes.md; sleep {strays.number}"
        script = f"if test -f partial; then grep halfway > done.txt; else {first}; fi"
        with repo.start(*scripted(script, "test -s done.txt")) as runner:
            wait_until(strays.alive)
            runner.terminate()
            runner.communicate(timeout=SLACK)
    record = repo.record("resume", "--max-iter=1")
    assert (record["completed"], work_of(repo, record)) == (True, {"partial", "done.txt"})


def test_timeouts_end_whole_process_trees_and_keep_the_work(repo):
    with Strays() as strays:
        verify = f"test -f partial && {strays.stubborn} && sleep 120"
        flags = ("--timeout=1.5", "--verify-timeout=1.5", "--max-iter=1")
        record = repo.record(
            *scripted(f"touch partial; {strays.stubborn}; sleep 120", verify, *flags)
        )
        assert strays.alive() == []
    [iteration] = record["history"]
    assert (iteration["worker"], iteration["verify"]["timed_out"]) == ("timed_out", True)
    assert iteration["files_changed"] == ["partial"]
