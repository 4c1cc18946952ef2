"""A worker process: takes activities from Temporal, for the remotes that its operator allowed."""

import asyncio
import contextlib
import itertools
import os
import re
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from tilldone.errors import AgentMissing, BadInput, Refused
from tilldone.fleet import activities, server
from tilldone.fleet.clone import Clone
from tilldone.fleet.mirror import Superseded
from tilldone.fleet.remote import Remote, Unreachable
from tilldone.fleet.task_attempt import Attempt, Paused
from tilldone.fleet.workflow import TROUBLE, Board, PlanWorkflow, Result, Ticket, merge_queue_of
from tilldone.journal.homes import state_home
from tilldone.system import locks, secrets
from tilldone.system.caffeine import kept_awake
from tilldone.system.files import remove

BEAT = timedelta(seconds=2)
MERGE_SLOTS = 4  # each run uses one at a time
SURVEY_TRIES = 8
KEEP_CLONE_SECONDS = 3600  # after its last use
PARTING_SECONDS = 15
EXPLAINED = ApplicationErrorCategory.BENIGN  # so that Temporal prints no traceback
T = TypeVar("T")


class NotAllowed(Exception):
    """The run is on a remote that this worker's operator has not allowed."""


# All that Temporal is told of a fault, since its own words may hold anything.
TROUBLES: dict[type[Exception], str] = {
    NotAllowed: "A worker refuses this remote: its operator must add it with --allow-remote.",
    AgentMissing: "A worker does not have the agent installed. Its own output says more.",
    BadInput: "A worker's agent cannot keep to these settings. Its own output says more.",
    Unreachable: "A worker cannot use the git remote. Its own output says why.",
    Exception: "A worker has failed. Its own output says why.",
}


class Activities:
    """The activities as Temporal calls them. Each runs in a thread, in its run's clone."""

    def __init__(self, folder: Path, allowed: Sequence[Remote], say: Callable[[str], None]) -> None:
        self.folder = folder
        self.say = say
        self._allowed = {remote.digest: remote for remote in allowed}
        self._clones: dict[str, Clone] = {}
        self._users: Counter[str] = Counter()  # how many activities are in each clone
        self._last_used: dict[str, float] = {}
        self._cloning = threading.Lock()

    @activity.defn
    async def survey(self, ticket: Ticket) -> Board:
        return await self._perform(ticket, activities.survey)

    @activity.defn
    async def work(self, ticket: Ticket, task: str) -> Result:
        return await self._perform(ticket, activities.work, task)

    @activity.defn
    async def land(self, ticket: Ticket, task: str) -> Result:
        return await self._perform(ticket, activities.land, task)

    async def _perform(self, ticket: Ticket, step: Callable[..., T], *args: str) -> T:
        """Run a step in a thread, and send heartbeats until it has ended."""
        info = activity.info()
        turn = int(info.started_time.timestamp() * 1e6)
        attempt = Attempt(ticket, turn, info.attempt)
        name = " ".join([ticket.key, info.activity_type, *args])

        def perform() -> T:
            try:
                with self._clone(ticket) as clone:
                    result = step(clone, attempt, *args)
            except (Paused, Superseded) as reason:
                if isinstance(reason, Superseded):
                    self.say(f"{name}: given up")
                raise ApplicationError(type(reason).__name__, category=EXPLAINED) from None
            except Exception as fault:
                trouble = _trouble_of(fault)
                self.say(f"{name}: {fault or trouble} ({type(fault).__name__})")
                raise _failure(trouble, info) from None
            self.say(f"{name}: done")
            return result

        running = asyncio.ensure_future(asyncio.to_thread(perform))
        while not running.done():
            activity.heartbeat()
            try:
                await asyncio.wait([running], timeout=BEAT.total_seconds())
            except asyncio.CancelledError:  # the slot is free only once its agent has ended
                attempt.given_up.set()
        return running.result()

    @contextlib.contextmanager
    def _clone(self, ticket: Ticket) -> Iterator[Clone]:
        """Lend the run's clone, which is made on first use."""
        if ticket.remote not in self._allowed or not re.fullmatch(r"\w[\w-]{0,80}", ticket.key):
            raise NotAllowed("refused, because its remote is not among those of --allow-remote")
        name = f"{ticket.key}-{ticket.remote[:8]}"
        with self._cloning:
            self._last_used[name] = time.time()
            self._remove_unused_clones()
            if name not in self._clones:
                remote = self._allowed[ticket.remote]
                self._clones[name] = Clone(self.folder / name, remote, ticket.key)
            self._users[name] += 1
        try:
            yield self._clones[name]
        finally:
            with self._cloning:
                self._users[name] -= 1
                self._last_used[name] = time.time()

    def _remove_unused_clones(self) -> None:
        for name in list(self._clones):
            if not self._users[name] and time.time() - self._last_used[name] > KEEP_CLONE_SECONDS:
                remove(self._clones.pop(name).folder)


