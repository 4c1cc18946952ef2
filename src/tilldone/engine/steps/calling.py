"""Call an agent for a run: choose it, record what it spends, and hold it to the budget."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tilldone.agents.process import AgentResult
from tilldone.engine.agent_call import Adapters, Job, Watch, call_agent, never_end
from tilldone.engine.workspace import Workspace
from tilldone.rules import budget
from tilldone.rules import events as ev
from tilldone.rules.state import State
from tilldone.rules.steps import casting
from tilldone.rules.stream import AgentEvent, Context, Role, Spent, Text, ToolCall
from tilldone.rules.text import one_line
from tilldone.rules.usage import Usage
from tilldone.system.clock import awake
from tilldone.system.secrets import mask
from tilldone.system.workdir import Workdir

PROGRESS_SECONDS = 0.5  # the least time between two reports of progress

Record = Callable[[ev.Event], None]  # writes an event to the journal, and applies it to the state


@dataclass(frozen=True)
class Call:
    """How a call of an agent went."""

    agent: str
    result: AgentResult
    out_of_budget: bool  # it was ended for that, before it had finished

    def faulted(self) -> ev.Faulted | None:
        """Return the event for an agent that could not work. A full context is no such fault."""
        fault = self.result.fault
        if fault is None or fault.kind == "overflow" or self.out_of_budget:
            return None
        return ev.Faulted(self.agent, fault)

    def crash(self, width: int) -> str:
        """Describe a crash by the exit status and the last `width` characters of the error."""
        error = one_line(self.result.error[-width:], width)
        return f"exit status {self.result.exit.code}. {error}".strip()


class Caller:
    """Calls the agents of one run. It is all that a step needs in order to have an agent work."""

    def __init__(
        self, state: State, workspace: Workspace, record: Record, adapters: Adapters
    ) -> None:
        self._state = state
        self._workspace = workspace
        self._record = record
        self._adapters = adapters

    def log_folder(self, role: Role) -> Path:
        """Make an empty folder for a call. Earlier tries in the iteration are kept beside it."""
        folder = self._workspace.run.logs(self._state.number) / role
        if folder.exists():
            tries = len(list(folder.parent.glob(f"{role}*")))
            folder.rename(folder.with_name(f"{role}.{tries}"))
        folder.mkdir(parents=True)
        return folder

    def call(
        self,
        role: Role,
        prompt: str,
        workdir: Workdir,
        logs: Path,
        *,
        schema: Mapping[str, Any] | None = None,
        watch: Watch = never_end,
    ) -> Call:
        """Run a fresh agent in this role, until it ends or `watch` or the budget ends it."""
        state = self._state
        job = Job(
            role=role,
            prompt=prompt,
            workdir=workdir,
            logs=logs,
            iteration=state.number,
            task_id=state.task.id,
            promise=state.settings.promise,
            schema=schema,
        )
        cast = casting(state, role)
        progress = _ProgressReporter(self._record)
        allowance = _Allowance(state, role)

        def see(events: Sequence[AgentEvent]) -> bool:
            progress.see(events)
            spent = allowance.is_spent(progress.latest.usage)
            ended = watch(events)
            return spent or ended

        result = call_agent(
            job, cast, self._workspace, self._adapters, max_cost=allowance.money, watch=see
        )
        progress.finish(result.usage)
        self._tell_user(result)
        out_of_budget = not result.finished and allowance.is_spent(result.usage)
        return Call(cast.agent, result, out_of_budget)

    def _tell_user(self, result: AgentResult) -> None:
        """Record what was denied, and the notes that the run has not shown yet."""
        notes = [_shown(note) for note in result.notes]
        warnings = tuple(note for note in notes if note not in self._state.warnings)
        denials = tuple(
            ev.Denial(tool=_shown(denied.tool), count=count, remedy=_shown(denied.remedy))
            for denied, count in result.denials
        )
        if warnings or denials:
            self._record(ev.Noted(warnings=warnings, denials=denials))


def _shown(text: str) -> str:
    """The text as the user may see it. Parts of it come from the agent."""
    return one_line(mask(text), 800)


class _ProgressReporter:
    """Turns an agent's stream into `Progress` events, few enough to keep the journal small."""

    def __init__(self, record: Record) -> None:
        self.latest = ev.Progress()
        self._record = record
        self._recorded = self.latest
        self._recorded_at = 0.0

    def see(self, events: Sequence[AgentEvent]) -> None:
        for event in events:
            self.latest = _updated(self.latest, event)
        if time.time() - self._recorded_at > PROGRESS_SECONDS:
            self._flush()

    def finish(self, usage: Usage) -> None:
        self.latest = replace(self.latest, usage=usage)
        self._flush()

    def _flush(self) -> None:
        if self.latest != self._recorded:
            self._recorded = self.latest
            self._recorded_at = time.time()
            self._record(self.latest)


def _updated(progress: ev.Progress, event: AgentEvent) -> ev.Progress:
    match event:
        case Spent():
            return replace(progress, usage=event.usage)
        case Context():
            return replace(progress, context=event)
        case ToolCall():
            return replace(progress, activity=f"{event.kind} {one_line(event.target, 120)}")
        case Text():
            last_line = event.text[-400:].strip().rpartition("\n")[2]
            return replace(progress, activity=one_line(last_line, 120))
    return progress


class _Allowance:
    """What one agent may spend, counted from its start."""

    def __init__(self, state: State, role: Role) -> None:
        self._state = state
        self._role = role
        self._amount = budget.left(state, role)
        self._began = awake()

    @property
    def money(self) -> float | None:
        if math.isinf(self._amount.cost):
            return None
        return self._amount.cost

    def is_spent(self, usage: Usage | None) -> bool:
        # Tasks of a plan share a budget, so what is left can shrink while this agent runs.
        if self._role != "gate" and budget.exhausted(self._state):
            return True
        return not self._amount.covers(usage or Usage(), awake() - self._began)
