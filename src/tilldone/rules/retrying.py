"""What to do when an agent could not work: switch to another, wait and try again, or stop."""

from tilldone.rules import budget
from tilldone.rules import events as ev
from tilldone.rules.quantities import show_duration
from tilldone.rules.state import State
from tilldone.rules.stream import Fault

# Seconds between tries, where the agent names no time. The agents retry on their own first.
# The last pause repeats, up to `max_wait`.
PAUSES = {
    "outage": (2, 5, 10, 20, 40, 80, 160, 300, 600),
    "limit": (5, 15, 60, 300, 900),
}


def after_fault(state: State, faulted: ev.Faulted) -> ev.FellBack | ev.Waiting | ev.Stopped:
    """Answer a fault. Only a usage limit and an outage can pass by themselves."""
    fault = faulted.fault
    fallback = state.settings.fallback
    is_untried = fallback != faulted.agent and not state.stretch.fell_back
    if fallback and is_untried and fault.kind in ("limit", "outage", "capped"):
        return ev.FellBack(faulted.agent, fallback)
    if fault.kind not in PAUSES:
        return ev.Stopped("agent_error", fault.message)
    if fault.until and fault.until > state.now:
        return _wait(state, fault, fault.until - state.now + 1)  # clocks differ a little
    pauses = PAUSES[fault.kind]
    tries = min(state.stretch.faults, len(pauses))
    return _wait(state, fault, pauses[tries - 1])


def _wait(state: State, fault: Fault, seconds: float) -> ev.Waiting | ev.Stopped:
    """Wait this long, or stop at once if the wait would pass a limit."""
    why = f"{fault.message} Waiting {show_duration(seconds)} more would pass"
    if seconds >= budget.left(state).seconds:
        return ev.Stopped("budget_exhausted", f"{why} --max-time.")
    max_wait = state.settings.max_wait
    if state.stretch.waited + seconds > max_wait:
        detail = f"{why} --max-wait {show_duration(max_wait)}."
        return ev.Stopped("agent_error", detail, cause="max_wait")
    return ev.Waiting(state.now + seconds, fault.message)
