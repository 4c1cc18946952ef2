"""A run in words: what it is about to do, each event as it happens, and how it ended."""

from collections.abc import Iterator
from datetime import datetime

from tilldone.rules import events as ev
from tilldone.rules.decision import CODES
from tilldone.rules.evidence import Proof, VerifyResult
from tilldone.rules.quantities import show_duration, show_money, show_tokens
from tilldone.rules.settings import FIERCE_ITERATIONS, Settings
from tilldone.rules.state import Iteration, State
from tilldone.rules.steps import casting
from tilldone.rules.task import Task
from tilldone.rules.text import counted, listed, one_line
from tilldone.rules.usage import Usage
from tilldone.views import advice
from tilldone.views.record import status_of

MOST_ITERATIONS_SHOWN = 50
SAID_WIDTH = 53  # what is left of 80 columns in an iteration's line
WORKER_ENDS = {
    "crashed": "crashed",
    "timed_out": "ran out of time",
    "cut_off": "was cut off by the budget",
    "rotated": "filled its context and hands over",
    "gutter": "was ended for going in circles",
}


def briefing(task: Task, settings: Settings, rights: str) -> Iterator[str]:
    """The commands that a run will run, its limits, and what the agent is allowed to do."""
    agent = " ".join([settings.agent_cmd or settings.agent or "none", *settings.agent_args])
    judges = "the gate, if verify passes already or finds no tests"
    if settings.fierce or not settings.verify:
        judges = "the verifier after each iteration, and the gate"
    elif settings.no_gate or task.criteria:
        judges = "none" if settings.no_gate else "the gate"
    judge = ", ".join(filter(None, [settings.judge, settings.judge_model]))
    where = "in your checkout itself" if settings.in_place else "in a worktree of its own"
    confined = "The sandbox lets it write only there and in temp."
    rows = {
        "Task": one_line(task.title or task.goal, 200),
        "Criteria": task.criteria and str(len(task.criteria)),
        "Agent": agent + (f" ({settings.model})" if settings.model else ""),
        "Rights": f"It works {where}. {confined if settings.sandbox else rights}",
        "Setup": settings.setup,
        "Verify": settings.verify or "none",
        "Holdout": settings.holdout,
        "Judges": judges + (f" ({judge})" if judge and judges != "none" else ""),
        "Limits": ", ".join(limits(settings)),
    }
    yield from (f"  {name:<9}{value}" for name, value in rows.items() if value)
    unbounded = not (settings.budget or settings.max_cost)
    if unbounded and (settings.fierce or not settings.verify):
        yield "Note: judges spend tokens too, and no budget is set. Consider --budget +500k."


def limits(settings: Settings) -> Iterator[str]:
    capped = settings.fierce and settings.iteration_limit > FIERCE_ITERATIONS
    at_once = f" (--fierce stops after each {FIERCE_ITERATIONS})" if capped else ""
    yield counted(settings.iteration_limit, "iteration") + at_once
    if settings.budget:
        yield f"{show_tokens(settings.budget)} tokens"
    if settings.max_cost:
        yield show_money(settings.max_cost)
    if settings.max_time:
        yield f"{show_duration(settings.max_time)} in all"
    yield f"{show_duration(settings.timeout)} a worker"
    yield f"{show_duration(settings.verify_timeout)} a verify"


def narration(state: State, event: ev.Event) -> Iterator[str]:
    """`state` has the event applied."""
    match event:
        case ev.StepStarted("work"):
            model = casting(state, "worker").model
            on = f" ({model})" if model and state.settings.escalate else ""
            yield f"Iteration {state.number} of {state.iteration_limit}{on}"
        case ev.StepStarted("rest"):
            yield f"Paused. Go on with: tilldone resume {state.id}"
        case ev.Baselined(check):
            yield f"Baseline: verify {outcome(check)}"
        case ev.Worked():
            ended = f" {WORKER_ENDS[event.end]}" if event.end in WORKER_ENDS else ""
            said = event.summary if event.end == "finished" else event.detail or event.summary
            yield f"  worker{ended}: {one_line(said, 300) or '(no summary)'}"
        case ev.Checkpointed():
            yield f"  changed: {listed(event.files_changed) or 'nothing'}"
        case ev.Verified(check):
            yield f"  verify {outcome(check)}"
        case ev.Reviewed(review):
            word = "done" if review.done else "progress" if review.progressed else "no progress"
            yield f"  verifier: {word}. {one_line(review.next or review.evidence)}"
        case ev.Proved(proof):
            yield f"  proof {'holds' if proof.holds else 'fails'}"
            yield from (f"    {_first_line(text)}" for text in proof.objections)
        case ev.Gated(verdict):
            yield f"  gate: {'APPROVED' if verdict.approves else 'REJECTED'}"
            yield from (f"    {one_line(text)}" for text in verdict.blockers[:5])
        case ev.Unanswered():
            yield f"  the {event.role} gave no answer: {event.why}"
        case ev.Waiting():
            until = datetime.fromtimestamp(event.until).astimezone().strftime("%a %H:%M:%S %Z")
            length = show_duration(max(0.0, event.until - event.at))
            yield f"  {one_line(event.reason, 300)}"
            yield f"  Waiting {length}, until {until}. This costs no iteration."
        case ev.FellBack():
            yield f"  {event.limited} has hit its limit, so {event.agent} takes over."
        case ev.Decided():
            yield from (f"  new sign: {sign.name}" for sign in event.signs)
        case ev.Steered():
            yield f"  steered: {one_line(event.text)}"
        case ev.Moved():
            yield one_line(event.remark, 300)
    yield from (f"Note: {warning}" for warning in getattr(event, "warnings", ()))


