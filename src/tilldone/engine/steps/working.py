"""The worker's steps: one fresh attempt, and its checkpoint."""

import contextlib
import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from tilldone.engine.steps import prompts
from tilldone.engine.steps.calling import Call, call, log_folder
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput
from tilldone.formats.guardrails import GUARDRAILS, parse_signs, read_people_text
from tilldone.rules import events as ev
from tilldone.rules.claims import own_words, read_claims, summary_of
from tilldone.rules.signs import learned, unknown
from tilldone.rules.state import State
from tilldone.rules.stream import AgentEvent, ToolCall
from tilldone.rules.stream_monitor import StreamMonitor
from tilldone.rules.task import Sign
from tilldone.rules.text import one_line, printable
from tilldone.system.files import read_tail
from tilldone.system.repository import Repository
from tilldone.system.secrets import mask

if TYPE_CHECKING:
    from tilldone.engine.loop import Loop

MOST_SIGNS_FROM_A_WORKER = 5
SEARCHED_FOR_SIGNS = 20_000  # the end of each text
_NO_EDIT = re.compile(rb"\[[ xX]\]|\r")


def prompt_for(state: State, workspace: Workspace) -> str:
    guardrails = read_people_text(workspace.repo.root / GUARDRAILS)
    return prompts.worker_prompt(
        state, guardrails=guardrails, notes=_notes(workspace), notes_file=workspace.notes_file
    )


def work(loop: "Loop") -> ev.Worked | ev.Faulted | None:
    """None when the user had the worker restarted, which costs no iteration."""
    state, workspace = loop.state, loop.workspace
    workspace.notes_file.parent.mkdir(parents=True, exist_ok=True)
    if not state.last or state.resumes or state.stretch.faults:  # else the checkpoint just did
        workspace.work.renew_git(state.head.commit)
    folder, prompt = log_folder(loop, "worker"), prompt_for(state, workspace)
    workdir = workspace.worker_workdir([folder])
    monitor = StreamMonitor(state.settings.rotate_at, lambda edit: _content(workdir.cwd, edit))
    ended_for: ev.WorkerEnd | None = None

    def watch(events: Sequence[AgentEvent]) -> bool:
        nonlocal ended_for
        reason = monitor.see(events)
        ended_for = ended_for or reason
        return state.restart or ended_for is not None

    called = call(loop, "worker", workdir, folder, prompt, watch=watch)
    turn = called.turn
    if turn.fault and turn.fault.kind != "overflow" and not called.out_of_budget:
        return ev.Faulted(called.agent, turn.fault)
    if state.restart and not turn.finished:
        return None
    end = _end(called, ended_for)
    detail = "" if end == "finished" else monitor.handover()
    if end == "crashed":
        detail = f"exit status {turn.exit.code}. {one_line(turn.error[-400:], 400)}".strip()
    reads = (("the prompt", len(prompt.encode(errors="replace"))), *monitor.reads.most_common(30))
    return worked(state, workspace, turn.message, prompt, end, detail, monitor.gutter, reads)


def worked(
    state: State,
    workspace: Workspace,
    message: str,
    prompt: str,
    end: ev.WorkerEnd = "finished",
    detail: str = "",
    gutter: str = "",
    reads: tuple[tuple[str, int], ...] = (),
) -> ev.Worked:
    """What a worker claimed and left behind, read from its final message and its notes."""
    given = f"{_task_file(state)}\nand\n{prompt}"
    claims, notes = read_claims(message, state.settings.promise, given), _notes(workspace)
    new_notes = notes != state.notes and bool(notes.strip())
    written = [own_words(message[-SEARCHED_FOR_SIGNS:], given)]
    written += [read_tail(workspace.notes_file, SEARCHED_FOR_SIGNS)] if new_notes else []
    signs = _proposed_signs(state, workspace, written)[-MOST_SIGNS_FROM_A_WORKER:]
    if gutter:
        advice = f"A worker went in circles: {gutter}. Find the cause before trying that again."
        signs.append(learned("Going in circles", gutter, advice, state.number))
    return ev.Worked(
        end=end,
        summary=summary_of(message, claims, given),
        claims=claims,
        detail=f"{gutter}. {detail}".strip() if gutter else detail,
        notes=notes if new_notes else None,
        signs=tuple(signs),
        reads=reads,
    )


