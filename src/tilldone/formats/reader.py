"""Tell which format a file is in, read it, and write a status back into it."""

import gc
import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, structs

from tilldone.errors import BadInput
from tilldone.formats import (
    drafts,
    fields,
    front_matter,
    guardrails,
    markdown,
    markdown_plan,
    markers,
    prd,
    source,
    task_file,
)
from tilldone.formats.fields import Entry
from tilldone.formats.markdown import Mark
from tilldone.formats.source import Edit
from tilldone.rules.commands import is_blank
from tilldone.rules.task import Plan, Sign, Task
from tilldone.rules.text import one_line
from tilldone.system.files import write_atomic

MAX_WARNINGS = 200

_TASK_NAME = re.compile(r"ralph[-_ ]?task", re.I)
_PLAN_NAME = re.compile(r"^plans\.|fix[-_]plan|implementation[-_]plan|^tasks\.", re.I)
_PLAN_WORD = re.compile(r"(?i)(?<![a-z])(?:plans?|tasks|todos?|backlog|checklist)(?![a-z])")
_SIGNS_NAME = re.compile(r"(?i)(?:ralph.)?guardrails\.")
_SIGNS_TITLE = re.compile(r"(?i)\s*+#++ (?:(?:ralph )?guardrails|signs?\b)")
_SIGN = re.compile(r"(?i)# sign:")
_JSON = re.compile(r'\s*+(?:\[\s*+)?\{\s*+"')
_HOME = re.compile(r"^\$\{?HOME\}?")
_ABSOLUTE = re.compile(r"/|~|\$\{?HOME\b|[A-Za-z]:[\\/]")
_STARTS_WITH_CD = re.compile(r"[\s(]*+cd\s")
# The folder that cd or pushd names: in double quotes, in single quotes, or bare.
_CD = re.compile(
    r"""\b(?:cd|pushd)\s++(?:--\s++)?(?:"([^"]++)"|'([^']++)'|((?:\\.|[^\s;&|)])++))"""
)


class Reading(Struct, frozen=True, kw_only=True):
    format: str  # ralph_task, prompt, plans_md, checklist, prd_json or guardrails
    task: Task | None = None
    plan: Plan | None = None
    signs: tuple[Sign, ...] = ()
    warnings: tuple[str, ...] = ()


def read_file(path: Path) -> Reading:
    return _read(source.load(path), path)[0]


def read_text(text: str, name: str) -> Reading:
    """Read a draft as if it were a file of that name."""
    return _read(source.decode(text.encode(errors="replace"), name), Path(name))[0]


def shows(task: Task, status: Mark, note: str = "") -> bool:
    """Whether a task's status, as it was read, is just what `mark` writes for these."""
    if task.status != ("skip" if status == "blocked" else status):
        return False
    ours = markers.written(status, one_line(note, 200)).removeprefix("cc:")
    there = ours if task.marker is None else task.marker.removeprefix("cc:")
    # A character that the file's encoding lacks was written as a question mark.
    return len(there) == len(ours) and all(a in (b, "?") for a, b in zip(there, ours, strict=True))


def mark(
    path: Path,
    task: Task,
    status: Mark | None,
    note: str = "",
    only_if: Callable[[Task], bool] | None = None,
) -> bool:
    """Write the task's status and no other byte. False if the file no longer holds the task.

    No status puts back what `task` was read with. `only_if` is given a plan's task as it is now.
    Raises BadInput if the file can no longer be read, or cannot be written.
    """
    for _ in range(5):
        if not path.exists() or not (file := source.load(path)).raw.strip():
            return False
        edits = _edits(file, path, task, status, one_line(note, 200), only_if)
        if not edits:
            return edits is not None
        if source.load(path) == file:  # else the user saved it while it was being parsed
            with source.writing(path):
                write_atomic(path, file.edited(edits))
            return True
    raise BadInput(f"{path} keeps changing, so it was not marked. Stop what is writing to it.")


def _edits(
    file: source.Source,
    path: Path,
    task: Task,
    status: Mark | None,
    note: str,
    only_if: Callable[[Task], bool] | None,
) -> list[Edit] | None:
    try:
        reading, entries = _read(file, path)
    except _NoTasks:
        return None
    if task.id:
        if not (entry := _find(entries, task)):
            return None
        if only_if and not only_if(entry.task):
            return []
        if status is None and entry.restored:
            return entry.restored(task)
        return entry.edits(status or "open", note)
    if not reading.task:
        return None
    ticks = task_file.ticks(markdown.scan(front_matter.read(file.text, []).body, []), task)
    if ticks is None and reading.task.title != task.title:
        return None
    return (ticks or []) if status == "done" else []


def _find(entries: list[Entry], task: Task) -> Entry | None:
    """The same task in a file that may have been edited. A position alone proves nothing."""
    tests: tuple[Callable[[Task], bool], ...] = (
        lambda other: other.id == task.id and other.goal == task.goal,
        lambda other: other.goal == task.goal and other.status != "done",  # renumbered
        lambda other: other.id == task.id and other.title == task.title,  # moved, or added to
        lambda other: other.id == task.id and _reworded(task, other),
    )
    for test in tests:
        found = [entry for entry in entries if test(entry.task)]
        if len(found) > 1:
            found = [entry for entry in found if entry.task.status != "done"]
        if len(found) == 1:
            return found[0]
    return None


