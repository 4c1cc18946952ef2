"""Build prompts from the templates. Beyond what people wrote, each stays under 16 KB."""

import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from string import Template

from tilldone.errors import BadInput
from tilldone.formats.guardrails import HEADER, parse_signs, read_people_text, render_sign
from tilldone.rules.claims import REPORT_SCHEMA, defused
from tilldone.rules.evidence import VerifyResult
from tilldone.rules.settings import Settings
from tilldone.rules.signs import by_relevance, unknown
from tilldone.rules.state import Iteration, State
from tilldone.rules.text import head, listed, one_line, tail

NOTES_BYTES, SIGNS_BYTES, REMARKS_BYTES, FAILURE_BYTES, FILES_BYTES = 3000, 2500, 3000, 2300, 800
MOST_REASONS = 12  # of the proof, and of the gate
TEMPLATES = Path(__file__).with_name("templates")

_ENDINGS = {
    "timed_out": "The last worker ran out of time. Work in smaller steps, and avoid what hangs.",
    "rotated": "The last worker's context filled up, so you are taking over.",
    "cut_off": "The last worker was cut off by the budget.",
    "crashed": "The last worker crashed.",
    "gutter": "The last worker was ended for going in circles.",
}


def read_texts(settings: Settings, cwd: Path) -> dict[str, str]:
    """The files that the user named, read once, so that no worker can rewrite them for a judge."""
    texts = {}
    for name in ("worker_persona", "judge_persona", "learnings", "progress_doc"):
        if given := getattr(settings, name):
            path = cwd / Path(given).expanduser()
            if not path.is_file():
                raise BadInput(f"There is no file {path}. Correct --{name.replace('_', '-')}.")
            texts[name] = read_people_text(path)
    if settings.prompts:
        folder = cwd / Path(settings.prompts).expanduser()
        own = [path for path in TEMPLATES.glob("*.md") if (folder / path.name).is_file()]
        if not own:
            raise BadInput(f"{folder} holds no template. Copy one from {TEMPLATES} and edit it.")
        for path in own:
            texts.setdefault(path.stem, read_people_text(folder / path.name))
            known = Template(_built_in(path.stem)).get_identifiers()
            if known and (strange := {*Template(texts[path.stem]).get_identifiers()} - {*known}):
                raise BadInput(
                    f"{folder / path.name} uses ${min(strange)}, which has no value. "
                    f"Use $$ for a dollar sign, or one of: {', '.join(known)}."
                )
    return texts


def render(name: str, texts: Mapping[str, str], values: Mapping[str, object]) -> str:
    """Fill a template. A section whose only content is an empty value is left out."""
    template = texts.get(name) or _built_in(name)
    for empty in (key for key, value in values.items() if not str(value).strip()):
        template = re.sub(rf"^## .*\n\s*\${empty}\n+(?=## |\Z)", "", template, flags=re.M)
    return Template(template).safe_substitute({k: str(v).strip() for k, v in values.items()})


def worker_prompt(state: State, *, guardrails: str, notes: str, notes_file: Path) -> str:
    failure = _failure(state)
    report = {
        "schema": REPORT_SCHEMA,
        "task_id": state.task.id,
        "iteration": state.number,
        "verify": {"exit_code": None},
        "promise": {"asserted": False},
        "files_changed": [],
        "summary": "",
    }
    recent = (f"{it.number}: {it.worked.summary or '(no summary)'}" for it in state.iterations[-3:])
    values = {
        **_shared(state, "worker_persona"),
        "limit": state.iteration_limit,
        "criteria": _bullets(each.text for each in state.task.criteria if not each.done),
        "guardrails": guardrails.removeprefix(HEADER),
        "learnings": state.start.texts.get("learnings", ""),
        "signs": defused(_signs(state, guardrails, f"{failure} {_files(state)}")),
        "notes": tail(defused(notes), NOTES_BYTES),
        "history": _bullets(head(line, 300) for line in recent),
        "files": _files(state),
        "failure": failure,
        "remarks": defused(_fair_shares(list(_remarks(state)), REMARKS_BYTES)),
        "checks": _checks(state),
        "root": state.place.worktree,
        "notes_file": notes_file,
        "report": json.dumps(report),
        "promise": " ".join(state.settings.promise.split()),
    }
    return render("worker", state.start.texts, values)


def judge_prompt(state: State, role: str, put_back: list[str]) -> str:
    """Judges get the work, never the worker's words."""
    assert state.last
    reviews = (it.review for it in reversed(state.iterations[:-1]) if it.review)
    earlier = next(reviews, None)
    blockers = (text for it in state.iterations if it.verdict for text in it.verdict.blockers)
    work = (
        f"`git diff {state.base.commit} HEAD` shows all of it, and "
        f"`git diff {state.last.before.commit} HEAD` the last iteration's part. "
        f"Files changed: {_files(state) or 'none'}"
    )
    if put_back:
        work += f"\n\nThese instruct agents, so you see their first versions: {listed(put_back)}"
    values = {
        **_shared(state, "judge_persona"),
        "criteria": _bullets(each.text for each in state.task.criteria),
        "work": work,
        "findings": _findings(state, state.last),
        "last_review": earlier and head(f"{earlier.evidence}\n\nNext: {earlier.next}", 2000),
        "blockers": tail(_bullets(one_line(text, 400) for text in dict.fromkeys(blockers)), 8000),
    }
    return render(role, state.start.texts, {key: value or "" for key, value in values.items()})