def checkpoint(state: State, workspace: Workspace) -> ev.Checkpointed:
    summary = state.iterations[-1].worked.summary
    message = f"{state.id}, iteration {state.number}\n\n{summary}"
    version, changed, warnings = workspace.checkpoint(state.head, message)
    left_out = _task_file_edit(state, workspace)
    if left_out and not any(it.checkpoint and it.checkpoint.left_out for it in state.iterations):
        warnings.append(left_out)
    return ev.Checkpointed(version, tuple(changed), tuple(warnings), left_out)


def _task_file_edit(state: State, workspace: Workspace) -> str:
    """What to tell the user if the worker changed more of the task file than its boxes."""
    file, repo = Path(state.place.task_file or ""), workspace.repo
    if not file.is_relative_to(repo.root):
        return ""
    name = file.relative_to(repo.root)
    copy, was = workspace.work.root / name, _without_boxes(repo, state.base.tree, name)
    if was is None or copy.is_symlink():
        return ""
    with contextlib.suppress(OSError):
        if copy.is_file() and _NO_EDIT.sub(b"", copy.read_bytes()) == was:
            return ""
    return (
        f"{name} is the task file, so the edit to it is not part of the work. "
        "To have it changed, give the task as a goal or in another file."
    )


@lru_cache(maxsize=8)  # or each iteration would start one more git
def _without_boxes(repo: Repository, tree: str, name: Path) -> bytes | None:
    done = repo.git.attempt("cat-file", "--filters", f"{tree}:{name}")
    return None if done.returncode else _NO_EDIT.sub(b"", done.stdout)


def _end(called: Call, ended_for: ev.WorkerEnd | None) -> ev.WorkerEnd:
    turn = called.turn
    if ended_for == "gutter" and not turn.finished:
        return "gutter"
    if turn.finished:
        return "finished"
    if called.out_of_budget:
        return "cut_off"
    if turn.fault or ended_for:
        return "rotated"
    return "timed_out" if turn.exit.timed_out else "crashed"


def _notes(workspace: Workspace) -> str:
    return mask(printable(read_tail(workspace.notes_file, prompts.NOTES_BYTES + 100)))


def _task_file(state: State) -> str:
    """A worker may echo all of it, and the prompt holds only parts."""
    with contextlib.suppress(BadInput):  # it was spoilt after the run began
        return read_people_text(Path(state.place.task_file)) if state.place.task_file else ""
    return ""


def _proposed_signs(state: State, workspace: Workspace, written: list[str]) -> list[Sign]:
    """From the message, the notes, and what the worker added to its copy of the guardrails."""
    if not workspace.work.is_users:
        written = [*written, read_tail(workspace.work.root / GUARDRAILS, SEARCHED_FOR_SIGNS)]
    signs = [sign for text in written for sign in parse_signs(text) if sign.instruction]
    if signs:
        signs = unknown(signs, parse_signs(read_people_text(workspace.repo.root / GUARDRAILS)))
    if signs:  # one that the user has since removed is still in the worker's copy
        at_start = workspace.repo.git.maybe("cat-file", "blob", f"{state.base.tree}:{GUARDRAILS}")
        signs = unknown(signs, parse_signs(at_start or ""))
    cut = (learned(sign.name, sign.trigger, sign.instruction, state.number) for sign in signs)
    return unknown(cut, state.signs)


def _content(cwd: Path, edit: ToolCall) -> str:
    return hashlib.sha256(read_tail(cwd / edit.target, 2**20).encode()).hexdigest()
