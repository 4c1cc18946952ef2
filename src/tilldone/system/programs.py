"""Ask a program of the user's, such as `gh` or an issue tracker's, for an answer."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tilldone.errors import BadInput, TilldoneError
from tilldone.rules.text import one_line
from tilldone.system.git import plain_environment


def output(
    command: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    *,
    seconds: int = 60,
    failure: type[TilldoneError] = BadInput,
) -> str:
    """Return what the command prints. Raise `failure` if it cannot start, fails or hangs."""
    name = " ".join(command[:2])
    # Files, since a server that the program leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        try:
            done = subprocess.run(
                command,
                cwd=cwd,
                env=plain_environment() | dict(env),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                timeout=seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise failure(f"`{name}` gave no answer in {seconds} seconds.") from None
        except (OSError, ValueError) as error:
            raise failure(f"`{name}` could not start: {error}.") from None
        out.seek(0)
        errors.seek(0)
        if done.returncode:
            said = one_line(errors.read().decode(errors="replace"), 1000) or "it did not say why"
            raise failure(f"`{name}` failed: {said.rstrip('.')}.")
        return out.read().decode(errors="replace")
