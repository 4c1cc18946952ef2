"""What happens next: a step for the engine to perform, an event to record, or nothing.

A run takes its steps in this order, and leaves out those in brackets unless they could matter:

    prepare, [baseline]
    for each iteration: work, checkpoint, [list], [verify], [review], [prove], [gate], the decision
    before a decision that rests on the same failure: [review]
    after a bound: [gate]

With a metric, each iteration is an experiment, and the number takes the verifier's place:

    prepare, [baseline], measure
    for each: work, checkpoint, [verify], [measure], [prove], [gate], the decision, [restore]
    at the target or a bound: [measure], for the final figure

`next_step` keeps no place in that order. It looks for the first thing that the state lacks, which
is why a run can go on after a kill at any instant.

Invariants:
- Evidence is gathered from the cheapest to the dearest, and no judge is asked twice about a tree.
- A pause or a stop that the user asks for takes effect before the next worker or during a wait, so
  work that was paid for is judged first.
- A judge that is asked only about amendments or about progress never stops a run by its silence.
- No agent is called while a fault is unanswered or a wait is not over.
"""

from typing import NamedTuple

from tilldone.rules import budget, decision, flakiness, gating
from tilldone.rules import events as ev
from tilldone.rules.assessment import is_said_to_be_done, loop_is_done
from tilldone.rules.retrying import after_fault
from tilldone.rules.search import Search
from tilldone.rules.settings import COMMAND_AGENT, Settings
from tilldone.rules.state import Iteration, State
from tilldone.rules.stream import Role

JUDGE_TRIES = 2
# An agent script that ignores its role would be called in vain, and the rule has an answer anyway.
PROGRESS_TRIES = 1
# The stops after which the work may be nearly done, so that the gate is asked what is left.
BOUNDS = ("max_iterations", "budget_exhausted", "stagnation", "gutter")


def next_step(state: State) -> ev.Step | ev.Event | None:
    """Return the step to perform or the event to record. None means that the run has stopped."""
    if state.stop:
        return None
    step = _next_step(state)
    if state.search and isinstance(step, ev.Stopped) and step.reason in BOUNDS:
        return _close_search(state, state.search, step)
    return step


def _next_step(state: State) -> ev.Step | ev.Event:
    step: ev.Step | ev.Event | None = _groundwork(state)
    if step:
        return step
    if state.undecided:
        return _gather_evidence(state, state.undecided)
    if state.search:
        step = _between_experiments(state, state.search)
    if step:
        return step
    ending = state.ending or decision.bound_reached(state)
    if ending:
        return _close(state, ending)
    if state.asked:
        return _as_asked(state.asked)
    return _with_agent(state, "work")


def _groundwork(state: State) -> ev.Step | None:
    """Return what must be done before any work is made or judged."""
    if not state.prepared:
        return "prepare"
    if state.checklist and state.head.tree not in state.checklist.readings:
        return "list"
    if state.settings.verify and state.baseline is None:
        return "baseline"
    if state.search and state.search.base is None:
        return "measure"
    return None


def _between_experiments(state: State, search: Search) -> ev.Step | ev.Event | None:
    """Undo an experiment that was not kept, and complete the run if it is at its target."""
    at_target = search.reaches(state.settings.target)
    # Files that the user has edited or rewound to are where the next experiment starts.
    if state.head.tree != search.best.version.tree and (at_target or not state.moved):
        return "restore"
    if at_target and search.final is None:
        return "measure"
    return decision.target_reached(state, search)


def _close_search(state: State, search: Search, bound: ev.Stopped) -> ev.Step | ev.Event:
    """At a bound, go back to the best tree and take its final figure. That may complete the run."""
    if state.undecided:  # the budget does not last until the gate can answer
        return decision.decide(state, state.undecided)
    if state.head.tree != search.best.version.tree:
        return "restore"
    if search.has_gain and search.final is None:
        return "measure"
    return decision.end_of_search(state, search, bound)


def _gather_evidence(state: State, now: Iteration) -> ev.Step | ev.Event:
    """Ask for the next piece of evidence, or decide once no more could matter."""
    if not now.checkpoint:
        return "checkpoint"
    if state.search and state.head.tree == state.search.best.version.tree:
        return _decide(state, now)  # nothing was tried, and all is known of this tree
    if _needs_verify(state, now):
        return "verify"
    if state.search and now.measurement is None and not now.failed_check:
        return "measure"
    return _judge_work(state, now)


def _judge_work(state: State, now: Iteration) -> ev.Step | ev.Event:
    """Ask for the verifier's word, the proof and the gate's verdict, as far as they matter."""
    if _needs_review(state):
        if not budget.exhausted(state):  # what is left is the gate's
            return _with_agent(state, "review")
    elif loop_is_done(state, now):
        if _needs_proof(state, now):
            return "prove"
        if _needs_verdict(state, now):
            if gating.is_required(state, now):
                return _with_agent(state, "gate")
            step = _if_a_judge_can_answer(state, "gate", JUDGE_TRIES)
            if step:
                return step
    return _decide(state, now)


def _decide(state: State, now: Iteration) -> ev.Step | ev.Event:
    """Decide, but first ask the verifier if the decision would be a guess about progress."""
    unasked = not state.verifier_on and state.head.tree not in state.known.reviews
    if unasked and not budget.exhausted(state) and decision.hangs_on_progress(state, now):
        step = _if_a_judge_can_answer(state, "review", PROGRESS_TRIES)
        if step:
            return step
    return decision.decide(state, now)


def _needs_verify(state: State, now: Iteration) -> bool:
    if not state.settings.verify:
        return False
    if not now.checks:
        return True
    if not _may_be_right(state, now):
        return False
    standing: flakiness.Standing = "unknown"
    if state.known.passed.get(state.head.tree):
        standing = "passed_before"
    return flakiness.outcome(now.checks, standing) == "undecided"


def _may_be_right(state: State, now: Iteration) -> bool:
    """Tell whether a failure of verify would be a surprise, and so is worth running it again."""
    claims = now.worked.claims
    if is_said_to_be_done(state, now) or (claims.promised and not state.checklist):
        return True
    if claims.report and claims.report.exit_code == 0:
        return True
    return any(state.known.passed.get(tree) for tree in (state.head.tree, now.before.tree))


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
    if state.head.tree in state.verdicts or state.stretch.judge_ran_out_of_budget:
        return False
    return gating.is_wanted(state, now)


def _close(state: State, ending: ev.Stopped) -> ev.Step | ev.Event:
    """Stop the run. After a bound, first have the gate tell the user what is left."""
    if state.search:  # the gate has judged the best tree already
        return ending
    unjudged = state.gate_on and state.head.tree not in state.verdicts
    wanted = ending.reason in BOUNDS and bool(state.iterations) and unjudged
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


def _if_a_judge_can_answer(state: State, step: ev.Step, tries: int) -> ev.Step | ev.Event | None:
    """Like `_with_agent`, for a judge that the loop can do without. None means that it has to."""
    if len(state.stretch.unanswered) >= tries:
        return None
    action = _with_agent(state, step)
    if state.fault and isinstance(action, ev.Stopped):
        return None
    return action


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
