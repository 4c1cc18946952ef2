"""Submit a plan to a fleet, and follow it from the submitter's machine."""

import dataclasses
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tilldone.engine.lifecycle import resuming, starting, steering
from tilldone.engine.lifecycle.new_run import NewPlan
from tilldone.engine.lifecycle.opening import open_run
from tilldone.engine.preflight import require_sound
from tilldone.engine.request import RunRequest, names_an_agent, with_options
from tilldone.errors import BadInput, BrokenEnvironment, Interrupted, Refused
from tilldone.fleet.relay import hand_in, mirror_of, notice_of
from tilldone.fleet.remote import Remote
from tilldone.journal.follow import AnyState, Follower, Observer, load
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.task import Plan
from tilldone.rules.text import printable
from tilldone.system.files import read_tail, remove
from tilldone.views.notifications import Notifier

ALL_SLOTS = 250  # tasks offered at once; Temporal keeps those that no worker has room for
FIRST_NEWS_SECONDS = 8  # that a new relay is given to look at the remote
STALE_SECONDS = 45  # without a word from the relay, after which the user is warned


def require_temporalio() -> None:
    if not find_spec("temporalio"):
        raise BrokenEnvironment(
            "A fleet needs the extra tilldone[temporal]. "
            "In tilldone's own folder: pip install '.[temporal]'"
        )


def submit(
    request: RunRequest, fleet: Mapping[str, str], observers: Sequence[Observer]
) -> AnyState:
    """Create a plan's run, hand it to the fleet, and follow it until it stops."""
    if not (fleet.get("temporal") and fleet.get("remote")):
        raise BadInput("A fleet needs both --temporal HOST:PORT and --remote GIT_URL.")
    plan = request.work
    if not isinstance(plan, Plan):
        raise BadInput("A fleet runs plans. Give a plan, or leave out --temporal and --remote.")
    request = _for_workers(request)
    new = NewPlan(request, plan)
    if not new.has_tasks:  # no worker is needed to say so
        return starting.start(request, observers)
    if "jobs" not in request.values({}):
        new.settings = replace(new.settings, jobs=ALL_SLOTS)
    require_sound(new.settings)
    remote = Remote.named(fleet["remote"], Path.cwd())
    new.fleet = {**_reach(fleet), "remote": str(remote), "key": secrets.token_hex(8)}
    remote.git(request.repo.root, "ls-remote", remote.url, "HEAD", seconds=30)
    with starting.create_run(new) as run:
        try:
            (run.folder / "remote").touch(mode=0o600)  # the URL may hold a password
            (run.folder / "remote").write_text(remote.url, encoding="utf-8")
            _expect_news(run)
            hand_in(mirror_of(request.repo, run))
        except BaseException:  # no worker has heard of it
            remove(notice_of(run))
            starting.remove_run(run)
            raise
    with Notifier() as notifier:
        return _follow(Store(request.repo), Follower(run), [*observers, notifier])


def resume(
    store: Store, run: Run, options: Mapping[str, object], observers: Sequence[Observer]
) -> AnyState:
    """Hand a stopped run back to its fleet, or rejoin one that goes on, and follow it."""
    state = load(run)
    options = _without_secrets(options)
    if state.stop:
        _wait_for_relay(run)
        steering.forget_requests(run)
        with open_run(run) as opened:
            if not state.completed:
                _reach(state.fleet)
            if not resuming.reopen(opened, options):
                return state
    elif with_options(state.settings, options) != state.settings:
        raise Refused(f"{run.id} is going on. To change it, `tilldone stop` it, then resume.")
    elif state.asked:
        run.send(ev.Asked("go_on"))
    _expect_news(run)
    follower = Follower(run)
    with Notifier() as notifier:
        observers = [*observers, notifier]
        for observe in observers:
            observe(follower.current(), ev.Progress())
        return _follow(store, follower, observers)


def catch_up(store: Store) -> None:
    """See that each unfinished run has its relay, and pass on what the relays have to say."""
    going_on = {path.name for path in (store.folder / "fleet").glob("RALPH-*")}
    if not going_on:
        return
    for run in store.runs():
        if run.id in going_on:
            _catch_up_with(store, run)


