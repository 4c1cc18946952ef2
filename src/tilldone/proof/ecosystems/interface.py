"""What tilldone needs to know about a language and its test runners."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilldone.proof.runners.runner import Runner
from tilldone.proof.syntax import Grammar, Region, Source


class Directive(NamedTuple):
    """A way to silence tools from within a source file."""

    tools: str  # the words of a command that show that one of them runs, with spaces between
    pattern: str  # a regular expression, searched for in comments and attributes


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
    # The documentation of each definition. It has an empty span where there is none yet.
    docs: Callable[[Source, bool], Iterable[Region]] = lambda *_: ()
    # The endings of the files of tests whose hooks also act on the tests of other files.
    shared_files: tuple[str, ...] = ()


def shared_ending(key: Sequence[str], names: Sequence[str]) -> int:
    """How many names, counting from the last, two sequences have in common."""
    count = 0
    for one, other in zip(reversed(key), reversed(names), strict=False):
        if one != other:
            break
        count += 1
    return count
