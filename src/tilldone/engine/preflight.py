"""Refuse settings that cannot work, before anything is made or spent."""

import shutil
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tilldone.agents.adapter import Adapter
from tilldone.agents.registry import adapter_for
from tilldone.errors import AgentMissing, BadInput
from tilldone.proof.globs import matcher
from tilldone.rules.settings import COMMAND_AGENT, Settings
from tilldone.system import sandbox

Adapters = Callable[[str], type[Adapter]]


class _Use(NamedTuple):
    """An agent that the run may call, and a model that it may be called with."""

    agent: str
    model: str | None


def require_sound(settings: Settings, adapters: Adapters = adapter_for) -> None:
    """Refuse settings that contradict each other, or that the run could not keep to."""
    for use in _uses(settings):
        adapter = adapters(use.agent)
        if settings.max_cost and not adapter.measures_cost(use.model):
            raise BadInput(
                f"--max-cost cannot be kept, because the cost of the agent {adapter.name!r} "
                "cannot be measured. Bound the run with --budget or --max-time instead."
            )
    globs = (*settings.protect, *settings.allow)
    if globs:
        matcher(globs)  # a bad glob is refused now, and not after the work is done
    _require_usable_agents(settings)
    if settings.metric:
        _require_room_for_experiments(settings, f"--{settings.metric.direction}")


def require_installed(settings: Settings, adapters: Adapters = adapter_for) -> None:
    """Refuse settings that need a program which this machine lacks."""
    if not (settings.agent or settings.agent_cmd):
        raise AgentMissing(
            f"No coding agent is installed. {adapters('claude').install} "
            "Or give any program with --agent-cmd."
        )
    for use in _uses(settings):
        adapter = adapters(use.agent)
        if adapter.programs and not any(map(shutil.which, adapter.programs)):
            raise AgentMissing(f"The agent {adapter.name} is not installed. {adapter.install}")
    if settings.sandbox:
        sandbox.require()


def _require_room_for_experiments(settings: Settings, flag: str) -> None:
    if settings.in_place:
        raise BadInput(
            f"{flag} undoes each experiment that brings no gain, so it cannot work in your own "
            "files, as --in-place and a chat do. Use `tilldone run`, without --in-place, and "
            "with no `in_place` in tilldone.toml."
        )
    if settings.until:
        raise BadInput(f"{flag} and a list cannot both end the run. Add --until none.")


def _require_usable_agents(settings: Settings) -> None:
    """Only the worker's agent is given arguments, so no other can be one that needs them."""
    if settings.agent == "acp" and not settings.agent_args:
        raise BadInput("--agent acp needs the program to run: add --agent-arg PROGRAM.")
    worker = settings.agent or COMMAND_AGENT
    for name in (settings.judge, settings.fallback):
        if name in ("acp", COMMAND_AGENT) and name != worker:
            raise BadInput(f"{name!r} can only be the worker's agent. Name another one.")
    if settings.agent == COMMAND_AGENT:
        raise BadInput("Give the command with --agent-cmd, and no --agent.")


def _uses(settings: Settings) -> Iterator[_Use]:
    worker = COMMAND_AGENT if settings.agent_cmd else settings.agent
    if worker:
        yield _Use(worker, settings.model)
        yield _Use(worker, settings.escalate or settings.model)
    judge = settings.judge or worker
    if judge and settings.judge_model:
        yield _Use(judge, settings.judge_model)
    elif settings.judge and settings.judge != settings.agent:
        yield _Use(settings.judge, None)
    if settings.fallback:
        yield _Use(settings.fallback, None)
