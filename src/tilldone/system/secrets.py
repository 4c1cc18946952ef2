"""Mask the secrets that we know of: the environment's keys, tokens and passwords."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

MASK = "***"
SHORTEST = 8
CHUNK = 2**20  # also the most that is read of a .env file
_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|WEBHOOK)S?(?![A-Z])"
    r"|(?<![A-Z])(PAT|PASS|PWD|AUTH|AUTHORIZATION|DSN|COOKIE)\d*$"
)
_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|NAME|TYPE|HEADER|STORE|COMMAND)$|^GIT_CONFIG_KEY")
_TRIVIAL = re.compile(
    r"\d{1,11}|(.)\1*|password|changeme|postgres|development|production|localhost|disabled"
    r"|required|optional|undefined|placeholder",
    re.I,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]{0,200}:([^/@\s]{1,500})@")
_ASSIGNMENT = re.compile(r"""^(?:export )?(\w+) ?= ?(?:"([^"]*)"|'([^']*)'|(\S*))""", re.M)
# Names of things that programs look up. A cache's "key" may well be a commit's hash.
_NEVER_TEXT = {"type", "id", "commit", "tree", "base", "accepted_commit", "branch", "worktree"}

_learned: set[str] = set()


def learn(values: Iterable[str]) -> None:
    _learned.update(values)


def learn_file(path: Path) -> None:
    """From a file of NAME=value lines."""
    if path.is_file():
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            found = _ASSIGNMENT.findall(file.read(CHUNK))
            learn(_secrets_among((name, "".join(value)) for name, *value in found))


def known() -> tuple[str, ...]:
    """In each spelling that a log may hold, the longest first."""
    return _known(tuple(os.environ.items()), frozenset(_learned))


def mask(text: str) -> str:
    return _mask(text, known())


def masked(value: Any, is_text: Callable[[str], bool] = lambda _: True) -> Any:
    """JSON data with its strings masked, where `is_text` holds for the nearest key."""

    def walk(item: Any, key: str) -> Any:
        if isinstance(item, dict):
            return {name: walk(each, name) for name, each in item.items()}
        if isinstance(item, list | tuple):
            return [walk(each, key) for each in item]
        wanted = isinstance(item, str) and key not in _NEVER_TEXT and is_text(key)
        return _mask(item, secrets) if wanted else item

    return walk(value, "") if (secrets := known()) else value


class LogMasker:
    """Overwrites secrets with as many stars, so a file's writer and readers keep their places."""

    def __init__(self, path: Path) -> None:
        self._path, self._done = path, 0
        self._secrets = [secret.encode(errors="replace") for secret in known()]

    def keep_up(self, end: int = 2**62) -> None:
        """With a command that is running: so much at a time that its timeout is not held up."""
        self.advance(min(end, self._done + 8 * CHUNK))

    def advance(self, end: int = 2**62) -> None:
        """Mask what is new, up to this offset."""
        if not self._secrets or self._path.is_symlink() or not self._path.is_file():
            return
        overlap = max(map(len, self._secrets))
        with contextlib.suppress(OSError), open(self._path, "r+b", buffering=0) as file:
            end = min(end, os.fstat(file.fileno()).st_size)
            while self._done < end:
                start, stop = max(0, self._done - overlap), min(end, self._done + CHUNK)
                data = clean = os.pread(file.fileno(), stop - start, start)
                for secret in self._secrets:
                    clean = clean.replace(secret, b"*" * len(secret))
                if clean != data:
                    os.pwrite(file.fileno(), clean, start)
                self._done = stop


def _mask(text: str, secrets: tuple[str, ...]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    for secret in secrets:  # text that was cut to size may begin or end inside one
        if secret[:SHORTEST] in text or secret[-SHORTEST:] in text:
            text = "…".join(_mask_ends(part, secret) for part in text.split("…"))
    return text


def _mask_ends(text: str, secret: str) -> str:
    start = text.find(secret[:SHORTEST], max(0, len(text) - len(secret)))
    if start >= 0 and secret.startswith(text[start:]):
        text = text[:start] + MASK
    end = text.rfind(secret[-SHORTEST:], 0, len(secret)) + SHORTEST
    return MASK + text[end:] if end >= SHORTEST and secret.endswith(text[:end]) else text


@functools.lru_cache(maxsize=1)
def _known(environment: tuple[tuple[str, str], ...], learned: frozenset[str]) -> tuple[str, ...]:
    found = set()
    for value in (*_secrets_among(environment), *learned):
        lines = [line for line in value.splitlines() if len(line) >= 2 * SHORTEST]
        for part in (value.strip(), *lines):
            if len(part) >= SHORTEST and not _TRIVIAL.fullmatch(part):
                found |= {part, json.dumps(part)[1:-1], quote(part, safe="", errors="replace")}
    return tuple(sorted(found, key=lambda secret: (-len(secret), secret)))


def _secrets_among(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in variables:
        yield from _URL_PASSWORD.findall(value)
        is_path = value.startswith(("/", "./", "~/")) and os.path.exists(os.path.expanduser(value))
        if _NAME.search(name.upper()) and not (is_path or _ABOUT_A_SECRET.search(name.upper())):
            yield value
            yield value.removeprefix("Bearer ")
