"""How long an agent's own commands may take."""

from tilldone.agents.adapter import Request

LONGEST = 86_400  # seconds; a JavaScript timer that is set to weeks fires at once


def longer_timeout(request: Request, its_own: float) -> int | None:
    """The milliseconds that verify gets, or None if the agent's own seconds are no fewer."""
    seconds = min(request.command_timeout or 0, LONGEST)
    if seconds > its_own:
        return round(seconds * 1000)
    return None
