"""An iteration's logs as lines: what each agent was told and did, and what the checks printed."""

import functools
from collections.abc import Collection, Iterator
from pathlib import Path

from tilldone.errors import BadInput, Refused
from tilldone.journal import follow
from tilldone.journal.store import Run
from tilldone.rules.settings import COMMAND_AGENT
from tilldone.views.run_view import view_of
from tilldone.views.transcript import moments

LONGEST_LINE = 2**16
Section = tuple[str, str, Iterator[str]]  # the part that it belongs to, its title and its lines


def log_lines(run: Run, number: int | None, parts: Collection[str]) -> Iterator[str]:
    """Yield the named parts of an iteration's logs, or of the latest one's."""
    runs = view_of(follow.load(run)).runs_with_logs(run)
    latest = {name: _latest(each) for name, each in runs.items()}
    last = max(latest.values(), default=-1)
    if last < 0:
        raise Refused(f"{run.id} has no logs: it has run nothing yet, or they were cleaned.")
    if number is not None and number > last:
        raise BadInput(f"{run.id} has no iteration {number}. Give one from 0 to {last}.")
    for name, each in runs.items():
        chosen = latest[name] if number is None else number
        for part, title, lines in _sections(each.logs(chosen)):
            if part in parts:
                yield f"==> {name}, iteration {chosen}: {title}"
                yield from lines
                yield ""


def _latest(run: Run) -> int:
    return max((int(path.name) for path in run.logs(0).parent.glob("[0-9]*")), default=-1)


def _sections(folder: Path) -> Iterator[Section]:
    yield from _calls(folder, "worker")
    for path in sorted(folder.glob("*.log"), key=lambda path: path.stem):
        yield "verify", path.stem, _lines(path)
    yield from _calls(folder, "verifier")
    for path in sorted(folder.glob("proof/*.log")):
        if "holdout" not in path.name:  # a worker can run this command too
            yield "verify", f"proof, {path.stem}", _lines(path)
    yield from _calls(folder, "gate")


def _calls(folder: Path, role: str) -> Iterator[Section]:
    """Earlier tries, such as worker.1, come before the one that counted."""
    earlier = sorted(folder.glob(f"{role}.*"), key=lambda path: (len(path.name), path.name))
    for call in filter(Path.is_dir, [*earlier, folder / role]):
        who = call.name.replace(".", ", try ")
        yield "prompt", f"{who}, prompt", _lines(call / "prompt.md")
        yield "transcript", f"{who}, transcript", _transcript(call)


def _transcript(call: Path) -> Iterator[str]:
    agent = "".join(_lines(call / "agent"))
    if agent == COMMAND_AGENT:
        yield from _lines(call / "transcript.log")
    else:
        for moment in moments(agent, call / "transcript.log"):
            if moment.label:
                yield f"[{moment.label}] {moment.text}"
            else:
                yield moment.text
    for line in _lines(call / "transcript.err"):
        yield f"[stderr] {line}"


def _lines(path: Path) -> Iterator[str]:
    if path.is_file():
        with open(path, encoding="utf-8", errors="replace") as file:
            for line in iter(functools.partial(file.readline, LONGEST_LINE), ""):
                yield line.removesuffix("\n")
