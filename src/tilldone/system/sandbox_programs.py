"""Turn a sandbox's rules into the command line of bubblewrap (Linux) or Seatbelt (macOS).

The Seatbelt side is written, but has not been run on macOS.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Literal

# What may be done below each path. The rule for the deepest path holds, and the default is "read".
Access = Literal["write", "read", "hide"]
Rules = dict[Path, Access]

PROGRAM = "sandbox-exec" if sys.platform == "darwin" else "bwrap"
# Whether Seatbelt lets a command read, and write.
_SEATBELT_VERBS = {
    "write": ("allow", "allow"),
    "read": ("allow", "deny"),
    "hide": ("deny", "deny"),
}


def command_prefix(rules: Rules) -> list[str]:
    """The words to put before a command so that it runs under these rules."""
    # Only what exists can be mounted, and "/", which has no name, always stays read-only.
    usable = {path: access for path, access in rules.items() if os.path.exists(path) and path.name}
    if sys.platform == "darwin":
        return _seatbelt(usable)
    return _bubblewrap(usable)


def _bubblewrap(rules: Rules) -> list[str]:
    """Mount the whole machine read-only, and then each rule's path over it, parents first."""
    argv = [shutil.which(PROGRAM) or PROGRAM, "--ro-bind", "/", "/", "--dev", "/dev"]
    argv += ["--unshare-pid", "--proc", "/proc", "--unshare-ipc", "--cap-drop", "ALL"]
    mounts = dict(rules)
    for path in _movable(rules):
        mounts[path] = "write"  # a mount point cannot be renamed
    # An empty folder hides a real one. It is sealed last, since deeper mounts are made inside it.
    seals = []
    for path, access in sorted(mounts.items()):
        if access == "write":
            argv += ["--bind", str(path), str(path)]
        elif access == "read":
            argv += ["--ro-bind", str(path), str(path)]
        elif path.is_dir():
            argv += ["--tmpfs", str(path)]
            seals += ["--remount-ro", str(path)]
        else:
            argv += ["--ro-bind", os.devnull, str(path)]
    return [*argv, *seals, "--die-with-parent", "--"]


def _seatbelt(rules: Rules) -> list[str]:
    """Write a profile, parents first, since its last matching line wins."""
    lines = [
        "(version 1)",
        "(allow default)",
        "(deny file-write*)",
        '(allow file-write* (subpath "/dev"))',
        "(deny signal)",
        "(allow signal (target same-sandbox))",
    ]
    for path, access in sorted(rules.items()):
        reading, writing = _SEATBELT_VERBS[access]
        lines.append(f"({reading} file-read-data (subpath {_quoted(path)}))")
        lines.append(f"({writing} file-write* (subpath {_quoted(path)}))")
    for path in _movable(rules):
        lines.append(f"(deny file-write-unlink (literal {_quoted(path)}))")
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(lines)]


def _movable(rules: Rules) -> list[Path]:
    """Writable folders above a guarded path: renaming one would let another take its place."""
    parents: set[Path] = set()
    for path in rules:
        parents.update(path.parents)
    return [path for path in parents - rules.keys() if _inherited(rules, path) == "write"]


def _inherited(rules: Rules, path: Path) -> Access:
    """The rule of the nearest parent that has one."""
    for parent in path.parents:
        if parent in rules:
            return rules[parent]
    return "read"


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)
