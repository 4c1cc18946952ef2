"""Find the files and folders that a holdout command names, so that the sandbox can hide them."""

import contextlib
import glob
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tilldone.system.files import is_virtualenv


def holdout_paths(command: str, cwd: Path, source: Path) -> list[Path]:
    """The files and folders that a holdout command names, but for those that others need too."""
    on_path = {os.path.realpath(folder) for folder in os.get_exec_path()}
    needed = [path.resolve() for path in (source, cwd, Path.home(), Path(tempfile.gettempdir()))]
    found = []
    for named in _named_paths(command, cwd):
        path = Path(os.path.realpath(named))
        if str(path) in on_path or any(folder.is_relative_to(path) for folder in needed):
            continue
        if path.is_dir() or (path.is_file() and not _is_installed_program(named, on_path)):
            found.append(path)
    return list(dict.fromkeys(found))


def _is_installed_program(file: Path, on_path: set[str]) -> bool:
    """Whether a file lies on PATH, in `node_modules/.bin` or in a virtual environment's `bin`."""
    folder = file.parent
    if os.path.realpath(folder) in on_path or folder.name == ".bin":
        return True
    return is_virtualenv(folder.parent)


def _named_paths(command: str, cwd: Path) -> Iterator[Path]:
    """The existing paths that the command's words stand for, once a shell has expanded them."""
    for word in _words(command):
        if "/" not in word and shutil.which(word) and not os.path.isdir(cwd / word):
            continue  # the name of a program
        name = os.path.expanduser(os.path.expandvars(word))
        if os.path.exists(cwd / name):
            yield cwd / name
        else:
            for match in glob.glob(name, root_dir=cwd):
                yield cwd / match


def _words(command: str) -> Iterator[str]:
    """Each word, the parts of `--file=x` and `x::test`, and the words of `sh -c '...'`."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with contextlib.suppress(ValueError):  # an open quote ends the command
        for word in filter(None, lexer):
            yield word
            yield from filter(None, re.split("[=:,]", word))
            if " " in word and word != command and not os.path.exists(word):
                yield from _words(word)
