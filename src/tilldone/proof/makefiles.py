"""A makefile both builds and checks, so it is compared rule by rule."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order that make tries them
_LINE_END = re.compile(r"(?<=\n)(?<!\\\n)")  # a backslash continues the line
_ASSIGNMENT = re.compile(r"(?:override )?\s*([\w.-]+)\s*[:+?!]*=(.*)", re.S)
_DIRECTIVE = re.compile(r"\s*(-?include|sinclude|(un)?export|if|else|endif|define|endef|vpath)")
_CONDITIONAL = re.compile(r" *(if(?=n?(?:eq|def)\b)|else\b|endif\b)")
_NESTING = {"if": 1, "else": 0, "endif": -1}
_LIBRARY = re.compile(r"-l\w+|-pthread")
_REFERENCE = re.compile(r"\$[({]([\w.-]+)")
_SPECIAL = re.compile(r"\.(?!PHONY)[A-Z_]+|%")  # targets that bear on every rule
_STEERING = {"SHELL", "MAKEFLAGS", "GNUMAKEFLAGS", "MAKE", "PATH", "PYTHONPATH", "GOFLAGS"}


class Statement(NamedTuple):
    text: str
    targets: tuple[str, ...] = ()
    variable: str = ""

    @property
    def needs(self) -> str:
        return re.split(r"(?<!\\)\n|;", self.text.partition(":")[2])[0]

    @property
    def recipe(self) -> str:
        return self.text.partition(":")[2][len(self.needs) :]


def statements(text: str) -> list[Statement]:
    """Split a makefile. Recipes, comments and blank lines go with the statement above them."""
    if not text.endswith("\n"):
        text += "\n"
    groups: list[list[str]] = []
    for line in _LINE_END.split(text):
        if groups and (line.startswith(("\t", "#")) or not line.strip()):
            groups[-1].append(line)
        else:
            groups.append([line])
    return [_statement(lines) for lines in groups]


def _statement(lines: list[str]) -> Statement:
    first = lines[0]
    text = "".join(lines)
    if assignment := _ASSIGNMENT.match(first):
        return Statement(text, variable=assignment[1])
    if ":" in first and not first.startswith("#") and not _DIRECTIVE.match(first):
        return Statement(text, targets=tuple(first.partition(":")[0].split()))
    return Statement(text)


def included_names(text: str) -> list[str]:
    return " ".join(re.findall(r"(?m)^-?include (.*)", text)).split()


def default_goal(makefile: list[Statement]) -> str:
    chosen = expand("$(.DEFAULT_GOAL)", makefile).split()
    if chosen and "$" not in chosen[-1]:
        return chosen[-1]
    for rule in makefile:
        for target in rule.targets:
            if not target.startswith(".") and "%" not in target:
                return target
    return ""


def computed_targets(makefile: list[Statement]) -> list[str]:
    """Those with a pattern or a variable in their names."""
    return [name for rule in makefile for name in rule.targets if {"%", "$"} & set(name)]


def expand(text: str, makefile: list[Statement]) -> str:
    """Plain variables only: enough to see what a recipe runs."""
    values = {"MAKE": "make"}
    for statement in makefile:
        if statement.variable:
            values[statement.variable] = statement.text.partition("=")[2].split("\n")[0].strip()
    for _ in range(3):
        text = re.sub(r"\$[({]([\w.-]+)[)}]", lambda m: values.get(m[1], m[0])[:500], text[:20_000])
    return text


def with_original_rules(
    base: str, work: str, targets: Collection[str], new: Iterable[str], gone: Iterable[str] = ()
) -> str:
    """The work's makefile, with the base's version of all that decides how `targets` run.

    Listing the source files that are `new`, perhaps in place of those that are `gone`, is not a
    change. Nor is linking one more library.
    """
    before = statements(base)
    after = statements(work)
    decides = partial(_decides, targets=targets, variables=_variables_used(before, targets))
    guarded = _guarded(before, decides) | _guarded(after, decides)
    sources = _Sources(set(map(_stem, new)), set(map(_stem, gone)))

    kept: list[Statement] = []
    stretches = difflib.SequenceMatcher(None, before, after).get_opcodes()
    for _, old_start, old_end, new_start, new_end in stretches:
        kept += _merged(before[old_start:old_end], after[new_start:new_end], guarded, sources)
    text = "".join(statement.text for statement in kept)
    goal = default_goal(before)
    if goal in targets and default_goal(kept) != goal:
        text += f".DEFAULT_GOAL := {goal}\n"
    if text.split() == work.split():
        return work
    return text


def _guarded(makefile: list[Statement], decides: Callable[[Statement], bool]) -> set[int]:
    """The `id` of each statement that must stay as it was. Two `endif`s are equal as values."""
    deciding = filter(decides, makefile)
    return set(map(id, deciding)) - set(map(id, _idle_conditionals(makefile, decides)))


class _Sources(NamedTuple):
    """The stems of the source files that the work added and removed."""

    new: set[str]
    gone: set[str]

    def explain(self, old: Statement, changed: Statement) -> bool:
        """Whether a statement differs only by listing these files, or one more library."""
        then = old.text.split()
        now = changed.text.split()
        added = {w for w in set(now) - set(then) if _stem(w) in self.new or _LIBRARY.fullmatch(w)}
        moved = {w for w in set(then) - set(now) if _stem(w) in self.gone}
        if len(moved) > len(added):
            return False
        return _without(now, added) == _without(then, moved)


def _without(words: list[str], unwanted: set[str]) -> list[str]:
    return [word for word in words if word not in unwanted]


def _merged(
    before: list[Statement], after: list[Statement], guarded: set[int], sources: _Sources
) -> Iterator[Statement]:
    """One stretch of the work's makefile, with the base's version of each guarded statement."""
    originals = [statement for statement in before if id(statement) in guarded]
    for statement in after:
        if id(statement) not in guarded:
            yield statement
            continue
        for old in originals:
            if (old.targets, old.variable) == (statement.targets, statement.variable):
                yield statement if sources.explain(old, statement) else old
                originals.remove(old)
                break
    yield from originals


def _variables_used(makefile: list[Statement], targets: Collection[str]) -> set[str]:
    """Those that the targets' rules refer to, directly or through others."""
    used = set(_STEERING)
    for _ in range(5):
        texts = (s.text for s in makefile if s.variable in used or set(s.targets) & set(targets))
        used.update(_REFERENCE.findall("".join(texts)))
    return used


