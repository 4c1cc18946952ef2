"""Keep a plan's record and its pages in `.ralph/` up to date."""

import time
from pathlib import Path

from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.views.plan_facts import PlanFacts
from tilldone.views.ralph_files import write_pages, write_record
from tilldone.views.ralph_pages import plan_pages
from tilldone.views.record import plan_record


class PlanFiles:
    """A watcher. It writes less often as the plan grows, to take a 50th of the time at most."""

    def __init__(self, plan: PlanState) -> None:
        self._plan = plan
        self._stale = False
        self._not_before = 0.0

    def __call__(self, _: object, event: ev.Event) -> None:
        if not isinstance(event, ev.StepStarted | ev.Progress | ev.SpentElsewhere):
            self._stale = True
        plan = self._plan
        began = time.monotonic()
        if self._stale and (plan.stop or began > self._not_before):
            facts = PlanFacts(plan, live=True)
            root = Path(plan.place.root)
            write_record(root, plan.settings, plan_record(facts))
            write_pages(root, plan_pages(facts))
            self._stale = False
            self._not_before = began + 50 * (time.monotonic() - began)
