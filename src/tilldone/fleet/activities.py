"""What a worker does for a run: survey it, work on a task, or land one.

Temporal may hand out any of these again at any time, so each starts from the journals on the remote
and does only what is still to do. Temporal knows a task by its number.
"""

import contextlib
from collections.abc import Iterator

from tilldone.engine.plan.merge_queue import MergeQueue
from tilldone.engine.workspace import Workspace
from tilldone.errors import BrokenEnvironment
from tilldone.fleet.clone import Clone
from tilldone.fleet.mirror import PLAN, POLL_SECONDS, new_logs
from tilldone.fleet.remote import Unreachable
from tilldone.fleet.task_attempt import FAULTS_BEFORE_FAILING, Attempt, Paused, TaskAttempt
from tilldone.fleet.workflow import Board, Result, board_of
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules import landing
from tilldone.rules.plan_state import PlanState
from tilldone.system.files import remove


def survey(clone: Clone, attempt: Attempt) -> Board:
    """Return the tasks of the next round. If there are none, finish the plan."""
    plan = clone.plan
    clone.mirror.pull()
    if attempt.is_outdated(plan):
        return Board()
    clone.mirror.take_turn(PLAN, attempt.turn)
    while True:
        board = board_of(plan)
        if board.needs and not landing.is_winding_down(plan):
            clone.settings()  # so that a fleet with no fit worker says so at once
            return board
        with _merge_queue(clone, attempt) as queue:
            if not queue.finish():
                return Board()


def work(clone: Clone, attempt: Attempt, number: str) -> Result:
    """Run a task's loop. A result with no outcome means that the task is ready to land."""
    plan = clone.plan
    task = _task_numbered(plan, number)
    if plan.paused:  # every waiting task is offered again and again, so they share a fetch
        clone.mirror.pull(unless_younger=POLL_SECONDS)
    else:
        clone.mirror.pull()
    if attempt.is_outdated(plan):
        return _end_round(plan, task)
    if plan.paused:
        raise Paused
    if not landing.may_start_tasks(plan) or task in plan.merged or task in plan.failed:
        return _end_round(plan, task)
    stop = TaskAttempt(clone, attempt, task).run()
    if stop:
        return Result({number: "failed"}, ends_round=stop.halts)
    return Result()


def land(clone: Clone, attempt: Attempt, number: str) -> Result:
    """Put a completed task through the merge queue."""
    plan = clone.plan
    task = _task_numbered(plan, number)
    clone.mirror.pull()
    if attempt.is_outdated(plan):
        return _end_round(plan, task)
    if attempt.number > 1:  # the worker that had it before may still be at it
        clone.mirror.take_turn(PLAN, attempt.turn)
    if task not in plan.running:  # an earlier attempt got this far
        return _end_round(plan, task)
    with _merge_queue(clone, attempt) as queue:
        try:
            outcomes = queue.land(plan.states[task])
        except (BrokenEnvironment, OSError) as error:
            if isinstance(error, Unreachable) or attempt.number < FAULTS_BEFORE_FAILING:
                raise  # Temporal offers it again
            outcomes = queue.set_aside(task, error)
    by_number = {str(plan.numbers[name]): outcome for name, outcome in outcomes.items()}
    return Result(by_number, ends_round=plan.halt is not None)


def _task_numbered(plan: PlanState, number: str) -> str:
    return plan.start.tasks[int(number) - 1].id


def _end_round(plan: PlanState, task: str) -> Result:
    """End the round, so that the next starts from the journal: the workflow has missed something.

    "failed" only keeps the task's dependents from starting in this round.
    """
    number = str(plan.numbers[task])
    if task in plan.merged:
        return Result({number: "merged"}, ends_round=True)
    return Result({number: "failed"}, ends_round=True)


@contextlib.contextmanager
def _merge_queue(clone: Clone, attempt: Attempt) -> Iterator[MergeQueue]:
    """Open a merge queue whose events and logs go to the remote."""
    plan = clone.plan
    run = Run(plan.id, clone.folder / "runs/queue", clone.folder / "checkouts/queue")
    sent: dict[str, int] = {}

    def record(event: ev.Event) -> None:
        logs = new_logs(run.folder, sent, "start_and_end")
        clone.mirror.record(event, attempt.turn, logs, attempt.tick)

    with clone.merging:
        remove(run.folder / "logs")
        run.folder.mkdir(parents=True, exist_ok=True)
        place = clone.local_place(plan.place, run)
        workspace = Workspace(run, place, lambda: plan.settings, attempt.tick)
        with workspace.guardian:
            yield MergeQueue(plan, workspace, clone.jobs, record, attempt.tick)
