import signal
import subprocess
import sys

from tilldone.cli.main import report
from tilldone.errors import Interrupted

SIGNALLED_IN_A_FINALIZER = """
import signal, sys, time
from tilldone.cli.signals import stop_on_signals
from tilldone.errors import Interrupted

class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

stop_on_signals()
try:
    Doomed()
    time.sleep(30)
except Interrupted as signalled:
    sys.exit(signalled.signal_number)
"""


def test_a_signal_that_lands_in_a_finalizer_still_interrupts():
    assert subprocess.call([sys.executable, "-c", SIGNALLED_IN_A_FINALIZER]) == signal.SIGTERM


def test_an_interrupted_accept_says_to_accept_again(capsys):
    assert report(Interrupted(signal.SIGINT), False, "accept") == 130
    assert "`tilldone accept` again" in capsys.readouterr().err


def test_native_windows_is_told_to_use_wsl():
    code = "import sys; from tilldone.__main__ import main; sys.platform = 'win32'; main()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 3 and done.stderr.endswith("inside WSL 2.\n")
