"""Begin a run, or take one up again, and drive it until it stops."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tilldone.agents.registry import adapter_for
from tilldone.engine.loop import Loop, Observer
from tilldone.engine.request import Adapters, RunRequest, changed, require_installed, require_sound
from tilldone.engine.steps.checking import require_runnable
from tilldone.engine.steps.prompts import read_texts
from tilldone.engine.workspace import pinned_paths
from tilldone.errors import BadInput, BrokenEnvironment, Refused, SetupFailed
from tilldone.journal import log
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run, Store
from tilldone.project import dependencies
from tilldone.rules import events as ev
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.task import Task
from tilldone.system.checkout import snapshot
from tilldone.system.files import remove
from tilldone.system.process import end_leftovers
from tilldone.system.repository import Repository
from tilldone.views.ralph_files import RalphFiles, records_folder


def start(
    order: RunRequest,
    task: Task,
    observers: Sequence[Observer] = (),
    adapters: Adapters = adapter_for,
) -> State:
    settings = order.settings(task)
    require_sound(settings, adapters)
    require_installed(settings, adapters)
    with begun(order, task, settings) as run, Loop(run, adapters=adapters) as loop:
        loop.observers = [RalphFiles(), *observers]
        for observe in observers:
            observe(loop.state, loop.state.start)
        try:
            return loop.advance()
        except (BadInput, SetupFailed):
            if not loop.state.touched:  # no worker ran, so there is nothing to keep
                undo(order.repo, run, loop.state)
            raise


@contextlib.contextmanager
def begun(order: RunRequest, task: Task, settings: Settings) -> Iterator[Run]:
    """A new run whose journal has its first line, with its locks held."""
    repo, store = order.repo, Store(order.repo)
    texts = read_texts(settings, repo.root / repo.subdir)
    repo.require_recent_git()
    with store.checkout_lock() if settings.in_place else contextlib.nullcontext():
        run = store.claim(records_folder(repo.root, settings))
        with run.lock():
            try:
                place, warnings = place_for(repo, run, settings, order.file)
            except BaseException:
                remove(run.checkouts)
                remove(run.folder)
                raise
            started = ev.RunStarted(
                format=ev.FORMAT,
                id=run.id,
                task=task,
                settings=settings,
                place=place,
                texts=texts,
                warnings=(*order.warnings, *warnings),
            )
            with contextlib.closing(log.Writer(run.journal)) as journal:
                journal.append(started)
            yield run


def place_for(
    repo: Repository, run: Run, settings: Settings, file: Path | None
) -> tuple[ev.Place, list[str]]:
    """Snapshot what the user sees as the base. Returns warnings too."""
    task_file = str(file) if file else None
    kept_out = dependencies.find(repo.root, settings.copy) + pinned_paths(repo, None, settings)
    head = repo.resolve("HEAD")
    tree, uncommitted, warnings = snapshot(repo, run.checkouts / "snapshot", kept_out)
    if head and not uncommitted:
        commit = head
    else:
        commit = repo.commit(tree, [head], f"{run.id}: your uncommitted files at the start")
    taken = repo.resolve("refs/heads/tilldone")  # then no branch can lie beneath that name
    place = ev.Place(
        root=str(repo.root),
        subdir=repo.subdir,
        base=ev.Version(commit, tree),
        branch=f"tilldone{'-' if taken else '/'}{run.id}",
        worktree=str(repo.root if settings.in_place else run.worktree),
        task_file=task_file,
    )
    return place, warnings


def resume(
    store: Store,
    run: Run,
    options: Mapping[str, object],
    observers: Sequence[Observer] = (),
    adapters: Adapters = adapter_for,
) -> State:
    with taken_over(run, [RalphFiles(), *observers], adapters) as loop:
        state = loop.state
        settings = changed(state.settings, options)
        if not can_go_on(state, settings):
            return state
        require_sound(settings, adapters)
        require_installed(settings, adapters)
        store.repo.require_own_branch(state.place.branch, state.base.commit)
        require_runnable(loop.workspace, settings, state.base)
        there = Store(loop.workspace.repo)  # the user may be in another linked worktree now
        with there.checkout_lock() if settings.in_place else contextlib.nullcontext():
            came_to_rest = state.stop and (state.stop.reason != "interrupted" or settings.in_place)
            if came_to_rest or settings != state.settings:
                keep_loose_edits(loop)
            loop.record(ev.Resumed(settings))
            run.chat.unlink(missing_ok=True)
            return loop.advance()


def can_go_on(state: AnyState, settings: Settings) -> bool:
    """False for a run that has completed, which a resume leaves as it is."""
    if state.discarded or (state.accepted and not state.completed):
        fate = "accepted" if state.accepted else "discarded"
        raise Refused(f"{state.id} was {fate}. Start a new run with `tilldone run`.")
    before = state.settings
    if state.completed and (settings.verify, settings.protect) != (before.verify, before.protect):
        raise Refused(
            f"{state.id} has completed, so other checks would not be run. "
            "Accept it, then start a new run with them."
        )
    return not state.completed


@contextlib.contextmanager
def taken_over(
    run: Run, observers: Sequence[Observer] = (), adapters: Adapters = adapter_for
) -> Iterator[Loop]:
    """An earlier run, with its lock held and none of its old processes left."""
    with run.lock():
        end_leftovers(run.folder, run.checkouts)
        if not Path(root := run.state().place.root).is_dir():
            raise BrokenEnvironment(f"{run.id} was started in {root}, which is gone. Put it back.")
        with Loop(run, observers, adapters=adapters) as loop:
            yield loop


def keep_loose_edits(loop: Loop) -> None:
    """Commit what a killed worker or the user left in the worktree, before anything tidies it."""
    state, workspace = loop.state, loop.workspace
    settled = state.prepared and state.touched and not state.undecided
    if settled and workspace.work.exists and workspace.work.stage(state.head.tree).changed:
        left = workspace.repo.resolve(f"refs/heads/{state.place.branch}") or state.head.commit
        version, _, _ = workspace.checkpoint(state.head, f"{state.id}: edits between iterations")
        base = None
        if workspace.work.is_users and state.stop:  # after a kill, the edits may be the worker's
            base = _with_users_edits(workspace.repo, state, left, version.tree)
        loop.record(ev.Moved(version, "The files were edited after the last iteration.", base))


def _with_users_edits(repo: Repository, state: State, left: str, now: str) -> ev.Version | None:
    """In place, what the user changed beside the work joins the base, so is never committed."""
    work = {change.path for change in repo.changes(state.base.tree, left)}
    theirs = [(c.path, c.new) for c in repo.changes(left, now) if c.path not in work]
    if not theirs:
        return None
    tree = repo.with_entries(state.base.tree, theirs)
    return ev.Version(repo.commit(tree, [state.base.commit], f"{state.id}: your edits"), tree)


def undo(repo: Repository, run: Run, state: State) -> None:
    """Leave no trace of a run in which no worker ran."""
    repo.git("update-ref", "-d", f"refs/heads/{state.place.branch}")
    remove(run.checkouts)
    remove(run.folder)