def _catch_up_with(store: Store, run: Run) -> None:
    try:
        _ensure_relay(store, run)
    except BrokenEnvironment as trouble:  # other runs must stay usable
        _note(str(trouble))
    notice = read_tail(notice_of(run), 2000)
    if not notice_of(run).exists():
        _wait_for_relay(run)
    elif time.time() - _last_heard(run) > STALE_SECONDS:
        _note(f"{run.id}: its fleet has not answered yet. This is the last known state.")
    elif notice:
        _note(f"{run.id}: {notice}")


def _for_workers(request: RunRequest) -> RunRequest:
    """Take out of a request what holds only on this machine: its installed agent, its secrets."""
    warnings = list(request.file_warnings)
    if not (names_an_agent(request.saved) or names_an_agent(request.given)):
        warnings.append("No agent was named, so each worker uses its own.")
    warnings.append("The fleet goes on without this command. `tilldone stop` ends the run.")
    return dataclasses.replace(
        request,
        saved=_without_secrets(request.saved),
        given=_without_secrets(request.given),
        default_agent=None,
        file_warnings=tuple(warnings),
    )


def _without_secrets(values: Mapping[str, Any]) -> dict[str, Any]:
    """Put each notification URL into a variable of our own, and leave only its name.

    The URLs are secrets, and a fleet's journal goes to the remote.
    """
    names = []
    for url in values.get("notify", ()):
        if url.startswith("$"):
            names.append(url)
        else:
            variable = f"TILLDONE_WEBHOOK_{secrets.token_hex(4)}"
            os.environ[variable] = url
            names.append(f"${variable}")
    if not names:
        return dict(values)
    return {**values, "notify": tuple(names)}


def _reach(fleet: Mapping[str, str]) -> dict[str, str]:
    """Connect to the server once. Return where the fleet is, with the defaults filled in."""
    require_temporalio()
    import asyncio

    from tilldone.fleet import server

    namespace = asyncio.run(server.connect(fleet)).namespace
    return {"task_queue": server.TASK_QUEUE, **fleet, "namespace": namespace}


def _follow(store: Store, follower: Follower, observers: Sequence[Observer]) -> AnyState:
    """Show the events that the relay copies in, until it has seen the run end."""
    run = follower.run
    last_notice = ""
    try:
        while True:
            goes_on = notice_of(run).exists()  # asked first, so that no last event is missed
            for state, event in follower.news():
                for observe in observers:
                    observe(state, event)
            if not goes_on:
                break
            _ensure_relay(store, run)
            notice = read_tail(notice_of(run), 2000)
            if notice and notice != last_notice:
                _note(notice)
                last_notice = notice
            time.sleep(0.1)
    except (Interrupted, KeyboardInterrupt):
        _note(f"{run.id} goes on, on the fleet. `tilldone stop {run.id}` ends it.")
        raise
    _wait_for_relay(run)
    return follower.state


def _expect_news(run: Run) -> None:
    notice_of(run).parent.mkdir(exist_ok=True)
    notice_of(run).touch()


def _ensure_relay(store: Store, run: Run) -> None:
    """Start the run's relay if it is missing, and wait for its first look at the remote."""
    if run.is_live() or not notice_of(run).exists():
        return
    before = _last_heard(run)
    said = run.folder / "relay.log"
    with open(said, "wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tilldone.fleet.relay", store.repo.root, run.id],
            cwd=run.folder,
            env={**os.environ, "TILLDONE_STATE_DIR": str(store.home)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    deadline = time.monotonic() + FIRST_NEWS_SECONDS
    while process.poll() is None and _last_heard(run) == before:
        if time.monotonic() > deadline and run.is_live():
            break
        time.sleep(0.05)
    if process.returncode:
        raise BrokenEnvironment(f"{run.id} cannot be followed from here. {said} says why.")


def _wait_for_relay(run: Run) -> None:
    """Give the relay a moment to let go of a run that has stopped."""
    steering.wait_for_release(run, FIRST_NEWS_SECONDS)


def _last_heard(run: Run) -> float:
    """Return when the relay last looked at the remote."""
    try:
        return notice_of(run).stat().st_mtime
    except FileNotFoundError:
        return 0


def _note(text: str) -> None:
    print(f"Note: {printable(text)}", file=sys.stderr, flush=True)
