"""The paths that macOS takes, run on Linux with the parts that only Linux has turned off."""

import fcntl
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.support.scripted import SOLVE, TRY, Scripted
from tilldone.system import caffeine, files, process, strays

# Neither child keeps the mark in its environment, which macOS hides for its own programs.
IN_THE_GROUP = "env -i sleep 300 & echo $! > pid"
IN_A_NEW_SESSION = (
    f"env -i {sys.executable} -c 'import os, time; os.setsid(); time.sleep(300)' & echo $! > pid"
)


@pytest.fixture
def no_subreaper(monkeypatch):
    monkeypatch.setattr(process, "LINUX", False)
    monkeypatch.setattr(strays, "LINUX", False)


def is_alive(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("script", [IN_THE_GROUP, f"{IN_A_NEW_SESSION}; sleep 4"])
def test_what_a_command_leaves_running_is_ended(tmp_path, no_subreaper, script):
    with process.Guardian(tmp_path) as guardian:
        argv = ["sh", "-c", f"{script}; exit 7"]
        ended = guardian.run(argv, cwd=tmp_path, env=os.environ, stdout=tmp_path / "o", timeout=60)
    assert ended.code == 7 and not is_alive(tmp_path / "pid")


def test_a_tool_in_its_own_session_ends_when_the_runner_is_killed(tmp_path):
    runner = f"""
import os, pathlib
from tilldone.system import process
process.LINUX = False
here = pathlib.Path.cwd()
argv = ["sh", "-c", {IN_A_NEW_SESSION + "; wait"!r}]
process.Guardian(here).run(argv, cwd=here, env=os.environ, stdout=here / "o", timeout=300)
"""
    pid_file = tmp_path / "pid"
    with subprocess.Popen([sys.executable, "-c", runner], cwd=tmp_path) as running:
        wait_until(lambda: pid_file.exists() and pid_file.read_text().strip())
        tool = int(pid_file.read_text())
        wait_until(lambda: os.getsid(tool) == tool)
        running.kill()
    wait_until(lambda: not is_alive(pid_file))


def test_a_sync_asks_for_the_disk_itself_where_that_is_offered(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: asked.append(command))
    files.write_atomic(tmp_path / "file", b"data")
    assert asked == [51] and (tmp_path / "file").read_bytes() == b"data"


def test_the_machine_is_kept_awake_for_as_long_as_we_live(tmp_path, monkeypatch):
    """`caffeinate` is a scripted stand-in."""
    program = tmp_path / "caffeinate"
    program.write_text(
        f'#!/bin/sh\necho "$@" > {tmp_path}/args; echo $$ > {tmp_path}/pid; exec sleep 300\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(sys, "platform", "darwin")
    with caffeine.kept_awake():
        wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        assert is_alive(tmp_path / "pid")
    assert (tmp_path / "args").read_text() == f"-i -w {os.getpid()}\n"
    assert not is_alive(tmp_path / "pid")


@pytest.fixture
def spaced_state(tmp_path, monkeypatch):
    state = tmp_path / "Application Support" / "tilldone"
    monkeypatch.setenv("TILLDONE_STATE_DIR", str(state))
    return state


def test_a_check_with_an_unquoted_path_works(repo, spaced_state):
    record = Scripted(repo).run("--accept", verify="sh $PWD/check.sh")
    assert record["status"] == "accepted" and " " not in record["worktree"]
    assert not Path(record["worktree"]).exists()


def test_a_run_whose_worktree_is_at_the_old_place_goes_on_there(repo, spaced_state):
    agent = Scripted(repo).cast(TRY, SOLVE)
    new_place = Path(agent.run("--max-iter", "1")["worktree"]).parent
    # Lay the run out as the first release did.
    (folder,) = spaced_state.glob("runs/*/RALPH-001")
    old_place = spaced_state / "checkouts" / folder.parent.name / folder.name
    (folder / "checkouts").unlink()
    shutil.move(new_place, old_place)
    journal = folder / "journal.jsonl"
    journal.write_text(journal.read_text().replace(str(new_place), str(old_place)))
    record = agent.tilldone("resume", "--max-iter", "2", "--accept")
    assert record["status"] == "accepted" and record["worktree"] == str(old_place / "work")
    assert not old_place.exists()
