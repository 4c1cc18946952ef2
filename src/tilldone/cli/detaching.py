"""--detach: the run goes on in a process of its own, which no closed terminal reaches.

That process keeps our output until the run is under way, so bad input is reported as usual.
"""

import contextlib
import os
import signal
import sys
import threading
from pathlib import Path

from tilldone.cli.console import Console
from tilldone.errors import Interrupted
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.system import chat_shell
from tilldone.views.lines import verbatim
from tilldone.views.run_view import view_of

PATIENCE_SECONDS = 5  # for setup and the baseline, which may yet show that the run cannot work


def output_of(run: Run) -> Path:
    """Return the file for a detached run's output.

    It is beside the run's folder, since a run whose baseline cannot run is removed.
    """
    return run.folder.with_name(f"{run.id}.out")


class Detached:
    """Forks. The parent exits once the run is under way or has failed, and the child goes on."""

    def __init__(self, console: Console, store: Store) -> None:
        chat_shell.leave()
        self._console = console
        self._store = store
        self._once = threading.Lock()
        self._timer: threading.Timer | None = None
        waiting, self._pipe = os.pipe()
        child = os.fork()
        if child:
            os.close(self._pipe)
            sys.exit(_wait_for(child, waiting))
        os.close(waiting)
        os.setsid()
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

    def see(self, state: AnyState, event: ev.Event) -> None:
        if self._timer is None:
            self._timer = threading.Timer(PATIENCE_SECONDS, self._let_go, [state])
            self._timer.daemon = True
            self._timer.start()
        if isinstance(event, ev.Stopped):
            self._timer.cancel()
        checked = isinstance(event, ev.StepStarted) and event.step not in ("prepare", "baseline")
        if checked or isinstance(event, ev.TaskStarted):
            self._let_go(state)

    def _let_go(self, state: AnyState) -> None:
        """Send the output to a file from now on, and tell the parent to exit."""
        if not self._once.acquire(blocking=False):
            return
        self._console.say(
            f"{state.id} goes on in the background.",
            verbatim(f"  tilldone watch {state.id}  # see it"),
            verbatim(f"  tilldone stop {state.id}   # end it after the current iteration"),
        )
        path = output_of(self._store.find(state.id))
        if threading.current_thread() is self._timer:
            self._console.say(f"It is still getting ready. If it cannot start, {path} says why.")
        if self._console.as_json:
            self._console.result(view_of(state, live=True).record())
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as output:
            for number in (1, 2):
                os.dup2(output.fileno(), number)
        with contextlib.suppress(BrokenPipeError):  # the terminal is closed already
            os.write(self._pipe, b".")


def _wait_for(child: int, pipe: int) -> int:
    """Wait until the child lets go or ends, and return the exit status for the parent."""
    try:
        if os.read(pipe, 1):
            return 0
    except Interrupted as signalled:
        if signalled.signal_number != signal.SIGINT:
            raise
        os.kill(child, signal.SIGINT)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:  # the number of the signal that ended it
        return 128 - status
    return status
