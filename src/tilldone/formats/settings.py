"""Read settings from flags, from the Python API and from tilldone.toml, all in one way."""

import difflib
import math
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tilldone.errors import BadInput
from tilldone.formats import decoding
from tilldone.rules import quantities
from tilldone.rules.commands import is_blank
from tilldone.rules.text import encodable, one_line

FILE_NAME = "tilldone.toml"
SIZE_LIMIT = 2**20
NO_LIST = "none"  # as the value of `until`


# Each reader returns the value for `Settings`, or raises ValueError with what it wants instead.
Reader = Callable[[object], object]

_PROMISE_TAG = re.compile(r"</?promise>", re.I)
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=[1-9]),(?=\d{3}\b)|(?<=\d\d),(?=\d{3}\b)")
_PATHS_FROM_FILE = ("worker_persona", "judge_persona", "learnings", "progress_doc", "prompts")


def _text(value: object) -> str:
    if isinstance(value, Path):
        value = str(value)
    if not isinstance(value, str):
        raise ValueError("some text")
    if encodable(value) != value:
        raise ValueError("text in your locale's encoding, or set LC_ALL=C.UTF-8")
    if not value.strip() or "\0" in value:
        raise ValueError("some text")
    return value


def _path(value: object) -> str:
    text = _text(value)
    if os.path.expanduser(text).startswith("~"):
        raise ValueError("a path; this one begins with the home of an unknown user")
    return text


def _command(value: object) -> str:
    if isinstance(value, str) and not is_blank(value):
        return _text(value)
    raise ValueError("a shell command; one that is empty or only a comment would pass any work")


def _texts(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [value]
    if not isinstance(value, list | tuple):
        raise ValueError("a list of texts")
    for item in value:
        if not isinstance(item, str) or "\0" in item:
            raise ValueError("a list of texts")
    return tuple(value)


def _switch(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise ValueError("true or false")


def _promise(value: object) -> str:
    text = _PROMISE_TAG.sub("", _text(value)).strip()
    if _LETTER_OR_DIGIT.search(text) and len(text) <= 4000:
        return text
    raise ValueError("a word or a sentence")


def _measuring_command(value: object) -> str:
    if isinstance(value, str) and not is_blank(value):
        return _text(value)
    raise ValueError("a shell command that prints a number")


def _number(value: object) -> float:
    try:
        number = float(_THOUSANDS_SEPARATOR.sub("", str(value)))
    except ValueError:
        number = math.nan
    if math.isfinite(number):
        return number
    raise ValueError("a number with no unit, such as 0.25")


def _on_mismatch(value: object) -> object:
    if value in ("stop", "continue"):
        return value
    raise ValueError('"stop" or "continue"')


def _each(read: Reader, names: str) -> dict[str, Reader]:
    return dict.fromkeys(names.split(), read)


READERS = {
    **_each(_text, "agent model judge judge_model escalate fallback"),
    **_each(_path, "until runs_dir worker_persona judge_persona learnings progress_doc prompts"),
    **_each(_command, "agent_cmd verify holdout setup"),
    **_each(_texts, "agent_args protect allow copy notify"),
    **_each(_switch, "fierce no_gate sandbox in_place"),
    **_each(quantities.parse_duration, "max_time max_wait recheck_time"),
    **_each(quantities.parse_duration, "timeout verify_timeout idle_timeout"),
    **_each(quantities.parse_count, "max_iterations jobs patience"),
    **_each(_measuring_command, "minimize maximize"),
    "target": _number,
    "budget": quantities.parse_tokens,
    "max_cost": quantities.parse_money,
    "rotate_at": quantities.parse_threshold,
    "promise": _promise,
    "on_mismatch": _on_mismatch,
}
_FLAG_NAMES = {"max_iterations": "max_iter", "agent_args": "agent_arg"}
_SETTING_OF_FLAG = {short: name for name, short in _FLAG_NAMES.items()}


def flag(name: str) -> str:
    """The command-line flag of a setting."""
    return "--" + _FLAG_NAMES.get(name, name).replace("_", "-")


def checked(values: Mapping[str, object], label: Callable[[str], str] = flag) -> dict[str, Any]:
    """Validate the values that were given, and return them by their names in `Settings`.

    A key may be spelled like its flag. `label` says how an error message names a key.
    """
    settings = {}
    for key, value in values.items():
        name = _setting_name(key, label)
        if value is None:
            continue
        try:
            settings[name] = READERS[name](value)
        except ValueError as wanted:
            given = one_line(repr(value), 60)
            raise BadInput(f"{label(key)} cannot be {given}. Give {wanted}.") from None
    for one, other in (("agent", "agent_cmd"), ("minimize", "maximize")):
        if one in settings and other in settings:
            raise BadInput(f"Give {label(one)} or {label(other)}, not both.")
    return settings


def _setting_name(key: str, label: Callable[[str], str]) -> str:
    name = key.replace("-", "_").lower()
    name = _SETTING_OF_FLAG.get(name, name)
    if name in READERS:
        return name
    fix = "`tilldone run --help` lists them."
    if close := difflib.get_close_matches(name, [*READERS, *_SETTING_OF_FLAG], 1):
        fix = f"Did you mean {close[0]}?"
    raise BadInput(f"{label(key)} is not a setting. {fix}")


def find_file(folder: Path, root: Path) -> Path | None:
    """The nearest settings file, from a folder up to the repository's root."""
    for place in (folder, *folder.parents):
        if place.is_relative_to(root) and (place / FILE_NAME).exists():
            return place / FILE_NAME
    return None


def read_file(path: Path) -> dict[str, Any]:
    """The settings in a file. The paths that it gives are taken from its own folder."""
    try:
        values = tomllib.loads(_file_text(path))
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(
            f'{path} cannot be read: {error}. Correct it; a line looks like: verify = "pytest -q"'
        ) from None
    settings = checked(values, lambda key: f"`{key}` in {path}")
    for name in _PATHS_FROM_FILE:
        if name in settings:
            settings[name] = str(path.parent / os.path.expanduser(settings[name]))
    if settings.get("until", NO_LIST) != NO_LIST:
        settings["until"] = str(path.parent / os.path.expanduser(settings["until"]))
    return settings


def _file_text(path: Path) -> str:
    if not path.is_file():  # opening a pipe would wait for ever
        raise ValueError("it is not a file")
    with open(path, "rb") as file:
        data = file.read(SIZE_LIMIT + 1)
    if len(data) > SIZE_LIMIT:
        raise ValueError("it is over 1 MB")
    decoded = decoding.decode(data)
    # The file holds commands and paths, which must not rest on a guess at a code page.
    if decoded is None or not decoded.encoding.startswith("utf"):
        raise ValueError("it is not UTF-8 text")
    return decoded.text
