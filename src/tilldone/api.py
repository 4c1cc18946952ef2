"""The Python API."""

import os
from pathlib import Path
from typing import Any, cast

from tilldone.agents.adapter import Adapter
from tilldone.agents.own import Agent, adapter_of
from tilldone.agents.registry import adapter_for
from tilldone.engine import runs
from tilldone.engine.request import Adapters, read_request
from tilldone.journal.store import Store
from tilldone.system.repository import Repository
from tilldone.views import either
from tilldone.views.record import RunRecord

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
    name, adapters = _choose(agent)
    target = None if task is None else os.fspath(task)
    order = read_request(Path(cwd).resolve(), target, {**settings, **name})
    state = runs.start(order, adapters=adapters)
    if accept and state.completed and state.head != state.base:
        state, _ = runs.accept(Store(order.repo).find(state.id))
    return cast(RunRecord, either.record(state))


def resume(
    run_id: str | None = None,
    *,
    cwd: Folder = ".",
    agent: str | Agent | None = None,
    **settings: Any,
) -> RunRecord:
    """Go on with a run, the latest unless one is named. Give an `Agent` of your own again."""
    name, adapters = _choose(agent)
    store = Store(Repository.around(Path(cwd).resolve()))
    state = runs.resume(store, store.find(run_id), {**settings, **name}, adapters=adapters)
    return cast(RunRecord, either.record(state))


def _choose(agent: str | Agent | None) -> tuple[dict[str, str], Adapters]:
    if agent is None or isinstance(agent, str):
        return {} if agent is None else {"agent": agent}, adapter_for
    own = adapter_of(agent)

    def adapters(name: str) -> type[Adapter]:
        return own if name == own.name else adapter_for(name)

    return {"agent": agent.name}, adapters
