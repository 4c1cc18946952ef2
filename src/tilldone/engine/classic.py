"""Tell whether a request is for a classic loop, and give its task the list that ends it."""

import dataclasses
import os
import re
from pathlib import Path

from msgspec.structs import replace

from tilldone.engine.request import RunRequest
from tilldone.engine.steps.listing import items_of
from tilldone.errors import BadInput
from tilldone.formats import reader, source
from tilldone.formats.settings import NO_LIST
from tilldone.rules.task import Checklist, Task
from tilldone.rules.text import listed, one_line
from tilldone.system.excludes import OUR_FILES
from tilldone.system.git import is_ignored

MOST_NAMED = 200
_FILE_NAME = re.compile(r"[\w./@+-]{1,300}\.(?:md|markdown|txt|json|ya?ml)\b", re.I)
# Boxes in these are rules for every change, and not work to be done once.
_STANDING_RULES = re.compile(
    r"(?:readme|contributing|agents?|claude|gemini|pull_request_template)\.", re.I
)


def with_checklist(request: RunRequest) -> RunRequest:
    """Return the request with `until` settled: the list's path from the root, or no such setting.

    The flag applies to any work. The setting in tilldone.toml and the default apply only to a
    plain prompt, so that one project can have plans and one-off goals beside its loop.
    """
    saved = dict(request.saved)
    given = dict(request.given)
    until = given.pop("until", None)
    from_file = saved.pop("until", None)
    request = dataclasses.replace(request, saved=saved, given=given)
    is_prompt = _is_plain_prompt(request)
    if until is None and is_prompt:
        until = from_file
    if until is None and is_prompt:
        return _with_named_list(request)
    if until is None or until == NO_LIST:
        return request
    if request.picked or request.everything:
        raise BadInput("--task and --all choose among a plan's tasks. Leave them out with --until.")
    path = request.repo.root / request.repo.subdir / os.path.expanduser(until)
    return _as_classic(request, _checklist_at(request, path))


def _is_plain_prompt(request: RunRequest) -> bool:
    if not (isinstance(request.work, Task) and request.file and request.file.is_file()):
        return False
    return reader.read_file(request.file).format == "prompt"


def _as_classic(request: RunRequest, checklist: Checklist, *notes: str) -> RunRequest:
    """A goal or a task file stays what it is. Any other file is a prompt, given word for word."""
    task = request.work
    warnings = request.file_warnings
    if not isinstance(task, Task) or _is_plain_prompt(request):
        if not (request.file and request.file.is_file()):
            raise BadInput("--until goes with a prompt file or a goal. Give one, or leave it out.")
        title = f"Work through {one_line(checklist.path)}"
        task = Task(goal=source.load(request.file).text, title=title)
        warnings = ()  # they were about boxes and fields, which are now only text
    if all(item.status != "open" for item in checklist.items):
        notes += (f"Nothing in {checklist.path} is open. One worker runs, and may add to it.",)
    return dataclasses.replace(
        request,
        work=replace(task, checklist=checklist),
        given={**request.given, "until": checklist.path},
        file_warnings=(*warnings, *notes),
    )


def _checklist_at(request: RunRequest, path: Path) -> Checklist:
    """Read the list, or say why workers could not work through it."""
    root = request.repo.root
    real = Path(os.path.realpath(path))
    text = source.load(real).text
    if not real.is_relative_to(root):
        raise BadInput(f"{path} is outside the repository, so workers cannot edit it. Move it in.")
    name = str(real.relative_to(root))
    if request.file and real == Path(os.path.realpath(request.file)):
        raise BadInput(
            f"{name} is the prompt, which workers cannot change. Keep the list in another file."
        )
    if is_ignored(root, name) or name in OUR_FILES:
        raise BadInput(
            f"Git ignores {name}, so edits to it cannot be part of the work. "
            f"Add it with `git add --force {name}`, or move it."
        )
    items = items_of(text, name, [])
    if not items:
        raise BadInput(f"{name} has no items. Write each as a box (- [ ]), or as a story in JSON.")
    return Checklist(name, items)


def _with_named_list(request: RunRequest) -> RunRequest:
    """Loop on the one list that the prompt names. Otherwise the prompt is an ordinary task."""
    lists = _named_lists(request)
    if not lists:
        return request
    if len(lists) > 1:
        names = listed([path.name for path in lists])
        return _as_one_task(request, f"It names several lists ({names}); --until FILE picks one.")
    try:
        checklist = _checklist_at(request, lists[0])
    except BadInput as error:
        return _as_one_task(request, str(error))
    note = (
        f"The prompt names {checklist.path}, so it is given again and again until nothing there is "
        f"open. To run it as one task instead, pass --until {NO_LIST}."
    )
    return _as_classic(request, checklist, note)


def _as_one_task(request: RunRequest, why: str) -> RunRequest:
    note = f"The prompt is run as one task, and not until a list is done. {why}"
    return dataclasses.replace(request, file_warnings=(*request.file_warnings, note))


def _named_lists(request: RunRequest) -> list[Path]:
    """Find the lists that the prompt names. Where any is a plan, a spec with boxes is not one."""
    plans = []
    with_boxes = []
    for path in _named_files(request):
        try:
            if not items_of(source.load(path).text, path.name, []):
                continue
            is_plan = reader.read_file(path).plan is not None
        except BadInput:  # such as package.json
            continue
        if is_plan:
            plans.append(path)
        else:
            with_boxes.append(path)
    return plans or with_boxes


def _named_files(request: RunRequest) -> list[Path]:
    """List the files that the prompt names, from the user's folder, its own, or the root."""
    assert request.file is not None
    root = request.repo.root
    folders = (root / request.repo.subdir, request.file.parent, root)
    words = dict.fromkeys(_FILE_NAME.findall(source.load(request.file).text))
    found = []
    for word in list(words)[:MOST_NAMED]:
        spellings = (word, word.removeprefix("@"))  # "@" points at a file, or begins its name
        places = [folder / spelling for folder in folders for spelling in spellings]
        path = next(filter(os.path.isfile, places), None)
        if path and not _STANDING_RULES.match(path.name):
            found.append(path.resolve())
    return [path for path in dict.fromkeys(found) if path != request.file.resolve()]
