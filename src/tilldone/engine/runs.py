"""What the command line and the API do to a run, whether it is a task's or a plan's."""

from collections.abc import Mapping, Sequence

from tilldone.agents.registry import adapter_for
from tilldone.engine import accepting, plan_accepting, plans, running, steering
from tilldone.engine.plan.runner import Watcher
from tilldone.engine.request import Adapters, RunRequest
from tilldone.journal.follow import AnyState, is_plan
from tilldone.journal.store import Run, Store
from tilldone.rules.task import Task
from tilldone.views.notifications import Notifier


def start(
    order: RunRequest, watchers: Sequence[Watcher] = (), adapters: Adapters = adapter_for
) -> AnyState:
    with Notifier() as notifier:
        if isinstance(order.work, Task):
            return running.start(order, order.work, [notifier, *watchers], adapters)
        return plans.start(order, order.work, [notifier, *watchers], adapters)


def resume(
    store: Store,
    run: Run,
    options: Mapping[str, object],
    watchers: Sequence[Watcher] = (),
    adapters: Adapters = adapter_for,
) -> AnyState:
    steering.forget_wishes(run)
    with Notifier() as notifier:
        if is_plan(run):
            return plans.resume(run, options, [notifier, *watchers], adapters)
        return running.resume(store, run, options, [notifier, *watchers], adapters)


def accept(
    run: Run, *, no_commit: bool = False, force: bool = False, branch: str | None = None
) -> tuple[AnyState, Sequence[str]]:
    """The state, and notes for the user."""
    if is_plan(run):
        return plan_accepting.accept(run, no_commit=no_commit, branch=branch), ()
    return accepting.accept(run, no_commit=no_commit, force=force, branch=branch)


def discard(run: Run) -> AnyState:
    return plan_accepting.discard(run) if is_plan(run) else accepting.discard(run)
