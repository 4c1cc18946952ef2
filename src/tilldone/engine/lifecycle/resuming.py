"""Go on with a run that stopped or was killed."""

from collections.abc import Mapping, Sequence

from tilldone.agents.registry import adapter_for
from tilldone.engine.lifecycle import steering
from tilldone.engine.lifecycle.open_run import OpenRun
from tilldone.engine.lifecycle.opening import kind_of, open_to_drive, working_in_place
from tilldone.engine.lifecycle.settling import settle_killed_accept
from tilldone.engine.preflight import Adapters
from tilldone.engine.request import with_options
from tilldone.errors import Refused
from tilldone.journal.follow import AnyState, Observer
from tilldone.journal.store import Run, Store
from tilldone.rules.lifecycle import can_go_on


def resume(
    run: Run,
    options: Mapping[str, object],
    observers: Sequence[Observer] = (),
    adapters: Adapters = adapter_for,
) -> AnyState:
    """Drive a run on this machine until it stops again. `options` change its settings."""
    steering.forget_requests(run)
    with open_to_drive(kind_of(run), run, observers, adapters) as opened:
        if opened.state.fleet:
            raise Refused(f"{run.id} belongs to a fleet. Go on with `tilldone resume {run.id}`.")
        if reopen(opened, options):
            opened.advance()
        return opened.state


def reopen(opened: OpenRun, options: Mapping[str, object]) -> bool:
    """Record that a run goes on with these options. Return False for one that has completed."""
    settle_killed_accept(opened)
    settings = with_options(opened.state.settings, options)
    if not can_go_on(opened.state, settings):
        return False
    opened.require_resumable(settings)
    if settings.in_place:
        # The run's own checkout, since the user may be in another linked worktree by now.
        store = Store(opened.workspace.repo)
        opened.held.enter_context(working_in_place(store, opened.run))
    opened.record_resume(settings)
    opened.run.chat.unlink(missing_ok=True)  # a chat that had the run has it no longer
    return True
