"""Ask a program of the user's, such as an issue tracker's, for a short answer."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tilldone.errors import BadInput
from tilldone.rules.text import one_line
from tilldone.system.git import plain_environment

TIMEOUT_SECONDS = 60


def output(command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> str:
    """What the command prints. Raises BadInput if it cannot start, fails or runs out of time."""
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
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise BadInput(f"`{name}` gave no answer in {TIMEOUT_SECONDS} seconds.") from None
        except (OSError, ValueError) as error:
            raise BadInput(f"`{name}` could not start: {error}.") from None
        out.seek(0)
        errors.seek(0)
        if done.returncode:
            said = one_line(errors.read().decode(errors="replace"), 200)
            raise BadInput(f"`{name}` failed: {said.rstrip('.')}.")
        return out.read().decode(errors="replace")
