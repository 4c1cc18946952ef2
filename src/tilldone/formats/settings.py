"""Read settings from flags, from the Python API and from tilldone.toml, all in one way."""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tilldone.errors import BadInput
from tilldone.rules import quantities
from tilldone.rules.commands import is_blank
from tilldone.rules.text import encodable, one_line

FILE_NAME = "tilldone.toml"
SIZE_LIMIT = 2**20


def _text(value: object) -> str:
    text = str(value) if isinstance(value, Path) else value
    if isinstance(text, str) and encodable(text) != text:
        raise ValueError("text in your locale's encoding, or set LC_ALL=C.UTF-8")
    if isinstance(text, str) and text.strip() and "\0" not in text:
        return text
    raise ValueError("some text")


def _path(value: object) -> str:
    if os.path.expanduser(text := _text(value)).startswith("~"):
        raise ValueError("a path; this one begins with the home of an unknown user")
    return text


def _command(value: object) -> str:
    if isinstance(value, str) and not is_blank(value):
        return _text(value)
    raise ValueError("a shell command; one that is empty or only a comment would pass any work")


def _texts(value: object) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value
    if isinstance(items, list | tuple) and all(isinstance(i, str) and "\0" not in i for i in items):
        return tuple(items)
    raise ValueError("a list of texts")


def _switch(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise ValueError("true or false")


def _promise(value: object) -> str:
    text = re.sub(r"</?promise>", "", _text(value), flags=re.I).strip()
    if re.search(r"[^\W_]", text) and len(text) <= 4000:
        return text
    raise ValueError("a word or a sentence")


def _on_mismatch(value: object) -> object:
    if value in ("stop", "continue"):
        return value
    raise ValueError('"stop" or "continue"')


def _each(read: Callable[[object], object], names: str) -> dict[str, Callable[[object], object]]:
    return dict.fromkeys(names.split(), read)


READERS = {
    **_each(_text, "agent model judge judge_model escalate fallback"),
    **_each(_path, "runs_dir worker_persona judge_persona learnings progress_doc prompts"),
    **_each(_command, "agent_cmd verify holdout setup"),
    **_each(_texts, "agent_args protect allow copy notify"),
    **_each(_switch, "fierce no_gate sandbox in_place"),
    **_each(quantities.parse_duration, "max_time timeout verify_timeout max_wait recheck_time"),
    **_each(quantities.parse_count, "max_iterations jobs"),
    "budget": quantities.parse_tokens,
    "max_cost": quantities.parse_money,
    "rotate_at": quantities.parse_threshold,
    "promise": _promise,
    "on_mismatch": _on_mismatch,
}
_FLAG_NAMES = {"max_iterations": "max_iter", "agent_args": "agent_arg"}


def flag(name: str) -> str:
    return "--" + _FLAG_NAMES.get(name, name).replace("_", "-")


def checked(values: Mapping[str, object], label: Callable[[str], str] = flag) -> dict[str, Any]:
    """The values that were given, by their names in `Settings`. A flag's spelling is fine too."""
    spellings = {short: name for name, short in _FLAG_NAMES.items()}
    settings = {}
    for key, value in values.items():
        name = key.replace("-", "_").lower()
        name = spellings.get(name, name)
        if name not in READERS:
            close = difflib.get_close_matches(name, [*READERS, *spellings], 1)
            fix = f"Did you mean {close[0]}?" if close else "`tilldone run --help` lists them."
            raise BadInput(f"{label(key)} is not a setting. {fix}")
        if value is not None:
            try:
                settings[name] = READERS[name](value)
            except ValueError as wanted:
                given = one_line(repr(value), 60)
                raise BadInput(f"{label(key)} cannot be {given}. Give {wanted}.") from None
    if "agent" in settings and "agent_cmd" in settings:
        raise BadInput(f"Give {label('agent')} or {label('agent_cmd')}, not both.")
    return settings


def find_file(folder: Path, root: Path) -> Path | None:
    """The nearest settings file, from a folder up to the repository's root."""
    places = (
        place / FILE_NAME for place in (folder, *folder.parents) if place.is_relative_to(root)
    )
    return next((path for path in places if path.exists()), None)


def read_file(path: Path) -> dict[str, Any]:
    try:
        if not path.is_file():  # opening a pipe would wait for ever
            raise ValueError("it is not a file")
        with open(path, "rb") as file:
            data = file.read(SIZE_LIMIT + 1)
        if len(data) > SIZE_LIMIT:
            raise ValueError("it is over 1 MB")
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        values = tomllib.loads(data.decode(encoding))
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(
            f'{path} cannot be read: {error}. Correct it; a line looks like: verify = "pytest -q"'
        ) from None
    settings = checked(values, lambda key: f"`{key}` in {path}")
    for name in ("worker_persona", "judge_persona", "learnings", "progress_doc", "prompts"):
        if name in settings:
            settings[name] = str(path.parent / os.path.expanduser(settings[name]))
    return settings
