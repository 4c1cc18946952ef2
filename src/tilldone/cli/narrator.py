"""Tell what happens in a run: plain lines, and at a terminal the live view below them."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tilldone.agents.registry import adapter_for
from tilldone.cli.console import Console, put
from tilldone.journal import log
from tilldone.journal.follow import AnyState, Follower
from tilldone.journal.store import Store
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import COMMAND_AGENT, Settings
from tilldone.rules.state import State
from tilldone.rules.task import Task
from tilldone.rules.task_selection import TaskSelection
from tilldone.system.secrets import masked
from tilldone.views import either, summary
from tilldone.views import plans as plan_views


class Narrator:
    """A watcher that prints a line for each event that people care about."""

    def __init__(self, console: Console, store: Store) -> None:
        self.console, self._store = console, store
        self.run_id: str | None = None
        self._follower: Follower | None = None

    def __call__(self, state: AnyState, event: ev.Event) -> None:
        console = self.console
        if self.run_id is None:
            self.run_id = state.id
            console.say(state.id if event is state.start else f"{state.id}, resumed")
            work = state.task if isinstance(state, State) else _still_to_run(state)
            console.say_all(briefing(work, state.settings, state.place.task_file))
            console.go_live(state)
            self._follower = Follower(self._store.find(state.id)) if console.events else None
        console.say_all(either.narration(state, event))
        self.stream_events()
        if console.detached:
            console.detached.see(state, event)

    def stream_events(self) -> None:
        """The journal's new lines. Those of a plan's tasks come in among the plan's own."""
        follower = self._follower
        for state, event in follower.news() if follower and follower.run.journal.exists() else ():
            facts = {**msgspec.json.decode(log.encode(event)), "run": state.id}
            put(sys.stdout, json.dumps(masked(facts)) + "\n")


def briefing(
    work: Task | TaskSelection, settings: Settings, file: Path | str | None
) -> Iterator[str]:
    rights = adapter_for(settings.agent or COMMAND_AGENT).rights
    if isinstance(work, Task):
        return summary.briefing(work, settings, rights)
    return plan_views.briefing(Path(file or "").name, work, settings, rights)


def _still_to_run(plan: PlanState) -> TaskSelection:
    tasks = tuple(task for task in plan.start.tasks if task.id not in plan.merged)
    return TaskSelection(tasks, plan.start.left_alone, plan.start.groups, [])
