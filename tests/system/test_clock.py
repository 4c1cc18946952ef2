"""The clock that stands still in sleep, in a real process that is frozen."""

import signal
import subprocess
import sys
import time

from tilldone.system.clock import LONGEST_GAP_SECONDS

PROGRAM = """
import time
from tilldone.system.clock import SleepMeter, awake
meter, began, began_at = SleepMeter(), awake(), time.time()
print(flush=True)
input()
print(time.time() - began_at, awake() - began, meter.take())
"""
PAUSE = LONGEST_GAP_SECONDS + 0.5


def test_frozen_time_is_slept_and_idle_time_is_not():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], **pipes) as child:
        child.stdout.readline()
        time.sleep(PAUSE)
        child.send_signal(signal.SIGSTOP)
        time.sleep(PAUSE)
        child.send_signal(signal.SIGCONT)
        passed, awake, slept = map(float, child.communicate("\n")[0].split())
    assert slept > LONGEST_GAP_SECONDS
    assert awake > PAUSE / 2
    assert abs(passed - awake - slept) < 1
