"""The workflow. Its history holds all that Temporal learns: task numbers, and what came of them.

The journals on the remote are the truth. Each round of the workflow reads the next tasks from
them, drives those through the schedule, and continues as new.
"""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy

from tilldone.rules.plan_state import PlanState
from tilldone.rules.schedule import Schedule, TaskOutcome

# A task takes 12 events, and Temporal warns at 10,240. It allows 2,000 pending activities.
ROUND_TASKS, ROUND_EVENTS = 500, 7_000
DEAD_AFTER = timedelta(seconds=15)
T = TypeVar("T")


@dataclass(frozen=True)
class Ticket:
    key: str  # of the run's refs
    remote: str  # a digest
    resumes: int  # each resume has a workflow of its own


@dataclass(frozen=True)
class Board:
    """The tasks of one round. With none, the run is over."""

    needs: dict[str, list[str]] = field(default_factory=dict)
    groups: list[list[str]] = field(default_factory=list)
    jobs: int = 1


@dataclass(frozen=True)
class Result:
    outcomes: dict[str, TaskOutcome] = field(default_factory=dict)  # none yet: it is ready to land
    ends_round: bool = False


def board_of(plan: PlanState) -> Board:
    schedule, tasks = plan.schedule(), dict[str, str]()
    while len(tasks) < ROUND_TASKS and (taken := schedule.take(1)):
        schedule.settle(taken[0], "merged")
        tasks[taken[0]] = str(plan.numbers[taken[0]])
    needs = {n: [tasks[d] for d in plan.tasks[t].depends if d in tasks] for t, n in tasks.items()}
    groups = ([tasks[task] for task in group if task in tasks] for group in plan.start.groups)
    return Board(needs, [group for group in groups if group], plan.settings.jobs)


def merge_queue_of(task_queue: str) -> str:
    """It has slots of its own, so that it never waits behind the tasks."""
    return f"{task_queue}-merge"


@workflow.defn(name="tilldone-plan", sandboxed=False)
class PlanWorkflow:
    @workflow.run
    async def run(self, ticket: Ticket) -> None:
        self._merging = asyncio.Lock()
        board = await _activity("survey", Board, ticket)
        if not board.needs:
            return
        schedule, ending = Schedule(board.needs, board.groups), False
        running: list[asyncio.Task[Result]] = []
        while True:
            for task in [] if ending else schedule.take(board.jobs):
                running.append(asyncio.create_task(self._carry(ticket, task)))
            if not running:
                workflow.continue_as_new(ticket)
            done, running = await workflow.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for result in (each.result() for each in done):
                ending |= result.ends_round or not result.outcomes.keys() <= board.needs.keys()
                for task, outcome in result.outcomes.items():
                    if task in board.needs:
                        schedule.settle(task, outcome)
            ending |= workflow.info().get_current_history_length() > ROUND_EVENTS

    async def _carry(self, ticket: Ticket, task: str) -> Result:
        result = await _activity("work", Result, ticket, task)
        if result.outcomes:
            return result
        async with self._merging:
            return await _activity("land", Result, ticket, task)


async def _activity(name: str, kind: type[T], *args: object) -> T:
    queue = workflow.info().task_queue
    result: T = await workflow.execute_activity(
        name,
        args=args,
        result_type=kind,
        task_queue=queue if name == "work" else merge_queue_of(queue),
        start_to_close_timeout=timedelta(days=365),  # the run's own limits bound it
        heartbeat_timeout=DEAD_AFTER,
        retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
    )
    return result
