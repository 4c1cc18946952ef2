"""Turn Ctrl-C, SIGTERM and a closed terminal into an exception."""

import os
import signal
import sys
import threading
from types import FrameType

from tilldone.errors import Interrupted


def stop_on_signals() -> None:
    """Make a signal raise `Interrupted` wherever it lands. A run is safe to end at any instant."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)

    def interrupt(number: int, _: FrameType | None) -> None:
        for each in numbers:
            signal.signal(each, lambda *_: None)  # a second one must not break the tidying up
        raise Interrupted(number)

    def resend_if_swallowed(unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised inside a `__del__`, so the signal is sent again."""
        error = unraisable.exc_value
        if isinstance(error, Interrupted):
            stop_on_signals()
            threading.Timer(0.05, os.kill, [os.getpid(), error.signal_number]).start()
        else:
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = resend_if_swallowed
    for number in numbers:
        signal.signal(number, interrupt)
