"""What goes into the prompts. Beyond what people wrote, a worker's stays under 16 KB.

What agents and commands wrote is `defused` on its way to a worker, so that a worker that repeats
it makes no claim by accident.
"""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilldone.engine.steps import experiment_prompts, findings, list_prompts, plan_copy, ticks
from tilldone.engine.steps.templating import render, text_named
from tilldone.formats.guardrails import HEADER, parse_signs, render_sign
from tilldone.rules.claims import defused
from tilldone.rules.criteria import Standing, standing_of
from tilldone.rules.events import Decided
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.search import Search
from tilldone.rules.signs import by_relevance, unknown
from tilldone.rules.state import Iteration, State
from tilldone.rules.text import head, listed, one_line, tail
from tilldone.rules.worker_report import REPORT_SCHEMA

# The most that each part of a worker's prompt may take.
NOTES_BYTES = 3000
SIGNS_BYTES = 2500
REMARKS_BYTES = 3000
EXPERIMENT_REMARKS_BYTES = 1200  # the list of what was tried takes the rest
FAILURE_BYTES = 2300
FILES_BYTES = 800
PLAN_BYTES = 1300  # its overview, and how to add to it
LEAST_LESSON_BYTES = 200
MOST_FILES = 30
MOST_REASONS = 12  # of the proof, and of the gate

_ENDINGS = {
    "timed_out": "The last worker ran out of time. Work in smaller steps, and avoid what hangs.",
    "rotated": "The last worker's context filled up, so you are taking over.",
    "cut_off": "The last worker was cut off by the budget.",
    "crashed": "The last worker crashed.",
    "gutter": "The last worker was ended for going in circles.",
}


def worker_prompt(state: State, *, guardrails: str, notes: str, notes_file: Path) -> str:
    """Build the prompt of the next worker."""
    if state.checklist:
        return _classic_prompt(state, guardrails)
    failure = _failure(state)
    files = _files(state)
    standing = standing_of(state)
    notes = tail(defused(notes), NOTES_BYTES)
    # What other work learned takes the room that this run's notes leave, and the plan's overview
    # takes its room from the remarks, so that the whole stays within its bound.
    lessons = _lessons(state, NOTES_BYTES - len(notes.encode()))
    remarks_bytes = REMARKS_BYTES
    if state.task.id:
        remarks_bytes -= PLAN_BYTES
    values = {
        **_shared_values(state, "worker_persona"),
        "limit": state.iteration_limit,
        "criteria": _bullets(standing.open),
        "claimed": _claimed(standing),
        "guardrails": guardrails.removeprefix(HEADER),
        "learnings": state.start.texts.get("learnings", ""),
        "signs": defused(_signs(state, guardrails, situation=f"{failure} {files}")),
        "lessons": lessons,
        "notes": notes,
        "history": _history(state),
        "files": files,
        "failure": failure,
        "remarks": defused(_fair_shares(_remarks(state), remarks_bytes)),
        "checks": _how_work_is_checked(state),
        "scope": _how_much_to_do(state),
        "root": state.place.worktree,
        "notes_file": notes_file,
        "report": _blank_report(state),
        "promise": " ".join(state.settings.promise.split()),
    }
    if state.search:
        return render("experiment", state.start.texts, values | _experiment(state, state.search))
    return render("worker", state.start.texts, values)


def _experiment(state: State, search: Search) -> dict[str, object]:
    """Return the values that differ for a worker who is to make a number better."""
    return {
        "metric": experiment_prompts.standing(state, search),
        "history": experiment_prompts.tried(state),
        "criteria": _bullets(each.text for each in state.task.criteria),
        "claimed": "",
        "remarks": defused(_fair_shares(_remarks(state), EXPERIMENT_REMARKS_BYTES)),
    }


def _classic_prompt(state: State, guardrails: str) -> str:
    """Give the user's prompt as it is, followed only by what the files cannot tell a worker."""
    texts = state.start.texts
    failure = ""
    if state.last:  # that verify fails before any work is no news
        failure = _failure(state)
    values = {
        "steering": _bullets(state.steering),
        "persona": texts.get("worker_persona", ""),
        "guardrails": guardrails.removeprefix(HEADER),
        "learnings": texts.get("learnings", ""),
        "progress": texts.get("progress_doc", ""),
        "signs": defused(_signs(state, guardrails, situation=failure)),
        "lessons": _lessons(state, NOTES_BYTES),
        "failure": failure,
        "remarks": defused(_fair_shares(_remarks(state), REMARKS_BYTES)),
    }
    additions = render("classic", texts, values)
    if not additions.strip():
        return state.task.goal
    return f"{state.task.goal.rstrip()}\n\n{additions}"


