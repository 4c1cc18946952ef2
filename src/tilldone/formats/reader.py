"""Tell which format a file is in, read it, and write a status or a new task into it."""

import contextlib
import gc
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec import structs

from tilldone.errors import BadInput
from tilldone.formats import (
    beads,
    feature_list,
    fields,
    guardrails,
    markdown_plan,
    new_item,
    numbered_tasks,
    prd,
    prd_markdown,
    source,
    spec_kit,
    task_file,
    task_sections,
    taskmaster,
    verify_commands,
    yaml_tasks,
)
from tilldone.formats.format import Document, Format, Reading, StatusChange
from tilldone.formats.source import Edit, TextFile
from tilldone.rules.task import Mark, Plan, Task
from tilldone.rules.text import listed, one_line
from tilldone.system.files import write_atomic

# The first format that matches a file reads it. Journals hold these names, in `Task.format`.
FORMATS: dict[str, Format] = {
    "guardrails": guardrails,
    "beads": beads,
    taskmaster.NAME: taskmaster,
    "feature_list": feature_list,
    "yaml_tasks": yaml_tasks,
    "prd": prd,
    "task_sections": task_sections,
    "numbered_tasks": numbered_tasks,
    "spec_kit": spec_kit,
    "prd_markdown": prd_markdown,
    "markdown_plan": markdown_plan,
    "task_file": task_file,  # matches any text, so it stays last
}
# A task that names no format was read by one of these, as were all tasks of the first release.
# Its file may be read differently today, so only these are asked when that task is looked for.
_FIRST_FORMATS = ("guardrails", "prd", "markdown_plan", "task_file")

MAX_WARNINGS = 200
MAX_NOTE = 200
_WRITE_ATTEMPTS = 5


def read_file(path: Path, like: Task | None = None) -> Reading:
    """Read a file. If a task is given, read it in the format that this task was read in."""
    return _read(source.load(path), path, like)


def read_text(text: str, name: str) -> Reading:
    """Read text as if it were a file of that name."""
    return _read(_as_file(text, name), Path(name), None)


def items_in(text: str, name: str) -> tuple[Task, ...]:
    """The open and closed items of a list, even under a name that no plan has. It may have none."""
    document = Document(Path(name), _as_file(text, name).text)
    if not document.text.strip():
        return ()
    with _parsing(document.path):
        plan = FORMATS[_format_of(document, None)].read(document).plan
        plan = plan or markdown_plan.read(document).plan
    assert plan is not None
    return plan.tasks


def tasks_as_first_read(path: Path) -> tuple[Task, ...]:
    """A plan's tasks as the first release reads them. Its stored runs know them by these ids."""
    with contextlib.suppress(BadInput):
        if plan := read_file(path, like=Task(goal="")).plan:
            return plan.tasks
    return ()


def mark(
    path: Path,
    task: Task,
    status: Mark | None,
    note: str = "",
    only_if: Callable[[Task], bool] | None = None,
) -> bool:
    """Write a task's status and change no other byte. This is `TaskSource.mark` for a file."""
    change = StatusChange(task, status, one_line(note, MAX_NOTE), only_if)
    return _rewrite(path, lambda file: _status_edits(_document(file, path, task), change))


def mark_copy(path: Path, marks: Iterable[tuple[Task, Mark]]) -> None:
    """Write statuses into a copy of a plan. Those that it shows already cost nothing."""
    marks = list(marks)
    if not marks:
        return
    plan = read_file(path, like=marks[0][0]).plan or Plan(tasks=())
    shown = {task.id: task.status for task in plan.tasks}
    for task, status in marks:
        if shown.get(task.id) != status:
            mark(path, task, status)


def add(path: Path, title: str) -> bool:
    """Append an open task, unless one has this title. This is `TaskSource.add` for a file."""
    title = new_item.plain_title(title)
    if not title:
        return False
    return _rewrite(path, lambda file: _adding_edits(file, path, title))


def _as_file(text: str, name: str) -> TextFile:
    return source.decode(text.encode(errors="replace"), name)


