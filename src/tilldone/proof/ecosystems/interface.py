"""What tilldone needs to know about a language and its test runners."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from tilldone.proof.report import Event, Report
from tilldone.proof.syntax import Grammar, Region, Source
from tilldone.proof.trees import Tree

UNNAMED = "unnamed test "  # and a number: the name of a test that a summary only counted
AS_A_SCRIPT = "as a script"  # the name under which a file that declares no test is reported

# When a script is made to fail. A failure at its `end` shows that the code which it loads lets it
# get there. A failure at its `start` shows whether verify heeds the script at all.
When = Literal["start", "end"]


def without_case(name: str) -> str:
    """`test` of `test[case]` and of `Test/subtest`."""
    return re.split(r"[\[/]", name)[0]


def _last_name(name: str) -> str:
    return without_case(name).rpartition("::")[2]


def _up_to_case(name: str, rename: bool) -> str:
    return name[: len(without_case(name)) + 1]


@dataclass(frozen=True, kw_only=True)
class Runner:
    name: str  # as its probe reports it
    # Changes the environment so that the runner reports; is given a folder to write in.
    instrument: Callable[[dict[str, str], Path], None]
    # Adds a failing test to a file's text, given a word for its name; None where it cannot.
    plant: Callable[[str, str], str | None]
    # Whether every test in a file is run, unless arguments narrow the choice.
    runs_whole_files: bool = True
    # Whether it reports a test's package where others report its file.
    names_packages: bool = False
    # Whether it says nothing at all of code that does not compile.
    silent_if_unbuilt: bool = False
    # The name under which a test is declared in its file, from the name that is reported.
    declared_name: Callable[[str], str] = _last_name
    # The part of a reported name by which its probe can choose that test: see `narrowing.py`.
    word: Callable[[str], str] = _last_name
    # What is left of a name without the part that may be computed: see `ecosystems.family`.
    family: Callable[[str, bool], str] = _up_to_case
    # For a runner that does not say which file holds a test: such files' suffix, and their tests.
    suffix: str = ""
    declared: Callable[[str], Iterable[str]] = lambda text: ()
    # The tests, as path and name, that it is sure to run, given what it loaded.
    expected: Callable[[Tree, Report], Iterable[tuple[str, str]]] = lambda *_: ()
    # What the output alone tells, where the command kept the probe out.
    summary: Callable[[str], Iterable[Event]] = lambda output: ()


class Directive(NamedTuple):
    """A way to silence tools from within a source file."""

    tools: str  # the words of a command that show that one of them runs, with spaces between
    pattern: str  # a regular expression, searched for in comments and attributes


class Interpreter(NamedTuple):
    """A program that runs plain scripts. Each function gives None for code that it cannot fail."""

    name: str  # as in a command or a `#!` line
    failing_script: Callable[[str, When], str | None]
    failing_inline: Callable[[str, When], str | None]  # adds no quotes, to fit in a `-c` argument


@dataclass(frozen=True, kw_only=True)
class Ecosystem:
    grammars: Mapping[str, Grammar]  # by the ending of a file's name
    # A file's regions. It is told whether verify runs the file: if not, a function that is only
    # named like a test is none.
    outline: Callable[[Source, bool], Region]
    # How well a test fits a name that a runner reported: 0 for not at all, and more for better.
    fit: Callable[[Region, str], int]
    runners: tuple[Runner, ...]
    directives: tuple[Directive, ...]
    # A regular expression for code that could get at the runner or its assertions as it runs.
    machinery: str
    # The documentation of each definition. It has an empty span where there is none yet.
    docs: Callable[[Source, bool], Iterable[Region]] = lambda *_: ()
    # The endings of the files of tests whose hooks also act on the tests of other files.
    shared_files: tuple[str, ...] = ()
    interpreter: Interpreter | None = None


def shared_ending(key: Sequence[str], names: Sequence[str]) -> int:
    """How many names, counting from the last, two sequences have in common."""
    count = 0
    for one, other in zip(reversed(key), reversed(names), strict=False):
        if one != other:
            break
        count += 1
    return count
