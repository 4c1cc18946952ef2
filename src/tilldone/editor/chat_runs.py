"""The runs that chats work on: finding one, opening it, and ending it."""

from pathlib import Path

from tilldone.editor.binding import Binding, unbind
from tilldone.engine.lifecycle.open_task import OpenTask
from tilldone.engine.lifecycle.opening import open_to_drive
from tilldone.errors import BadInput
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.system.repository import Repository

BY_USER = ev.Stopped("interrupted", "The chat was stopped.")


class OpenChat(OpenTask):
    """A task whose worker is a chat. It has the same life as any other, but for two things."""

    def require_resumable(self, settings: Settings) -> None:
        """Ask for no installed agent. The chat works, and is warned if a judge is missing."""

    def may_hold_users_edits(self) -> bool:
        """Count the edits of a turn that was cut short as work, and all that the chat did since."""
        stop = self.state.stop
        if stop is None or stop.reason == "interrupted":
            return False
        turn_failed = stop.reason == "agent_error" and not self.state.undecided
        return not turn_failed


def bound_state(store: Store, bound: Binding) -> State | None:
    """Return the state of a chat's run, or None if it was taken or ended from outside the chat."""
    try:
        state = store.find(bound.run).state()
    except BadInput:
        return None
    if state.stop or state.accepted or len(state.resumes) != bound.resumes:
        return None
    return state


def unfinished(store: Store) -> State | None:
    """Return the state of this checkout's latest in-place run, if it can go on."""
    for run in store.runs():
        start = run.start()
        if start.place.worktree == str(store.repo.root):
            state = run.state()
            if state.completed or state.fate:
                return None
            return state
    return None


def fresh_chat_advised(run: Run) -> Path:
    """Return the file that exists once the user was advised to open a fresh conversation."""
    return run.folder / "chat-polluted"


def stop(
    folder: str, bound: Binding, ending: ev.Stopped = BY_USER, spent: ev.Progress | None = None
) -> State | None:
    """End a chat's loop. Its work stays in the files, and on the run's branch."""
    store = Store(Repository.around(Path(folder)))
    unbind(folder, bound)
    if not bound_state(store, bound):
        return None
    with open_to_drive(OpenChat, store.find(bound.run)) as opened:
        opened.workspace.checkpoint(opened.state.head, f"{bound.run}: unfinished work")
        if spent:
            opened.record(spent)
        opened.record(ending)
        return opened.state
