"""The worker's step: one fresh attempt, and reading what it claimed and left behind."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from tilldone.agents.envelopes import own_words
from tilldone.engine.steps import prompts, ticks
from tilldone.engine.steps.calling import Call, Caller
from tilldone.engine.worker_commits import worker_commits
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput
from tilldone.formats.guardrails import GUARDRAILS, parse_signs, read_people_text
from tilldone.rules import events as ev
from tilldone.rules.claims import read_claims, summary_of
from tilldone.rules.signs import learned, unknown
from tilldone.rules.state import State
from tilldone.rules.stream import AgentEvent, ToolCall
from tilldone.rules.stream_monitor import StreamMonitor
from tilldone.rules.task import Sign
from tilldone.rules.text import printable
from tilldone.system.files import read_tail
from tilldone.system.secrets import mask

MOST_SIGNS_FROM_A_WORKER = 5
SEARCHED_FOR_SIGNS = 20_000  # the end of each text
MOST_READS = 30  # the largest, for the context log


def prompt_for(state: State, workspace: Workspace) -> str:
    """Build the next worker's prompt, with the guardrails and the notes as they are now.

    The worker's copy of the task file is given the ticks that the prompt speaks of.
    """
    ticks.show(state)
    guardrails = read_people_text(workspace.repo.root / GUARDRAILS)
    return prompts.worker_prompt(
        state, guardrails=guardrails, notes=_notes(workspace), notes_file=workspace.notes_file
    )


def work(state: State, workspace: Workspace, caller: Caller) -> ev.Worked | ev.Faulted | None:
    """Run one worker. Returns None if the user had it restarted, which costs no iteration."""
    workspace.notes_file.parent.mkdir(parents=True, exist_ok=True)
    if not state.last or state.resumes or state.stretch.faults:  # else the checkpoint just did
        workspace.work.renew_git(state.head.commit)
    logs = caller.log_folder("worker")
    prompt = prompt_for(state, workspace)
    workdir = workspace.worker_workdir([logs])
    supervisor = _Supervisor(state, workdir.cwd)

    call = caller.call("worker", prompt, workdir, logs, watch=supervisor.should_end)
    faulted = call.faulted()
    if faulted:
        ticks.take_back(state, workspace, state.claimed)  # the run may stop here
        return faulted
    if state.restart and not call.result.finished:
        return None

    monitor = supervisor.monitor
    end = _how_it_ended(call, supervisor.ended_for)
    detail = ""
    if end == "crashed":
        detail = call.crash(400)
    elif end != "finished":
        detail = monitor.handover()
    prompt_size = len(prompt.encode(errors="replace"))
    reads = (("the prompt", prompt_size), *monitor.reads.most_common(MOST_READS))
    return worked(state, workspace, call.result.message, prompt, end, detail, monitor.gutter, reads)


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
    """Read what a worker claimed and left behind, from its final message and its notes.

    `gutter` says how the worker went in circles, if it did.
    """
    # A worker may echo all of the task file, of which the prompt holds only parts.
    given = f"{_task_file_text(state)}\nand\n{prompt}"
    said = own_words(message, given)
    claims = read_claims(said, state.settings.promise)
    notes = _new_notes(state, workspace)

    written = [said[-SEARCHED_FOR_SIGNS:]]
    if notes is not None:
        written.append(read_tail(workspace.notes_file, SEARCHED_FOR_SIGNS))
    if not workspace.work.is_users:  # the worker may have added to its copy of the guardrails
        written.append(read_tail(workspace.work.root / GUARDRAILS, SEARCHED_FOR_SIGNS))
    signs = _new_signs(state, workspace, written)[-MOST_SIGNS_FROM_A_WORKER:]
    if gutter:
        advice = f"A worker went in circles: {gutter}. Find the cause before trying that again."
        signs.append(learned("Going in circles", gutter, advice, state.number))
        detail = f"{gutter}. {detail}".strip()

    return ev.Worked(
        end=end,
        summary=summary_of(said, claims),
        claims=claims,
        detail=detail,
        notes=notes,
        signs=tuple(signs),
        reads=reads,
        commits=worker_commits(workspace, state.head),
    )


class _Supervisor:
    """Ends a worker that goes in circles, has filled its context, or is to be restarted."""

    def __init__(self, state: State, cwd: Path) -> None:
        self._state = state
        self._cwd = cwd
        self.monitor = StreamMonitor(state.settings.rotate_at, self._content_hash)
        self.ended_for: ev.WorkerEnd | None = None  # the monitor's first reason

    def should_end(self, events: Sequence[AgentEvent]) -> bool:
        reason = self.monitor.see(events)
        if self.ended_for is None:
            self.ended_for = reason
        return self._state.restart or self.ended_for is not None

    def _content_hash(self, edit: ToolCall) -> str:
        content = read_tail(self._cwd / edit.target, 2**20)
        return hashlib.sha256(content.encode()).hexdigest()


def _how_it_ended(call: Call, ended_for: ev.WorkerEnd | None) -> ev.WorkerEnd:
    result = call.result
    if result.finished:
        return "finished"
    if ended_for == "gutter":
        return "gutter"
    if call.out_of_budget:
        return "cut_off"
    if result.fault or ended_for:  # its context overflowed, or was about to
        return "rotated"
    if result.exit.timed_out:
        return "timed_out"
    return "crashed"


def _notes(workspace: Workspace) -> str:
    # A little more than the prompt takes, so that the prompt shows that they were cut.
    return mask(printable(read_tail(workspace.notes_file, prompts.NOTES_BYTES + 100)))


def _new_notes(state: State, workspace: Workspace) -> str | None:
    """Return the notes if this worker changed them. Emptying the file is no change."""
    notes = _notes(workspace)
    if notes == state.notes or not notes.strip():
        return None
    return notes


def _task_file_text(state: State) -> str:
    if not state.place.task_file:
        return ""
    try:
        return read_people_text(Path(state.place.task_file))
    except BadInput:  # it was spoilt after the run began
        return ""


def _new_signs(state: State, workspace: Workspace, written: list[str]) -> list[Sign]:
    """Find the signs in what a worker wrote, less those that the user or the run already has."""
    repo = workspace.repo
    signs: list[Sign] = []
    for text in written:
        signs += [sign for sign in parse_signs(text) if sign.instruction]
    # Most workers propose none, and then no file is read and no git is started.
    if signs:
        signs = unknown(signs, parse_signs(read_people_text(repo.root / GUARDRAILS)))
    if signs:  # one that the user has since removed is still in the worker's copy
        at_start = repo.git.maybe("cat-file", "blob", f"{state.base.tree}:{GUARDRAILS}")
        signs = unknown(signs, parse_signs(at_start or ""))
    cut = [learned(sign.name, sign.trigger, sign.instruction, state.number) for sign in signs]
    return unknown(cut, state.signs)
