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


class AgentMissing(BrokenEnvironment):
    """The agent's program is not installed."""


class SetupFailed(BrokenEnvironment):
    """The setup command, or installing new dependencies, failed in a checkout."""


class Interrupted(BaseException):
    """A signal asked the run to stop. Like KeyboardInterrupt, no `except Exception` catches it."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