def outcome(check: VerifyResult) -> str:
    word = "passes" if check.passed else f"fails (exit {check.exit_code})"
    tests = check.tests
    tally = f", {tests.passed} of {counted(tests.total, 'test')} passing" if tests else ""
    return "ran out of time" if check.timed_out else word + tally


def spending(usage: Usage, seconds: float) -> str:
    parts = [f"{show_tokens(usage.tokens)} tokens{' (estimated)' if usage.estimated else ''}"]
    parts += [f"{show_tokens(usage.cache_read)} read from cache"] if usage.cache_read else []
    parts += [show_money(usage.cost)] if usage.cost is not None else []
    return ", ".join([*parts, show_duration(seconds)])


def headline(state: State, *, live: bool = False) -> str:
    status, tries = status_of(state, live=live), counted(len(state.iterations), "iteration")
    if live and not state.stop:
        return f"{state.id} is {status}, at iteration {state.number} of {state.iteration_limit}."
    fate = f" It was {status}." if state.accepted or state.discarded else ""
    if state.completed:
        return f"{state.id} is done: completed in {tries}.{fate}"
    reason = state.stop.reason if state.stop else "interrupted"
    code = f" ({CODES[reason]})" if reason in CODES else ""
    return f"{state.id} is not done: {reason}{code} after {tries}.{fate}"


def iteration_lines(state: State) -> Iterator[str]:
    if hidden := len(state.iterations[:-MOST_ITERATIONS_SHOWN]):
        yield f"      ({counted(hidden, 'earlier iteration')} in the record)"
    results = [(it, _result(it)) for it in state.iterations[-MOST_ITERATIONS_SHOWN:]]
    more = max([0, *(len(result) - 10 for _, result in results)])
    for it, result in results:
        files = counted(len(it.checkpoint.files_changed) if it.checkpoint else 0, "file")
        ended = f"(the worker {WORKER_ENDS.get(it.worked.end, 'gave no summary')})"
        said = one_line(it.worked.summary or ended, SAID_WIDTH - more)
        yield f"{it.number:>4}  {result:<{10 + more}} {files:<9} {said}"


def _result(it: Iteration) -> str:
    result = "-"
    if it.checks:
        check = it.checks[0]
        result = "pass" if check.passed else "fail"
        result += f" {check.tests.passed}/{check.tests.total}" if check.tests else ""
    if (it.proof and not it.proof.holds) or (it.verdict and not it.verdict.approves):
        result = "refused" if it.decision and it.decision.loop_done else result
    return result


def proof_lines(proof: Proof) -> Iterator[str]:
    for result, label in (("held", "Proven"), ("failed", "Failed"), ("not_checked", "Not checked")):
        if names := [name.replace("_", " ") for name, is_ in proof.parts.items() if is_ == result]:
            yield f"{label}: {', '.join(names)}"
    yield from (f"  {note}" for note in proof.notes)
    if proof.changed_checks:
        yield f"Checks that the work changed: {listed(proof.changed_checks, 20)}"


def summary(state: State, *, live: bool = False, diff: str = "") -> Iterator[str]:
    """`diff` is of the changed checks, for a run that needs review."""
    yield headline(state, live=live)
    if state.stop and state.stop.detail:
        yield state.stop.detail
    if (said := _last_words(state)) and not state.completed:
        yield f'The last worker said: "{said}"'
    if state.iterations:
        yield ""
    yield from iteration_lines(state)
    yield ""
    if state.last and state.last.proof and not state.moved:
        yield from proof_lines(state.last.proof)
    yield from advice.unproven(state)
    if verdict := state.verdicts.get(state.head.tree):
        word = "APPROVED" if verdict.approves else "REJECTED"
        yield f"Gate: {word}. {one_line(verdict.evidence, 300)}"
    if diff:  # it shows what the proof's objections tell a worker in words
        yield from ("", diff, "")
    elif found := advice.blockers(state):
        yield "Blockers:"
        yield from (f"  - {_first_line(blocker)}" for blocker in found[:20])
    yield f"Spent: {spending(state.usage, state.seconds)}"
    if not (state.accepted or state.discarded):
        yield f"Next: {advice.next_step(state, live=live)}"
    if state.stop or not live:
        yield from command_lines(advice.commands(state))


def _last_words(state: State) -> str:
    """Where no other line shows them whole: they may be a question."""
    said = state.last.worked.summary if state.last else ""
    return said if len(said) > SAID_WIDTH and state.stop and said not in state.stop.detail else ""


def _first_line(text: str) -> str:
    return one_line(text.strip().partition("\n")[0], 500)


def command_lines(commands: list[tuple[str, str]]) -> Iterator[str]:
    width = max((len(command) for command, _ in commands if len(command) <= 54), default=0)
    return (f"  {command:<{width}}  # {purpose}" for command, purpose in commands)
