"""Take over a run that exists, to resume it or to end it."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from tilldone.agents.registry import adapter_for
from tilldone.engine.lifecycle.open_plan import OpenPlan
from tilldone.engine.lifecycle.open_run import OpenRun
from tilldone.engine.lifecycle.open_task import OpenTask
from tilldone.engine.preflight import Adapters
from tilldone.errors import BadInput, BrokenEnvironment, Refused
from tilldone.journal.follow import Observer
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules import taking
from tilldone.system.caffeine import kept_awake
from tilldone.views.notifications import Notifier

Kind = TypeVar("Kind", bound=OpenRun)


def kind_of(run: Run) -> type[OpenRun]:
    """Tell from a run's journal how it is opened."""
    if isinstance(run.start(), ev.PlanStarted):
        return OpenPlan
    return OpenTask


def open_run(
    run: Run, observers: Sequence[Observer] = (), adapters: Adapters = adapter_for
) -> contextlib.AbstractContextManager[OpenRun]:
    """Open a run of either kind, with its lock held and none of its old processes left."""
    return open_as(kind_of(run), run, observers, adapters)


@contextlib.contextmanager
def open_as(
    kind: type[Kind],
    run: Run,
    observers: Sequence[Observer] = (),
    adapters: Adapters = adapter_for,
) -> Iterator[Kind]:
    """Do as `open_run` does, for a caller that knows the kind."""
    with run.lock():
        _require_checkout(run)
        with contextlib.closing(kind(run, observers, adapters)) as opened:
            if opened.state.fleet and not opened.state.stop:
                raise Refused(f"{run.id} is going on, on its fleet. End it with `tilldone stop`.")
            opened.end_leftovers()
            yield opened


@contextlib.contextmanager
def open_to_drive(
    kind: type[Kind],
    run: Run,
    observers: Sequence[Observer] = (),
    adapters: Adapters = adapter_for,
) -> Iterator[Kind]:
    """Open a run in order to advance it."""
    with driving(observers) as observers, open_as(kind, run, observers, adapters) as opened:
        yield opened


@contextlib.contextmanager
def driving(observers: Sequence[Observer]) -> Iterator[Sequence[Observer]]:
    """Keep the machine awake while a run advances, and yield the observers with the notifier."""
    with kept_awake(), Notifier() as notifier:
        yield [notifier, *observers]


def tasks_named(opened: OpenRun, run: Run, ids: Sequence[str]) -> list[str]:
    """List the tasks of an open plan that the user named, by id or as a run like RALPH-001.2."""
    if not isinstance(opened, OpenPlan):
        if ids:
            raise BadInput(f"{run.id} is one task, not a plan. Leave out --task.")
        return []
    for task in ids:
        taking.require_known(opened.state, task)
    if run.plan:
        ids = [run.state().task.id, *ids]
    return list(dict.fromkeys(ids))


@contextlib.contextmanager
def working_in_place(store: Store, run: Run | None = None) -> Iterator[None]:
    """Keep the user's checkout for one in-place run: `run`, or one that is about to be made.

    A chat holds no lock between its turns, so the lock alone would let a run in beside it.
    """
    with store.checkout_lock():
        for other in store.chat_runs():
            if other != run:
                raise Refused(
                    f'A chat has {other.id} in this checkout. Say "Stop the Ralph loop" there, '
                    f"or take it over with `tilldone resume {other.id}`."
                )
        yield


def _require_checkout(run: Run) -> None:
    start = run.start()
    if not Path(start.place.root).is_dir():
        raise BrokenEnvironment(
            f"{run.id} was started in {start.place.root}, which is gone. Put it back."
        )
