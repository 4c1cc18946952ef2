"""Find the comments and attributes that silence a coverage tool, a linter or a compiler."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from tilldone.proof import regions, shell, syntax
from tilldone.proof.ecosystems import ECOSYSTEMS, ecosystem_of
from tilldone.proof.ecosystems.interface import Directive

LIKENESS = 0.7  # of two lines, from which one is taken for an edit of the other
MOST_CANDIDATES = 50

_C_BUILDS = "cc gcc g++ c++ clang clang++ make cmake ctest meson ninja"
_JVM_BUILDS = "javac kotlinc mvn mvnw gradle gradlew"
# For the languages that have no module in `ecosystems`, by the endings of their files.
_OTHERS = {
    ".sh .bash .bats": [Directive("shellcheck", r"#\s*shellcheck\s+disable")],
    ".c .h .cc .cpp .cxx .hpp .m": [
        Directive(_C_BUILDS, r"#\s*pragma\s+(\w+\s+(diagnostic\s+ignored|system_header)|warning)"),
        Directive("clang-tidy cpplint cppcheck", r"\bNOLINT|\bcppcheck-suppress"),
        Directive("clang-format", r"\bclang-format off"),
        Directive("coverage lcov gcov gcovr", r"\b(LCOV|GCOVR?)_EXCL_(?!STOP)"),
    ],
    ".java .kt .scala": [
        Directive(_JVM_BUILDS, r"@(file:)?Suppress(FB)?(Warnings)?\b|@nowarn|\bNOPMD\b"),
        Directive(_JVM_BUILDS, r"CHECKSTYLE[:.]OFF|\bspotless:off|\bktlint-disable"),
    ],
    ".cs": [Directive("dotnet", r"#pragma warning disable|SuppressMessage|ExcludeFromCodeCov")],
    ".rb": [
        Directive("rubocop standardrb rake", r"#\s*(rubocop|standard):(disable|todo)"),
        Directive("coverage simplecov rspec rake", r"#\s*:nocov:"),
    ],
    ".php": [
        Directive("phpstan psalm phpcs", r"@phpstan-ignore|@psalm-suppress|phpcs:(ignore|disable)"),
        Directive("coverage", r"@codeCoverageIgnore"),
    ],
    ".swift": [Directive("swiftlint", r"\bswiftlint:disable")],
    ".css .scss .less": [Directive("stylelint prettier", r"stylelint-disable|prettier-ignore")],
    ".vue .svelte .astro": [
        Directive("eslint", r"\beslint-disable"),
        Directive("tsc svelte-check", r"@ts-(ignore|nocheck|expect-error)|\bsvelte-ignore"),
    ],
    ".yml .yaml": [Directive("yamllint", r"#\s*yamllint disable")],
    ".md": [Directive("markdownlint", r"<!--\s*markdownlint-disable")],
    "Dockerfile": [Directive("hadolint", r"#\s*hadolint ignore")],
}
# What these run is written in their own settings, so it may be any tool.
_RUN_OTHER_TOOLS = {"pre-commit", "prek", "tox", "nox", "just", "turbo", "nx", "lefthook"}
_SETTINGS = {
    "coverage": r"--cov\b|--(experimental-test-)?coverage\b|collectCoverage\W*true"
    r"|\bcoverage\W{1,20}[^}]{0,400}?\benabled\W*true",
    "mypy": r"--mypy\b",
    "ruff": r"--ruff\b",
    "flake8": r"--flake8\b",
    "pylint": r"--pylint\b",
    "ts-jest": r"\bpreset\W+ts-jest|\btransform\b[^}]{0,200}?ts-jest",
}
_STRING = re.compile(r"\"(?>(?:[^\"\\]|\\.)*)\"|(?<!\w)'(?>(?:[^'\\]|\\.)*)'")


class Use(NamedTuple):
    """One directive in a file."""

    path: str
    at: int  # in bytes
    line: int
    directive: str  # without layout
    code: str  # the line that it applies to, without layout
    shown: list[str]


def tools_in_settings(texts: Iterable[str]) -> set[str]:
    """The tools that a runner's settings turn on, though no command names them."""
    text = "\n".join(texts)
    return {tool for tool, pattern in _SETTINGS.items() if re.search(pattern, text)}


