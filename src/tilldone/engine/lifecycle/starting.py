"""Create a run, and drive it until it stops."""

import contextlib
from collections.abc import Iterator, Sequence

from tilldone.agents.registry import adapter_for
from tilldone.engine.failed_runs import with_lessons
from tilldone.engine.git_hooks import hook_notes
from tilldone.engine.lifecycle.new_run import NewPlan, NewRun, new_run
from tilldone.engine.lifecycle.open_run import OpenRun
from tilldone.engine.lifecycle.opening import Kind, driving, kind_of, working_in_place
from tilldone.engine.places import place_for
from tilldone.engine.plan.history import taking_tasks, without_held
from tilldone.engine.preflight import Adapters, require_installed, require_sound
from tilldone.engine.request import RunRequest
from tilldone.engine.steps.templating import read_texts
from tilldone.errors import BadInput, SetupFailed
from tilldone.journal.follow import AnyState, Observer
from tilldone.journal.moving import store_for
from tilldone.journal.store import Run
from tilldone.system.files import remove
from tilldone.views.ralph_files import records_folder


def start(
    request: RunRequest, observers: Sequence[Observer] = (), adapters: Adapters = adapter_for
) -> AnyState:
    """Run a task or a plan on this machine, and return the state in which it stopped."""
    new = new_run(request)
    require_sound(new.settings, adapters)
    if new.has_tasks:
        require_installed(new.settings, adapters)
    earlier = new.earlier_run()
    if earlier:
        return earlier
    if not new.settings.in_place:
        new.bring_ignored_files()
    with create_run(new) as run, first_opening(kind_of(run), run, observers, adapters) as opened:
        return opened.advance()


@contextlib.contextmanager
def create_run(new: NewRun) -> Iterator[Run]:
    """Make a run's folders and the first line of its journal, and hold its locks meanwhile."""
    request = new.request
    repo = request.repo
    texts = read_texts(new.settings, repo.root / repo.subdir)
    repo.require_recent_git()
    store = store_for(repo)
    with contextlib.ExitStack() as locks:
        if new.settings.in_place:
            locks.enter_context(working_in_place(store))
        with _taking_work(new) as notes:
            run = store.claim(records_folder(repo.root, new.settings))
            locks.enter_context(run.lock())
            try:
                place, warnings = place_for(repo, run, new.settings, request.file)
                warnings += hook_notes(repo, new.settings)
                all_warnings = (*notes, *request.warnings, *warnings)
                first_event = new.first_event(run.id, place, texts, all_warnings)
                first_event = with_lessons(store, first_event)
            except BaseException:
                remove_run(run)
                raise
            run.begin(first_event)
        yield run


@contextlib.contextmanager
def _taking_work(new: NewRun) -> Iterator[Sequence[str]]:
    """Leave out a plan's tasks that another run has taken since they were chosen, and yield notes.

    No other run can take any until the block ends.
    """
    if not isinstance(new, NewPlan):
        yield ()
        return
    request = new.request
    with taking_tasks(request.repo):
        new.work, notes = without_held(request.repo, request.file, new.work)
        yield notes


@contextlib.contextmanager
def first_opening(
    kind: type[Kind],
    run: Run,
    observers: Sequence[Observer] = (),
    adapters: Adapters = adapter_for,
) -> Iterator[Kind]:
    """Open a run that was just created, and show its start to the observers.

    Its setup or its baseline may yet show that the request cannot work. The run is then removed,
    since no worker has done anything that could be kept.
    """
    with (
        driving(observers) as observers,
        contextlib.closing(kind(run, observers, adapters)) as opened,
    ):
        for observe in observers:
            observe(opened.state, opened.state.start)
        try:
            yield opened
        except (BadInput, SetupFailed):
            if not opened.has_begun_work:
                _undo(opened)
            raise


def remove_run(run: Run) -> None:
    remove(run.checkouts)
    remove(run.folder)


def _undo(opened: OpenRun) -> None:
    opened.workspace.repo.git("update-ref", "-d", f"refs/heads/{opened.state.place.branch}")
    remove_run(opened.run)
