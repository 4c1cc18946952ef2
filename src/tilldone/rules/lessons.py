"""What one piece of work passes on to another, and what a task is told of the rest of its plan."""

from collections.abc import Sequence

from tilldone.rules.events import Lessons
from tilldone.rules.plan_state import PlanState
from tilldone.rules.signs import with_signs
from tilldone.rules.state import State
from tilldone.rules.task import Plan, Sign, Task
from tilldone.rules.text import one_line, tail

MOST_NOTES = 4  # of landed tasks, for one later task
MOST_DONE_BEFORE = 100  # more than fit in an overview
LIST_BYTES = 450  # for each of the overview's two lists


def of_landed_task(state: State) -> Lessons:
    """Return a completed task's signs, and a short note from its last worker's words."""
    summary = ""
    if state.last:
        summary = one_line(state.last.worked.summary, 150)
    said = f"{summary} {_end_of_notes(state, 300)}".strip()
    if not said:
        return Lessons(tuple(state.signs))
    return Lessons(tuple(state.signs), (f"From task {one_line(state.task.id, 40)}: {said}",))


def of_failed_run(state: State) -> Lessons:
    """Return what a run that did not complete had learned, and had heard from those before it."""
    why = "it was interrupted"
    if state.stop:
        why = one_line(f"{state.stop.reason}. {state.stop.detail}", 300)
    notes = [f"{state.id} tried this task and stopped, so its work may not be here. Why: {why}"]
    if state.notes:
        notes.append(f"Its notes: {_end_of_notes(state, 900)}")
    if state.last and state.last.verdict and state.last.verdict.blockers:
        notes.append(f"Its gate objected: {one_line(' '.join(state.last.verdict.blockers), 400)}")
    return Lessons(tuple(with_signs(state.start.lessons.signs, state.signs)), tuple(notes))


def for_task(plan: PlanState, task: str) -> Lessons:
    """Gather what a task is to hear: its own failed run, its dependencies, then the newest."""
    merged = list(plan.merged.values())
    needs = plan.tasks[task].depends
    merged.sort(key=lambda each: each.task in needs)  # the most useful come last
    own = plan.start.lessons.get(task, Lessons())
    signs: list[Sign] = []
    notes: list[str] = []
    for each in merged:
        signs += each.lessons.signs
        notes += each.lessons.notes
    newest_signs = with_signs([], signs[-100:])  # comparing all of a long plan's would be slow
    return Lessons(
        tuple(with_signs(newest_signs, own.signs)), (*own.notes, *reversed(notes[-MOST_NOTES:]))
    )


def done_before(plan: Plan) -> tuple[Task, ...]:
    """Keep as much of the tasks that were done before a run as its overviews can use."""
    done = [task for task in plan.tasks if task.status == "done"]
    return tuple(Task(goal="", id=task.id, title=task.title) for task in done[-MOST_DONE_BEFORE:])


def overview(plan: PlanState, task: str) -> str:
    """Say which of the plan's other tasks are in a task's files, and which are not its job."""
    merged = list(plan.merged)
    landed = [plan.tasks[name] for name in reversed(merged)]
    landed += reversed(plan.start.done_before)
    not_to_come = {task, *merged}
    to_come = [each for each in plan.start.tasks if each.id not in not_to_come]
    to_come += plan.start.left_alone
    parts = []
    if landed:
        parts.append(f"Done already, the newest first:\n\n{_titles(landed)}")
    if to_come:
        parts.append(f"Still to come, and not part of this task:\n\n{_titles(to_come)}")
    return "\n\n".join(parts)


def _titles(tasks: Sequence[Task]) -> str:
    lines: list[str] = []
    size = 0
    for task in tasks:
        line = one_line(f"- {task.id}: {task.title}", 90)
        size += len(line.encode()) + 1
        if size > LIST_BYTES:
            lines.append("- and more, which the plan lists")
            break
        lines.append(line)
    return "\n".join(lines)


def _end_of_notes(state: State, size: int) -> str:
    return tail(" ".join(state.notes.split()), size)
