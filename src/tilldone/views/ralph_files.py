"""The files in `.ralph/`, and the run's record. They are output: no decision reads them."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from tilldone.errors import BadInput
from tilldone.formats.guardrails import HEADER
from tilldone.journal.log import encode
from tilldone.rules import events as ev
from tilldone.rules.quantities import show_tokens
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.text import listed, one_line, printable
from tilldone.rules.usage import estimate_tokens
from tilldone.system.files import write_atomic
from tilldone.system.secrets import mask, masked
from tilldone.views import summary
from tilldone.views.record import record_of, status_of

OURS = "Written by tilldone, which replaces this file as a run goes on."
PAGES = ("state.md", "progress.md", "failures.md", "context-log.md")
HIDDEN = ("runs/RALPH-*", *PAGES)  # from git; the former has the notes of a run in place


class RalphFiles:
    """An observer. In a long run it writes less often, so that late iterations cost no more."""

    def __init__(self) -> None:
        self._stale, self._not_before, self._status = False, 0.0, ""

    def __call__(self, state: State, event: ev.Event) -> None:
        if not state.touched and not (state.stop and state.baseline):
            return  # a run that fails its baseline leaves nothing behind
        status = status_of(state, live=True)
        self._stale |= isinstance(event, ev.Decided | ev.Stopped) or status != self._status
        began = time.monotonic()
        due = status != self._status or len(state.iterations) <= 20 or began > self._not_before
        if self._stale and (due or state.stop):
            root, self._status = Path(state.place.root), status
            write_record(root, state.settings, record_of(state, live=True))
            write_pages(root, pages_of(state))
            self._stale, self._not_before = False, began + 100 * (time.monotonic() - began)


def records_folder(root: Path, settings: Settings) -> Path:
    folder = root / Path(settings.runs_dir).expanduser()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not nearest.is_dir() and settings.runs_dir != Settings().runs_dir:
        raise BadInput(f"{nearest} is a file, so it cannot hold records. Correct --runs-dir.")
    return folder


def write_record(root: Path, settings: Settings, record: Mapping[str, object]) -> None:
    with contextlib.suppress(OSError, BadInput):  # the journal has it all, and `status` shows it
        folder = records_folder(root, settings)
        folder.mkdir(parents=True, exist_ok=True)
        _hide(folder, "RALPH-*")
        data = msgspec.json.format(encode(masked(dict(record)))) + b"\n"
        write_atomic(folder / f"{record['id']}.json", data, sync=False)


def write_pages(root: Path, pages: dict[str, Iterator[str]]) -> None:
    """Where a person or another tool keeps a file of the same name, ours go in a subfolder."""
    folder = root / ".ralph"
    with contextlib.suppress(OSError):
        folder.mkdir(exist_ok=True)
        guardrails = folder / "guardrails.md"
        if not all(_is_ours(folder / name) for name in (".gitignore", *PAGES)):
            folder /= "tilldone"
            folder.mkdir(exist_ok=True)
        _hide(folder, *HIDDEN)
        if not os.path.lexists(guardrails):
            write_atomic(guardrails, HEADER.encode(), sync=False)
        for name, lines in pages.items():
            text = mask(printable("\n".join([f"<!-- {OURS} -->", *lines, ""])))
            write_atomic(folder / name, text.encode(), sync=False)


def pages_of(state: State) -> dict[str, Iterator[str]]:
    pages = (_state(state), _progress(state), _failures(state), _context(state))
    return dict(zip(PAGES, pages, strict=True))


def _hide(folder: Path, *names: str) -> None:
    """Keep these out of `git status`, along with what a kill in mid-write leaves."""
    if not (folder / ".gitignore").exists():
        lines = [f"# {OURS}", "/.gitignore", "/.*.tilldone-tmp", *(f"/{name}" for name in names)]
        write_atomic(folder / ".gitignore", "\n".join([*lines, ""]).encode(), sync=False)


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return not os.path.lexists(path)
    with open(path, "rb") as file:
        return OURS.encode() in file.read(200)


def _state(state: State) -> Iterator[str]:
    reason = f" ({state.stop.reason})" if state.stop and not state.completed else ""
    yield f"# State of {state.id}\n"
    yield f"- Task: {one_line(state.task.title or state.task.goal)}"
    yield f"- Iteration: {state.number} of {state.iteration_limit}"
    yield f"- Status: {status_of(state, live=True)}{reason}"
    yield f"- Spent: {summary.spending(state.usage, state.seconds)}"
    if state.task.criteria:
        yield "\n## Criteria\n"
    for criterion in state.task.criteria:
        yield f"- [{'x' if criterion.done or state.completed else ' '}] {one_line(criterion.text)}"


def _progress(state: State) -> Iterator[str]:
    yield f"# Progress of {state.id}"
    for it in state.iterations:
        yield f"\n## Iteration {it.number}\n\n{it.worked.summary or '(no summary)'}\n"
        if it.checkpoint:
            files = listed(it.checkpoint.files_changed, 20) or "nothing"
            yield f"- Changed: {files} ({it.checkpoint.version.commit[:7]})"
        yield from (f"- Verify {summary.outcome(check)}" for check in it.checks)
        if it.review:
            yield f"- Verifier: {one_line(it.review.evidence, 400)}"
    if state.notes:
        yield f"\n## The workers' notes\n\n{state.notes}"


def _failures(state: State) -> Iterator[str]:
    yield f"# Failures of {state.id}"
    failed = [(it, it.decision.failure) for it in state.iterations if it.decision]
    first: dict[str, int] = {}
    for it, failure in failed:
        check = next((check for check in it.checks if not check.passed), None)
        reasons = [*(it.proof.objections if it.proof else ())]
        if it.verdict and not it.verdict.approves:
            reasons += it.verdict.blockers or [it.verdict.evidence]
        if it.worked.end in ("gutter", "crashed"):
            reasons.append(f"The worker {summary.WORKER_ENDS[it.worked.end]}: {it.worked.detail}")
        if check or reasons:
            yield f"\n## Iteration {it.number}\n"
        if failure and first.setdefault(failure, it.number) != it.number:
            yield f"The same failure as in iteration {first[failure]}."
        elif check:
            yield f"Verify {summary.outcome(check)}\n"
            yield from (f"    {line}" for line in check.excerpt.split("\n"))
        yield from (f"- {one_line(reason, 500)}" for reason in reasons)
    counts = Counter(failure for _, failure in failed if failure)
    if repeated := [(first[failure], count) for failure, count in counts.items() if count > 1]:
        yield "\n## Patterns\n"
        yield from (f"- The failure of iteration {n} came {count} times." for n, count in repeated)


def _context(state: State) -> Iterator[str]:
    yield f"# Context log of {state.id}"
    for it in state.iterations:
        yield f"\n## Iteration {it.number}\n"
        if context := it.context:
            about = " (estimated)" if context.estimated else ""
            rotated = " The worker was rotated." if it.worked.end == "rotated" else ""
            sizes = f"{show_tokens(context.tokens)} of {show_tokens(context.window)}"
            yield f"The context held {sizes} tokens{about}.{rotated}\n"
        for name, size in it.worked.reads:
            yield f"- {name}: {size:,} bytes, about {show_tokens(estimate_tokens(size))} tokens"