@functools.cache
def _built_in(name: str) -> str:
    return (TEMPLATES / f"{name}.md").read_text(encoding="utf-8")


def _shared(state: State, persona: str) -> dict[str, object]:
    texts = state.start.texts
    return {
        "iteration": state.number,
        "persona": texts.get(persona) or _built_in(persona),
        "goal": state.task.goal,
        "steering": _bullets(state.steering),
        "progress": texts.get("progress_doc", ""),
    }


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _fair_shares(items: list[str], size: int) -> str:
    """Bullets in `size` bytes, of which the longest are cut, so that none crowds another out."""
    shares = dict.fromkeys((item.replace("\n", "\n  ") for item in items), "")
    for place, item in enumerate(sorted(shares, key=len)):
        shares[item] = head(item, size // (len(shares) - place) - 3)
        size -= len(shares[item].encode()) + 3
    return _bullets(shares.values())


def _files(state: State) -> str:
    paths = reversed(state.files_changed)
    newest = [one_line(path) for path, _ in zip(paths, range(30), strict=False)]
    more = len(state.files_changed) - len(newest)
    return head(", ".join(newest), FILES_BYTES) + (f" and {more} more" if more else "")


def _signs(state: State, guardrails: str, situation: str) -> str:
    text = ""
    signs = unknown(state.signs, parse_signs(guardrails)) if state.signs else []
    for sign in by_relevance(signs, situation):
        block = "#" + render_sign(sign).strip() + "\n\n"
        if len((text + block).encode()) <= SIGNS_BYTES:
            text += block
    return text


def _outcome(command: str, check: VerifyResult) -> str:
    ended = "ran out of time" if check.timed_out else f"exited {check.exit_code}"
    if check.passed:
        return f"`{command}` passes."
    lines = defused(check.excerpt.strip() or "(no output)").split("\n")
    return f"`{command}` {ended}:\n\n" + tail("\n".join(f"    {x}" for x in lines), FAILURE_BYTES)


def _failure(state: State) -> str:
    checks: list[VerifyResult | None] = [*state.last.checks] if state.last else [state.baseline]
    if state.moved:  # what was found out about another tree no longer holds
        checks = [state.baseline] if state.head.tree == state.base.tree else []
    failed = next((check for check in checks if check and not check.passed), None)
    return _outcome(state.settings.verify or "", failed) if failed else ""


def _findings(state: State, now: Iteration) -> str:
    found = [_outcome(state.settings.verify or "", check) for check in now.checks[-1:]]
    if state.baseline and state.baseline.passed:
        found.append("It passed before the work began too, so it says nothing about the task.")
    if now.proof and now.proof.changed_checks:
        found.append(f"The work changed these checks: {listed(now.proof.changed_checks, 20)}")
    return "\n\n".join(found)


def _remarks(state: State) -> Iterator[str]:
    last = state.last
    if state.moved:
        yield state.moved.remark
    if state.moved or not (last and last.decision):
        return
    if last.worked.claims.blocked:
        yield f"The user resumed after the last worker gave up with: {last.worked.claims.blocked}"
    if last.decision.new_approach:
        yield "Take a new approach: the present one keeps failing in the same way."
    yield from last.proof.objections[:MOST_REASONS] if last.proof else ()
    if last.verdict and not last.verdict.approves:
        reasons = last.verdict.blockers[:MOST_REASONS] or (last.verdict.evidence,)
        yield from (f"The gate rejected the work: {reason}" for reason in reasons)
    if last.review and last.review.next:
        yield f"The verifier's next step: {last.review.next}"
    if last.worked.end in _ENDINGS:
        yield f"{_ENDINGS[last.worked.end]} {last.worked.detail}".strip()
    yield from last.decision.remarks


def _checks(state: State) -> str:
    settings = state.settings
    judged = "An independent reviewer checks the repository against the task."
    if not settings.verify:
        return judged
    where = f" in {state.place.subdir}/" if state.place.subdir else ""
    allowed = f" You may change: {listed(settings.allow, 20)}." if settings.allow else ""
    return (
        f"After you finish, the loop runs `{settings.verify}`{where}. It must also pass on a clean "
        "checkout with the original tests and test settings, so changing, skipping or removing "
        f"them gains nothing. New tests are welcome.{allowed} {judged if state.gate_on else ''}"
    )
