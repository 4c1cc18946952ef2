"""Manifests hold dependencies as well as checks, so they are compared by key."""

import configparser
import io
import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterable
from typing import Any

import tomli_w

Document = dict[str, Any]
Key = tuple[str, ...]

NAMES = ("pyproject.toml", "setup.cfg", "package.json", "Cargo.toml", "go.mod")
LOCK_FILES = (
    "uv.lock", "poetry.lock", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "Cargo.lock",
    "go.sum",
)  # fmt: skip
_PYTHON_LINTERS = ("ruff", "mypy", "pyright", "pylint", "flake8", "black", "isort", "ty")
_PYPROJECT = (
    "tool.pytest", "tool.coverage", "tool.tox", "tool.nox", "tool.hatch.envs", "tool.poe",
    "tool.pdm.scripts", "tool.taskipy", "project.entry-points.pytest11",
    "tool.poetry.plugins.pytest11",
)  # fmt: skip
_CARGO = (
    "package.autotests", "test", "lib.test", "lib.doctest", "lib.harness", "profile.test",
    "profile.dev.overflow-checks", "profile.dev.debug-assertions", "patch", "replace",
    "workspace.default-members", "workspace.exclude",
)  # fmt: skip
_PACKAGE = ("jest", "vitest", "mocha", "ava", "tap", "c8", "nyc", "config")
_PACKAGE_BY_TOOL = {"eslint": "eslintConfig", "jest": "babel"}
_UNREADABLE = (ValueError, AttributeError, TypeError, RecursionError, configparser.Error)
_REPLACE = re.compile(r"^(?:replace)?[ \t]+(\S+)(?: v\S+)? +=>.*\n?", re.M)


def npm_scripts(text: str) -> dict[str, str]:
    """Without the placeholder that `npm init` writes."""
    try:
        scripts = _json(text).get("scripts", {}).items()
        return {name: line for name, line in scripts if "no test specified" not in line.lower()}
    except (ValueError, AttributeError, RecursionError):
        return {}


def with_original_keys(
    name: str, base: str, work: str, tools: Collection[str], scripts: Iterable[str], keep_new: bool
) -> str:
    """The work's text with the base's checks. `name` is one of `NAMES`."""

    def merged(
        read: Callable[[str], Document],
        write: Callable[[Document], str],
        keys: Callable[[Document, Document], Iterable[Key]],
    ) -> str:
        try:
            before, after = read(base), read(work)
            changed = [_put_back(before, after, key, keep_new) for key in list(keys(before, after))]
            return write(after) if any(changed) else work
        except _UNREADABLE:
            return work  # one side cannot be read, by the tools either; mending it may be the task

    linters = [tool for tool in _PYTHON_LINTERS if tool in tools]
    if name == "pyproject.toml":
        dotted = [*_PYPROJECT, *(f"tool.{tool}" for tool in linters)]
        return merged(tomllib.loads, tomli_w.dumps, lambda *_: _split(dotted))
    if name == "Cargo.toml":
        dotted = [*_CARGO, *(("lints", "workspace.lints") if "clippy" in tools else ())]
        return merged(tomllib.loads, tomli_w.dumps, lambda *_: _split(dotted))
    if name == "package.json":
        keys = [*_split(_PACKAGE), *(("scripts", script) for script in scripts)]
        keys += [(key,) for tool, key in _PACKAGE_BY_TOOL.items() if tool in tools]
        return merged(
            _json,
            _as_json,
            lambda before, after: [*keys, *_swapped_packages(before, after)],
        )
    if name == "setup.cfg":
        starts = ("tool:pytest", "coverage:", "tox:", "testenv", *linters)
        return merged(_ini, _as_ini, lambda a, b: [(s,) for s in a | b if s.startswith(starts)])
    return _go_mod(base, work)


def in_one_layout(name: str, text: str) -> str:
    """The text as `with_original_keys` would write it, so that a diff shows only the keys."""
    try:
        if name.endswith(".toml"):
            return tomli_w.dumps(tomllib.loads(text))
        if name == "package.json":
            return _as_json(_json(text))
        if name == "setup.cfg":
            return _as_ini(_ini(text))
    except _UNREADABLE:
        pass
    return text


def _split(dotted: Iterable[str]) -> list[Key]:
    return [tuple(key.split(".")) for key in dotted]


def _put_back(before: Document, after: Document, key: Key, keep_new: bool) -> bool:
    *tables, last = key
    now = after
    for table in tables:
        before, now = before.get(table, {}), now.get(table, {})
    if before.get(last) == now.get(last) or (keep_new and last not in before):
        return False
    for table in tables:
        after = after.setdefault(table, {})
    if last in before:
        after[last] = before[last]
    else:
        del after[last]
    return True


def _swapped_packages(before: Document, after: Document) -> Iterable[Key]:
    """Tools of the base's that now come from a folder, or are another package."""
    for name in before.get("devDependencies", {}):
        for table in ("devDependencies", "dependencies", "overrides", "resolutions"):
            if re.match(r"file:|link:|npm:|\.{0,2}/", str(after.get(table, {}).get(name))):
                yield table, name


def _go_mod(base: str, work: str) -> str:
    """A module that the base needs may not be replaced. A new one may."""
    needed, kept = set(base.split()), {" ".join(m[0].split()[-3:]) for m in _REPLACE.finditer(base)}
    old = {found[1]: found[0].strip().removeprefix("replace") for found in _REPLACE.finditer(base)}

    def original(found: re.Match[str]) -> str:
        if found[1] not in needed or " ".join(found[0].split()[-3:]) in kept:
            return found[0]
        start = "replace " if found[0].startswith("replace") else "\t"
        return f"{start}{old[found[1]].strip()}\n" if found[1] in old else ""

    return _REPLACE.sub(original, work)


def _json(text: str) -> Document:
    return dict(json.loads(text.removeprefix("\ufeff") or "{}").items())


def _as_json(document: Document) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _ini(text: str) -> Document:
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _as_ini(document: Document) -> str:
    parser, text = configparser.RawConfigParser(), io.StringIO()
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_dict(document)
    parser.write(text)
    return text.getvalue()
