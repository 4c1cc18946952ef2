"""The Python API."""

import os
from pathlib import Path
from typing import Any, cast

from tilldone.agents.adapter import Adapter
from tilldone.agents.own import Agent, adapter_of
from tilldone.agents.registry import adapter_for
from tilldone.engine.handover import accept as accepting
from tilldone.engine.handover.destination import ToHead
from tilldone.engine.lifecycle import resuming, starting
from tilldone.engine.preflight import Adapters
from tilldone.engine.request import read_request
from tilldone.journal.moving import store_for
from tilldone.journal.store import Store
from tilldone.system.repository import Repository
from tilldone.views.record import RunRecord
from tilldone.views.run_view import view_of

Folder = str | os.PathLike[str]


def run(
    task: Folder | None = None,
    *,
    cwd: Folder = ".",
    agent: str | Agent | None = None,
    accept: bool = False,
    **settings: Any,
) -> RunRecord:
    """Run the loop on a goal, a task file or a plan until it stops, and return the record.

    `settings` are the keys of tilldone.toml, such as `verify="pytest -q"` or `budget="+500k"`.
    A run that does not complete is a record that says so; bad input raises `TilldoneError`.
    A plan's record holds its tasks' records under "tasks".
    """
    target = None if task is None else os.fspath(task)
    request = read_request(Path(cwd).resolve(), target, _with_agent(settings, agent))
    state = starting.start(request, adapters=_adapters_for(agent))
    if accept and state.completed and state.head != state.base:
        state = accepting.accept(Store(request.repo).find(state.id), ToHead()).state
    return cast(RunRecord, view_of(state).record())


def resume(
    run_id: str | None = None,
    *,
    cwd: Folder = ".",
    agent: str | Agent | None = None,
    **settings: Any,
) -> RunRecord:
    """Go on with a run, the latest unless one is named. Give an `Agent` of your own again."""
    found = store_for(Repository.around(Path(cwd).resolve())).find(run_id)
    state = resuming.resume(found, _with_agent(settings, agent), adapters=_adapters_for(agent))
    return cast(RunRecord, view_of(state).record())


def _with_agent(settings: dict[str, Any], agent: str | Agent | None) -> dict[str, Any]:
    if agent is None:
        return settings
    name = agent if isinstance(agent, str) else agent.name
    return {**settings, "agent": name}


def _adapters_for(agent: str | Agent | None) -> Adapters:
    """Return the look-up of adapters by name, which knows the caller's own agent too."""
    if agent is None or isinstance(agent, str):
        return adapter_for
    own = adapter_of(agent)

    def adapters(name: str) -> type[Adapter]:
        if name == own.name:
            return own
        return adapter_for(name)

    return adapters
