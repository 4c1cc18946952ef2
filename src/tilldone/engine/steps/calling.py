"""Call one fresh agent in some role, recording what it spends and holding it to the budget."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tilldone.agents.adapter import Request
from tilldone.agents.process import AgentResult, run_agent
from tilldone.rules import budget
from tilldone.rules import events as ev
from tilldone.rules.steps import casting
from tilldone.rules.stream import AgentEvent, Context, Role, Spent, Text, ToolCall
from tilldone.rules.text import encodable, one_line
from tilldone.system.private_git import agent_environment
from tilldone.system.secrets import LogMasker
from tilldone.system.workdir import Workdir

if TYPE_CHECKING:
    from tilldone.engine.loop import Loop

PROGRESS_SECONDS = 0.5


class Call(NamedTuple):
    agent: str
    turn: AgentResult
    out_of_budget: bool


def log_folder(loop: "Loop", role: Role) -> Path:
    """An empty folder for this call. Earlier tries in the same iteration are kept beside it."""
    folder = loop.run.logs(loop.state.number) / role
    if folder.exists():
        folder.rename(folder.with_name(f"{role}.{len(list(folder.parent.glob(f'{role}*')))}"))
    folder.mkdir(parents=True)
    return folder


def call(
    loop: "Loop",
    role: Role,
    workdir: Workdir,
    folder: Path,
    prompt: str,
    *,
    schema: Mapping[str, Any] | None = None,
    watch: Callable[[Sequence[AgentEvent]], bool] = lambda _: False,
) -> Call:
    state = loop.state
    cast, money = casting(state, role), budget.left(state, for_gate=role == "gate").cost
    request = Request(
        role=role,
        prompt=encodable(prompt),
        prompt_file=folder / "prompt.md",
        root=workdir.root,
        cwd=workdir.cwd,
        iteration=state.number,
        task_id=state.task.id,
        promise=state.settings.promise,
        model=cast.model,
        args=cast.args,
        schema=schema,
        max_cost=None if math.isinf(money) else money,
        sandboxed=state.settings.sandbox,
    )
    request.prompt_file.write_text(request.prompt, encoding="utf-8")
    (folder / "agent").write_text(cast.agent, encoding="utf-8")  # to read the transcript by
    if workdir.root != loop.workspace.repo.root:
        workdir = replace(workdir, env={**workdir.env, **agent_environment(workdir.root)})
    meter, adapter = _Meter(loop, role), loop.adapters(cast.agent)(request)
    transcript = folder / "transcript.log"
    masker = LogMasker(transcript)

    def see(events: Sequence[AgentEvent]) -> bool:
        masker.keep_up(adapter.size)  # behind the reader, so that no claim is read through a mask
        return any([meter.see(events), watch(events)])

    try:
        turn = run_agent(adapter, workdir, transcript, state.settings.timeout, see)
    finally:
        for path in folder.glob("*"):
            (masker if path == transcript else LogMasker(path)).advance()
    meter.see([Spent(turn.usage)], flush=True)
    return Call(cast.agent, turn, meter.over and not turn.finished)


class _Meter:
    def __init__(self, loop: "Loop", role: Role) -> None:
        self._loop, self._for_gate = loop, role == "gate"
        self._at_start, self._began = budget.left(loop.state, for_gate=self._for_gate), time.time()
        self._recorded = self._latest = ev.Progress()
        self._recorded_at = 0.0
        self.over = False

    def see(self, events: Sequence[AgentEvent], *, flush: bool = False) -> bool:
        """Whether the agent has spent all that it may."""
        usage, context, activity = self._latest.usage, self._latest.context, self._latest.activity
        for event in events:
            match event:
                case Spent():
                    usage = event.usage
                case Context():
                    context = event
                case ToolCall():
                    activity = f"{event.kind} {one_line(event.target, 120)}"
                case Text():
                    activity = one_line(event.text[-400:].strip().rpartition("\n")[2], 120)
        self._latest, now = ev.Progress(usage, context, activity), time.time()
        if self._latest != self._recorded and (flush or now - self._recorded_at > PROGRESS_SECONDS):
            self._recorded, self._recorded_at = self._latest, now
            self._loop.record(self._latest)
        state = self._loop.state
        # Tasks of a plan share a budget, so what is left can shrink while this agent runs.
        shared_out = not self._for_gate and bool(budget.exhausted(state))
        spent = usage or state.step_usage
        self.over = shared_out or not self._at_start.covers(spent, now - self._began)
        return self.over
