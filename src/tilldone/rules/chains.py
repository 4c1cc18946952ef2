"""Join checks that begin alike, such as `pytest && test -f a` and `pytest && test -f b`.

Each task of a plan may add a check of its own to the whole suite. Run one by one, those would
repeat the suite for every task that has landed, at every merge.

The joined command runs the start once and then every end. That means the same only if no end leaves
anything for the next: in `make clean && make a` and `make clean && make b`, the second could pass
on what the first has built. So checks are joined only if their ends just look at files.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable

# With none of these, a command is a plain chain that passes only if each of its links does.
_MORE_THAN_A_CHAIN = re.compile(r"[;|\n#(){}`]|(?<![&>])&(?![&>])")
_ONLY_LOOKS = re.compile(r"\s*(! +)?(test|\[\[?|grep|cmp|diff|ls|cat) [^>]*(>\s*/dev/null\s*)?")


def joined(commands: Iterable[str]) -> dict[str, list[str]]:
    """Return commands that each stand for several of these, and pass only if all of those do."""
    by_start: dict[str, dict[str, str]] = defaultdict(dict)  # each command with its end
    for command in commands:
        start, end = _split(command)
        if end:
            by_start[start][command] = end
    found = {}
    for start, ends in by_start.items():
        if len(ends) > 1:
            found[" && ".join([start, *ends.values()])] = list(ends)
    return found


def includes(command: str, other: str) -> bool:
    """Tell whether a command is the other one, followed at most by ends that just look at files."""
    if command == other:
        return True
    if not command.startswith(f"{other} && "):
        return False
    ends = command.removeprefix(f"{other} && ").split(" && ")
    return all(_split(f"{other} && {end}")[1] for end in ends)


def _split(command: str) -> tuple[str, str]:
    """Return a command's start and its end, which is empty unless it just looks at files."""
    start, _, end = command.rpartition(" && ")
    is_chain = start and not _MORE_THAN_A_CHAIN.search(command) and _closes_its_quotes(start)
    if is_chain and _ONLY_LOOKS.fullmatch(end):
        return start, end
    return command, ""


def _closes_its_quotes(text: str) -> bool:
    try:
        shlex.split(text)
    except ValueError:
        return False
    return True
