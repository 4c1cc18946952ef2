"""What happens next: a step for the engine to perform, an event to record, or nothing."""

from typing import NamedTuple

from tilldone.rules import budget, decision
from tilldone.rules import events as ev
from tilldone.rules.quantities import show_duration
from tilldone.rules.settings import COMMAND_AGENT
from tilldone.rules.state import Iteration, State
from tilldone.rules.stream import Role

# Seconds between tries, where the agent names no time. The agents retry on their own first.
OUTAGE_WAITS = (2, 5, 10, 20, 40)
LIMIT_WAITS = (5, 15, 60, 300, 900)  # the last one repeats, up to `max_wait`
JUDGE_TRIES = 2
BOUNDS = ("max_iterations", "budget_exhausted", "stagnation", "gutter")


class Casting(NamedTuple):
    agent: str
    model: str | None
    args: tuple[str, ...]


def next_step(state: State) -> ev.Step | ev.Event | None:
    if state.stop:
        return None
    if not state.prepared:
        return "prepare"
    if state.settings.verify and state.baseline is None:
        return "baseline"
    if state.undecided:
        return _gather(state, state.undecided)
    if state.ending:
        return _close(state, state.ending)
    for reason, detail in decision.bounds_reached(state):
        return _close(state, ev.Stopped(reason, detail))
    return _as_asked(state) or _with_agent(state, "work")


def casting(state: State, role: Role) -> Casting:
    """Who plays a role now."""
    settings = state.settings
    name = settings.agent or COMMAND_AGENT
    args = (*([settings.agent_cmd] if settings.agent_cmd else []), *settings.agent_args)
    if role == "worker":
        model = (state.escalated and settings.escalate) or settings.model
        chosen = Casting(name, model, args)
    elif settings.judge in (None, name):
        chosen = Casting(name, settings.judge_model or settings.model, args)
    else:
        chosen = Casting(settings.judge or name, settings.judge_model, ())
    switch = state.stretch.fell_back
    return Casting(switch.agent, None, ()) if switch and switch.limited == chosen.agent else chosen


def _gather(state: State, now: Iteration) -> ev.Step | ev.Event:
    """The cheap evidence first, and the dear kinds only while they could still matter."""
    settings, tree = state.settings, state.head.tree
    if not now.checkpoint:
        return "checkpoint"
    if settings.verify and len(now.checks) < (2 if decision.contradicts_report(now) else 1):
        return "verify"
    affordable = not any(silence.out_of_budget for silence in state.stretch.unanswered)
    if state.verifier_on and tree not in state.reviews and affordable:
        if not budget.exhausted(state):
            return _with_agent(state, "review")
    elif decision.loop_is_done(state, now):
        if (settings.verify or settings.holdout) and not now.proof:
            return "prove"
        proven = now.proof is None or now.proof.holds
        if proven and state.gate_on and tree not in state.verdicts and affordable:
            return _with_agent(state, "gate")
    return decision.decide(state, now)


def _close(state: State, ending: ev.Stopped) -> ev.Step | ev.Event:
    """After a bound, the gate tells the user what is left. Its trouble changes no reason."""
    wanted = state.gate_on and ending.reason in BOUNDS and state.iterations
    silences = state.stretch.unanswered
    gave_up = len(silences) >= JUDGE_TRIES or any(
        silence.out_of_budget and silence.role == "gate" for silence in silences
    )
    troubled = state.fault or state.waiting or gave_up
    return "gate" if wanted and not troubled and state.head.tree not in state.verdicts else ending


def _as_asked(state: State) -> ev.Step | ev.Event | None:
    if state.asked and state.asked.action == "stop":
        return ev.Stopped("interrupted", "Stopped as you asked.")
    return "rest" if state.asked else None


def _with_agent(state: State, step: ev.Step) -> ev.Step | ev.Event:
    """A step that needs an agent, once any trouble with the agent is over."""
    if state.fault:
        return _after_fault(state, state.fault)
    if state.waiting:
        return _as_asked(state) or "wait"
    if step != "work" and len(state.stretch.unanswered) >= JUDGE_TRIES:
        silence = state.stretch.unanswered[-1]
        return ev.Stopped("agent_error", f"The {silence.role} gave no answer, twice: {silence.why}")
    return step


def _after_fault(state: State, faulted: ev.Faulted) -> ev.Event:
    fault, settings, stretch = faulted.fault, state.settings, state.stretch
    if fault.kind == "limit":
        if settings.fallback not in (None, faulted.agent) and not stretch.fell_back:
            return ev.FellBack(faulted.agent, settings.fallback or "")
        wait: float = LIMIT_WAITS[min(stretch.faults, len(LIMIT_WAITS)) - 1]
        if fault.until and fault.until > state.now:
            wait = fault.until - state.now + 1  # clocks differ a little
    elif fault.kind == "outage" and stretch.faults <= len(OUTAGE_WAITS):
        wait = OUTAGE_WAITS[stretch.faults - 1]
    else:
        again = f" It failed {stretch.faults} times in a row." if fault.kind == "outage" else ""
        return ev.Stopped("agent_error", fault.message + again)
    why = f"{fault.message} Waiting {show_duration(wait)} more would pass"
    if wait >= budget.left(state).seconds:
        return ev.Stopped("budget_exhausted", f"{why} --max-time.")
    if stretch.waited + wait > settings.max_wait:
        return ev.Stopped("agent_error", f"{why} --max-wait {show_duration(settings.max_wait)}.")
    return ev.Waiting(state.now + wait, fault.message)