def _document(file: TextFile, path: Path, like: Task | None) -> Document:
    if like is None:
        return Document(path, file.text)
    return Document(path, file.text, part=like.format.partition(":")[2])


def _rewrite(path: Path, edits_for: Callable[[TextFile], list[Edit] | None]) -> bool:
    """Edit a file that the user may be editing too. Returns False if there is nothing to edit."""
    for _ in range(_WRITE_ATTEMPTS):
        if not path.exists():
            return False
        file = source.load(path)
        edits = edits_for(file)
        if edits is None:
            return False
        if not edits:
            return True
        if source.load(path) != file:
            continue  # the user saved it while it was being parsed
        with source.writing(path):
            write_atomic(path, file.edited(edits))
        return True
    raise BadInput(f"{path} keeps changing, so it was not marked. Stop what is writing to it.")


def _status_edits(document: Document, change: StatusChange) -> list[Edit] | None:
    if not document.text.strip():
        return None
    with _parsing(document.path):
        return FORMATS[_format_of(document, change.task)].edit(document, change)


def _adding_edits(file: TextFile, path: Path, title: str) -> list[Edit] | None:
    """The result is read before it is written, to be sure that it gains one plain task alone."""
    before = _read(file, path, None).plan
    if before is None:
        return None
    title = file.as_stored(title)
    if any(task.title == fields.title(title) for task in before.tasks):
        return []
    document = Document(path, file.text)
    with _parsing(path):
        edits = FORMATS[_format_of(document, None)].add(document, title)
    with contextlib.suppress(BadInput):
        after = _read(source.decode(file.edited(edits), str(path)), path, None).plan
        if after and _gains_one_plain_task(before, after):
            return edits
    return None


def _gains_one_plain_task(before: Plan, after: Plan) -> bool:
    old = {(task.id, task.status, task.verify) for task in before.tasks}
    new = [task for task in after.tasks if (task.id, task.status, task.verify) not in old]
    if len(new) != 1 or len(after.tasks) != len(before.tasks) + 1:
        return False
    has_same_commands = (after.verify, after.checks) == (before.verify, before.checks)
    return has_same_commands and new[0].status == "open" and new[0].verify is None


def _read(file: TextFile, path: Path, like: Task | None) -> Reading:
    document = _document(file, path, like)
    with _parsing(path):
        name = _format_of(document, like)
        reading = FORMATS[name].read(document)
    warnings = list(reading.warnings)
    if not file.is_unicode:
        warnings.insert(0, f"The file is not UTF-8, and was read as {file.encoding}.")
    plan = reading.plan
    if plan:
        if not plan.tasks:  # which must never be taken to mean that all is done
            raise BadInput(
                f"{path}: no tasks found. A plan needs boxes (- [ ]), a table with Task and Status "
                f"columns, or stories. {' '.join(warnings[:3])}".strip()
            )
        warnings += verify_commands.plan_warnings(plan, path)
        warnings += _optional_warnings(plan)
        plan = _with_format(plan, name)
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"There are {len(warnings) - MAX_WARNINGS} more warnings."]
    return structs.replace(reading, plan=plan, warnings=tuple(warnings))


def _optional_warnings(plan: Plan) -> list[str]:
    names = [task.id for task in plan.tasks if task.optional and not task.is_closed]
    if not names:
        return []
    return [f"These tasks are optional, and run only with --all or --task: {listed(names, 10)}."]


def _with_format(plan: Plan, name: str) -> Plan:
    if name in _FIRST_FORMATS:
        return plan
    tasks = [structs.replace(task, format=task.format or name) for task in plan.tasks]
    return structs.replace(plan, tasks=tuple(tasks))


def _format_of(document: Document, like: Task | None) -> str:
    if like and like.format:
        return like.format.partition(":")[0]
    names: Iterable[str] = FORMATS
    if like:
        names = _FIRST_FORMATS
    return next(name for name in names if FORMATS[name].matches(document))


@contextlib.contextmanager
def _parsing(path: Path) -> Iterator[None]:
    """Name the file in a format's errors, and pause the garbage collector.

    Its passes over a long plan's objects grow faster than the plan does, and free nothing.
    """
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    finally:
        if was_collecting:
            gc.enable()
