"""Each event in words, as it happens. The facts are those of the state after the event."""

from collections.abc import Iterator
from datetime import datetime

from tilldone.rules import events as ev
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.failures import error_line
from tilldone.rules.quantities import show_duration
from tilldone.rules.state import State
from tilldone.rules.steps import casting
from tilldone.rules.text import listed, one_line
from tilldone.views import metric, wording
from tilldone.views.amendments import amendment_lines
from tilldone.views.lines import highlighted, labelled, note
from tilldone.views.plan_facts import PlanFacts
from tilldone.views.task_facts import TaskFacts


def task_narration(facts: TaskFacts, event: ev.Event) -> Iterator[str]:
    yield from _of_the_work(facts, event)
    yield from _of_the_checks(event)
    yield from _of_the_judges(event)
    yield from metric.narration(facts.state, event)
    yield from _of_the_course(event)
    yield from _warnings(event)


def plan_narration(facts: PlanFacts, event: ev.Event) -> Iterator[str]:
    plan = facts.state
    match event:
        case ev.TaskStarted(task):
            yield labelled(task, one_line(plan.tasks[task].title, 70))
        case ev.TaskStopped(task):
            why = f": {event.reason}. {one_line(event.detail, 300)}"
            yield labelled(task, highlighted("", "not done", why, "bad"))
        case ev.Merged(task):
            commit = event.version.commit[:7]
            yield labelled(task, highlighted("", "merged as", f" {commit}", "good"))
        case ev.Landed():
            yield f"{facts.size} on {plan.place.branch}"
        case ev.Returned(task, moved=None):
            yield labelled(task, "goes back in the merge queue")
        case ev.RolledBack(check):
            yield f"`{one_line(check)}` fails on the last batch, so its tasks are merged again."
        case ev.Flaked():
            yield note(f"`{one_line(event.check)}` is flaky: it failed and passed on one tree.")
        case ev.Crowded():
            yield note(
                f"`{one_line(event.check)}` failed beside other checks and passed alone, so checks "
                "now run one at a time. TILLDONE_JOB can give each job a port of its own."
            )
        case ev.Unguarded():
            yield note(
                f"`{one_line(event.check)}` fails before any merge and names no passing test, so "
                f"it guards nothing until it passes. {error_line(event.excerpt)}".strip()
            )
        case ev.PlanStarted():
            yield from _warnings(event)


def _of_the_work(facts: TaskFacts, event: ev.Event) -> Iterator[str]:
    match event:
        case ev.StepStarted("work"):
            yield _iteration_heading(facts.state)
        case ev.StepStarted("rest"):
            how = f" Go on with: tilldone resume {facts.owner_id}"
            yield highlighted("", "Paused.", how, "notice")
        case ev.Worked():
            yield _worker_line(event)
        case ev.Checkpointed():
            yield f"  changed: {listed(event.files_changed) or 'nothing'}"
        case ev.Listed(trouble="") if facts.state.checklist:
            history = facts.state.checklist
            yield f"  {history.path}: {len(history.open)} of {len(event.items)} open"
        case ev.Decided():
            for sign in event.signs:
                yield highlighted("  ", "new sign:", f" {sign.name}", "notice")


def _of_the_checks(event: ev.Event) -> Iterator[str]:
    match event:
        case ev.Baselined(check):
            yield _verify_line("Baseline: ", check)
        case ev.Verified(check):
            yield _verify_line("  ", check)
        case ev.Proved(proof):
            if proof.holds:
                yield highlighted("  ", "proof holds", "", "good")
            else:
                yield highlighted("  ", "proof fails", "", "bad")
            for line in amendment_lines(proof.amendments)[:5]:
                yield f"    amended {line}"
            for text in proof.objections:
                yield f"    {wording.first_line(text)}"


def _of_the_judges(event: ev.Event) -> Iterator[str]:
    match event:
        case ev.Reviewed(review):
            said = one_line(review.next or review.evidence)
            yield f"  verifier: {wording.review_word(review)}. {said}"
        case ev.Gated(verdict):
            words = f"gate: {wording.verdict_word(verdict)}"
            yield highlighted("  ", words, "", "good" if verdict.approves else "bad")
            for text in verdict.blockers[:5]:
                yield f"    {one_line(text)}"


def _of_the_course(event: ev.Event) -> Iterator[str]:
    match event:
        case ev.Unanswered():
            yield f"  the {event.role} gave no answer: {event.why}"
        case ev.Waiting():
            until = datetime.fromtimestamp(event.until).astimezone().strftime("%a %H:%M:%S %Z")
            length = show_duration(max(0.0, event.until - event.at))
            yield f"  {one_line(event.reason, 300)}"
            rest = f" until {until}. This costs no iteration."
            yield highlighted("  ", f"Waiting {length},", rest, "notice")
        case ev.FellBack():
            yield f"  {event.limited} cannot work now, so {event.agent} takes over."
        case ev.Noted():
            for line in wording.denial_lines(event.denials):
                yield f"  {line}"
        case ev.Steered():
            yield highlighted("  ", "steered:", f" {one_line(event.text)}", "notice")
        case ev.Moved():
            yield one_line(event.remark, 300)


def _warnings(event: ev.Event) -> Iterator[str]:
    for warning in getattr(event, "warnings", ()):
        yield note(warning)


def _iteration_heading(state: State) -> str:
    model = casting(state, "worker").model
    played_by = ""
    if model and state.settings.escalate:
        played_by = f" ({model})"
    heading = f"Iteration {state.number} of {state.iteration_limit}"
    return highlighted("", heading, played_by, "heading")


def _worker_line(worked: ev.Worked) -> str:
    who = "worker"
    said = worked.summary
    if worked.end != "finished":
        who += f" {wording.WORKER_ENDS[worked.end]}"
        said = worked.detail or worked.summary
    return f"  {who}: {one_line(said, 300) or '(no summary)'}"


def _verify_line(before: str, check: VerifyResult) -> str:
    words = f"verify {wording.check_word(check)}"
    if check.timed_out:
        return before + words
    figures = wording.check_figures(check)
    return highlighted(before, words, figures, "good" if check.passed else "bad")
