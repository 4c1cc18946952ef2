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

from tilldone.engine import plans, steering
from tilldone.engine.plan.runner import Watcher
from tilldone.engine.request import RunRequest, changed, require_sound
from tilldone.errors import BadInput, BrokenEnvironment, Interrupted, Refused
from tilldone.fleet.relay import hand_in, mirror_of, notice_of
from tilldone.fleet.remote import Remote
from tilldone.journal.follow import Follower, load
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.task import Plan
from tilldone.rules.text import printable
from tilldone.system.files import read_tail, remove

ALL_SLOTS = 250  # tasks offered at once; Temporal keeps those that no worker has room for
FIRST_NEWS_SECONDS, STALE_SECONDS = 8, 45


def require_temporalio() -> None:
    if not find_spec("temporalio"):
        raise BrokenEnvironment(
            "A fleet needs the extra tilldone[temporal]. "
            "In tilldone's own folder: pip install '.[temporal]'"
        )


def submit(order: RunRequest, fleet: Mapping[str, str], watchers: Sequence[Watcher]) -> PlanState:
    if not (fleet.get("temporal") and fleet.get("remote")):
        raise BadInput("A fleet needs both --temporal HOST:PORT and --remote GIT_URL.")
    if not isinstance(work := order.work, Plan):
        raise BadInput("A fleet runs plans. Give a plan, or leave out --temporal and --remote.")
    order = _for_workers(order)
    selection, settings = plans.arrange(order, work)
    if not selection.tasks:  # no worker is needed to say so
        return plans.start(order, work, watchers)
    if "jobs" not in {**order.saved, **order.given}:
        settings = replace(settings, jobs=ALL_SLOTS)
    require_sound(settings)
    remote = Remote.named(fleet["remote"], Path.cwd())
    where = {**_reach(fleet), "remote": str(remote), "key": secrets.token_hex(8)}
    remote.git(order.repo.root, "ls-remote", remote.url, "HEAD", seconds=30)
    with plans.begun(order, work, selection, settings, where) as run:
        try:
            (run.folder / "remote").touch(mode=0o600)  # the URL may hold a password
            (run.folder / "remote").write_text(remote.url, encoding="utf-8")
            _expect_news(run)
            hand_in(mirror_of(order.repo, run))
        except BaseException:  # no worker has heard of it
            for made in (notice_of(run), run.checkouts, run.folder):
                remove(made)
            raise
    return _follow(Store(order.repo), Follower(run), watchers)


def resume(
    store: Store, run: Run, options: Mapping[str, object], watchers: Sequence[Watcher]
) -> PlanState:
    plan, options = load(run), _without_secrets(options)
    assert isinstance(plan, PlanState)
    if plan.stop:
        _wait_for_relay(run)
        steering.forget_wishes(run)
        with plans.taken_over(run) as runner:
            if not plan.completed:
                _reach(plan.start.fleet)
            if not plans.reopen(runner, options):
                return plan
    elif changed(plan.settings, options) != plan.settings:
        raise Refused(f"{run.id} is going on. To change it, `tilldone stop` it, then resume.")
    elif plan.asked:
        run.send(ev.Asked("go_on"))
    _expect_news(run)
    follower = Follower(run)
    for watch in watchers:
        watch(follower.current(), ev.Progress())
    return _follow(store, follower, watchers)


def catch_up(store: Store) -> None:
    """See that each unfinished run has its relay, and pass on what the relays have to say."""
    going = {path.name for path in (store.folder / "fleet").glob("RALPH-*")}
    for run in (run for run in store.runs() if run.id in going) if going else ():
        try:
            _ensure_relay(store, run)
        except BrokenEnvironment as trouble:  # other runs must stay usable
            _note(str(trouble))
        if not notice_of(run).exists():
            _wait_for_relay(run)
        elif time.time() - _heard(run) > STALE_SECONDS:
            _note(f"{run.id}: its fleet has not answered yet. This is the last known state.")
        elif text := read_tail(notice_of(run), 2000):
            _note(f"{run.id}: {text}")


def _for_workers(order: RunRequest) -> RunRequest:
    """An agent that was chosen only because it is installed here means nothing to them."""
    warnings = [text for text in order.warnings if not text.startswith("No --agent was given")]
    chosen_here = len(warnings) < len(order.warnings)
    saved = {k: v for k, v in order.saved.items() if not (chosen_here and k == "agent")}
    if not {"agent", "agent_cmd"} & {*saved, *order.given}:
        warnings.append("No agent was named, so each worker uses its own.")
    warnings.append("The fleet goes on without this command. `tilldone stop` ends the run.")
    saved, given = _without_secrets(saved), _without_secrets(order.given)
    return dataclasses.replace(order, saved=saved, given=given, warnings=tuple(warnings))


def _without_secrets(values: Mapping[str, Any]) -> dict[str, Any]:
    """The journal goes to the remote, so it only names variables that hold notification URLs."""
    names = []
    for number, url in enumerate(values.get("notify", ())):
        if not url.startswith("$"):
            os.environ[f"TILLDONE_NOTIFY_{number}"], url = url, f"$TILLDONE_NOTIFY_{number}"
        names.append(url)
    return {**values, "notify": tuple(names)} if names else dict(values)


def _reach(fleet: Mapping[str, str]) -> dict[str, str]:
    require_temporalio()
    import asyncio

    from tilldone.fleet import server

    namespace = asyncio.run(server.connect(fleet)).namespace
    return {"task_queue": server.TASK_QUEUE, **fleet, "namespace": namespace}


def _follow(store: Store, follower: Follower, watchers: Sequence[Watcher]) -> PlanState:
    run, told = follower.run, ""
    try:
        while True:
            going = notice_of(run).exists()
            for state, event in follower.news():
                for watch in watchers:
                    watch(state, event)
            if not going:
                break
            _ensure_relay(store, run)
            if (text := read_tail(notice_of(run), 2000)) and text != told:
                _note(told := text)
            time.sleep(0.1)
    except (Interrupted, KeyboardInterrupt):
        _note(f"{run.id} goes on, on the fleet. `tilldone stop {run.id}` ends it.")
        raise
    _wait_for_relay(run)
    assert isinstance(follower.state, PlanState)
    return follower.state


def _expect_news(run: Run) -> None:
    notice_of(run).parent.mkdir(exist_ok=True)
    notice_of(run).touch()


def _ensure_relay(store: Store, run: Run) -> None:
    """Waits until a new one has looked at the remote, or has had its time."""
    if run.is_live() or not notice_of(run).exists():
        return
    before, said = _heard(run), run.folder / "relay.log"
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
    while process.poll() is None and _heard(run) == before:
        if time.monotonic() > deadline and run.is_live():
            break
        time.sleep(0.05)
    if process.returncode:
        raise BrokenEnvironment(f"{run.id} cannot be followed from here. {said} says why.")


def _wait_for_relay(run: Run) -> None:
    """It lets go of a run that has stopped in a moment."""
    deadline = time.monotonic() + FIRST_NEWS_SECONDS
    while run.is_live() and time.monotonic() < deadline:
        time.sleep(0.05)


def _heard(run: Run) -> float:
    try:
        return notice_of(run).stat().st_mtime
    except FileNotFoundError:
        return 0


def _note(text: str) -> None:
    print(f"Note: {printable(text)}", file=sys.stderr, flush=True)