def _trouble_of(fault: Exception) -> str:
    return next(text for kind, text in TROUBLES.items() if isinstance(fault, kind))


def _failure(trouble: str, info: activity.Info) -> ApplicationError:
    """Make the error that has Temporal offer an activity again, soon at first.

    Only a survey is ever given up, and that ends the workflow.
    """
    delay = None
    if info.attempt < SURVEY_TRIES:
        delay = timedelta(seconds=1)
    is_last = info.activity_type == "survey" and info.attempt >= SURVEY_TRIES
    return ApplicationError(
        trouble, type=TROUBLE, non_retryable=is_last, next_retry_delay=delay, category=EXPLAINED
    )


async def serve(
    fleet: Mapping[str, str], slots: int, allowed: Sequence[Remote], say: Callable[[str], None]
) -> None:
    """Take activities until a signal comes. This worker's tasks then go to the others."""
    client = await server.connect(fleet)
    queue = fleet.get("task_queue", server.TASK_QUEUE)
    _hide_temporal_variables()
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(slots + MERGE_SLOTS + 4))
    ending = _event_on_signal(loop)
    with _own_folder() as folder, kept_awake():
        offered = Activities(folder, allowed, say)
        common: dict[str, Any] = {
            "max_heartbeat_throttle_interval": BEAT,
            "sticky_queue_schedule_to_start_timeout": BEAT,
            "disable_eager_activity_execution": True,
        }
        tasks = Worker(
            client,
            task_queue=queue,
            workflows=[PlanWorkflow],
            activities=[offered.work],
            max_concurrent_activities=slots,
            **common,
        )
        merges = Worker(
            client,
            task_queue=merge_queue_of(queue),
            activities=[offered.survey, offered.land],
            max_concurrent_activities=MERGE_SLOTS,
            **common,
        )
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as parting, tasks, merges:
                say(f"Ready: {slots} at a time from {queue}, for {', '.join(map(str, allowed))}")
                await ending.wait()
                parting.reschedule(loop.time() + PARTING_SECONDS)  # the server may be gone


def _hide_temporal_variables() -> None:
    """Take Temporal's settings out of the environment, which agents inherit."""
    secrets.learn(secrets.known())  # so that they stay masked
    for name in list(os.environ):
        if name.startswith("TEMPORAL_"):
            del os.environ[name]


def _event_on_signal(loop: asyncio.AbstractEventLoop) -> asyncio.Event:
    """Return an event that is set when a signal asks the worker to end."""
    event = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            loop.add_signal_handler(number, event.set)
    return event


@contextlib.contextmanager
def _own_folder() -> Iterator[Path]:
    """Lend the first numbered folder that no other worker on this machine holds.

    It is emptied before and after, since the remote holds all that matters.
    """
    state_home().mkdir(mode=0o700, parents=True, exist_ok=True)
    home = state_home() / "workers"
    home.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        for number in itertools.count(1):
            with contextlib.suppress(Refused):
                stack.enter_context(locks.held(home / f"{number}.lock", ""))
                break
        folder = home / str(number)
        remove(folder)
        stack.callback(remove, folder)
        yield folder
