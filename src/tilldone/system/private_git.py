"""The git folder that an agent gets: it reads the user's history, and can change nothing of theirs.

A linked worktree would share their branches, stash, settings and hooks. This one only borrows
objects. It is plain files, so renewing it after each worker is cheap.
"""

import functools
import os
import shutil
from pathlib import Path

from tilldone.system.files import remove
from tilldone.system.repository import OUR_EMAIL, OUR_NAME, Repository

BRANCH = "refs/heads/tilldone-work"
# The agent's objects and refs stay, since it may have put work on a branch or in the stash.
_KEPT = {"objects", "refs", "logs", "lfs", "packed-refs", "info", "hooks"}
_CONVERTING = r"^(filter\.|core\.(autocrlf|eol|ignorecase|precomposeunicode|symlinks)$)"


def renew(repo: Repository, root: Path, own: Path, commit: str) -> None:
    """Put HEAD and the index at `commit`, with no lock, hook or half-done rebase left."""
    folder = root / ".git"
    if folder.is_symlink() or not folder.is_dir():
        remove(folder)
        folder.mkdir()
    files = {
        "HEAD": f"ref: {BRANCH}\n",
        BRANCH: f"{commit}\n",
        "objects/info/alternates": f"{_quoted(str(repo.common_dir / 'objects'))}\n",
        "config": _config(sha256=len(commit) == 64) + _conversions(repo),
        "global-config": _global_config(),
    }
    if not (folder / "packed-refs").exists():  # builds read tags, and compare with origin/main
        form = "--format=%(objectname) %(refname)"
        refs = repo.git("for-each-ref", form, "refs/remotes", "refs/tags")
        files["packed-refs"] = refs and f"{refs}\n"
    for path in folder.iterdir():
        if path.is_symlink() or not (path.name in _KEPT or path.name in files):
            remove(path)
    for path in (*folder.glob("info/*"), *folder.glob("hooks/*")):
        remove(path)
    for name, text in files.items():
        path, data = folder / name, os.fsencode(text)
        if path.is_symlink() or not path.is_file() or path.read_bytes() != data:
            path.parent.mkdir(parents=True, exist_ok=True)
            remove(path)
            path.write_bytes(data)
    for lock in (*(folder / "refs").rglob("*.lock"), *(folder / "logs").rglob("*.lock")):
        lock.unlink()
    for path in (folder / "info", folder / "hooks"):
        if not path.is_dir():
            remove(path)
            path.mkdir()
    borrowed = {
        "index": own / "index",
        "info/exclude": own / "excludes",
        "info/attributes": repo.common_dir / "info/attributes",
        "shallow": repo.common_dir / "shallow",
    }
    for name, source in borrowed.items():
        if source.exists():
            shutil.copy2(source, folder / name)


def agent_environment(root: Path) -> dict[str, str]:
    """So that `git config --global` stays here, and a deleted .git finds no repository above."""
    return {
        "GIT_CONFIG_GLOBAL": str(root / ".git/global-config"),
        "GIT_CEILING_DIRECTORIES": str(root.parent),
    }


def _config(*, sha256: bool) -> str:
    extensions = "[extensions]\nobjectformat = sha256\n" if sha256 else ""
    return (
        f"[core]\nrepositoryformatversion = {int(sha256)}\nbare = false\nhooksPath = .git/hooks\n"
        f"fsmonitor = false\n{extensions}[user]\nname = {OUR_NAME}\nemail = {OUR_EMAIL}\n"
        "[commit]\ngpgsign = false\n[tag]\ngpgsign = false\n[gc]\nauto = 0\n"
    )


@functools.cache
def _conversions(repo: Repository) -> str:
    """Without the repository's filters, an agent's `git restore` would spoil the files."""
    found = repo.git.maybe("config", "--local", "--includes", "-z", "--get-regexp", _CONVERTING)
    text = ""
    for entry in (found or "").split("\0")[:-1]:
        key, has_value, value = entry.partition("\n")
        section, *middle, name = key.split(".")
        text += f"[{section} {_quoted('.'.join(middle))}]\n" if middle else f"[{section}]\n"
        text += f"{name} = {_quoted(value)}\n" if has_value else f"{name}\n"
    return text


def _global_config() -> str:
    config = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    named = os.environ.get("GIT_CONFIG_GLOBAL")
    paths = [named] if named else [f"{config}/git/config", str(Path.home() / ".gitconfig")]
    return "[include]\n" + "".join(f"path = {_quoted(path)}\n" for path in paths)


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
