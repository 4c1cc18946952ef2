"""What to do when an agent could not work: switch to another, wait and try again, or stop."""

from tilldone.rules import budget
from tilldone.rules import events as ev
from tilldone.rules.quantities import show_duration
from tilldone.rules.state import State
from tilldone.rules.stream import Fault

# Seconds between tries, where the agent names no time. The agents retry on their own first.
OUTAGE_WAITS = (2, 5, 10, 20, 40)
LIMIT_WAITS = (5, 15, 60, 300, 900)  # the last one repeats, up to `max_wait`


def after_fault(state: State, faulted: ev.Faulted) -> ev.FellBack | ev.Waiting | ev.Stopped:
    """Answer a fault. Only a usage limit and an outage can pass by themselves."""
    match faulted.fault.kind:
        case "limit":
            return _after_limit(state, faulted)
        case "outage":
            return _after_outage(state, faulted.fault)
        case _:
            return ev.Stopped("agent_error", faulted.fault.message)


def _after_limit(state: State, faulted: ev.Faulted) -> ev.FellBack | ev.Waiting | ev.Stopped:
    fallback = state.settings.fallback
    if fallback is not None and fallback != faulted.agent and not state.stretch.fell_back:
        return ev.FellBack(faulted.agent, fallback)
    fault = faulted.fault
    if fault.until and fault.until > state.now:
        return _wait(state, fault, fault.until - state.now + 1)  # clocks differ a little
    tries = min(state.stretch.faults, len(LIMIT_WAITS))
    return _wait(state, fault, LIMIT_WAITS[tries - 1])


def _after_outage(state: State, fault: Fault) -> ev.Waiting | ev.Stopped:
    tries = state.stretch.faults
    if tries > len(OUTAGE_WAITS):
        return ev.Stopped("agent_error", f"{fault.message} It failed {tries} times in a row.")
    return _wait(state, fault, OUTAGE_WAITS[tries - 1])


def _wait(state: State, fault: Fault, seconds: float) -> ev.Waiting | ev.Stopped:
    """Wait this long, or stop at once if the wait would pass a limit."""
    why = f"{fault.message} Waiting {show_duration(seconds)} more would pass"
    if seconds >= budget.left(state).seconds:
        return ev.Stopped("budget_exhausted", f"{why} --max-time.")
    max_wait = state.settings.max_wait
    if state.stretch.waited + seconds > max_wait:
        return ev.Stopped("agent_error", f"{why} --max-wait {show_duration(max_wait)}.")
    return ev.Waiting(state.now + seconds, fault.message)
