"""The verify commands that a file states: how several become one, and warnings about them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tilldone.rules.commands import is_blank
from tilldone.rules.task import Plan
from tilldone.rules.text import one_line

# What would reach past the command's own end, if it stood bare between two &&.
_NOT_SELF_CONTAINED = re.compile(r"[;|&]|\b(?:cd|exit|exec)\b")
_HOME_VARIABLE = re.compile(r"^\$\{?HOME\}?")
# The start of an absolute path: /, ~, $HOME or a Windows drive.
_ABSOLUTE = re.compile(r"/|~|\$\{?HOME\b|[A-Za-z]:[\\/]")
_STARTS_WITH_CD = re.compile(r"[\s(]*+cd\s")
# The folder that cd or pushd names: in double quotes, in single quotes, or bare.
_CD_TARGET = re.compile(
    r"""\b(?:cd|pushd)\s++(?:--\s++)?(?:"([^"]++)"|'([^']++)'|((?>(?:\\.|[^\s;&|)])+)))"""
)


def all_of(commands: Sequence[str]) -> str | None:
    """One shell line that passes only if each command does.

    A blank command is returned alone, so that it is refused later and not hidden among the rest.
    """
    if not commands:
        return None
    if len(commands) == 1:
        return commands[0]
    for command in commands:
        if is_blank(command):
            return command
    return " && ".join(map(_enclosed, commands))


def _enclosed(command: str) -> str:
    if "#" in command or "\n" in command:
        return f"( {command}\n)"  # a comment would swallow a bracket on its line
    if _NOT_SELF_CONTAINED.search(command):
        return f"( {command} )"
    return command


def plan_warnings(plan: Plan, path: Path) -> list[str]:
    """Warnings about a plan's own command, and those of its unfinished tasks."""
    found = []
    for command in (plan.verify, *plan.checks):
        found += warnings(command, "", path)
    for task in plan.tasks:
        if task.status != "done":
            found += warnings(task.verify, f"line {task.line}: ", path)
    return found


def warnings(command: str | None, prefix: str, path: Path) -> list[str]:
    """Warn of a command in the file at `path` that is blank, or leaves the run's worktree."""
    if command is None:
        return []
    if is_blank(command):
        return [f"{prefix}the verify command is empty or only a comment. Write a real one."]
    found = []
    for index, spellings in enumerate(_CD_TARGET.findall(command)[:20]):
        target = "".join(spellings).replace("\\ ", " ")
        if not _ABSOLUTE.match(target):
            continue
        comes_first = index == 0 and _STARTS_WITH_CD.match(command)
        if comes_first or _is_in_checkout(target, path):
            found.append(
                f"{prefix}the verify command has cd to the absolute path {one_line(target, 200)}, "
                "so it would test that folder and not the run's worktree. Use a relative path."
            )
    return found


def _is_in_checkout(target: str, path: Path) -> bool:
    """Whether a folder lies in the checkout that holds the file at `path`."""
    folders = path.absolute().parents
    root = next((folder for folder in folders if os.path.exists(folder / ".git")), folders[0])
    target = os.path.expanduser(_HOME_VARIABLE.sub("~", target.replace("\0", "")))
    return Path(os.path.realpath(target[:4096])).is_relative_to(os.path.realpath(root))
