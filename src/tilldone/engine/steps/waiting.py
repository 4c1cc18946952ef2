"""The steps that let time pass. `tick` reads the inbox, and so may change the state."""

import time
from collections.abc import Callable

from tilldone.rules import events as ev
from tilldone.rules.state import State
from tilldone.system.process import TICK_SECONDS


def wait(state: State, tick: Callable[[], None]) -> ev.Waited | None:
    """Wait until the agent may be tried again. Returns None if the user asks for something."""
    asked = state.asked
    while state.waiting and time.time() < state.waiting.until and state.asked == asked:
        time.sleep(TICK_SECONDS)
        tick()
    if state.asked:
        return None
    return ev.Waited()


def rest(state: State, tick: Callable[[], None]) -> None:
    """Stay paused until the user asks for something else."""
    asked = state.asked
    while state.asked == asked:
        time.sleep(TICK_SECONDS)
        tick()
