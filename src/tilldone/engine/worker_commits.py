"""Read the commits that a worker made, before a checkpoint renews its git folder.

They are never the work, which comes from the files. They only lend their messages, and with
`accept --keep-commits` their order, so whatever cannot be read here is simply not used.
"""

import re
from dataclasses import replace
from pathlib import Path

from tilldone.engine.workspace import Workspace
from tilldone.rules import events as ev
from tilldone.rules.text import head, printable
from tilldone.system.files import read_tail
from tilldone.system.git import Git, GitFailed
from tilldone.system.secrets import mask

MOST_COMMITS = 50
MESSAGE_BYTES = 4000
GIT_SECONDS = 60
_COMMIT_ID = re.compile("[0-9a-f]{40,64}")


def worker_commits(workspace: Workspace, start: ev.Version) -> tuple[ev.WorkerCommit, ...]:
    """Return what the worker committed on top of `start`, oldest first."""
    if workspace.work.is_users:
        return ()  # those are on the user's own branch already
    folder = workspace.work.root / ".git"
    tip = _tip(folder)
    if tip == start.commit or not _COMMIT_ID.fullmatch(tip):
        return ()
    # Git runs in the user's repository and only borrows the worker's objects, so that it obeys no
    # setting of the worker's. The quotes keep a colon in the path from splitting it.
    escaped = str(folder / "objects").replace("\\", "\\\\").replace('"', '\\"')
    git = workspace.repo.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{escaped}"')
    git = replace(git, timeout=GIT_SECONDS)
    try:
        git("merge-base", "--is-ancestor", start.commit, tip)  # else it rewrote commits of ours
        commits = _read(git, f"{start.commit}..{tip}")
        # The trees are copied, since the worktree may be gone by the time of the accept.
        wanted = [*(commit.tree for commit in commits), f"^{start.tree}"]
        packs = workspace.repo.common_dir / "objects/pack/pack"
        git("pack-objects", "-q", "--revs", "--non-empty", str(packs), stdin=_lines(wanted))
    except GitFailed:
        return ()
    return commits


def _tip(folder: Path) -> str:
    """Read HEAD from the files: most workers commit nothing, and then no git is started."""
    named = read_tail(folder / "HEAD", 300).strip()
    if named.startswith("ref: refs/") and named.isprintable():
        return read_tail(folder / named.removeprefix("ref: "), 300).strip()
    return named


def _read(git: Git, span: str) -> tuple[ev.WorkerCommit, ...]:
    which = ("--first-parent", "--no-merges", "--reverse", f"-{MOST_COMMITS}")
    commits = []
    for entry in git.split("log", "-z", "--no-show-signature", "--format=%T %B", *which, span):
        tree, _, message = entry.partition(" ")
        message = head(mask(printable(message)).strip(), MESSAGE_BYTES)
        if message:
            commits.append(ev.WorkerCommit(tree, message))
    return tuple(commits)


def _lines(names: list[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
