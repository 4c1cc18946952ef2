"""Read a checkout's files into a tree, without disturbing the run that owns the checkout."""

import shutil
from dataclasses import replace
from pathlib import Path

from tilldone.system.repository import Repository


def tree_of_files(repo: Repository, root: Path, private_git: Path) -> str | None:
    """Return the tree of the files in `root`, or None if they cannot be read.

    `private_git` holds the checkout's index and excludes. The index is copied, never written.
    """
    index = private_git / "index"
    if not (root.is_dir() and index.exists()):
        return None
    with repo.scratch_index() as scratch:
        shutil.copy2(index, scratch.env["GIT_INDEX_FILE"])
        git = replace(scratch, cwd=root).using(
            f"core.excludesFile={private_git / 'excludes'}",
            GIT_DIR=str(repo.git_dir),
            GIT_WORK_TREE=str(root),
        )
        git.attempt("add", "--all", "--ignore-errors")
        return git.maybe("write-tree")
