"""What the tasks of a plan share: the user's words, one budget, and each agent's rate limit."""

import time
from collections.abc import Iterator

from tilldone.journal.follow import AnyState
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.state import State
from tilldone.rules.steps import casting
from tilldone.rules.usage import Usage


class Sharing:
    """A watcher of every task's events, wherever they happen. One call at a time."""

    def __init__(self, plan: PlanState) -> None:
        self.plan = plan
        self._spent: Usage | None = None  # None when it must be added up again
        self._limits: dict[str, ev.Waiting | ev.FellBack] = {}  # by agent
        self._limited: dict[str, str] = {}  # the agent whose limit each task last hit

    def __call__(self, state: AnyState, event: ev.Event) -> None:
        if isinstance(event, ev.Progress) and event.usage:
            self._spent = None
        if isinstance(event, ev.Resumed) and state is self.plan:
            self._limits = {}
        if isinstance(event, ev.Faulted) and event.fault.kind == "limit":
            self._limited[state.id] = event.agent
        if isinstance(event, ev.Waiting | ev.FellBack) and state.id in self._limited:
            self._limits[self._limited.pop(state.id)] = event

    def news_for(self, state: State) -> Iterator[ev.Event]:
        plan = self.plan
        yield from plan.news_for(state)
        if self._spent is None and (plan.settings.budget or plan.settings.max_cost):
            self._spent = plan.usage
        if shared := plan.spent_apart_from(state, self._spent or Usage(), time.time()):
            yield shared
        limit = self._limits.get(casting(state, "worker").agent)
        if isinstance(limit, ev.FellBack) and not state.stretch.fell_back:
            yield limit
        if isinstance(limit, ev.Waiting) and limit.until > time.time() and not state.waiting:
            yield limit
