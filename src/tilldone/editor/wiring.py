"""Put the hooks into an editor's project settings, and take them out again."""

import contextlib
import itertools
import json
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tilldone.editor.hook import EVENTS
from tilldone.errors import BadInput
from tilldone.formats import json_text, source
from tilldone.system.files import write_atomic
from tilldone.system.repository import Repository

FILES = {"claude": ".claude/settings.json", "cursor": ".cursor/hooks.json"}
MODULE = "tilldone.editor.hook"
# A task can raise its limits after the hooks are installed, and the run keeps to its own. So the
# hooks that run verify and the judges get a day, and Cursor's cap of 5 follow-ups is lifted.
SECONDS = {"prompt": 86_400, "stop": 86_400}
OTHER_SECONDS = 30


def install(repo: Repository, editor: str) -> bool:
    """Add our hooks to the editor's settings. Returns whether anything changed."""
    path = repo.root / FILES[editor]
    file = _load(path)
    settings = _parse(file.raw)
    if _is_installed(editor, settings):
        return False
    if not any(_our_hooks(settings)):
        original = _original(repo, editor)
        original.unlink(missing_ok=True)
        if path.exists():
            write_atomic(original, file.data)
    _save(path, file, _with_ours(editor, _without_ours(file.raw)))
    return True


def uninstall(repo: Repository, editor: str) -> bool:
    """Take our hooks out of the editor's settings. Returns whether anything changed."""
    path = repo.root / FILES[editor]
    original = _original(repo, editor)
    file = _load(path)
    text = _without_ours(file.raw)
    if text == file.raw:
        return False
    # Only the original can tell an empty list or file of the user's from one that we made.
    before = _load(original).raw
    if original.exists() and _without_ours(_with_ours(editor, before)) == text:
        _save(path, file, before)
    elif json.loads(text) in ({}, {"version": 1}) and not path.is_symlink():
        path.unlink()
        with contextlib.suppress(OSError):
            path.parent.rmdir()
    else:
        _save(path, file, text)
    original.unlink(missing_ok=True)
    return True


def _is_installed(editor: str, settings: dict[str, Any]) -> bool:
    """Whether the settings hold today's hook for each event, and no other of ours."""
    hooks = settings.get("hooks", {})
    for event in EVENTS[editor]:
        if _registration(editor, event) not in hooks.get(event, ()):
            return False
    return len(list(_our_hooks(settings))) == len(EVENTS[editor])


def _registration(editor: str, event: str) -> dict[str, Any]:
    """What goes into the editor's list of hooks for one event."""
    # -P keeps the project's own modules from shadowing ours.
    command = shlex.join([sys.executable, "-P", "-m", MODULE, editor, event])
    timeout = SECONDS.get(EVENTS[editor][event], OTHER_SECONDS)
    if editor == "cursor":
        hook: dict[str, Any] = {"command": command, "timeout": timeout}
        if event == "stop":
            hook["loop_limit"] = None
        return hook
    # The file may be committed, and a teammate who lacks this Python should see no errors.
    return {"hooks": [{"type": "command", "command": f"{command} || true", "timeout": timeout}]}


def _with_ours(editor: str, text: str) -> str:
    if not text.strip():
        text = "{}\n"
    if editor == "cursor" and "version" not in json.loads(text):
        text = json_text.added(text, [], 1, "version")
    if "hooks" not in json.loads(text):
        text = json_text.added(text, [], {}, "hooks")
    for event in EVENTS[editor]:
        if event not in json.loads(text)["hooks"]:
            text = json_text.added(text, ["hooks"], [], event)
        text = json_text.added(text, ["hooks", event], _registration(editor, event))
    return text


def _without_ours(text: str) -> str:
    # Each removal shifts the indexes of the rest, so the text is parsed again.
    while path := next(_our_hooks(_parse(text)), None):
        text = json_text.removed(text, path)
    return text


def _our_hooks(settings: dict[str, Any]) -> Iterator[json_text.KeyPath]:
    """The path of each of our hooks, or of the outermost thing that holds nothing else."""
    events = settings.get("hooks", {})
    for event, registrations in events.items():
        if not isinstance(registrations, list):
            continue
        for index, registration in enumerate(registrations):
            hooks = _hooks_in(registration)
            for place, hook in enumerate(hooks):
                if not _is_ours(hook):
                    continue
                if len(hooks) > 1:
                    yield ["hooks", event, index, "hooks", place]
                elif len(registrations) > 1:
                    yield ["hooks", event, index]
                elif len(events) > 1:
                    yield ["hooks", event]
                else:
                    yield ["hooks"]


def _hooks_in(registration: object) -> list[object]:
    """Claude Code registers a list of hooks at a time, and Cursor a single one."""
    if isinstance(registration, dict) and isinstance(registration.get("hooks"), list):
        return list(registration["hooks"])
    return [registration]


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and f" -m {MODULE} " in str(hook.get("command"))


def _original(repo: Repository, editor: str) -> Path:
    """Where a copy of the settings from before our hooks is kept."""
    return repo.git_dir / f"tilldone-{editor}-before.json"


def _parse(text: str) -> Any:
    if not text.strip():
        return {}
    return json.loads(text)


def _load(path: Path) -> source.TextFile:
    """Load a settings file. Raises BadInput unless hooks can be added to it safely."""
    file = source.load_or_empty(path)
    try:
        settings = _parse(file.raw)
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"{path} is not valid JSON ({error}). Correct it; it is unchanged."
        ) from None
    if not _has_room_for_hooks(settings):
        raise BadInput(
            f'{path} must be an object whose "hooks" maps each event to a list. '
            "Correct it; it is unchanged."
        )
    return file


def _has_room_for_hooks(settings: object) -> bool:
    if not isinstance(settings, dict):
        return False
    hooks = settings.get("hooks", {})
    if not isinstance(hooks, dict):
        return False
    events = itertools.chain.from_iterable(EVENTS.values())
    return all(isinstance(hooks.get(event, []), list) for event in events)


def _save(path: Path, file: source.TextFile, text: str) -> None:
    with source.writing(path):
        path.parent.mkdir(exist_ok=True)
        write_atomic(path, file.bom + text.encode(file.encoding))
