"""Put a run in order once its work has reached the user, also if a kill came in between."""

from pathlib import Path

from tilldone.engine.lifecycle.open_run import OpenRun
from tilldone.errors import BadInput
from tilldone.formats.guardrails import GUARDRAILS, append_signs
from tilldone.rules import events as ev
from tilldone.rules.text import counted


def settle(opened: OpenRun, accepted: ev.Accepted) -> list[str]:
    """Keep the signs, mark the tasks and record the accept. Return notes for the user."""
    notes = _keep_signs(opened, accepted)
    notes += opened.settle_accept(accepted)
    opened.record(accepted)
    opened.run.chat.unlink(missing_ok=True)
    opened.remove_accepted_checkouts()
    return notes


def settle_killed_accept(opened: OpenRun) -> list[str] | None:
    """Finish an accept that was killed after its commit was in place. Return None if none was.

    Whatever changes a run's course calls this first. Otherwise work that the user has would still
    count as theirs to take, revise or throw away.
    """
    state = opened.state
    announced = state.accepting
    if announced is None:
        return None
    repo = opened.workspace.repo
    ref = "HEAD"
    if announced.branch:
        ref = f"refs/heads/{announced.branch}"
    if not repo.is_ancestor(announced.commit, ref):
        return None
    accepted = ev.Accepted(
        announced.commit, state.completed, announced.branch, tasks=announced.tasks
    )
    return settle(opened, accepted)


def _keep_signs(opened: OpenRun, accepted: ev.Accepted) -> list[str]:
    """Add the run's signs to the user's. The work is in by now, so trouble is only a note."""
    try:
        added = append_signs(Path(opened.state.place.root, GUARDRAILS), opened.signs(accepted))
    except BadInput as trouble:
        return [str(trouble)]
    if not added:
        return []
    return [f"{counted(len(added), 'sign')} joined {GUARDRAILS}."]
