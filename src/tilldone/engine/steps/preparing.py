"""Make the worker's checkout, and mend it between steps."""

from tilldone.engine.steps.calling import Record
from tilldone.engine.workspace import Workspace
from tilldone.rules import events as ev
from tilldone.rules.state import State


def prepare(state: State, workspace: Workspace) -> ev.Prepared:
    """Make the worker's checkout hold the work so far."""
    return ev.Prepared(tuple(workspace.prepare(state.head, state.notes)))


def mend(state: State, workspace: Workspace, record: Record) -> None:
    """Bring back what the step that has just started needs, if someone deleted it."""
    workspace.renew_agent_files(len(state.resumes))
    if state.prepared and not workspace.work.exists:
        warnings = workspace.prepare(state.head, state.notes)
        lost = "The worktree was deleted, so it is made again from the last checkpoint."
        record(ev.Prepared((lost, *warnings)))
    elif state.step in ("work", "verify"):
        workspace.borrow_again(state.head)
