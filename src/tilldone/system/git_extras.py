"""What an agent's git needs from the user's git folder in order to do what theirs can.

A filter such as git-crypt keeps settings and keys there. A partial clone fetches the objects that
it lacks from a remote that is named there. Other repositories get none of this.
"""

import functools
import os
import re
import shutil
from pathlib import Path

from tilldone.system.repository import Repository

Setting = tuple[str, str | None]  # a key, and its value if it has one

STATE_LIMIT = 20 * 2**20  # a filter's keys are small; more than this is a store of content
# The settings by which git changes a file on its way into or out of the repository.
_CONVERTING = re.compile(r"filter\.|core\.(autocrlf|eol|ignorecase|precomposeunicode|symlinks)$")
# Git's own sections. Any other may be a filter's.
_GITS_SECTIONS = re.compile(
    r"(alias|branch|commit|core|credential|extensions|feature|fetch|gc|gpg|http|include|includeif"
    r"|index|init|maintenance|pull|push|remote|remotes|safe|sendemail|submodule|tag|url|user"
    r"|worktree)\."
)
_REACHING_A_REMOTE = re.compile(r"(credential|http)\.|url\..*\.insteadof$|core\.sshcommand$")
# What git itself keeps in its folder, and what we do. Git LFS finds its store by way of alternates.
_GITS_FILES = re.compile(
    r"[A-Z_]+|branches|config.*|description|gc\..*|hooks|index.*|info|lfs|logs|modules|objects"
    r"|packed-refs.*|rebase-.*|refs|reftable|rr-cache|sequencer|shallow|sharedindex\..*|worktrees"
    r"|fsmonitor.*|tilldone.*|.*\.lock"
)


@functools.cache
def settings(repo: Repository) -> tuple[Setting, ...]:
    """Return the repository's own settings that an agent's git should have too."""
    local = _read_settings(repo, "--local", "--list")
    chosen = [setting for setting in local if _CONVERTING.match(setting[0])]
    if _has_stateful_filter(repo):
        for key, value in local:
            if not (_GITS_SECTIONS.match(key) or _CONVERTING.match(key)):
                chosen.append((key, value))
    return (*chosen, *_for_partial_clone(repo, local))


def copy_filter_state(repo: Repository, folder: Path) -> None:
    """Copy into an agent's git folder what other programs than git keep in the user's."""
    if not _has_stateful_filter(repo):
        return
    for source in repo.common_dir.iterdir():
        if _GITS_FILES.fullmatch(source.name):
            continue
        if source.is_dir() and _size(source) <= STATE_LIMIT:
            shutil.copytree(source, folder / source.name, ignore=_all_but_files_and_folders)
        elif source.is_file() and source.stat().st_size <= STATE_LIMIT:
            shutil.copy2(source, folder / source.name)


@functools.cache
def _has_stateful_filter(repo: Repository) -> bool:
    filters = _read_settings(repo, "--get-regexp", r"^filter\.")
    return any(not key.startswith("filter.lfs.") for key, _ in filters)


def _for_partial_clone(repo: Repository, local: list[Setting]) -> list[Setting]:
    """Name each remote that promises missing objects, so that it can be read but not pushed to."""
    values = dict(local)
    chosen: list[Setting] = []
    for name in _promising_remotes(local):
        url = values.get(f"remote.{name}.url") or ""
        if url and os.path.isdir(repo.root / url):  # a relative path starts at the user's checkout
            url = str(repo.root / url)
        chosen.append((f"remote.{name}.url", url))
        chosen.append((f"remote.{name}.promisor", "true"))
        chosen.append((f"remote.{name}.pushurl", os.devnull))
    if chosen:
        chosen += [setting for setting in local if _REACHING_A_REMOTE.match(setting[0])]
    return chosen


def _promising_remotes(local: list[Setting]) -> list[str]:
    names = {dict(local).get("extensions.partialclone")}
    for key, value in local:
        if key.startswith("remote.") and key.endswith(".promisor") and value != "false":
            names.add(key.removeprefix("remote.").removesuffix(".promisor"))
    return sorted(filter(None, names))


def _read_settings(repo: Repository, *options: str) -> list[Setting]:
    listing = repo.git.maybe("config", "--includes", "-z", *options) or ""
    found: list[Setting] = []
    for entry in listing.split("\0")[:-1]:
        key, has_value, value = entry.partition("\n")
        found.append((key, value if has_value else None))
    return found


def _size(folder: Path) -> int:
    """Add up the sizes of a folder's files, and stop once they are past the limit."""
    total = 0
    for path in folder.rglob("*"):
        total += path.lstat().st_size
        if total > STATE_LIMIT:
            break
    return total


def _all_but_files_and_folders(folder: str, names: list[str]) -> list[str]:
    """List the sockets and broken links, which cannot be copied."""
    paths = (Path(folder, name) for name in names)
    return [path.name for path in paths if not (path.is_file() or path.is_dir())]
