"""A plan's run, open for writing."""

from collections.abc import Sequence

from tilldone.engine.lifecycle.open_run import OpenRun, Piece
from tilldone.engine.plan.history import require_not_held, taking_tasks
from tilldone.engine.plan.merge_queue import tip_ref
from tilldone.engine.plan.runner import PlanRunner
from tilldone.engine.preflight import Adapters, require_sound
from tilldone.errors import BadInput, Refused
from tilldone.journal.follow import Observer, load, task_run
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import Settings
from tilldone.rules.task import Sign, Task
from tilldone.system.files import remove
from tilldone.system.process import end_leftovers
from tilldone.views.commit_message import footer


class OpenPlan(OpenRun):
    def __init__(self, run: Run, observers: Sequence[Observer], adapters: Adapters) -> None:
        super().__init__(run, observers, adapters)
        self.runner = PlanRunner(run, observers, adapters)
        self.held.callback(self.runner.close)
        self.workspace = self.runner.workspace

    @property
    def state(self) -> PlanState:
        return self.runner.plan

    @property
    def has_begun_work(self) -> bool:
        return bool(self.state.started)

    def record(self, event: ev.Event) -> None:
        self.runner.record(event)

    def advance(self) -> PlanState:
        return self.runner.advance()

    def end_leftovers(self) -> None:
        end_leftovers(self.run.folder, self.run.checkouts)
        for task in self.state.running:
            folder = task_run(self.run, self.state.numbers[task]).folder
            if folder.is_dir():
                end_leftovers(folder)

    def require_resumable(self, settings: Settings) -> None:
        plan = self.state
        # A guard may be corrected, but a first one is more likely meant for a task that failed.
        first_verify = settings.verify and not plan.settings.verify
        if first_verify and all(task.verify for task in self._unmerged_tasks()):
            raise BadInput(
                "--verify would only add a guard: each task left has a command of its own. "
                "Correct that in the plan, and start the task anew with `tilldone run --task ID`."
            )
        require_not_held(self.workspace.repo, plan)
        self.require_own_branch()
        if plan.fleet:
            require_sound(settings, self.adapters)  # what is installed is each worker's concern
        else:
            self.require_able_here(settings, plan.tip)

    def record_resume(self, settings: Settings) -> None:
        with taking_tasks(self.workspace.repo):
            require_not_held(self.workspace.repo, self.state)  # a run may have started meanwhile
            self.record(ev.Resumed(settings))
        # A person may have closed tasks meanwhile. A fleet's workers cannot see the file for
        # themselves, so that goes into the journal now.
        for stop in self.runner.marks.held(task.id for task in self._unmerged_tasks()):
            self.record(stop)

    def work_to_accept(self, *, force: bool) -> list[Piece]:
        """Return the tasks that landed. Each is proven, so none of them needs `force`."""
        plan = self.state
        if not plan.landed:
            raise Refused(f"{plan.id} has landed no task, so there is nothing to accept.")
        store = Store(self.workspace.repo)
        for name in plan.start.builds_on:
            if not load(store.find(name)).fate:
                raise Refused(
                    f"{plan.id} builds on {name}. Take them in order: "
                    f"tilldone accept {name} && tilldone accept {plan.id}"
                )
        pieces = []
        for before, merged in plan.landed_on:
            pieces.append(Piece(before, merged.version.tree, plan.states[merged.task]))
        return pieces

    def objections(self, base: str, commit: str) -> Sequence[str]:
        return self.runner.queue.prove_landed(base, commit)

    def signs(self) -> Sequence[Sign]:
        signs: list[Sign] = []
        for merged in self.state.landings:
            signs += self.state.states[merged.task].signs
        return signs

    def settle_accept(self, accepted: ev.Accepted) -> list[str]:
        if accepted.commit:
            self._mark_accepted_commits(accepted.commit)
        if not self.state.stop:
            self.record(ev.Stopped("interrupted"))
        return []

    def remove_accepted_checkouts(self) -> None:
        if self.state.completed:
            remove(self.run.checkouts)
        else:  # the tasks that did not land keep their worktrees
            remove(self.run.checkouts / "spare")

    def branches(self) -> dict[str, ev.Version]:
        of_tasks = {task.place.branch: task.base for task in self.state.states.values()}
        return of_tasks | super().branches()

    def other_refs(self) -> list[str]:
        refs = [f"refs/tilldone/{task.id}" for task in self.state.states.values()]
        refs.append(tip_ref(self.state))
        if self.state.fleet:
            prefix = f"refs/tilldone/{self.state.fleet['key']}/"
            refs += self.workspace.repo.git("for-each-ref", "--format=%(refname)", prefix).split()
        return refs

    def _unmerged_tasks(self) -> list[Task]:
        return [task for task in self.state.start.tasks if task.id not in self.state.merged]

    def _mark_accepted_commits(self, tip: str) -> None:
        """Put the accepted commits in the plan's marks.

        Until now the marks named commits of the run's own branch, which may soon be removed. A
        task that changed nothing has no commit of its own, and is given the last one.
        """
        plan = self.state
        most = 0  # commits that the accept can have made
        for state in plan.states.values():
            most += 1 + sum(1 + len(each.worked.commits) for each in state.iterations)
        log = self.workspace.repo.git.split("log", "-z", f"-{most}", "--format=%H %B", tip)
        commits = {}
        for merged in plan.landings:
            ending = footer(plan.states[merged.task])
            own = (entry.partition(" ")[0] for entry in log if ending in entry)
            commits[merged.task] = next(own, tip)
        self.runner.marks.done(commits)
