"""One view of a run. This is the only module of the views that asks: a task or a plan?

A view is the facts of a run (`facts.py`), with the renderers that suit its kind. The terminal,
the browser, the report and the pull request all start from `view_of`, so they cannot disagree.
"""

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from tilldone.journal import follow, log
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import Settings
from tilldone.rules.state import Iteration, State
from tilldone.rules.task import Task
from tilldone.rules.task_selection import TaskSelection
from tilldone.system.repository import Repository
from tilldone.system.secrets import masked
from tilldone.views import changes, dashboard, markdown, narrating, plots, record, summary
from tilldone.views.briefing import plan_briefing, task_briefing
from tilldone.views.changes import Comparison
from tilldone.views.dashboard import Contents
from tilldone.views.facts import Inboxes, RunFacts
from tilldone.views.lines import labelled
from tilldone.views.plan_facts import PlanFacts
from tilldone.views.plan_task_facts import PlanTaskFacts
from tilldone.views.plots import Plot
from tilldone.views.task_facts import TaskFacts


class RunView(RunFacts):
    kind: Literal["task", "plan"]  # also the folder of its own parts of a web page

    @abstractmethod
    def record(self) -> Mapping[str, object]:
        """Return the record that `--json` prints, with secrets masked."""

    @abstractmethod
    def summary(self) -> Iterator[str]: ...

    @abstractmethod
    def markdown(self) -> str: ...

    @abstractmethod
    def briefing(self, rights: str) -> Iterator[str]:
        """Say what the run is about to do. `rights` says what its agent is allowed to do."""

    @abstractmethod
    def narration(self, event: ev.Event) -> Iterator[str]: ...

    @abstractmethod
    def dashboard(self) -> Contents: ...

    @abstractmethod
    def plots(self) -> Iterator[Plot]: ...

    @abstractmethod
    def iterations(self) -> list[Iteration] | None:
        """Return the run's own iterations. A plan has none: they are its tasks'."""

    @abstractmethod
    def comparison(self, repo: Repository, run: Run, number: int | None) -> Comparison:
        """Return the trees before and after one iteration, or all the work."""

    @abstractmethod
    def runs_with_logs(self, run: Run) -> dict[str, Run]:
        """Return the runs that hold this one's logs, by the name to show for each."""


class TaskView(TaskFacts, RunView):
    kind = "task"

    def record(self) -> Mapping[str, object]:
        return dict(masked(record.task_record(self)))

    def summary(self) -> Iterator[str]:
        return summary.task_summary(self)

    def markdown(self) -> str:
        return markdown.document(self, markdown.task_sections(self))

    def briefing(self, rights: str) -> Iterator[str]:
        return task_briefing(self.state.task, self.state.settings, rights)

    def narration(self, event: ev.Event) -> Iterator[str]:
        label = self.state.task.id
        for line in narrating.task_narration(self, event):
            if label:  # a plan's tasks run side by side, so each line names its task
                line = labelled(label, line)
            yield line

    def dashboard(self) -> Contents:
        return dashboard.of_task(self)

    def plots(self) -> Iterator[Plot]:
        return plots.task_plots(self.state)

    def iterations(self) -> list[Iteration]:
        return self.state.iterations

    def comparison(self, repo: Repository, run: Run, number: int | None) -> Comparison:
        return changes.of_task(repo, run, self.state, number)

    def runs_with_logs(self, run: Run) -> dict[str, Run]:
        return {run.id: run}


class PlanTaskView(PlanTaskFacts, TaskView):
    """A task as its plan sees it, shown like any other."""


class PlanView(PlanFacts, RunView):
    kind = "plan"

    def record(self) -> Mapping[str, object]:
        return dict(masked(record.plan_record(self)))

    def summary(self) -> Iterator[str]:
        return summary.plan_summary(self)

    def markdown(self) -> str:
        return markdown.document(self, markdown.plan_sections(self))

    def briefing(self, rights: str) -> Iterator[str]:
        plan = self.state
        selection = TaskSelection(plan.still_to_run, plan.start.left_alone, plan.start.groups, [])
        return plan_briefing(self.title, selection, plan.settings, rights)

    def narration(self, event: ev.Event) -> Iterator[str]:
        return narrating.plan_narration(self, event)

    def dashboard(self) -> Contents:
        return dashboard.of_plan(self)

    def plots(self) -> Iterator[Plot]:
        return plots.plan_plots(self.state)

    def iterations(self) -> None:
        return None

    def comparison(self, repo: Repository, run: Run, number: int | None) -> Comparison:
        return changes.of_plan(self.state, number)

    def runs_with_logs(self, run: Run) -> dict[str, Run]:
        runs = {}
        for name in self.state.states:
            task = follow.task_run(run, self.state.numbers[name])
            runs[f"{task.id} [{name}]"] = task
        return runs


def view_of(state: AnyState, live: bool = False, inboxes: Inboxes | None = None) -> RunView:
    """Return the view of a state. `live` says that a process is driving the run.

    The state of a plan's task does not tell what became of it in the plan. `current_view` does.
    """
    if isinstance(state, PlanState):
        return PlanView(state, live, inboxes)
    return TaskView(state, live, inboxes)


def current_view(run: Run, read: Callable[[Run], AnyState] = follow.load) -> RunView:
    """Read all that is known of a run, and return its view."""
    live = run.whole.is_live()  # asked first, or a run that ends meanwhile would seem to be killed
    whole = read(run.whole)
    runs = [run.whole]
    if isinstance(whole, PlanState):
        unmerged = [name for name in whole.states if name not in whole.merged]
        runs += [follow.task_run(run.whole, whole.numbers[name]) for name in unmerged]
    inboxes = {each.id: _steering_in_inbox(each) for each in runs}
    if run.plan is None:
        return view_of(whole, live, inboxes)
    task = read(run)
    assert isinstance(task, State) and isinstance(whole, PlanState)
    return PlanTaskView(task, whole, live, inboxes)


def _steering_in_inbox(run: Run) -> list[str]:
    texts = []
    for path in run.messages():
        with contextlib.suppress(OSError, ValueError):  # the run has just taken it, or would not
            event = log.decode(path.read_bytes())
            if isinstance(event, ev.Steered):
                texts.append(event.text)
    return texts


def narration(state: AnyState, event: ev.Event) -> Iterator[str]:
    """Return the lines that tell of an event, which `state` has had applied."""
    return view_of(state).narration(event)


def briefing_of(
    work: Task | TaskSelection, settings: Settings, rights: str, file: Path | str | None = None
) -> Iterator[str]:
    """Say what a run would do, before there is a run to view."""
    if isinstance(work, Task):
        return task_briefing(work, settings, rights)
    return plan_briefing(Path(file or "").name, work, settings, rights)