def _reworded(old: Task, new: Task) -> bool:
    """Whether a task under the same id is still the same work, and not another that took the id."""
    before, after = (set(re.findall(r"[a-z\d]+|\w", task.title.casefold())) for task in (old, new))
    same_end = old.promise is not None and old.promise == new.promise
    return before <= after or (
        (same_end or after <= before) and 2 * len(before & after) >= len(before)
    )


class _NoTasks(BadInput):
    """A plan with nothing in it. That is never taken to mean that all is done."""


def _read(file: source.Source, path: Path) -> tuple[Reading, list[Entry]]:
    warnings = [f"The file is not UTF-8, and was read as {file.guessed}."] if file.guessed else []
    collecting = gc.isenabled()
    gc.disable()  # its passes over a long plan's objects grow faster than the plan, and free none
    try:
        reading, entries = _parse(file.text, path, warnings)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    finally:
        if collecting:
            gc.enable()
    if reading.plan:
        if not entries:
            raise _NoTasks(
                f"{path}: no tasks found. A plan needs boxes (- [ ]), a table with Task and Status "
                f"columns, or stories. {' '.join(warnings[:3])}".strip()
            )
        warnings += _command_warnings(reading.plan.verify, "", path)
        for task in reading.plan.tasks:
            if task.status != "done":
                warnings += _command_warnings(task.verify, f"line {task.line}: ", path)
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"There are {len(warnings) - MAX_WARNINGS} more warnings."]
    return structs.replace(reading, warnings=tuple(warnings)), entries


def _parse(text: str, path: Path, warnings: list[str]) -> tuple[Reading, list[Entry]]:
    name = one_line(path.name, 255)
    if _SIGNS_NAME.match(name) or (
        _SIGNS_TITLE.match(text) and _SIGN.search(text) and not _TASK_NAME.search(name)
    ):
        return Reading(format="guardrails", signs=guardrails.parse_signs(text)), []
    if not text.strip():
        raise BadInput("the file is empty. Write the task in it.")
    suffix = path.suffix.lower()
    if suffix == ".json" or (suffix != ".md" and _JSON.match(text)):
        plan, entries = prd.read(text, name, warnings)
        return Reading(format="prd_json", plan=plan), entries
    matter = front_matter.read(text, warnings)
    lines = markdown.scan(matter.body, warnings)
    is_task = bool(_TASK_NAME.search(name) or (matter.found and not _PLAN_NAME.search(name)))
    if not is_task and _is_plan(name, (found := markdown_plan.Reader(lines, [])).drafts):
        warnings += found.warnings
        if matter.criteria:
            warnings.append("completion_criteria is not used in a plan. Make them tasks.")
        entries = drafts.entries(found.drafts, name, matter.max_iterations, warnings)
        plan = Plan(
            tasks=tuple(entry.task for entry in entries),
            verify=fields.all_of(
                [matter.verify, *found.commands] if matter.verify else found.commands
            ),
            order=drafts.order(found.drafts),
        )
        is_table = name.lower().startswith("plans") or any(draft.row for draft in found.drafts)
        return Reading(format="plans_md" if is_table else "checklist", plan=plan), entries
    task = task_file.read(matter, lines, warnings)
    warnings += _command_warnings(task.verify, f"line {matter.verify_line}: ", path)
    if task.criteria and not is_task:
        warnings.append(
            "This is a plain prompt, so its boxes are criteria of one task. "
            "To run each box as a task, name the file tasks.md."
        )
    return Reading(format="ralph_task" if is_task else "prompt", task=task), []


def _is_plan(name: str, found: list[drafts.Draft]) -> bool:
    if _PLAN_NAME.search(name) or (found and _PLAN_WORD.search(name)):
        return True
    return any(
        (item.row and item.row.status) or (item.box and item.marker) or item.group is not None
        for item in found
    )


def _command_warnings(command: str | None, place: str, path: Path) -> list[str]:
    if command is None:
        return []
    if is_blank(command):
        return [f"{place}the verify command is empty or only a comment. Write a real one."]
    targets = ["".join(found).replace("\\ ", " ") for found in _CD.findall(command)]
    return [
        f"{place}the verify command has cd to the absolute path {one_line(target, 200)}, "
        "so it would test that folder and not the run's worktree. Use a relative path."
        for index, target in enumerate(targets[:20])
        if _ABSOLUTE.match(target)
        and ((index == 0 and _STARTS_WITH_CD.match(command)) or _in_checkout(target, path))
    ]


def _in_checkout(target: str, path: Path) -> bool:
    folders = path.absolute().parents
    root = next((folder for folder in folders if os.path.exists(folder / ".git")), folders[0])
    target = os.path.expanduser(_HOME.sub("~", target.replace("\0", "")))
    return Path(os.path.realpath(target[:4096])).is_relative_to(os.path.realpath(root))
