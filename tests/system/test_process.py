import os
import signal
import subprocess
import sys

import pytest

from tests.support.watching import Strays, wait_until
from tilldone.errors import BrokenEnvironment
from tilldone.system.process import GUARDIAN_SCRIPT, Guardian, end_leftovers
from tilldone.system.strays import MARK
from tilldone.system.workdir import shell


@pytest.fixture
def run(tmp_path):
    with Guardian(tmp_path) as guardian:
        usual = {"cwd": tmp_path, "env": os.environ, "stdout": tmp_path / "out", "timeout": 60}
        yield lambda argv, **options: guardian.run(argv, **usual | options)


@pytest.mark.parametrize(
    ("argv", "code"),
    [(shell("exit 7"), 7), (shell("kill -9 $$"), 137), (["no-such"], 127), (["sh", "\0"], 126)],
)
def test_the_exit_status_is_a_shells_and_the_guardian_goes_on(run, argv, code):
    assert (run(argv).code, run(["true"]).code) == (code, 0)


def test_a_command_that_ends_leaves_no_process(run, tmp_path):
    with Strays() as strays:

        def release():
            if len(strays.alive()) == 2:
                (tmp_path / "go").touch()

        script = f"{strays.stubborn}; until test -f go; do sleep 0.02; done"
        assert run(shell(script), watch=release).code == 0
        assert strays.alive() == []


def test_a_guardian_that_is_killed_leaves_no_process_either(run, tmp_path):
    with Strays() as strays:
        with pytest.raises(BrokenEnvironment, match=r"was killed\. Resume"):
            run(shell(f"{strays.mild}; sleep 0.3; kill -9 $PPID; sleep 60"))
        assert strays.alive() == []


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("import sys; sys.modules['ctypes'] = None", "ModuleNotFoundError: .*ctypes"),
        ("import os; del os.chdir", "AttributeError: module 'os' has no attribute 'chdir'"),
        ("import select; select.select = lambda *_: int('x')", "ValueError: invalid literal"),
        ("import os; os._exit(3)", "exit status 3"),
        ("import signal; signal.raise_signal(signal.SIGALRM)", f"signal {signal.SIGALRM:d}"),
    ],
)
def test_a_guardian_that_fails_says_why(run, tmp_path, monkeypatch, fault, said):
    script = tmp_path / "faulty_guardian.py"
    script.write_text(f"{fault}\n{GUARDIAN_SCRIPT.read_text()}")
    monkeypatch.setattr("tilldone.system.process.GUARDIAN_SCRIPT", script)
    with Strays() as strays:
        with pytest.raises(BrokenEnvironment, match=f"failed: {said}") as raised:
            run(["sleep", strays.number])
        assert strays.alive() == []
    assert "killed" not in str(raised.value)
    assert "Traceback" not in str(raised.value)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGPIPE])
def test_a_signal_that_the_guardian_survives_still_ends_a_command(run, number):
    script = f"kill -{number:d} $PPID; kill -{number:d} $$; exit 0"
    assert run(shell(script)).code == 128 + number


def test_a_command_leads_a_session_of_its_own(run):
    assert run([sys.executable, "-c", "import os; assert os.getsid(0) == os.getpid()"]).code == 0


def test_only_this_runs_leftovers_are_ended(tmp_path):
    marks = [tmp_path, tmp_path / "checkouts/work-git", f"{tmp_path}-2", ""]
    with Strays() as strays:
        started = [
            subprocess.Popen(["sleep", strays.number], env=os.environ | {MARK: str(mark)})
            for mark in marks
        ]
        wait_until(lambda: len(strays.alive()) == len(marks))
        end_leftovers(tmp_path, tmp_path / "checkouts")
        assert {process.pid for process in strays.alive()} == {p.pid for p in started[2:]}
    for process in started:
        process.wait()
