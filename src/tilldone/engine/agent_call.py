"""Call one fresh agent. Workers, judges and the planner are all started here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tilldone.agents.adapter import Adapter, Request
from tilldone.agents.process import AgentResult, run_agent
from tilldone.engine.workspace import Workspace
from tilldone.rules.settings import Settings
from tilldone.rules.steps import Casting
from tilldone.rules.stream import AgentEvent, Role
from tilldone.rules.text import encodable
from tilldone.system.private_git import agent_environment
from tilldone.system.secrets import LogMasker
from tilldone.system.workdir import Workdir

Adapters = Callable[[str], type[Adapter]]  # finds an agent program's adapter by its name
Watch = Callable[[Sequence[AgentEvent]], bool]  # sees what the agent does; True ends the agent


@dataclass(frozen=True)
class Job:
    """What an agent is to do, and where."""

    role: Role
    prompt: str
    workdir: Workdir
    logs: Path  # an empty folder, for the prompt and the transcript
    iteration: int
    task_id: str = Request.task_id
    promise: str = Request.promise
    schema: Mapping[str, Any] | None = None  # of a judge's answer


def never_end(_: Sequence[AgentEvent]) -> bool:
    """The `Watch` that lets an agent run to its end."""
    return False


def call_agent(
    job: Job,
    cast: Casting,
    workspace: Workspace,
    adapters: Adapters,
    *,
    max_cost: float | None = None,
    watch: Watch = never_end,
) -> AgentResult:
    """Run the agent until it ends, runs out of time, or `watch` ends it."""
    settings = workspace.settings
    checkout = None
    if job.workdir.root != workspace.repo.root:
        checkout = workspace.repo.root
    request = Request(
        role=job.role,
        prompt=encodable(job.prompt),
        prompt_file=job.logs / "prompt.md",
        root=job.workdir.root,
        cwd=job.workdir.cwd,
        iteration=job.iteration,
        task_id=job.task_id,
        promise=job.promise,
        model=cast.model,
        args=cast.args,
        schema=job.schema,
        max_cost=max_cost,
        sandboxed=settings.sandbox,
        checkout=checkout,
        command_timeout=settings.verify_timeout,
        budgeted=bool(settings.budget or settings.max_cost),
    )
    request.prompt_file.write_text(request.prompt, encoding="utf-8")
    (job.logs / "agent").write_text(cast.agent, encoding="utf-8")  # to read the transcript by
    workdir = job.workdir
    if checkout:  # in the user's own checkout, git is left as it is
        workdir = replace(workdir, env={**workdir.env, **agent_environment(workdir.root)})
    adapter = adapters(cast.agent)(request)
    return _run_masked(adapter, workdir, job.logs, settings, watch)


def _run_masked(
    adapter: Adapter, workdir: Workdir, logs: Path, settings: Settings, watch: Watch
) -> AgentResult:
    """Run the agent, masking secrets in its transcript as it grows and in every log at the end."""
    transcript = logs / "transcript.log"
    masker = LogMasker(transcript)

    def mask_and_watch(events: Sequence[AgentEvent]) -> bool:
        masker.keep_up(adapter.size)  # behind the reader, so that no claim is read through a mask
        return watch(events)

    try:
        return run_agent(
            adapter, workdir, transcript, settings.timeout, mask_and_watch, settings.idle_timeout
        )
    finally:
        for path in logs.glob("*"):
            if path == transcript:
                masker.advance()
            else:
                LogMasker(path).advance()
