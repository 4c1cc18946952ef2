"""Faults, sorted by whose they are. A message names the cause, then the fix."""


class TilldoneError(Exception):
    """Anything that tilldone can explain without a traceback."""

    exit_status = 1


class BadInput(TilldoneError):
    """The user's arguments, settings or files are wrong."""

    exit_status = 2


class BrokenEnvironment(TilldoneError):
    """The machine is not fit: a missing program, a full disk, a failing git."""

    exit_status = 3


class Refused(TilldoneError):
    """The request is well formed, but doing it would lose work or hand over unproven work."""