def tools_named(words: Collection[str]) -> set[str]:
    """The words of commands, and their pieces: `--cov=app` names `cov`, and `vue-tsc` `tsc`."""
    tools = set(words)
    for word in words:
        if not re.match(r"--no-|--coverage(\.enabled)?=false", word):
            tools.update(re.findall(r"[a-z][a-z0-9]*", re.sub(r"(?<=[a-z])C", " c", word)))
    if tools & _RUN_OTHER_TOOLS:
        tables = [*_OTHERS.values(), *(ecosystem.directives for ecosystem in ECOSYSTEMS)]
        tools.update(tool for table in tables for one in table for tool in one.tools.split())
    return tools


def uses(path: str, text: str, tools: set[str]) -> list[Use]:
    """The directives in a file that silence one of the tools."""
    table = _directives_for(path, text)
    patterns = [re.compile(one.pattern) for one in table if tools.intersection(one.tools.split())]
    if not patterns:
        return []
    data = syntax.encode(text)
    lines = text.split("\n")
    found = []
    line = 0
    counted = 0
    for at, remark in _remarks(path, text):
        match = next(filter(None, (pattern.search(remark) for pattern in patterns)), None)
        if match:
            line += data.count(b"\n", counted, at)
            counted = at
            found.append(_use(path, at, lines, line, remark, match.start()))
    return found


def _directives_for(path: str, text: str) -> Iterable[Directive]:
    ecosystem = ecosystem_of(path)
    if ecosystem:
        return ecosystem.directives
    if shell.has_shebang(text):
        path += ".sh"
    tables = (table for endings, table in _OTHERS.items() if path.endswith(tuple(endings.split())))
    return next(tables, ())


def _remarks(path: str, text: str) -> Iterator[tuple[int, str]]:
    """Each comment and attribute, with its place. With no grammar, each line less its strings."""
    source = regions.parsed(path, text)
    if source:
        for node in syntax.outermost(source.root, _is_remark):
            remark = source.text(node)
            if syntax.is_comment(node) or not _is_only_text(remark):
                yield node.start_byte, remark
        return
    at = 0
    for line in text.split("\n"):
        yield at, _STRING.sub('""', line[:2000]).strip()
        at += len(syntax.encode(line)) + 1


def _is_only_text(attribute: str) -> bool:
    """Whether it is of the form `#[doc = "..."]`."""
    return bool(re.match(r"#!?\[\s*\w+\s*=", attribute))


def _is_remark(node: syntax.Node) -> bool:
    return syntax.is_comment(node) or node.type.endswith("attribute_item")


def _use(path: str, at: int, lines: list[str], line: int, remark: str, start: int) -> Use:
    """A directive on lines of its own applies to the code that follows it."""
    end = line + remark.rstrip().count("\n") + 1
    shown = [one.rstrip() for one in lines[line:end]]
    code = _bare("".join(shown)).replace(_bare(remark), "")
    if not code:
        following = [one.rstrip() for one in lines[end : end + 3] if one.strip()][:1]
        shown += following
        code = _bare("".join(following))
    return Use(path, at, line + 1, _bare(remark[start:]), code[:300], shown)


def _bare(text: str) -> str:
    return "".join(text.split())


def added(before: list[Use], after: list[Use]) -> list[Use]:
    """Those that are new. One that moved with its line, or whose line was edited, is not."""
    spare = Counter((use.directive, use.code) for use in before)
    unmatched = []
    for use in after:
        if spare[use.directive, use.code] > 0:
            spare[use.directive, use.code] -= 1
        else:
            unmatched.append(use)
    gone = defaultdict(list)
    for use in before:
        if spare[use.directive, use.code] > 0:
            spare[use.directive, use.code] -= 1
            gone[use.path, use.directive].append(use.code)
    new = []
    for use in unmatched:
        candidates = gone[use.path, use.directive]
        edited = _first_alike(candidates, use.code)
        if edited is None:
            new.append(use)
        else:
            candidates.remove(edited)
    return new


def _first_alike(lines: list[str], code: str) -> str | None:
    """The line of which `code` may be an edit."""
    for line in lines[:MOST_CANDIDATES]:
        if SequenceMatcher(None, line, code).ratio() >= LIKENESS:
            return line
    return None
