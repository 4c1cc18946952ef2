"""The workflow. Its history holds all that Temporal learns: task numbers, and what came of them.

The journals on the remote are the truth. Each round of the workflow reads the next tasks from
them, drives those through the schedule, and continues as new.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy

from tilldone.rules.plan_state import PlanState
from tilldone.rules.schedule import Schedule, TaskOutcome

# A task takes 12 events, and Temporal warns at 10,240. It allows 2,000 pending activities.
ROUND_TASKS = 500
ROUND_EVENTS = 7_000
DEAD_AFTER = timedelta(seconds=15)
TROUBLE = "Trouble"  # the type of an activity's failure whose message is for the user
T = TypeVar("T")


@dataclass(frozen=True)
class Ticket:
    """Names a run to a worker."""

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
    """What came of an activity, by task number."""

    outcomes: dict[str, TaskOutcome] = field(default_factory=dict)  # none yet: it is ready to land
    ends_round: bool = False


def board_of(plan: PlanState) -> Board:
    """Choose the next round's tasks: the first that would start if each one were merged."""
    schedule = plan.schedule()
    numbers: dict[str, str] = {}
    while len(numbers) < ROUND_TASKS:
        taken = schedule.take(1)
        if not taken:
            break
        task = taken[0]
        schedule.settle(task, "merged")
        numbers[task] = str(plan.numbers[task])

    def in_round(tasks: Iterable[str]) -> list[str]:
        return [numbers[task] for task in tasks if task in numbers]

    needs = {number: in_round(plan.tasks[task].depends) for task, number in numbers.items()}
    groups = [group for group in map(in_round, plan.start.groups) if group]
    return Board(needs, groups, plan.settings.jobs)


def _settle(schedule: Schedule, board: Board, result: Result) -> bool:
    """Tell the schedule of a result. Returns whether the round must end."""
    ends_round = result.ends_round
    for task, outcome in result.outcomes.items():
        if task in board.needs:
            schedule.settle(task, outcome)
        else:  # a roll-back has reached a task of an earlier round
            ends_round = True
    return ends_round


def merge_queue_of(task_queue: str) -> str:
    """Name the task queue for merges. It has slots of its own, so none waits behind a task."""
    return f"{task_queue}-merge"


@workflow.defn(name="tilldone-plan", sandboxed=False)
class PlanWorkflow:
    @workflow.run
    async def run(self, ticket: Ticket) -> None:
        self._merging = asyncio.Lock()
        board = await _activity("survey", Board, ticket)
        if not board.needs:
            return
        schedule = Schedule(board.needs, board.groups)
        ending = False  # no more tasks start in this round
        running: list[asyncio.Task[Result]] = []
        while True:
            if not ending:
                for task in schedule.take(board.jobs):
                    running.append(asyncio.create_task(self._work_and_land(ticket, task)))
            if not running:
                workflow.continue_as_new(ticket)
            done, running = await workflow.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for finished in done:
                ending |= _settle(schedule, board, finished.result())
            ending |= workflow.info().get_current_history_length() > ROUND_EVENTS

    async def _work_and_land(self, ticket: Ticket, task: str) -> Result:
        result = await _activity("work", Result, ticket, task)
        if result.outcomes:
            return result
        async with self._merging:
            return await _activity("land", Result, ticket, task)


async def _activity(name: str, kind: type[T], *args: object) -> T:
    queue = workflow.info().task_queue
    if name != "work":
        queue = merge_queue_of(queue)
    result: T = await workflow.execute_activity(
        name,
        args=args,
        result_type=kind,
        task_queue=queue,
        start_to_close_timeout=timedelta(days=365),  # the run's own limits bound it
        heartbeat_timeout=DEAD_AFTER,
        retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
    )
    return result
