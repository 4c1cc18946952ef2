"""What happens next: a step for the engine to perform, an event to record, or nothing.

A run takes its steps in this order, and leaves out those in brackets unless they could matter:

    prepare, [baseline]
    for each iteration: work, checkpoint, [verify], [review], [prove], [gate], the decision
    after a bound: [gate]

`next_step` keeps no place in that order. It looks for the first thing that the state lacks, which
is why a run can go on after a kill at any instant.

Invariants:
- Evidence is gathered from the cheapest to the dearest, and no judge is asked twice about a tree.
- A pause or a stop that the user asks for takes effect before the next worker or during a wait, so
  work that was paid for is judged first.
- No agent is called while a fault is unanswered or a wait is not over.
"""

from typing import NamedTuple

from tilldone.rules import budget, decision
from tilldone.rules import events as ev
from tilldone.rules.assessment import contradicts_report, loop_is_done
from tilldone.rules.retrying import after_fault
from tilldone.rules.settings import COMMAND_AGENT, Settings
from tilldone.rules.state import Iteration, State
from tilldone.rules.stream import Role

JUDGE_TRIES = 2
# The stops after which the work may be nearly done, so that the gate is asked what is left.
BOUNDS = ("max_iterations", "budget_exhausted", "stagnation", "gutter")


def next_step(state: State) -> ev.Step | ev.Event | None:
    """Return the step to perform or the event to record. None means that the run has stopped."""
    if state.stop:
        return None
    if not state.prepared:
        return "prepare"
    if state.settings.verify and state.baseline is None:
        return "baseline"
    if state.undecided:
        return _gather_evidence(state, state.undecided)
    ending = state.ending or decision.bound_reached(state)
    if ending:
        return _close(state, ending)
    if state.asked:
        return _as_asked(state.asked)
    return _with_agent(state, "work")


def _gather_evidence(state: State, now: Iteration) -> ev.Step | ev.Event:
    """Ask for the next piece of evidence, or decide once no more could matter."""
    if not now.checkpoint:
        return "checkpoint"
    if _needs_verify(state, now):
        return "verify"
    if _needs_review(state):
        if not budget.exhausted(state):  # what is left is the gate's
            return _with_agent(state, "review")
    elif loop_is_done(state, now):
        if _needs_proof(state, now):
            return "prove"
        if _needs_verdict(state, now):
            return _with_agent(state, "gate")
    return decision.decide(state, now)


def _needs_verify(state: State, now: Iteration) -> bool:
    if not state.settings.verify:
        return False
    if contradicts_report(now):  # a second run tells a false report from a flaky verify
        return len(now.checks) < 2
    return not now.checks


def _needs_review(state: State) -> bool:
    return (
        state.verifier_on
        and state.head.tree not in state.known.reviews
        and not state.stretch.judge_ran_out_of_budget
    )


def _needs_proof(state: State, now: Iteration) -> bool:
    return now.proof is None and bool(state.settings.verify or state.settings.holdout)


def _needs_verdict(state: State, now: Iteration) -> bool:
    if now.proof and not now.proof.holds:
        return False
    return _gate_has_not_judged(state) and not state.stretch.judge_ran_out_of_budget


def _gate_has_not_judged(state: State) -> bool:
    return state.gate_on and state.head.tree not in state.verdicts


def _close(state: State, ending: ev.Stopped) -> ev.Step | ev.Event:
    """Stop the run. After a bound, first have the gate tell the user what is left."""
    wanted = ending.reason in BOUNDS and bool(state.iterations) and _gate_has_not_judged(state)
    if wanted and not _closing_gate_is_in_trouble(state):
        return "gate"
    return ending


def _closing_gate_is_in_trouble(state: State) -> bool:
    """Tell whether to do without the closing gate. It is worth no wait, and changes no reason."""
    silences = state.stretch.unanswered
    if state.fault or state.waiting or len(silences) >= JUDGE_TRIES:
        return True
    return any(silence.out_of_budget and silence.role == "gate" for silence in silences)


def _as_asked(asked: ev.Asked) -> ev.Step | ev.Event:
    if asked.action == "stop":
        return ev.Stopped("interrupted", "Stopped as you asked.")
    return "rest"


def _with_agent(state: State, step: ev.Step) -> ev.Step | ev.Event:
    """Return a step that needs an agent, once any trouble with the agent is over."""
    if state.fault:
        return after_fault(state, state.fault)
    if state.waiting:
        if state.asked:
            return _as_asked(state.asked)
        return "wait"
    if step != "work" and len(state.stretch.unanswered) >= JUDGE_TRIES:
        silence = state.stretch.unanswered[-1]
        return ev.Stopped("agent_error", f"The {silence.role} gave no answer, twice: {silence.why}")
    return step


class Casting(NamedTuple):
    """An agent program, and how to start it."""

    agent: str
    model: str | None
    args: tuple[str, ...]


def main_agent(settings: Settings) -> Casting:
    """Return the agent that the user chose, before any role, escalation or fallback."""
    args = settings.agent_args
    if settings.agent_cmd:
        args = (settings.agent_cmd, *args)
    return Casting(settings.agent or COMMAND_AGENT, settings.model, args)


def casting(state: State, role: Role) -> Casting:
    """Return the agent that takes this role now."""
    settings = state.settings
    chosen = main_agent(settings)
    if role != "worker":
        chosen = _judge(settings, chosen)
    elif state.escalated and settings.escalate:
        chosen = chosen._replace(model=settings.escalate)
    switch = state.stretch.fell_back
    if switch and switch.limited == chosen.agent:
        return Casting(switch.agent, None, ())
    return chosen


def _judge(settings: Settings, main: Casting) -> Casting:
    if settings.judge in (None, main.agent):
        return main._replace(model=settings.judge_model or main.model)
    # Another program would not understand the main agent's model or arguments.
    return Casting(settings.judge or main.agent, settings.judge_model, ())
