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
SHORTEST = 8  # a shorter value is never masked
CHUNK = 2**20  # also the most that is read of a .env file
# The names of variables that hold a secret, and of those that only say where or what one is.
_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|WEBHOOK)S?(?![A-Z])"
    r"|(?<![A-Z])(PAT|PASS|PWD|AUTH|AUTHORIZATION|DSN|COOKIE)\d*$"
)
_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|NAME|TYPE|HEADER|STORE|COMMAND)$|^GIT_CONFIG_KEY")
# Values so common that masking them would spoil ordinary text.
_TRIVIAL = re.compile(
    r"\d{1,11}|(.)\1*|password|changeme|postgres|development|production|localhost|disabled"
    r"|required|optional|undefined|placeholder",
    re.I,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]{0,200}:([^/@\s]{1,500})@")
_ASSIGNMENT = re.compile(r"""^(?:export )?(\w+) ?= ?(?:"([^"]*)"|'([^']*)'|(\S*))""", re.M)
# Names of things that programs look up. A cache's "key" may well be a commit's hash.
_NEVER_TEXT = {"type", "id", "commit", "tree", "base", "accepted_commit", "branch", "worktree"}

_END_OF_FILE = 2**62

_learned: set[str] = set()


def learn(values: Iterable[str]) -> None:
    """Treat these values as secrets from now on."""
    _learned.update(values)


def learn_file(path: Path) -> None:
    """Learn the secrets in a file of NAME=value lines."""
    if path.is_file():
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            found = _ASSIGNMENT.findall(file.read(CHUNK))
            learn(_secrets_among((name, "".join(value)) for name, *value in found))


def known() -> tuple[str, ...]:
    """The secrets, in each spelling that a log may hold, the longest first."""
    return _known(tuple(os.environ.items()), frozenset(_learned))


def variable_names() -> tuple[str, ...]:
    """The names of this process's variables that hold a secret."""
    names = []
    for name, value in os.environ.items():
        if any(map(_is_worth_masking, _secrets_among([(name, value)]))):
            names.append(name)
    return tuple(sorted(names))


def mask(text: str) -> str:
    """The text, with three stars for each known secret."""
    return _mask(text, known())


def masked(value: Any, is_text: Callable[[str], bool] = lambda _: True) -> Any:
    """JSON data with its strings masked, where `is_text` holds for the nearest key."""
    secrets = known()
    if not secrets:
        return value

    def walk(item: Any, key: str) -> Any:
        if isinstance(item, dict):
            return {name: walk(each, name) for name, each in item.items()}
        if isinstance(item, list | tuple):
            return [walk(each, key) for each in item]
        if isinstance(item, str) and key not in _NEVER_TEXT and is_text(key):
            return _mask(item, secrets)
        return item

    return walk(value, "")


class LogMasker:
    """Overwrites secrets with as many stars, so a file's writer and readers keep their places."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._done = 0  # the offset up to which the file is masked
        self._secrets = [secret.encode(errors="replace") for secret in known()]

    def keep_up(self, end: int = _END_OF_FILE) -> None:
        """Mask a bounded part of what is new, so that a command's timeout is not held up."""
        self.advance(min(end, self._done + 8 * CHUNK))

    def advance(self, end: int = _END_OF_FILE) -> None:
        """Mask what is new, up to this offset."""
        if not self._secrets or self._path.is_symlink() or not self._path.is_file():
            return
        overlap = max(map(len, self._secrets))
        with contextlib.suppress(OSError), open(self._path, "r+b", buffering=0) as file:
            end = min(end, os.fstat(file.fileno()).st_size)
            while self._done < end:
                start = max(0, self._done - overlap)  # a secret may lie across two chunks
                stop = min(end, self._done + CHUNK)
                data = os.pread(file.fileno(), stop - start, start)
                clean = data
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
    """Mask the start of a secret at the end of the text, and its end at the start."""
    start = text.find(secret[:SHORTEST], max(0, len(text) - len(secret)))
    if start >= 0 and secret.startswith(text[start:]):
        text = text[:start] + MASK
    end = text.rfind(secret[-SHORTEST:], 0, len(secret)) + SHORTEST
    if end >= SHORTEST and secret.endswith(text[:end]):
        text = MASK + text[end:]
    return text


@functools.lru_cache(maxsize=1)
def _known(environment: tuple[tuple[str, str], ...], learned: frozenset[str]) -> tuple[str, ...]:
    """Each secret and each long line of one: as it is, escaped for JSON, and for a URL."""
    found = set()
    for value in (*_secrets_among(environment), *learned):
        lines = [line for line in value.splitlines() if len(line) >= 2 * SHORTEST]
        for part in (value.strip(), *lines):
            if _is_worth_masking(part):
                found |= {part, json.dumps(part)[1:-1], quote(part, safe="", errors="replace")}
    return tuple(sorted(found, key=lambda secret: (-len(secret), secret)))


def _is_worth_masking(value: str) -> bool:
    return len(value) >= SHORTEST and not _TRIVIAL.fullmatch(value)


def _secrets_among(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    """The secret values of these variables, and the passwords in any URLs among them."""
    for name, value in variables:
        yield from _URL_PASSWORD.findall(value)
        if _names_a_secret(name.upper()) and not _is_existing_path(value):
            yield value
            yield value.removeprefix("Bearer ")


def _names_a_secret(name: str) -> bool:
    return bool(_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def _is_existing_path(value: str) -> bool:
    return value.startswith(("/", "./", "~/")) and os.path.exists(os.path.expanduser(value))
