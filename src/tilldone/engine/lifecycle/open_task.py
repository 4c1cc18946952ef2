"""One task's run, open for writing."""

from collections.abc import Mapping, Sequence

from tilldone.engine.lifecycle.loose_edits import has_loose_edits, keep_loose_edits
from tilldone.engine.lifecycle.open_run import OpenRun, Piece, Work
from tilldone.engine.loop import Loop
from tilldone.engine.preflight import Adapters
from tilldone.engine.steps.checking import prove_commit
from tilldone.errors import BadInput, Refused
from tilldone.formats.task_source import open_source
from tilldone.journal.follow import Observer
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.agreement import agreed_amendments, standing_objections
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.task import Sign, Task
from tilldone.system.files import remove, trim_logs
from tilldone.system.process import end_leftovers
from tilldone.views.commit_message import subject
from tilldone.views.ralph_files import RalphFiles


class OpenTask(OpenRun):
    def __init__(self, run: Run, observers: Sequence[Observer], adapters: Adapters) -> None:
        super().__init__(run, observers, adapters)
        files = [] if run.plan else [RalphFiles()]  # a plan writes the files of its tasks
        self.loop = self.held.enter_context(Loop(run, [*files, *observers], adapters=adapters))
        self.workspace = self.loop.workspace

    @property
    def state(self) -> State:
        return self.loop.state

    @property
    def has_begun_work(self) -> bool:
        return self.state.touched

    def record(self, event: ev.Event) -> None:
        self.loop.record(event)

    def advance(self) -> State:
        return self.loop.advance()

    def end_leftovers(self) -> None:
        end_leftovers(self.run.folder, self.run.checkouts)

    def require_resumable(self, settings: Settings) -> None:
        self.require_own_branch()
        self.require_able_here(settings, self.state.base, self.state.task.goal)

    def record_resume(self, settings: Settings) -> None:
        if self.may_hold_users_edits() or settings != self.state.settings:
            keep_loose_edits(self.loop)
        self.record(ev.Resumed(settings))

    def may_hold_users_edits(self) -> bool:
        """Tell whether loose edits may be the user's, and not an interrupted worker's.

        A worker's are left as they are, for the next worker to go on from.
        """
        stop = self.state.stop
        if not stop:
            return False
        return stop.reason != "interrupted" or self.state.settings.in_place

    def work_to_accept(self, tasks: Sequence[str], *, force: bool) -> Work:
        state = self.state
        if state.accepted:
            return Work([], state.head.tree)
        if state.completed:
            tree = state.head.tree
        elif force:
            tree = self._unfinished_work()
        else:
            raise Refused(
                f"{state.id} did not complete. Go on with `tilldone resume {state.id}`, "
                f"or take the work as it is with `tilldone accept {state.id} --force`."
            )
        if state.acceptances:
            return self._revision_to_accept(tree)
        return Work([Piece(state.base.tree, tree, state)], tree)

    def objections(self, base: str, commit: str, trees: Mapping[str, str]) -> Sequence[str]:
        state = self.state
        has_checks = state.settings.verify or state.settings.holdout
        if not (state.completed and has_checks):
            return ()
        logs = self.run.folder / "logs" / "accept"
        proof = prove_commit(
            self.workspace, state.settings, base, commit, logs=logs, flaky=state.flaky
        )
        trim_logs(logs)
        return standing_objections(proof, agreed_amendments(state))

    def signs(self, accepted: ev.Accepted) -> Sequence[Sign]:
        return self.state.signs

    def settle_accept(self, accepted: ev.Accepted) -> list[str]:
        if not accepted.done:
            return []
        notes = []
        if accepted.branch is None:
            notes += self._mark_done(accepted.commit or "")
        if has_loose_edits(self.loop):
            notes.append(self._keep_later_edits())
        return notes

    def remove_accepted_checkouts(self) -> None:
        remove(self.run.checkouts)

    def _revision_to_accept(self, tree: str) -> Work:
        """Return what has changed since the work went to a pull request."""
        state = self.state
        base, head = state.last_accepted
        # In place, the user's own edits may have joined the base since. They are not the work's.
        before = self.workspace.repo.merge(base.tree, head.tree, state.base.tree).tree
        title = subject(Task(goal=state.revisions[-1].text, issue=state.task.issue))
        earlier = Piece(base.tree, head.tree, state)
        revision = Piece(before, tree, state, subject=title)
        return Work([revision], tree, builds_on=[(earlier, state.acceptances[-1])])

    def _unfinished_work(self) -> str:
        """Return the tree of all that was done, also by a worker killed before its checkpoint."""
        state = self.state
        if state.search:  # an experiment that was not kept is no part of the work
            return state.result.tree
        if state.undecided and not state.undecided.checkpoint and self.workspace.work.exists:
            saved = self.workspace.checkpoint(state.head, f"{state.id}: unfinished work")
            return saved.version.tree
        if not state.settings.in_place:
            keep_loose_edits(self.loop)
        return state.head.tree

    def _mark_done(self, commit: str) -> list[str]:
        """Mark the task in its file. The work is in by now, so trouble here is only a note."""
        file = self.state.place.task_file
        try:
            if file and not open_source(file).mark(self.state.start.task, "done", commit[:7]):
                return [f"{file} no longer holds this task, so nothing was marked."]
        except BadInput as trouble:
            return [str(trouble)]
        return []

    def _keep_later_edits(self) -> str:
        """Commit edits made after the proof to the run's branch, and say where they are."""
        state = self.state
        later = self.workspace.checkpoint(state.head, f"{state.id}: edits after the proof").version
        return (
            f"Later edits in the worktree are left out; they are commit {later.commit[:10]} "
            f"on {state.place.branch}."
        )
