"""The patterns of --protect and --allow, which are written as in .gitignore."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from tilldone.errors import BadInput
from tilldone.proof import conventions

Matcher = Callable[[str], bool]

MOST_EXACT = 5  # more paths than this are offered as folders and patterns


def matcher(globs: Iterable[str]) -> Matcher:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(globs).match_file
    except (ValueError, re.error) as error:
        raise BadInput(f"{error}. Write --protect and --allow as in .gitignore.") from None


def nothing(path: str) -> bool:
    """The matcher that matches no path."""
    return False


def glob_for(path: str) -> str:
    """Return a pattern that matches this path and no other."""
    if "/" in path:
        return _escaped(path)
    return "/" + _escaped(path)


def globs_for(paths: Collection[str]) -> tuple[str, ...]:
    """Return patterns that cover these paths, and are few enough for a person to read."""
    if len(paths) <= MOST_EXACT:
        return tuple(glob_for(path) for path in sorted(paths))
    groups = _grouped(paths, _narrow_pattern)
    if len(groups) > MOST_EXACT:
        groups = _grouped(paths, _wide_pattern)
    globs = []
    for pattern, members in groups.items():
        if len(members) == 1:
            globs.append(glob_for(members[0]))
        else:
            globs.append(pattern)
    return tuple(sorted(globs))


def _grouped(paths: Iterable[str], pattern_for: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[pattern_for(path)].append(path)
    return groups


def _narrow_pattern(path: str) -> str:
    """Such as `/pkg/tests/`, or `/pkg/*_test.go` where the tests lie beside the source."""
    if folder := conventions.folder_of_checks(path):
        return f"/{_escaped(folder)}/"
    folder, name = posixpath.split(path)
    return posixpath.join("/", _escaped(folder), _like(name))


def _wide_pattern(path: str) -> str:
    """Such as `tests/` or `*_test.go`, which match at any depth."""
    if folder := conventions.folder_of_checks(path):
        return _escaped(posixpath.basename(folder)) + "/"
    return _like(posixpath.basename(path))


def _like(name: str) -> str:
    """A pattern for the files of this one's sort. Any other than a test or source is itself."""
    if ending := re.search(r"[._-](tests?|spec)\.\w+$", name):
        return "*" + ending[0]
    if name.startswith("test_"):
        return "test_*"
    if conventions.is_code(name):
        return "*" + posixpath.splitext(name)[1]
    return _escaped(name)


def _escaped(text: str) -> str:
    return re.sub(r"[\\*?\[\]]|^[#!]|^ | $", r"\\\g<0>", text).replace("\n", "?")
