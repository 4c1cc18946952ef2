"""Git commands on an index of our own, which lies outside the checkout whose files it tracks.

Each function takes the `Git` that `git_for` returns.
"""

import contextlib
import os
import re
import shutil
from pathlib import Path

from tilldone.system.files import is_file_in, make_folders_writable
from tilldone.system.git import Git, nul_joined
from tilldone.system.repository import RAW, Change, Repository, read_changes
from tilldone.system.strays import MARK

# Whatever the user's settings, our index is one plain file that notices every edit.
_SETTINGS = (
    "core.bare=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.safecrlf=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    # Git would write a bigger file straight to a pack, which fails while it syncs in batches.
    "core.bigFileThreshold=1024g",
    "index.sparse=false",
    "submodule.recurse=false",
    "advice.addEmbeddedRepo=false",
)
# What `git add` says of one path that it skips, and what it says when it cannot go on at all.
_SKIPPED = re.compile(r"^error: (.*(?:commit checked out|denied|nvalid path.*))$", re.M)
_FATAL = re.compile("No space left|quota|^fatal", re.M)
# The tags of `ls-files -v` for files that are marked assume-unchanged or skip-worktree.
_HIDING_TAGS = "hsS"


def git_for(repo: Repository, root: Path, own: Path) -> Git:
    """Git for the files in `root`, with the `index` and the `excludes` that lie in `own`."""
    settings = [*_SETTINGS, f"core.excludesFile={own / 'excludes'}"]
    if root != repo.root:
        # The user's settings describe their disk and their choice of files, not ours.
        # A disk without modes shows every file as executable, even the one we just wrote.
        has_modes = not (own / "excludes").stat().st_mode & 0o100
        settings += ["core.sparseCheckout=false", f"core.fileMode={has_modes}"]
    return Git(root).using(
        *settings,
        GIT_DIR=str(repo.git_dir),
        GIT_WORK_TREE=str(root),
        GIT_INDEX_FILE=str(own / "index"),
        LC_ALL="C",
        **{MARK: str(own)},  # so that a resume can end a git that outlived its runner
    )


def adopt_users(git: Git, repo: Repository, index: Path) -> None:
    """Start from what the user's index knows, without the flags that hide edits."""
    with contextlib.suppress(FileNotFoundError):
        shutil.copy2(repo.git_dir / "index", index)
    flagged = []
    for line in git.split("ls-files", "-z", "-v"):
        tag, path = line.split(" ", 1)
        # A flagged file that is absent belongs to a sparse checkout, and was not deleted.
        if tag in _HIDING_TAGS and os.path.lexists(repo.root / path):
            flagged.append(path)
    update(git, flagged, "--no-assume-unchanged")
    update(git, flagged, "--no-skip-worktree")


def add_all(git: Git) -> list[str]:
    """Run `git add --all`. A path that git cannot add gives a warning, not an error."""
    done = git.attempt("add", "--all", "--sparse", "--ignore-errors")
    said = done.stderr.decode(errors="replace")
    skipped = _SKIPPED.findall(said)
    if done.returncode and (not skipped or _FATAL.search(said)):
        git.fail(done)
    return [f"Left out: {reason}" for reason in skipped[:5]]


def add(git: Git, root: Path, paths: list[str]) -> None:
    """Add those of the paths that are files, even if they are ignored."""
    files = [path for path in paths if is_file_in(root, path)]
    update(git, files, "--add", "--replace")


def update(git: Git, paths: list[str], *options: str) -> None:
    """Run `git update-index` on the paths, if there are any."""
    if paths:
        git("update-index", *options, "-z", "--stdin", stdin=nul_joined(paths))


def changes_since(git: Git, tree: str) -> list[Change]:
    """How the index differs from a tree."""
    return read_changes(git.split("diff-index", "--cached", *RAW, tree))


def edited_and_untracked(git: Git) -> tuple[list[str], list[str]]:
    """The files that differ from the index, and those that are neither in it nor ignored."""
    edited = []
    untracked = []
    # Twice as fast as ls-files on a big tree. Its second column compares files with the index.
    for line in git.split("status", "-z", "-uall", "--no-renames", "--ignore-submodules=all"):
        if line[1] == "?":
            untracked.append(line[3:])
        elif line[1] != " ":
            edited.append(line[3:])
    return edited, untracked


def write_files(git: Git, root: Path, *args: str, stdin: bytes = b"") -> None:
    """Run a git command that changes the files, even in folders that were left read-only."""
    done = git.attempt(*args, stdin=stdin)
    # Git only warns of a file that it could not remove.
    if done.returncode or b"Permission denied" in done.stderr:
        make_folders_writable(root)
        git(*args, stdin=stdin)
