"""Join checks that begin alike, such as `pytest && test -f a` and `pytest && test -f b`.

Each task of a plan may add a check of its own to the whole suite. Run one by one, those would
repeat the suite for every task that has landed, at every merge.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable

# With none of these, a command is a plain chain that passes only if each of its links does.
_MORE_THAN_A_CHAIN = re.compile(r"[;|\n#(){}`]|(?<![&>])&(?![&>])")


def joined(commands: Iterable[str]) -> dict[str, list[str]]:
    """Return commands that each stand for several of these, and pass only if all of those do."""
    by_start = defaultdict(list)
    for command in commands:
        start, _, _ = command.rpartition(" && ")
        if start and not _MORE_THAN_A_CHAIN.search(command) and _closes_its_quotes(start):
            by_start[start].append(command)
    found = {}
    for start, alike in by_start.items():
        if len(alike) > 1:
            # In a subshell, an end cannot change the folder or the variables of the next.
            ends = [f"( {command.rpartition(' && ')[2]} )" for command in alike]
            found[" && ".join([start, *ends])] = alike
    return found


def _closes_its_quotes(text: str) -> bool:
    try:
        shlex.split(text)
    except ValueError:
        return False
    return True
