"""The git folder that an agent gets: it reads the user's history, and can change nothing of theirs.

A linked worktree would share their branches, stash, settings and hooks. This one only borrows
objects, through git's "alternates" file: it reads theirs, and writes new ones to itself. The work
never comes from here but from the checkout's files, so an agent can do no harm by breaking it.

It is written as plain files, with no `git init`, so renewing it after each worker is cheap. The
worker may have left anything at any of these paths, even a link to one of the user's files, which
is why a file is removed before it is written.
"""

import os
import shutil
from pathlib import Path

from tilldone.system import git_extras
from tilldone.system.files import remove
from tilldone.system.repository import OUR_EMAIL, OUR_NAME, Repository

BRANCH = "refs/heads/tilldone-work"
# The agent's objects and refs stay, since it may have put work on a branch or in the stash.
_KEPT = {"objects", "refs", "logs", "lfs", "packed-refs", "info", "hooks"}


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
        "config": _config(commit) + _users_settings(repo),
        "global-config": _global_config(),
    }
    if not (folder / "packed-refs").exists():
        files["packed-refs"] = _packed_refs(repo)
    _remove_all_but(folder, _KEPT | files.keys())
    for name, text in files.items():
        _write_if_changed(folder / name, os.fsencode(text))
    for name in ("refs", "logs"):
        for lock in list((folder / name).rglob("*.lock")):
            lock.unlink()
    _copy_in(repo, own, folder)
    git_extras.copy_filter_state(repo, folder)


def agent_environment(root: Path) -> dict[str, str]:
    """Variables that keep `git config --global` here, and keep git from looking above `root`."""
    return {
        "GIT_CONFIG_GLOBAL": str(root / ".git/global-config"),
        "GIT_CEILING_DIRECTORIES": str(root.parent),
    }


def _remove_all_but(folder: Path, kept: set[str]) -> None:
    """Remove every link and every name that is not kept, and leave `info` and `hooks` empty."""
    for path in folder.iterdir():
        if path.is_symlink() or path.name not in kept:
            remove(path)
    for name in ("info", "hooks"):
        inner = folder / name
        if inner.is_dir():
            for path in list(inner.glob("*")):
                remove(path)
        else:
            remove(inner)
            inner.mkdir()


def _write_if_changed(path: Path, data: bytes) -> None:
    if path.is_symlink() or not path.is_file() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(path)
        path.write_bytes(data)


def _copy_in(repo: Repository, own: Path, folder: Path) -> None:
    """Copy the files that make the agent's `git status` and `git log` agree with ours."""
    sources = {
        "index": own / "index",
        "info/exclude": own / "excludes",
        "info/attributes": repo.common_dir / "info/attributes",
        "shallow": repo.common_dir / "shallow",
    }
    for name, source in sources.items():
        if source.exists():
            shutil.copy2(source, folder / name)


def _packed_refs(repo: Repository) -> str:
    """The user's tags and remote branches: builds read tags, and compare with origin/main."""
    form = "--format=%(objectname) %(refname)"
    return os.fsdecode(repo.git.output("for-each-ref", form, "refs/remotes", "refs/tags"))


def _config(commit: str) -> str:
    """The settings, for a repository whose object ids are as long as that of `commit`."""
    version = 0
    extensions = ""
    if len(commit) == 64:
        version = 1
        extensions = "[extensions]\nobjectformat = sha256\n"
    return (
        f"[core]\nrepositoryformatversion = {version}\nbare = false\n"
        "hooksPath = .git/hooks\nfsmonitor = false\n"
        f"{extensions}"
        f"[user]\nname = {OUR_NAME}\nemail = {OUR_EMAIL}\n"
        "[commit]\ngpgsign = false\n"
        "[tag]\ngpgsign = false\n"
        "[gc]\nauto = 0\n"
    )


def _users_settings(repo: Repository) -> str:
    """The user's settings without which an agent's `git restore` or `git log -p` would go wrong."""
    text = ""
    for key, value in git_extras.settings(repo):
        section, *subsection, name = key.split(".")
        if subsection:
            section += " " + _quoted(".".join(subsection))
        text += f"[{section}]\n{name}"
        if value is not None:
            text += f" = {_quoted(value)}"
        text += "\n"
    return text


def _global_config() -> str:
    """A global settings file that includes the user's, so that writing to it spares theirs."""
    named = os.environ.get("GIT_CONFIG_GLOBAL")
    if named:
        paths = [named]
    else:
        config = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        paths = [f"{config}/git/config", str(Path.home() / ".gitconfig")]
    return "[include]\n" + "".join(f"path = {_quoted(path)}\n" for path in paths)


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
