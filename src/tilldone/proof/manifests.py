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
_CLIPPY = ("lints", "workspace.lints")
_SETUP_CFG = ("tool:pytest", "coverage:", "tox:", "testenv")  # how the sections' names begin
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
    if name == "go.mod":
        return _with_original_replacements(base, work)
    read, write = _SYNTAXES[name]
    try:
        before = read(base)
        after = read(work)
        keys = _keys_of_checks(name, before, after, tools, scripts)
        changed = [_put_back(before, after, key, keep_new) for key in keys]
        if any(changed):
            return write(after)
    except _UNREADABLE:
        pass  # one side cannot be read, by the tools either; mending it may be the task
    return work


def in_one_layout(name: str, text: str) -> str:
    """The text as `with_original_keys` would write it, so that a diff shows only the keys."""
    if name not in _SYNTAXES:
        return text
    read, write = _SYNTAXES[name]
    try:
        return write(read(text))
    except _UNREADABLE:
        return text


def _keys_of_checks(
    name: str, before: Document, after: Document, tools: Collection[str], scripts: Iterable[str]
) -> list[Key]:
    """The keys of a manifest that decide how these tools and npm scripts check."""
    if name == "package.json":
        return [*_package_keys(tools, scripts), *_swapped_packages(before, after)]
    if name == "Cargo.toml":
        keys = _split(_CARGO)
        if "clippy" in tools:
            keys += _split(_CLIPPY)
        return keys
    linters = [tool for tool in _PYTHON_LINTERS if tool in tools]
    if name == "pyproject.toml":
        return _split(_PYPROJECT) + [("tool", linter) for linter in linters]
    starts = (*_SETUP_CFG, *linters)
    return [(section,) for section in before | after if section.startswith(starts)]


def _package_keys(tools: Collection[str], scripts: Iterable[str]) -> list[Key]:
    keys = _split(_PACKAGE)
    keys += [("scripts", script) for script in scripts]
    keys += [(key,) for tool, key in _PACKAGE_BY_TOOL.items() if tool in tools]
    return keys


def _split(dotted: Iterable[str]) -> list[Key]:
    return [tuple(key.split(".")) for key in dotted]


def _put_back(before: Document, after: Document, key: Key, keep_new: bool) -> bool:
    """Give `after` the value that `before` has at a key. Return whether that changed it."""
    *tables, last = key
    now = after
    for table in tables:
        before = before.get(table, {})
        now = now.get(table, {})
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


def _with_original_replacements(base: str, work: str) -> str:
    """In go.mod, a module that the base needs may not be replaced. A new one may."""
    needed = set(base.split())
    originals = {found[1]: found[0] for found in _REPLACE.finditer(base)}
    endings = {_ending(found[0]) for found in _REPLACE.finditer(base)}

    def original(found: re.Match[str]) -> str:
        line = found[0]
        module = found[1]
        if module not in needed or _ending(line) in endings:
            return line
        if module not in originals:
            return ""
        replacement = originals[module].strip().removeprefix("replace").strip()
        if line.startswith("replace"):
            return f"replace {replacement}\n"
        return f"\t{replacement}\n"  # inside `replace ( ... )`

    return _REPLACE.sub(original, work)


def _ending(line: str) -> tuple[str, ...]:
    """The last words of a replacement, which are the same inside a block and outside one."""
    return tuple(line.split()[-3:])


def _json(text: str) -> Document:
    return dict(json.loads(text.removeprefix("\ufeff") or "{}").items())


def _as_json(document: Document) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


class _IniParser(configparser.RawConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr  # keeps the case of keys


def _ini(text: str) -> Document:
    parser = _IniParser(strict=False)
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _as_ini(document: Document) -> str:
    parser = _IniParser()
    parser.read_dict(document)
    text = io.StringIO()
    parser.write(text)
    return text.getvalue()


# How each manifest is read and written.
_SYNTAXES: dict[str, tuple[Callable[[str], Document], Callable[[Document], str]]] = {
    "pyproject.toml": (tomllib.loads, tomli_w.dumps),
    "Cargo.toml": (tomllib.loads, tomli_w.dumps),
    "package.json": (_json, _as_json),
    "setup.cfg": (_ini, _as_ini),
}
