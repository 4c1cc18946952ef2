"""The message and the exit status for each kind of fault."""

import errno
import signal

import click

from tilldone.errors import Interrupted, TilldoneError


def explain(error: BaseException, retry: str = "resume") -> tuple[str, int]:
    """Return the message and the exit status for an error. A bug is raised again.

    `retry` is the command with which the user goes on after a fault of the system.
    """
    if isinstance(error, Interrupted):
        return "Interrupted.", 128 + error.signal_number
    if isinstance(error, click.Abort | KeyboardInterrupt):
        return "Interrupted.", 128 + signal.SIGINT
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "tilldone"
        return f"{error.format_message()} See `{command} --help`.", 2
    if _disk_is_full(error):
        return f"The disk is full ({error}). Free some space, then run `tilldone {retry}`.", 3
    if isinstance(error, TilldoneError):
        return str(error), error.exit_status
    if isinstance(error, OSError):
        return f"{error}. Put that right and try again; a run goes on with `tilldone {retry}`.", 3
    raise error


def _disk_is_full(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return True
    said = str(error)  # git passes on the system's words, but not its number
    return "No space left on device" in said or "quota exceeded" in said
