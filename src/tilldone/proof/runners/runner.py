"""What tilldone needs to know about a test runner."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from tilldone.proof.report import Event, Report
from tilldone.proof.trees import Tree

PROBES = Path(__file__).parent.with_name("probes")


@dataclass(frozen=True, kw_only=True)
class Runner:
    name: str  # as its probe reports it
    # Changes the environment so that the runner reports; is given a folder to write in.
    instrument: Callable[[dict[str, str], Path], None]
    # Adds a failing test to a file's text, given a word for its name; None where it cannot.
    plant: Callable[[str, str], str | None]
    # Whether every test in a file is run, unless arguments narrow the choice.
    runs_whole_files: bool = True
    # For a runner that does not say which file holds a test: such files' suffix, and their tests.
    suffix: str = ""
    declared: Callable[[str], Iterable[str]] = lambda text: ()
    # The tests, as path and name, that it is sure to run, given what it loaded.
    expected: Callable[[Tree, Report], Iterable[tuple[str, str]]] = lambda *_: ()
    # What the output alone tells, where the command kept the probe out.
    summary: Callable[[str], Iterable[Event]] = lambda output: ()


def stand_in(env: dict[str, str], folder: Path, programs: Iterable[str], script: str) -> None:
    """Put a shell script in front of programs on the PATH. It finds its name in `$program`."""
    here, path = f"{folder}{os.pathsep}", env.get("PATH", os.defpath)
    places = [place for place in dict.fromkeys(path.split(os.pathsep)) if os.path.isdir(place)]
    found = [name for name in programs if any(os.access(f"{p}/{name}", os.X_OK) for p in places)]
    if not found:
        return
    folder.mkdir(exist_ok=True)
    first = f"{folder}/{found[0]}"
    text = (
        f"#!/bin/sh\nprogram=${{0##*/}} here={shlex.quote(here)}\n"
        'while case $PATH in *"$here"*) ;; *) false;; esac\n'
        'do PATH=${PATH%%"$here"*}${PATH#*"$here"}; done\n'
        f"{script}\n"
    )
    with open(first, "wb", opener=lambda name, flags: os.open(name, flags, 0o700)) as file:
        file.write(os.fsencode(text))
    for name in found[1:]:
        os.link(first, f"{folder}/{name}")
    env["PATH"] = here + path


def relay(env: dict[str, str], scratch: Path) -> None:
    command = shlex.join([sys.executable, "-I", "-S", str(PROBES / "relay.py")])
    stand_in(env, scratch / "relay", ("go", "cargo"), f'exec {command} "$program" "$@"')
