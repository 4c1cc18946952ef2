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
        match event:
            case ev.Progress() if event.usage:
                self._spent = None
            case ev.Resumed() if state is self.plan:
                self._limits = {}
            case ev.Faulted() if event.fault.kind == "limit":
                self._limited[state.id] = event.agent
            case ev.Waiting() | ev.FellBack() if state.id in self._limited:
                # What this task does about the limit, the others on its agent will do too.
                agent = self._limited.pop(state.id)
                self._limits[agent] = event

    def news_for(self, state: State) -> Iterator[ev.Event]:
        """Yield the events that tell a task what it does not know yet."""
        yield from self.plan.news_for(state)
        spent = self.plan.spent_apart_from(state, self._total_usage(), time.time())
        if spent:
            yield spent
        limit = self._limits.get(casting(state, "worker").agent)
        match limit:
            case ev.FellBack() if not state.stretch.fell_back:
                yield limit
            case ev.Waiting() if limit.until > time.time() and not state.waiting:
                yield limit

    def _total_usage(self) -> Usage:
        """Add up every task's usage, but only where a budget needs it: tasks ask very often."""
        settings = self.plan.settings
        if self._spent is None and (settings.budget or settings.max_cost):
            self._spent = self.plan.usage
        return self._spent or Usage()
