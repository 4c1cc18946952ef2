"""Read an agent program's own settings. A file that is missing or broken counts as empty.

The program reads the same file a moment later, and says better than we could what is wrong with it.
"""

import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Table = dict[str, Any]

# Each matches a string first, so that nothing inside one is taken for the rest of the pattern.
_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[]}])", re.DOTALL)


def parse_json(text: str) -> Any:
    """The value of JSON that may have comments and trailing commas. None if it is broken."""
    plain = _LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text))
    try:
        return json.loads(plain)
    except (ValueError, RecursionError):
        return None


def read_json(path: Path) -> Any:
    return parse_json(_text_of(path))


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(_text_of(path))
    except (ValueError, RecursionError):
        return {}


def value_at(settings: object, *keys: str) -> Any:
    """The value under these nested keys, or None."""
    for key in keys:
        if not isinstance(settings, dict):
            return None
        settings = settings.get(key)
    return settings


def table_at(settings: object, *keys: str) -> Table:
    """The table under these nested keys, or an empty one."""
    value = value_at(settings, *keys)
    if isinstance(value, dict):
        return value
    return {}


def last_value(layers: Iterable[object], *keys: str) -> Any:
    """The value in the last layer of settings that has one, or None."""
    values = [value_at(layer, *keys) for layer in layers]
    return next((value for value in reversed(values) if value is not None), None)


def _text_of(path: Path) -> str:
    try:
        if path.is_file():  # reading a pipe would never end
            return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        pass
    return ""