def judge_prompt(state: State, role: str, put_back: list[str]) -> str:
    """Build a judge's prompt. It gets the work, and never the worker's words.

    `put_back` names the files that the judge sees as they were before the work.
    """
    now = state.iterations[-1]
    values = {
        **_shared_values(state, "judge_persona"),
        "criteria": _what_to_check(state),
        "work": _where_the_work_is(state, now, put_back),
        "findings": _findings(state, now),
        "last_review": _last_review(state),
        "blockers": _earlier_blockers(state),
    }
    if role == "gate":
        values["amendments"] = findings.amendments(state, now.proof)
        values["metric"] = ""
        if state.search:
            values["metric"] = experiment_prompts.for_the_gate(state, state.search)
    else:
        values["attempts"] = findings.attempts(state)
    return render(role, state.start.texts, values)


def _shared_values(state: State, persona: str) -> dict[str, object]:
    texts = state.start.texts
    return {
        "iteration": state.number,
        "persona": text_named(persona, texts),
        "goal": state.task.goal,
        "plan": defused(state.overview),
        "steering": _bullets(state.steering),
        "progress": texts.get("progress_doc", ""),
    }


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _fair_shares(items: Iterable[str], size: int) -> str:
    """Make bullets that fit in `size` bytes, so that no item crowds another out.

    From the shortest to the longest, each item may take an equal share of what is left. What a
    short one does not need goes to the longer ones. The bullets keep the order of `items`.
    """
    markup = len("- \n")
    bullets = {item.replace("\n", "\n  "): "" for item in items}
    to_place = len(bullets)
    for item in sorted(bullets, key=len):
        bullets[item] = head(item, size // to_place - markup)
        size -= len(bullets[item].encode()) + markup
        to_place -= 1
    return _bullets(bullets.values())


def _files(state: State) -> str:
    """List the changed files, the most recent first."""
    paths = itertools.islice(reversed(state.files_changed), MOST_FILES)
    newest = [one_line(path) for path in paths]
    text = head(", ".join(newest), FILES_BYTES)
    more = len(state.files_changed) - len(newest)
    if more:
        text += f" and {more} more"
    return text


def _outcome(state: State, check: VerifyResult) -> str:
    """Say how a run of verify went, with the end of its output if it failed."""
    command = state.settings.verify or ""
    if check.passed:
        return f"`{command}` passes."
    ended = f"exited {check.exit_code}"
    if check.timed_out:
        ended = "ran out of time"
    output = defused(check.excerpt.strip() or "(no output)")
    indented = "    " + output.replace("\n", "\n    ")
    return f"`{command}` {ended}:\n\n{tail(indented, FAILURE_BYTES)}"


# The parts of a worker's prompt.


def _blank_report(state: State) -> str:
    report = {
        "schema": REPORT_SCHEMA,
        "task_id": state.task.id,
        "iteration": state.number,
        "verify": {"exit_code": None},
        "promise": {"asserted": False},
        "files_changed": [],
        "summary": "",
    }
    return json.dumps(report)


def _claimed(standing: Standing) -> str:
    """List the criteria that are not open, by who says so."""
    parts = []
    if standing.claimed:
        parts += [
            "Claimed by earlier workers, whatever the boxes in the task above show. Do not do "
            "these again unless you find one unmet:",
            _bullets(standing.claimed),
            "Proven: none yet. A tick is no proof; the work is checked as a whole at the end.",
        ]
        if not standing.open:
            parts.append("None is open, so check the work against the whole task.")
    if standing.ticked_before:
        parts += ["Ticked before the run, and to be kept true:", _bullets(standing.ticked_before)]
    return "\n\n".join(parts)


def _how_much_to_do(state: State) -> str:
    text = (
        "Do the whole task if you can do it well in one go. If it is too large, finish as many "
        "whole pieces as you can and stop at a clean point. Stopping part-way is normal, even "
        "with checks still failing: your files are kept."
    )
    if state.number >= state.iteration_limit:
        text += " This is the last iteration, unless the user allows more."
    copy = ticks.workers_copy(state)
    if copy:
        text += (
            f" When you have met a criterion that has a box in {copy}, tick it; untick one that "
            "you find unmet. Change nothing else in that file."
        )
    plan = plan_copy.name_of(state)
    if plan:
        text += (
            f" If you find other work that the plan lacks, add it to {plan} as an open item. Its "
            "title alone is kept, for a later run."
        )
    return text


def _lessons(state: State, size: int) -> str:
    """Pass on the notes of landed tasks and of a failed run of this one."""
    notes = state.start.lessons.notes[: size // LEAST_LESSON_BYTES]
    return _fair_shares(map(defused, notes), size)


def _history(state: State) -> str:
    lines = []
    for iteration in state.iterations[-3:]:
        summary = iteration.worked.summary or "(no summary)"
        lines.append(head(f"{iteration.number}: {summary}", 300))
    return _bullets(lines)


def _signs(state: State, guardrails: str, situation: str) -> str:
    """Write out the most relevant signs that fit, less those that the guardrails hold."""
    signs = [*unknown(state.start.lessons.signs, state.signs), *state.signs]
    if not signs:
        return ""
    text = ""
    for sign in by_relevance(unknown(signs, parse_signs(guardrails)), situation):
        block = "#" + render_sign(sign).strip() + "\n\n"  # one level below the section's heading
        if len((text + block).encode()) <= SIGNS_BYTES:
            text += block
    return text


def _failure(state: State) -> str:
    """Say how verify fails on the files that the worker will find, if that is known."""
    if state.moved and state.head.tree != state.base.tree:
        return ""  # what was found out about another tree no longer holds
    check = state.baseline
    if state.last and not state.moved:
        check = state.last.failed_check
    if check is None or check.passed:
        return ""
    return _outcome(state, check)


def _remarks(state: State) -> Iterable[str]:
    if state.moved:
        return [state.moved.remark]
    if state.last and state.last.decision:
        return _remarks_on(state.last, state.last.decision)
    return []


def _remarks_on(last: Iteration, decision: Decided) -> Iterator[str]:
    worked = last.worked
    if worked.claims.blocked:
        yield f"The user resumed after the last worker gave up with: {worked.claims.blocked}"
    if decision.new_approach:
        yield "Take a new approach: the present one keeps failing in the same way."
    yield from _objections(last)
    if worked.end in _ENDINGS:
        yield f"{_ENDINGS[worked.end]} {worked.detail}".strip()
    yield from decision.remarks


def _objections(last: Iteration) -> Iterator[str]:
    """Pass on what the proof, the gate and the verifier found wanting."""
    if last.proof:
        yield from last.proof.objections[:MOST_REASONS]
    if last.verdict and not last.verdict.approves:
        for reason in last.verdict.blockers[:MOST_REASONS] or (last.verdict.evidence,):
            yield f"The gate rejected the work: {reason}"
    if last.review and last.review.next:
        yield f"The verifier's next step: {last.review.next}"


def _how_work_is_checked(state: State) -> str:
    settings = state.settings
    judged = "An independent reviewer checks the repository against the task."
    if not settings.verify:
        return judged
    where = ""
    if state.place.subdir:
        where = f" in {state.place.subdir}/"
    text = (
        f"After you finish, the loop runs `{settings.verify}`{where}. It must also pass on a clean "
        "checkout."
    )
    if state.baseline and state.baseline.passed and not state.search:
        text += " It passed before the work began, so a pass does not mean that the task is done."
    if state.gate_on:
        text += f" {judged}"
    return f"{text}\n\n{_bullets(_rules_for_tests(state))}"


def _rules_for_tests(state: State) -> Iterator[str]:
    settings = state.settings
    yield "Add tests for new behaviour, of the kind that fail without your work."
    if settings.no_gate and not state.verifier_on:
        yield (
            "The work must also pass with the tests and their settings as the user wrote them. If "
            "the task changes what one expects, update it and say so; the user must then agree."
        )
    else:
        yield (
            "You may update, move or remove tests that passed at the start, with their fixtures "
            "and settings, where the task changes what they check. A reviewer sees each such "
            "change, and each comment that silences a tool, and rejects what the task does not "
            "call for."
        )
    if not (state.baseline and state.baseline.passed):
        yield "A test that failed or could not run at the start must pass as the user wrote it."
    if settings.protect:
        yield f"Leave these protected files as they are: {listed(settings.protect, 20)}."
    if settings.allow:
        yield f"As an exception, the user lets you change: {listed(settings.allow, 20)}."


# The parts of a judge's prompt.


def _what_to_check(state: State) -> str:
    criteria = _bullets(each.text for each in state.task.criteria)
    if state.checklist is None:
        return criteria
    return f"{criteria}\n\n{list_prompts.for_a_judge(state.checklist, state.base.commit)}"


def _where_the_work_is(state: State, now: Iteration, put_back: list[str]) -> str:
    text = (
        f"`git diff {state.base.commit} HEAD` shows all of it, and "
        f"`git diff {now.before.commit} HEAD` the last iteration's part. "
        f"Files changed: {_files(state) or 'none'}"
    )
    if put_back:
        text += f"\n\nThese instruct agents, so you see their first versions: {listed(put_back)}"
    return text


def _findings(state: State, now: Iteration) -> str:
    found = []
    if now.checks:
        found.append(_outcome(state, now.failed_check or now.checks[-1]))
    if state.baseline and state.baseline.passed:
        found.append("It passed before the work began too, so it says nothing about the task.")
    if now.proof:
        if now.proof.changed_checks:
            found.append(f"The work changed these checks: {listed(now.proof.changed_checks, 20)}")
        for objection in now.proof.objections[:MOST_REASONS]:
            found.append(f"The loop objects: {one_line(objection, 500)}")
        found += findings.new_tests(now.proof)
    return "\n\n".join(found)


def _last_review(state: State) -> str:
    for earlier in reversed(state.iterations[:-1]):
        if earlier.review:
            return head(f"{earlier.review.evidence}\n\nNext: {earlier.review.next}", 2000)
    return ""


def _earlier_blockers(state: State) -> str:
    blockers: list[str] = []
    for iteration in state.iterations:
        if iteration.verdict:
            blockers += iteration.verdict.blockers
    return tail(_bullets(one_line(text, 400) for text in dict.fromkeys(blockers)), 8000)
