"""Get a probe into the processes of a command, by way of its environment."""

import os
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

PROBES = Path(__file__).parent.with_name("probes")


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
    """For runners that cannot load a probe: a stand-in runs them, and reads their output."""
    command = shlex.join([sys.executable, "-I", "-S", str(PROBES / "relay.py")])
    stand_in(env, scratch / "relay", ("go", "cargo"), f'exec {command} "$program" "$@"')