def _decides(statement: Statement, targets: Collection[str], variables: set[str]) -> bool:
    """Whether a statement has a say in how the targets run."""
    if statement.variable:
        return statement.variable in variables or statement.variable.startswith(".")
    if statement.targets:
        return any(one in targets or _SPECIAL.fullmatch(one) for one in statement.targets)
    return not statement.text.startswith("#")


def _idle_conditionals(
    makefile: list[Statement], decides: Callable[[Statement], bool]
) -> Iterator[Statement]:
    """The `if`, `else` and `endif` lines around nothing that decides how the checks run."""
    lines: list[Statement] = []
    depth = 0
    matters = False
    for statement in makefile:
        if keyword := _CONDITIONAL.match(statement.text):
            lines.append(statement)
            depth = max(0, depth + _NESTING[keyword[1]])
            # A conditional inside a recipe takes the recipe's next lines with it.
            matters |= "\n\t" in statement.text
        else:
            matters |= decides(statement)
        if depth == 0:
            if not matters:
                yield from lines
            lines = []
            matters = False


def _stem(path: str) -> str:
    """`a` for both `src/a.c` and `a.o`. A word with no dot gets a stem that no such file has."""
    if "." not in path:
        return "/"
    return path.rpartition("/")[2].partition(".")[0]
