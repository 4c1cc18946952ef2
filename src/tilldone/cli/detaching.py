"""--detach: the run goes on in a process of its own, which no closed terminal reaches.

That process keeps our output until the run is under way, so bad input is reported as usual.
"""

import contextlib
import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from tilldone.errors import Interrupted
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.views.run_view import view_of

if TYPE_CHECKING:
    from tilldone.cli.console import Console

PATIENCE_SECONDS = 5  # for setup and the baseline, which may yet show that the run cannot work


def output_of(run: Run) -> Path:
    """Beside the run's folder, since a run whose baseline cannot run is removed."""
    return run.folder.with_name(f"{run.id}.out")


class Detached:
    """Only the new process returns from making one."""

    def __init__(self, console: "Console", store: Store) -> None:
        self._console, self._store = console, store
        self._once = threading.Lock()
        self._timer: threading.Timer | None = None
        waiting, self._pipe = os.pipe()
        if child := os.fork():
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
        if not self._once.acquire(blocking=False):
            return
        self._console.say(
            f"{state.id} goes on in the background.",
            f"  tilldone watch {state.id}  # see it",
            f"  tilldone stop {state.id}   # end it after the current iteration",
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
    try:
        if os.read(pipe, 1):
            return 0
    except Interrupted as signalled:
        if signalled.signal_number != signal.SIGINT:
            raise
        os.kill(child, signal.SIGINT)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else 128 - status
