"""Tell which format a file is in, read it, and write a status back into it."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import structs

from tilldone.errors import BadInput
from tilldone.formats import guardrails, markdown_plan, prd, source, task_file, verify_commands
from tilldone.formats.format import Document, Format, Reading, StatusChange
from tilldone.formats.source import Edit, TextFile
from tilldone.rules.task import Mark, Task
from tilldone.rules.text import one_line
from tilldone.system.files import write_atomic

# The first format that matches a file reads it.
FORMATS: tuple[Format, ...] = (
    guardrails,
    prd,
    markdown_plan,
    task_file,  # matches any text, so it stays last
)

MAX_WARNINGS = 200
MAX_NOTE = 200
_WRITE_ATTEMPTS = 5


def read_file(path: Path, like: Task | None = None) -> Reading:
    return _read(source.load(path), path)


def read_text(text: str, name: str) -> Reading:
    """Read text as if it were a file of that name."""
    return _read(source.decode(text.encode(errors="replace"), name), Path(name))


def mark(
    path: Path,
    task: Task,
    status: Mark | None,
    note: str = "",
    only_if: Callable[[Task], bool] | None = None,
) -> bool:
    """Write a task's status and change no other byte. This is `TaskSource.mark` for a file."""
    change = StatusChange(task, status, one_line(note, MAX_NOTE), only_if)
    for _ in range(_WRITE_ATTEMPTS):
        if not path.exists():
            return False
        file = source.load(path)
        edits = _edits(Document(path, file.text), change)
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


def _edits(document: Document, change: StatusChange) -> list[Edit] | None:
    if not document.text.strip():
        return None
    with _parsing(document.path):
        return _format_of(document).edit(document, change)


def _read(file: TextFile, path: Path) -> Reading:
    document = Document(path, file.text)
    with _parsing(path):
        reading = _format_of(document).read(document)
    warnings = list(reading.warnings)
    if not file.is_unicode:
        warnings.insert(0, f"The file is not UTF-8, and was read as {file.encoding}.")
    if reading.plan:
        if not reading.plan.tasks:  # which must never be taken to mean that all is done
            raise BadInput(
                f"{path}: no tasks found. A plan needs boxes (- [ ]), a table with Task and Status "
                f"columns, or stories. {' '.join(warnings[:3])}".strip()
            )
        warnings += verify_commands.plan_warnings(reading.plan, path)
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"There are {len(warnings) - MAX_WARNINGS} more warnings."]
    return structs.replace(reading, warnings=tuple(warnings))


def _format_of(document: Document) -> Format:
    return next(candidate for candidate in FORMATS if candidate.matches(document))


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
