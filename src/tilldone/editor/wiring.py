"""Put the hooks into an editor's project settings, and take them out again."""

import contextlib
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
    """Whether anything changed."""
    path = repo.root / FILES[editor]
    file = _load(path)
    settings = json.loads(file.raw) if file.raw.strip() else {}
    hooks = settings.get("hooks", {})
    wired = all(_entry(editor, event) in hooks.get(event, ()) for event in EVENTS[editor])
    if wired and len(list(_ours(settings))) == len(EVENTS[editor]):
        return False
    if not any(_ours(settings)):
        _original(repo, editor).unlink(missing_ok=True)
        if path.exists():
            write_atomic(_original(repo, editor), path.read_bytes())
    _save(path, file, _with_ours(editor, _without_ours(file.raw)))
    return True


def uninstall(repo: Repository, editor: str) -> bool:
    path, original = repo.root / FILES[editor], _original(repo, editor)
    file = _load(path)
    if (text := _without_ours(file.raw)) == file.raw:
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


def _entry(editor: str, event: str) -> dict[str, Any]:
    # -P keeps the project's own modules from shadowing ours.
    command = shlex.join([sys.executable, "-P", "-m", MODULE, editor, event])
    timeout = SECONDS.get(EVENTS[editor][event], OTHER_SECONDS)
    if editor == "cursor":
        limit = {"loop_limit": None} if event == "stop" else {}
        return {"command": command, "timeout": timeout, **limit}
    # The file may be committed, and a teammate who lacks this Python should see no errors.
    return {"hooks": [{"type": "command", "command": f"{command} || true", "timeout": timeout}]}


def _with_ours(editor: str, text: str) -> str:
    text = text if text.strip() else "{}\n"
    for key, value in {**({"version": 1} if editor == "cursor" else {}), "hooks": {}}.items():
        if key not in json.loads(text):
            text = json_text.added(text, [], value, key)
    for event in EVENTS[editor]:
        if event not in json.loads(text)["hooks"]:
            text = json_text.added(text, ["hooks"], [], event)
        text = json_text.added(text, ["hooks", event], _entry(editor, event))
    return text


def _without_ours(text: str) -> str:
    while text.strip() and (path := next(_ours(json.loads(text)), None)):
        text = json_text.removed(text, path)
    return text


def _ours(settings: dict[str, Any]) -> Iterator[json_text.Path]:
    """The path of each of our hooks, or of the outermost thing that holds nothing else."""
    events = settings.get("hooks", {})
    for event, entries in events.items():
        for index, entry in enumerate(entries if isinstance(entries, list) else ()):
            inner = entry.get("hooks") if isinstance(entry, dict) else None
            inner = inner if isinstance(inner, list) else [entry]
            for place, hook in enumerate(inner):
                if isinstance(hook, dict) and f" -m {MODULE} " in str(hook.get("command")):
                    if len(inner) > 1:
                        yield ["hooks", event, index, "hooks", place]
                    elif len(entries) > 1:
                        yield ["hooks", event, index]
                    else:
                        yield ["hooks", event] if len(events) > 1 else ["hooks"]


def _original(repo: Repository, editor: str) -> Path:
    return repo.git_dir / f"tilldone-{editor}-before.json"


def _load(path: Path) -> source.Source:
    file = source.load_or_empty(path)
    try:
        settings = json.loads(file.raw) if file.raw.strip() else {}
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"{path} is not valid JSON ({error}). Correct it; it is unchanged."
        ) from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    events = [event for editor in EVENTS.values() for event in editor]
    if not isinstance(hooks, dict) or any(type(hooks.get(e, [])) is not list for e in events):
        raise BadInput(
            f'{path} must be an object whose "hooks" maps each event to a list. '
            "Correct it; it is unchanged."
        )
    return file


def _save(path: Path, file: source.Source, text: str) -> None:
    with source.writing(path):
        path.parent.mkdir(exist_ok=True)
        write_atomic(path, file.bom + text.encode(file.encoding, "surrogateescape"))
