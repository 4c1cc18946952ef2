"""How a fleet scales, on a real Temporal server on loopback. Run it from the project's root:

    python -m benchmarks.fleet

Speed: the whole product, with a scripted agent that only waits. One worker and several run the
same plan side by side, each fleet with its own task queue and remote.

Limits: the real workflow drives a long plan, and its history is measured. The activities are
scripted, since the history is the same whatever they do; --whole runs the real ones (slow).
"""

import argparse
import asyncio
import contextlib
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from tests.support.fleet import Fleet, Server, temporal_program, wait_for
from tests.support.plans import row, scripted_agent, table
from tests.support.repos import Repo
from tilldone.fleet.client import ALL_SLOTS
from tilldone.fleet.workflow import Board, PlanWorkflow, Result, Ticket, board_of, merge_queue_of
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import Settings
from tilldone.rules.task import Task

MOST_EVENTS, MOST_BYTES, MOST_PAYLOAD = 51_200, 50 * 2**20, 2 * 2**20  # Temporal's defaults


def run_plan(server, folder, workers, tasks, seconds):
    """Seconds from the command to its end, and the workflow's id. The tasks share one check."""
    repo = Repo.create(folder / "project")
    repo.commit({"Plans.md": table(*(row(f"t{n}", verify="") for n in range(tasks)))})
    agent = scripted_agent(os.devnull, default=f"sleep {seconds}; touch $T.txt")
    with contextlib.closing(Fleet(server, folder, repo)) as fleet:
        started = [fleet.worker() for _ in range(workers)]
        wait_for(lambda: all("Ready" in each.said.read_text() for each in started))
        began = time.monotonic()
        flags = ["--agent-cmd", agent, "--verify", "test -f Plans.md", "--no-gate"]
        record = repo.record("run", *fleet.flags, *flags)
        took = time.monotonic() - began
        assert record.get("completed"), record.get("error") or record["detail"]
        assert int(repo.git("rev-list", "--count", f"main..{record['branch']}")) == tasks
        return took, fleet.workflow_id()


async def run_scripted(server, count):
    """Each task needs the one that comes 100 before it."""
    place = ev.Place(root="", subdir="", base=ev.Version("", ""), branch="", worktree="")
    tasks = tuple(
        Task(goal="", id=str(n), depends=(str(n - 100),) * (n > 100)) for n in range(1, count + 1)
    )
    settings = Settings(jobs=ALL_SLOTS)
    plan = PlanState(ev.PlanStarted(format=1, id="", tasks=tasks, settings=settings, place=place))

    @activity.defn
    async def survey(_: Ticket) -> Board:
        return board_of(plan)

    @activity.defn
    async def work(_: Ticket, task: str) -> Result:
        assert all(name in plan.merged for name in plan.tasks[task].depends)
        return Result()

    @activity.defn
    async def land(_: Ticket, task: str) -> Result:
        plan.apply(ev.Merged(task, plan.base))
        return Result({task: "merged"})

    client, name = await Client.connect(server.address), "scripted"
    tasks = Worker(
        client, task_queue=name, workflows=[PlanWorkflow], activities=[work],
        max_concurrent_activities=1,  # results that come singly make the longest history
    )  # fmt: skip
    async with tasks, Worker(client, task_queue=merge_queue_of(name), activities=[survey, land]):
        ticket = Ticket("k" * 16, "r" * 32, 0)
        await client.execute_workflow(PlanWorkflow.run, ticket, id=name, task_queue=name)
    assert len(plan.merged) == count
    return name


def speed(server, folder, given):
    def timed(workers):
        return run_plan(server, folder / f"of-{workers}", workers, given.tasks, given.seconds)[0]

    with ThreadPoolExecutor() as pool:
        one, many = pool.map(timed, (1, given.workers))
    print(f"{given.tasks} tasks of {given.seconds} s: 1 worker {one:.1f} s, ", end="")
    print(f"{given.workers} workers {many:.1f} s, {one / many:.2f} times as fast", flush=True)


def limits(server, folder, given):
    if given.whole:
        name = run_plan(server, folder / "long", given.workers, given.long, 0)[1]
    else:
        name = asyncio.run(run_scripted(server, given.long))
    rounds = [[event.ByteSize() for event in each.events] for each in server.histories(name)]
    events, size, largest = (max(map(measure, rounds)) for measure in (len, sum, max))
    print(f"{given.long} tasks, {'real' if given.whole else 'scripted'} activities: ", end="")
    print(f"{len(rounds)} histories, {sum(map(len, rounds)):,} events in all")
    print(f"  the longest: {events:,} events of {MOST_EVENTS:,}, {size:,} bytes of {MOST_BYTES:,}")
    print(f"  the largest event: {largest:,} bytes of {MOST_PAYLOAD:,}")
    assert events < MOST_EVENTS and size < MOST_BYTES and largest < MOST_PAYLOAD


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=40, help="for speed; 0 leaves that out")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--workers", type=int, default=4, help="2 or more")
    parser.add_argument("--long", type=int, default=1000, help="for limits; 0 leaves that out")
    parser.add_argument("--whole", action="store_true")
    given = parser.parse_args()
    if not temporal_program():
        parser.error("temporal is not installed")
    with tempfile.TemporaryDirectory() as name:
        folder, path = Path(name).resolve(), os.environ["PATH"]
        os.environ.clear()
        os.environ.update(PATH=path, HOME=str(folder), TILLDONE_STATE_DIR=str(folder / "state"))
        (server := Server(folder)).start()
        try:
            for part, size in ((speed, given.tasks), (limits, given.long)):
                if size:
                    part(server, folder, given)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
